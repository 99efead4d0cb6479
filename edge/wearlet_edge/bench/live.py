"""The live path under measurement: packets in, decisions out."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import numpy as np

from wearlet_edge.bench import board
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
from wearlet_edge.service.storage import BATCH_S
from wearlet_edge.signal.samples import Block
from wearlet_edge.sources import Source
from wearlet_edge.sources.contract import LiveSource
from wearlet_edge.sources.simulated import SimulatedSource

FIRST_DECISION_TIMEOUT_S = 90.0
SIMULATED_BLOCKS = 10**6


class Probe:
    """A sink that counts decisions, and notes how long after its last packet each one came."""

    def __init__(self, runtime: Runtime, live: LiveSource, speed: float) -> None:
        self.decided = self.feeds = 0
        self._is_awaited, self._batch_s = True, BATCH_S / speed
        self.delays_ms: list[float] = []
        self.started = asyncio.Event()
        self._live, self._period_s = live, 1 / runtime.recipe.rate_hz
        self._pipeline = Pipeline(runtime, usual_heads(runtime), live)

    def missing_s(self) -> float:
        """Return what the pipeline is still waiting for."""
        return self._pipeline.missing_s() if self._is_awaited else math.inf

    async def listen(self, seconds: float) -> None:
        """Decide promptly for so long, as for a page or a broker."""
        await asyncio.sleep(seconds)

    async def leave_unattended(self, seconds: float) -> None:
        """For at least so long, decide only when `serve` would if no one were listening."""
        self._is_awaited = False
        self._live.catch_up()
        for _ in range(math.ceil(seconds / self._batch_s)):
            await asyncio.sleep(self._batch_s)
            self._live.catch_up()

    def feed(self, blocks: Sequence[Block]) -> list[Decision]:
        """Decide, as a gateway would."""
        decisions = self._pipeline.feed(blocks)
        self.feeds += 1
        if self.started.is_set() and self._is_awaited:
            for decision in decisions:
                last_sample_s = decision.time - self._period_s - self._live.shown_s(0.0)
                self.delays_ms.append(1000 * self._live.waited_s(last_sample_s))
        self.decided += len(decisions)
        if decisions:
            self.started.set()
        return decisions


# One of the probe's two ways of running.
Running = Callable[[Probe, float], Awaitable[None]]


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
    probe = Probe(runtime, live, source.speed if source else 1.0)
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
    """Return the delay from packet to decision, and the costs with and without a listener."""
    is_simulated = source is None or source.kind.has_recording
    hop_s = runtime.recipe.hop_s

    async def cost(probe: Probe, running: Running) -> dict[str, float]:
        def counts() -> tuple[int, float, int]:
            # A simulated sensor wakes this very process for each packet that it sends.
            wake_ups = probe.feeds if is_simulated else board.wake_ups()
            return probe.decided, time.process_time(), wake_ups

        before = counts()
        await running(probe, max(seconds, 2.5 * hop_s))
        decided, cpu_s, wake_ups = np.subtract(counts(), before).tolist()
        if not decided:
            raise SensorError("the source ended before it could be measured; give a longer one")
        return {
            "cpu_us_per_signal_s": round(1e6 * cpu_s / (decided * hop_s)),
            "wake_ups_per_s": round(wake_ups / (decided * hop_s), 2),
        }

    async with streaming(runtime, source) as probe:
        listened_to = await cost(probe, Probe.listen)
        unattended = await cost(probe, Probe.leave_unattended)
    return {
        "simulated": is_simulated,
        "packet_to_decision_ms": spread(probe.delays_ms),
        **listened_to,
        "unattended": unattended,
    }
