"""Measure a model on this board."""

from collections.abc import Sequence
from pathlib import Path

from wearlet_edge.bench import measure, report
from wearlet_edge.bench.measure import BATTERY_WH, Results
from wearlet_edge.errors import WearletError
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.meters.external import read_power_log
from wearlet_edge.model.variants import store_default
from wearlet_edge.sources import Named, Source
from wearlet_edge.wearers.database import home_folder


def bench(
    model: Path | str | Sequence[Path | str],
    source: Named | Source | None = None,
    out: Path | str | None = None,
    *,
    seconds: float = 4.0,
    meter: str | None = None,
    battery_wh: float = BATTERY_WH,
    set_default: bool = False,
    home: Path | str | None = None,
) -> Results:
    """Measure a model's latency, processor time and, with a meter, energy on this board.

    Args:
        model: The bundle. Of a bare ONNX or TFLite file, or of several models, only the time per
            decision is measured.
        source: The sensor to measure the live path on. A file is played as a simulated sensor.
        out: A folder to write bench.json and bench.html to.
        seconds: The length of each part of the measurement, and of each phase.
        meter: The power meter's name; by default, the first that gives a reading. With "external"
            the phases are only run and timed, for `join_power_log` to use later.
        battery_wh: The capacity of the battery whose life is wanted.
        set_default: Make the fastest valid variant this board's default for the model's encoder.
        home: The folder in which that default is stored, if not the usual one.

    Returns:
        What bench.json holds.

    Raises:
        WearletError: The bundle, the source or the named meter cannot be used.
    """
    sensor = source if source is None or isinstance(source, Source) else Source(source)
    first, *others = map(Path, [model] if isinstance(model, Path | str) else model)
    if not (others or measure.is_bare(first)):
        results = measure.measure(first, sensor, seconds, meter, battery_wh)
    elif sensor or meter or set_default:
        raise WearletError(
            "--source, --meter and --set-default need one bundle. `wearlet import` makes one of a "
            "bare model"
        )
    else:
        results = measure.measure_side_by_side([first, *others], seconds)
    if set_default:
        store_default(home_folder(home), results["encoder_id"], results["fastest"])
    if out:
        report.write_report(results, Path(out))
    return results


def join_power_log(
    saved: Path | str,
    log: Path | str,
    out: Path | str | None = None,
    *,
    battery_wh: float = BATTERY_WH,
    options: ReadOptions | None = None,
) -> Results:
    """Return a saved result, with the energy that an external meter's log shows.

    Args:
        saved: A bench.json that was measured with `meter="external"`, or its folder.
        log: A CSV file with a time column, and either power or voltage and current.
        out: A folder to write the new bench.json and bench.html to.
        battery_wh: The capacity of the battery whose life is wanted.
        options: How to read the log.

    Raises:
        WearletError: A file cannot be read, or the log does not cover the result's phases.
    """
    measured = measure.read_results(Path(saved))
    power_log = read_power_log(Path(log), options)
    results = measure.with_energy(measured, power_log, battery_wh)
    if out:
        report.write_report(results, Path(out))
    return results


def compare_benches(first: Path | str, second: Path | str) -> dict[str, dict[str, float | None]]:
    """Compare two saved results, each of which is a bench.json or its folder.

    Returns:
        For each figure that both have, its "first" and "second" value, and the "ratio" of the
        second to the first. The ratio is None where the first is zero.

    Raises:
        WearletError: A result cannot be read.
    """
    return report.comparison(measure.read_results(Path(first)), measure.read_results(Path(second)))
