"""Time per decision, by variant and by stage, and what a fresh process costs."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wearlet_edge.bench.workload import endless_hops, streaming_call, usual_heads
from wearlet_edge.errors import BundleError, WearletError
from wearlet_edge.model.bundle import Bundle
from wearlet_edge.model.decider import Decider
from wearlet_edge.model.engines import is_installed
from wearlet_edge.model.foreign import engine_failure, open_foreign
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.model.variants import choose_variant
from wearlet_edge.signal.path import Feed, SignalPath
from wearlet_edge.signal.samples import QualityReport, Samples, Signal

BACK_TO_BACK_S = 0.15
MOST_CALLS = 5000
FEWEST_PACED_CALLS = 3

Call = Callable[[], object]
Spread = dict[str, float]


def spread(values: Sequence[float]) -> Spread:
    """Return the median, the 95th and 99th percentile, and how many values they rest on."""
    median, p95, p99 = np.percentile(values, [50, 95, 99]).round(2).tolist()
    return {"median": median, "p95": p95, "p99": p99, "count": len(values)}


def _timed_us(call: Call) -> float:
    started = time.perf_counter_ns()
    call()
    return (time.perf_counter_ns() - started) / 1000


def back_to_back_us(call: Call) -> Spread:
    """Time calls that follow each other at once, on warm caches."""
    call()
    times_us: list[float] = []
    deadline_s = time.monotonic() + BACK_TO_BACK_S
    while len(times_us) < 5 or (time.monotonic() < deadline_s and len(times_us) < MOST_CALLS):
        times_us.append(_timed_us(call))
    return spread(times_us)


def paced_us(calls: Sequence[Call], hop_s: float, seconds: float) -> list[Spread]:
    """Time each call once per hop, after a sleep. They take turns, so a hop serves them all."""
    times_us: list[list[float]] = [[] for _ in calls]
    for _ in range(max(round(seconds / hop_s), FEWEST_PACED_CALLS)):
        for call, own in zip(calls, times_us, strict=True):
            time.sleep(hop_s / len(calls))
            own.append(_timed_us(call))
    return [spread(own) for own in times_us]


def _blank_window(runtime: Runtime) -> Signal:
    return np.zeros((runtime.windower.length, len(runtime.windower.input_names)), np.float32)


def whole_window_call(runtime: Runtime) -> Call:
    """Return what makes one decision by encoding the whole window anew."""
    decider, window = (
        Decider.of(runtime.manifest, usual_heads(runtime)),
        _blank_window(runtime),
    )
    time_s, bad = np.zeros(1), np.zeros(1, bool)
    return lambda: list(decider.decide(time_s, runtime.encoder.embed(window), bad))


class Case(NamedTuple):
    """One thing to time. `facts` describe it in the results."""

    facts: dict[str, Any]
    call: Call


def bundle_cases(bundle: Bundle, prefix: str = "") -> list[Case]:
    """Return a case for each mode of each variant that can run here, named after the `prefix`."""
    choose_variant(bundle)  # raises if none can
    modes = {"streaming": streaming_call, "whole-window": whole_window_call}
    cases = []
    for variant in bundle.manifest.variants:
        if not is_installed(variant.engine):
            continue
        runtime = Runtime(bundle, variant.name)
        facts = {
            "variant": prefix + variant.name,
            "sound": variant.valid,
            "score": variant.score,
            "size_bytes": variant.size_bytes,
        }
        cases += [Case(facts | {"mode": mode}, make(runtime)) for mode, make in modes.items()]
    return cases


def bare_case(path: Path) -> Case:
    """Return the case for an ONNX or TFLite file by itself. Raises BundleError."""
    model = open_foreign(path)
    if None in model.input_shape[1:]:
        raise BundleError(
            f"{path} leaves the length of its input open. Give it one with `wearlet import`"
        )
    values = np.random.default_rng(0).normal(size=[length or 1 for length in model.input_shape])
    values = values.astype(np.float32)
    try:
        model.run(values)
    except Exception as error:  # the engines' errors share no other base
        raise engine_failure(path, error) from error
    facts = {
        "variant": f"{path}: {model.engine}-{model.precision}",
        "sound": None,
        "score": None,
        "size_bytes": len(model.graph),
        "mode": "bare",
    }
    return Case(facts, lambda: model.run(values))


def variant_rows(cases: Sequence[Case], hop_s: float, seconds: float) -> list[dict[str, Any]]:
    """Return each case's facts with its times."""
    quick = [back_to_back_us(case.call) for case in cases]
    paced = paced_us([case.call for case in cases], hop_s, seconds)
    return [
        case.facts | {"back_to_back_us": warm, "paced_us": cold}
        for case, warm, cold in zip(cases, quick, paced, strict=True)
    ]


def stage_times_us(runtime: Runtime) -> dict[str, float]:
    """Return the median time of each stage for one hop, back to back."""
    recipe, hops = runtime.recipe, endless_hops(runtime)
    channels = len(recipe.channels)
    signal_path = SignalPath(
        recipe, [Feed("the benchmark", range(channels), [1] * channels)], QualityReport()
    )
    time_s = np.arange(recipe.hop) / recipe.rate_hz

    def condition() -> object:
        nonlocal time_s
        time_s = time_s + recipe.hop / recipe.rate_hz
        return signal_path.push(0, Samples(time_s, next(hops)))

    follower, window = runtime.encoder.follower(), _blank_window(runtime)
    embedding = follower.embed(window)
    head = usual_heads(runtime)[0].head
    placement = head.place(embedding)
    calls = {
        "conditioning": condition,
        "encoder": lambda: follower.embed(window),
        "head": lambda: head.apply(embedding, placement),
        "familiarity": lambda: head.place(embedding),
    }
    return {name: back_to_back_us(call)["median"] for name, call in calls.items()}


def start_up(model: Path, engine: str) -> dict[str, float]:
    """Return the time from starting a new interpreter to its first decision, and its peak memory."""
    started_s = time.time()
    command = [sys.executable, "-m", "wearlet_edge.bench.first_decision", str(model), engine]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise WearletError(f"a fresh process could not run the model: {done.stderr[-300:]}")
    decided_s, memory_mb = json.loads(done.stdout)
    return {"start_up_s": round(decided_s - started_s, 3), "memory_mb": round(memory_mb, 1)}
