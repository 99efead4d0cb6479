"""The live path under measurement: packets in, decisions out."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence

from wearlet_edge.bench.latency import spread
from wearlet_edge.bench.workload import made_up_signal, usual_heads
from wearlet_edge.errors import SensorError
from wearlet_edge.model.decisions import Decision
from wearlet_edge.model.pipeline import Pipeline
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.drivers.custom import CustomTwin
from wearlet_edge.sensors.link import Link
from wearlet_edge.sensors.simulation import SimulatedRadio
from wearlet_edge.signal.samples import Block
from wearlet_edge.sources import Source
from wearlet_edge.sources.contract import LiveSource
from wearlet_edge.sources.simulated import SimulatedSource

FIRST_DECISION_TIMEOUT_S = 90.0
SIMULATED_BLOCKS = 10**6


class Probe:
    """A sink that counts decisions, and notes how long after its last packet each one came."""

    def __init__(self, runtime: Runtime, live: LiveSource) -> None:
        self.decided = 0
        self.delays_ms: list[float] = []
        self.started = asyncio.Event()
        self._live, self._period_s = live, 1 / runtime.recipe.rate_hz
        self._pipeline = Pipeline(runtime, usual_heads(runtime), live)

    def missing_s(self) -> float:
        """Return what the pipeline is still waiting for."""
        return self._pipeline.missing_s()

    def feed(self, blocks: Sequence[Block]) -> list[Decision]:
        """Decide, as a gateway would."""
        decisions = self._pipeline.feed(blocks)
        if self.started.is_set():
            for decision in decisions:
                last_sample_s = decision.time - self._period_s - self._live.shown_s(0.0)
                self.delays_ms.append(1000 * self._live.waited_s(last_sample_s))
        self.decided += len(decisions)
        if decisions:
            self.started.set()
        return decisions


def _simulated(runtime: Runtime) -> LiveSource:
    recipe, config = runtime.recipe, SensorConfig()
    signal = made_up_signal(runtime, 16 * recipe.hop)
    blocks = (Block(0.0, n * len(signal), signal, n == 0) for n in range(SIMULATED_BLOCKS))
    radio = SimulatedRadio(CustomTwin(recipe, config), blocks, speed=1.0)
    return SimulatedSource(recipe, [Link("", "a simulated sensor", radio, config, recipe)])


@contextlib.asynccontextmanager
async def streaming(runtime: Runtime, source: Source | None) -> AsyncIterator[Probe]:
    """Connect, and enter once decisions flow. Without a source, a simulated sensor plays noise."""
    live = source.open_live(runtime.recipe) if source else _simulated(runtime)
    probe = Probe(runtime, live)
    running = asyncio.create_task(live.run(probe))
    started = asyncio.create_task(probe.started.wait())
    try:
        await asyncio.wait(
            [running, started],
            timeout=FIRST_DECISION_TIMEOUT_S + runtime.recipe.window_s,
            return_when="FIRST_COMPLETED",
        )
        if not started.done():
            if running.done():
                running.result()
            raise SensorError(f"{live.name} gave no decision to measure")
        yield probe
        if running.done():
            running.result()
    finally:
        started.cancel()
        running.cancel()
        await asyncio.wait([running])


async def live_cost(runtime: Runtime, source: Source | None, seconds: float) -> dict[str, object]:
    """Return the delay from packet to decision, and the process's CPU per second of signal."""
    async with streaming(runtime, source) as probe:
        decided, cpu_s = probe.decided, time.process_time()
        await asyncio.sleep(max(seconds, 2.5 * runtime.recipe.hop_s))
        decided, cpu_s = probe.decided - decided, time.process_time() - cpu_s
    if not decided:
        raise SensorError("the source ended before it could be measured; give a longer one")
    return {
        "simulated": source is None or source.kind.has_recording,
        "packet_to_decision_ms": spread(probe.delays_ms),
        "cpu_us_per_signal_s": round(1e6 * cpu_s / (decided * runtime.recipe.hop_s)),
    }
