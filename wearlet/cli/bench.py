"""`wearlet bench`."""

from pathlib import Path

import click

import wearlet
from wearlet.cli.common import (
    PATH,
    POSITIVE,
    READ_SETTINGS,
    SOURCE_SETTINGS,
    current_read_options,
    echo_json,
    echo_table,
    json_option,
    refuse_unused,
    source_options,
)


def _echo_comparison(first: Path, second: Path, as_json: bool) -> None:
    figures = wearlet.compare_benches(first, second)
    if as_json:
        echo_json(figures)
        return
    rows: list[list[object]] = [["", first, second, "ratio"]]
    for name, values in figures.items():
        cells = ["" if value is None else f"{value:.4g}" for value in values.values()]
        rows.append([name, *cells])
    echo_table(rows)


@click.command()
@click.argument("models", metavar="MODEL...", type=PATH, nargs=-1, required=True)
@source_options(required=False)
@click.option("--out", type=PATH, help="Folder for bench.json and bench.html.")
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 3600),
    default=4.0,
    show_default=True,
    help="Length of each part and phase.",
)
@click.option("--meter", metavar="NAME", help="ina219, ina226, pmic, battery, rapl, or external.")
@click.option("--battery-wh", type=POSITIVE, default=37.0, show_default=True)
@click.option(
    "--set-default", is_flag=True, help="Use the fastest sound variant on this board from now on."
)
@click.option(
    "--power-log", type=PATH, help="Join an external meter's CSV; MODEL is then a saved result."
)
@click.option(
    "--compare",
    type=PATH,
    metavar="RESULT",
    help="Compare with this; MODEL is then a saved result.",
)
@json_option
def bench(
    models: tuple[Path, ...],
    source: "wearlet.Source | None",
    out: Path | None,
    seconds: float,
    meter: str | None,
    battery_wh: float,
    set_default: bool,
    power_log: Path | None,
    compare: Path | None,
    as_json: bool,
) -> None:
    """Measure latency, cost and energy on this board. Also times bare .onnx and .tflite files."""
    from wearlet_edge.bench.report import latency_rows, legend, summary_rows

    model = models[0]
    if len(models) > 1:
        refuse_unused("on several models", "--compare", "--power-log", "--battery-wh")
    measuring = ["--source", "--sensor", "--speed", "--seconds", "--meter", "--set-default"]
    if compare:
        joining = ["--power-log", "--out", "--battery-wh", *READ_SETTINGS]
        refuse_unused("with --compare", *measuring, *joining)
        _echo_comparison(model, compare, as_json)
        return
    if power_log:
        refuse_unused("with --power-log", *measuring)
        options = current_read_options()
        results = wearlet.join_power_log(
            model, power_log, out, battery_wh=battery_wh, options=options
        )
    else:
        if not source:
            refuse_unused("without --source", *SOURCE_SETTINGS)
        results = wearlet.bench(
            models,
            source,
            out,
            seconds=seconds,
            meter=meter,
            battery_wh=battery_wh,
            set_default=set_default,
        )
    if as_json:
        echo_json(results)
    else:
        echo_table(latency_rows(results))
        click.echo(click.wrap_text(" ".join(legend(results)), 100))
        click.echo()
        echo_table(summary_rows(results))


COMMANDS = [bench]
