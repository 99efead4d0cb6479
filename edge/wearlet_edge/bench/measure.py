"""Take all the measurements, as plain data."""

import asyncio
import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wearlet_edge.bench import board, energy, latency
from wearlet_edge.bench.live import live_cost
from wearlet_edge.bench.workload import calibration_call
from wearlet_edge.errors import WearletError
from wearlet_edge.meters.finding import find_meters
from wearlet_edge.meters.meter import Meter, PowerLog
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.model.foreign import FOREIGN_MODELS
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.sources import Source

FORMAT_VERSION = 2
# A power bank of 10,000 mAh.
BATTERY_WH = 37.0
# A bare model has no hop, so it is paced as the built-in recipes for movement are.
BARE_HOP_S = 0.32

log = logging.getLogger("wearlet")

Results = dict[str, Any]


def _meter(name: str | None) -> Meter | None:
    meters = find_meters()
    named = [meter for meter in meters if meter.name.startswith(name or "")]
    if not named and name not in (None, "external"):
        raise WearletError(
            f"no meter '{name}' can be read. Found: {', '.join(m.name for m in meters) or 'none'}"
        )
    return named[0] if named else None


def with_energy(results: Results, power: PowerLog, battery_wh: float) -> Results:
    """Join a meter's readings to the phases of a result."""
    if not results["phases"]:
        raise WearletError(
            "this result has no phases to join a log to. Measure with --meter external"
        )
    phases = [energy.Phase(**phase) for phase in results["phases"]]
    return results | {"energy": energy.energy_of(phases, power, results["hop_s"], battery_wh)}


def _with_phases(
    results: Results,
    runtime: Runtime,
    source: Source | None,
    seconds: float,
    meter: Meter | None,
    battery_wh: float,
) -> Results:
    """Run the phases. Without a meter here, an external one's log can be joined to them later."""

    def run_phases() -> Results:
        phases = energy.run_phases(runtime, source, seconds)
        return results | {"phases": [phase._asdict() for phase in phases]}

    if meter is None:
        return run_phases()
    with energy.sampling(meter, seconds / energy.READINGS_PER_PHASE) as readings:
        with_phases = run_phases()
    return with_energy(with_phases, readings(), battery_wh)


def measure(
    model: Path, source: Source | None, seconds: float, meter_name: str | None, battery_wh: float
) -> Results:
    """Measure for about `seconds` per part. Phases run only for a meter, inside or `external`."""
    bundle, meter = read_bundle(model), _meter(meter_name)
    recipe, started_c = bundle.manifest.recipe, board.temperature_c()
    log.info("Timing the variants")
    rows = latency.variant_rows(latency.bundle_cases(bundle), recipe.hop_s, seconds)
    candidates = [row for row in rows if row["sound"] and row["mode"] == "streaming"]
    fastest = min(candidates, key=lambda row: row["back_to_back_us"]["median"])["variant"]
    runtime = Runtime(bundle, fastest)
    log.info("Timing the live path")
    results: Results = {
        "format_version": FORMAT_VERSION,
        "time": time.time(),
        "model": recipe.name,
        "encoder_id": bundle.manifest.encoder_id,
        "hop_s": recipe.hop / recipe.rate_hz,
        "variants": rows,
        "fastest": fastest,
        "stages_us": latency.stage_times_us(runtime),
        "live": asyncio.run(live_cost(runtime, source, seconds)),
        **latency.start_up(model, fastest),
        "calibration_ms": round(
            latency.back_to_back_us(calibration_call(runtime))["median"] / 1000, 2
        ),
        "phases": [],
        "energy": None,
    }
    if meter or meter_name:
        log.info("Alternating idle and loaded phases")
        results = _with_phases(results, runtime, source, seconds, meter, battery_wh)
    return results | {"board": _board_since(started_c)}


def _board_since(started_c: float | None) -> dict[str, object]:
    state = {"temperature_c": [started_c, board.temperature_c()], "throttling": board.throttling()}
    return board.describe_board() | state


def is_bare(model: Path) -> bool:
    """Tell whether a file is an ONNX or TFLite model, and not a bundle."""
    return model.suffix.lower() in FOREIGN_MODELS


def measure_side_by_side(models: Sequence[Path], seconds: float) -> Results:
    """Time bundles and bare models in turn. Nothing that needs a sensor or a recipe is measured."""
    started_c, cases, hops_s = board.temperature_c(), [], []
    for model in models:
        if is_bare(model):
            cases.append(latency.bare_case(model))
        else:
            bundle = read_bundle(model)
            cases += latency.bundle_cases(bundle, f"{model}: ")
            hops_s.append(bundle.manifest.recipe.hop_s)
    hop_s = min(hops_s, default=BARE_HOP_S)
    return {
        "format_version": FORMAT_VERSION,
        "time": time.time(),
        "model": ", ".join(model.name for model in models),
        "hop_s": hop_s,
        "variants": latency.variant_rows(cases, hop_s, seconds),
        "live": None,
        "phases": [],
        "energy": None,
        "board": _board_since(started_c),
    }


def read_results(path: Path) -> Results:
    """Read a saved result, from its file or its folder."""
    try:
        results: Results = json.loads((path / "bench.json" if path.is_dir() else path).read_text())
        if results["format_version"] > FORMAT_VERSION:
            raise WearletError(f"{path} has a newer format. Upgrade wearlet")
        if missing := {"variants", "live", "phases", "board", "energy"} - results.keys():
            raise KeyError(min(missing))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise WearletError(f"{path} is not a result of `wearlet bench` ({error})") from error
    return results
