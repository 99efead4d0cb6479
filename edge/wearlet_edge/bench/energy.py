"""Alternate idle and loaded phases, and turn a meter's readings of them into joules."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wearlet_edge.bench.live import Probe, Running, streaming
from wearlet_edge.bench.workload import calibration_call, streaming_call
from wearlet_edge.meters.meter import READING_ERRORS, Meter, PowerLog
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.sources import Source

ROUNDS = 3
# Student's t for a 95% interval from that many rounds.
T_95 = 4.303
READINGS_PER_PHASE = 20
# Meters lag, and so do governors: the start of each phase is left out.
SETTLING_SHARE = 0.2


class Phase(NamedTuple):
    """A stretch of time under one kind of load.

    Attributes:
        kind: "idle", "calibrations", "decisions" (back to back), "live" (from a sensor, for a
            listener) or "unattended" (from a sensor, in bulk).
        start_s: The Unix time at which it began.
        end_s: The Unix time at which it ended.
        count: How many decisions or calibrations were made in it.
    """

    kind: str
    start_s: float
    end_s: float
    count: int  # type: ignore[assignment]


@contextlib.contextmanager
def sampling(meter: Meter, period_s: float) -> Iterator[Callable[[], PowerLog]]:
    """Read a meter at a steady pace, so that the cost of reading is the same in every phase.

    Yields:
        A function that returns the readings so far.
    """
    readings: list[tuple[float, float]] = []
    done = threading.Event()

    def read() -> None:
        while not done.wait(period_s):
            with contextlib.suppress(*READING_ERRORS):
                watts = meter.watts()
                readings.append((time.time(), watts))

    def log_so_far() -> PowerLog:
        time_s, watts = np.reshape(readings, (-1, 2)).T
        return PowerLog(meter.name, meter.blind_to, time_s, watts)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    try:
        yield log_so_far
    finally:
        done.set()
        thread.join()


def _repeat(kind: str, call: Callable[[], object], seconds: float) -> Phase:
    start_s = time.time()
    deadline_s = time.monotonic() + seconds
    count = 0
    while time.monotonic() < deadline_s:
        call()
        count += 1
    return Phase(kind, start_s, time.time(), count)


def _idle(seconds: float) -> Phase:
    start_s = time.time()
    time.sleep(seconds)
    return Phase("idle", start_s, time.time(), 0)


async def _live(
    kind: str, running: Running, runtime: Runtime, source: Source, seconds: float
) -> Phase:
    async with streaming(runtime, source) as probe:
        start_s = time.time()
        decided_before = probe.decided
        await running(probe, seconds)
        return Phase(kind, start_s, time.time(), probe.decided - decided_before)


def run_phases(runtime: Runtime, source: Source | None, seconds: float) -> list[Phase]:
    """Run `ROUNDS` rounds of deciding and calibrating, in phases of `seconds` each.

    Decisions are made on `source` with and without a listener, or back to back if that is None.
    Each loaded phase lies between two idle ones, in which no sensor is connected.
    """
    decide = streaming_call(runtime)
    calibrate = calibration_call(runtime)
    phases = [_idle(seconds)]
    for _ in range(ROUNDS):
        if source:
            for kind, running in (("live", Probe.listen), ("unattended", Probe.leave_unattended)):
                phases.append(asyncio.run(_live(kind, running, runtime, source, seconds)))
                phases.append(_idle(seconds))
        else:
            phases.append(_repeat("decisions", decide, seconds))
            phases.append(_idle(seconds))
        phases.append(_repeat("calibrations", calibrate, seconds))
        phases.append(_idle(seconds))
    return phases


def _confidence_interval(values: Sequence[float]) -> dict[str, float]:
    mean = float(np.mean(values))
    margin = T_95 * float(np.std(values, ddof=1)) / len(values) ** 0.5
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


def _settled_watts(phase: Phase, log: PowerLog) -> float:
    settled_s = phase.start_s + SETTLING_SHARE * (phase.end_s - phase.start_s)
    return log.mean_watts(settled_s, phase.end_s)


def _power_and_life(watts: Sequence[float], battery_wh: float) -> dict[str, Any]:
    def life_h(power_w: float) -> float | None:
        return battery_wh / power_w if power_w > 0 else None

    power = _confidence_interval(watts)
    # Life falls as power rises, so the interval's ends change places.
    life = {
        "mean": life_h(power["mean"]),
        "low": life_h(power["high"]),
        "high": life_h(power["low"]),
    }
    return {"mean_w": power, "battery_life_h": life}


def energy_of(
    phases: Sequence[Phase], log: PowerLog, hop_s: float, battery_wh: float
) -> dict[str, Any]:
    """Return energy above idle per decision and per calibration, mean power and battery life.

    Args:
        phases: What `run_phases` returned.
        log: Readings that cover those phases.
        hop_s: The time between decisions in normal use.
        battery_wh: The capacity of the battery whose life is wanted.

    Returns:
        The "energy" entry of bench.json. Each estimate has a "mean", and the "low" and "high"
        ends of its 95% interval.

    Raises:
        WearletError: A phase has too few readings.
    """
    watts = [_settled_watts(phase, log) for phase in phases]
    decision_joules = []
    calibration_joules = []
    running_watts = []
    unattended_watts = []
    for index, phase in enumerate(phases):
        if not phase.count:
            continue
        # Taking the idle phases on both sides cancels a steady drift.
        idle_w = (watts[index - 1] + watts[index + 1]) / 2
        joules_each = (watts[index] - idle_w) * (phase.end_s - phase.start_s) / phase.count
        if phase.kind == "calibrations":
            calibration_joules.append(joules_each)
        elif phase.kind == "unattended":
            unattended_watts.append(watts[index])
        elif phase.kind == "live":
            decision_joules.append(joules_each)
            running_watts.append(watts[index])
        else:
            decision_joules.append(joules_each)
            running_watts.append(idle_w + joules_each / hop_s)

    does_not_see = log.blind_to
    if not any(phase.kind == "live" for phase in phases):
        does_not_see += "; nor the radio and waking up, without --source"
    idle_watts = [watts[index] for index, phase in enumerate(phases) if phase.kind == "idle"]
    return {
        "meter": log.name,
        "does_not_see": does_not_see,
        "idle_w": float(np.mean(idle_watts)),
        **_power_and_life(running_watts, battery_wh),
        "unattended": _power_and_life(unattended_watts, battery_wh) if unattended_watts else None,
        "joules_per_decision": _confidence_interval(decision_joules),
        "joules_per_calibration": _confidence_interval(calibration_joules),
        "battery_wh": battery_wh,
        "phase_watts": watts,
    }
