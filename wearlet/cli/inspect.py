"""`wearlet inspect`, for a bundle, a recording or a study."""

import string
import zipfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wearlet
from wearlet.cli.common import (
    PATH,
    READ_SETTINGS,
    echo_json,
    echo_scores,
    echo_table,
    echo_variants,
    json_option,
    read_options,
    refuse_unused,
)

if TYPE_CHECKING:
    from wearlet_edge.studies.survey import Survey, SurveyedRecording

MOST_DRAWN_CHANNELS = 16
MOST_LISTED_FLAWS = 10
BAR_CHARACTERS = 30


def _is_bundle(path: Path) -> bool:
    from wearlet_edge.model.bundle import MANIFEST

    if path.suffix == ".wearlet":
        return True
    return path.is_file() and zipfile.is_zipfile(path) and zipfile.Path(path, MANIFEST).exists()


def _echo_bundle(loaded: "wearlet.Model") -> None:
    recipe, manifest = loaded.recipe, loaded.runtime.manifest
    click.echo(f"{recipe.name} (format {manifest.format_version}, {manifest.wearer_count} wearers)")
    if recipe.notice:
        click.echo(recipe.notice)
    click.echo(
        f"Channels: {', '.join(f'{name} ({unit})' for name, unit in recipe.channels.items())}"
    )
    click.echo(
        f"Signal: {recipe.rate_hz:g} Hz, windows of {recipe.window / recipe.rate_hz:g} s, "
        f"a decision {loaded.runtime.windower.pace} from the last {manifest.smoothing} window(s)"
    )
    for output, view in zip(manifest.outputs, recipe.views(), strict=True):
        otherwise = "a value" if view.output == "value" else "the classes that each wearer teaches"
        click.echo(f"{output.name}: {', '.join(output.classes) or otherwise}")
        echo_scores(
            output.scores, manifest.wearer_count, is_imported=manifest.variants[0].is_original
        )
    has_background = len(loaded.runtime.population.background) > 0
    click.echo(
        f"It has {'a' if has_background else 'no'} background of other movement, and `serve` "
        f"{'learns' if loaded.runtime.learns_by_itself else 'does not learn'} on by itself"
    )
    echo_variants(loaded.runtime.bundle, loaded.engine)


def _printable(text: str) -> str:
    """A name from a file must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _flaws(table: dict[str, Any]) -> list[str]:
    lacking = [
        f"{own['name']} lacks {own['missing']} values" for own in table["columns"] if own["missing"]
    ]
    phrases = [
        (table["gaps"], f"{table['missing_s']:.1f} s missing in {table['gaps']} gap(s)"),
        (table["clock_jumps"], f"the clock jumps back {table['clock_jumps']} time(s)"),
    ]
    return [phrase for count, phrase in phrases if count] + lacking


def _echo_recording(
    recording: "SurveyedRecording", tables: list[dict[str, Any]], marks: dict[str, str]
) -> None:
    from wearlet.cli import drawing
    from wearlet_edge.signal.outages import time_text

    span_s = min(own.start_s for own in recording.scans), max(own.end_s for own in recording.scans)
    drawn = 0
    for scan, table in zip(recording.scans, tables, strict=True):
        click.echo(_printable(table["file"]))
        click.echo(f"  Clock: {_printable(table['clock'])}; it starts at {time_text(scan.start_s)}")
        click.echo(
            f"  {scan.rate_hz:.4g} Hz, {scan.signal_s:.1f} s in {scan.rows} rows; "
            + _printable("; ".join(_flaws(table)) or "no gaps")
        )
        rows = []
        for index, column in enumerate(table["columns"]):
            lines = ["", ""]
            if (drawn := drawn + 1) <= MOST_DRAWN_CHANNELS:
                lines = drawing.channel_lines(scan, index, *span_s)
            highest, lowest = (f"{column[key] or 0:>9.4g}" for key in ("highest", "lowest"))
            rows.append((f"  {_printable(column['name'])}", highest, lines[0]))
            rows.append((f"    {_printable(column['unit'] or 'no unit')}", lowest, lines[1]))
        if scan is recording.labelled and marks:
            rows.append(("  labels", "", drawing.label_line(recording.labels, marks, *span_s)))
        echo_table(
            [*rows, ("", "", "0 s" + f"{span_s[1] - span_s[0]:.1f} s".rjust(drawing.WIDTH - 3))]
        )
    for reason in recording.skip_reasons:
        click.echo(f"Not read: {_printable(reason)}")


def _echo_study(recordings: list[dict[str, Any]]) -> None:
    kinds: Counter[str] = Counter()
    flaws = []
    for table in (table for recording in recordings for table in recording["tables"]):
        headings = [f"{own['name']} ({own['unit'] or 'no unit'})" for own in table["columns"]]
        rate_hz = float(f"{table['rate_hz']:.2g}")
        kinds[f"{rate_hz:g} Hz: {', '.join(headings)}"] += 1
        if own_flaws := _flaws(table):
            flaws.append(f"{table['file']}: {'; '.join(own_flaws)}")
    for kind, count in kinds.most_common():
        click.echo(f"  {count} table(s) at about {_printable(kind)}")
    for flaw in flaws[:MOST_LISTED_FLAWS]:
        click.echo(f"  {_printable(flaw)}")
    if len(flaws) > MOST_LISTED_FLAWS:
        click.echo(f"  {len(flaws) - MOST_LISTED_FLAWS} more have flaws, which --json lists")


def _echo_labels(survey: "Survey", totals_s: dict[str, float], marks: dict[str, str]) -> None:
    by_wearer, counts = (
        survey.seconds(),
        Counter(map(str.casefold, survey.label_counts().elements())),
    )
    longest_s = max(totals_s.values()) or 1.0
    rows: list[list[object]] = [["", "label", "intervals", "seconds", ""]]
    for label, total_s in totals_s.items():
        bar = "█" * round(BAR_CHARACTERS * total_s / longest_s)
        mark, count = marks.get(label.casefold(), ""), counts[label.casefold()] or ""
        rows.append([mark, label or "(none)", count, f"{total_s:.1f}", bar])
    echo_table(rows)
    if any(by_wearer) and len(marks) < len(string.ascii_letters):
        click.echo("\nSeconds by wearer and label:")
        rows = [["", *(marks.get(label.casefold(), "(none)") for label in totals_s)]]
        for wearer, own in by_wearer.items():
            cells = [f"{own[label]:.0f}" if label in own else "-" for label in totals_s]
            rows.append([_printable(wearer), *cells])
        echo_table(rows)


def _echo_survey(survey: "Survey") -> None:
    recordings, by_wearer = survey.as_dict()["recordings"], survey.seconds()
    totals_s: dict[str, float] = {}
    for own in by_wearer.values():
        totals_s |= {label: totals_s.get(label, 0.0) + seconds for label, seconds in own.items()}
    classes = [] if survey.labels_are_values() else sorted(filter(None, totals_s))
    marks = dict(zip(map(str.casefold, classes), string.ascii_letters, strict=False))
    if len(recordings) > 1:
        whose = f" of {len(by_wearer)} wearer(s)" if any(by_wearer) else ""
        click.echo(f"{len(recordings)} recordings{whose}")
        _echo_study(recordings)
        click.echo("\nThe first recording:")
    _echo_recording(survey.recordings[0], recordings[0]["tables"], marks)
    click.echo()
    if classes:
        shown = [*classes, *([""] if totals_s[""] >= 0.05 else [])]
        _echo_labels(survey, {label: totals_s[label] for label in shown}, marks)
    elif values := [float(label) for label in survey.label_counts()]:
        labelled_s = sum(totals_s.values()) - totals_s[""]
        click.echo(
            f"Labels: values from {min(values):g} to {max(values):g}, for {labelled_s:.1f} s"
        )
    else:
        click.echo("No labels")


@click.command()
@click.argument("path", type=PATH)
@click.option("--labels", type=PATH, help="A file of intervals: start, end, label.")
@click.option("--write-recipe", type=PATH, metavar="TOML", help="Create a first recipe for it.")
@read_options
@json_option
def inspect(
    path: Path, write_recipe: Path | None, options: "wearlet.ReadOptions", as_json: bool
) -> None:
    """Show what a bundle expects and scored, or what a recording or a study holds."""
    if _is_bundle(path):
        refuse_unused("on a bundle", "--labels", "--write-recipe", *READ_SETTINGS)
        loaded = wearlet.load(path)
        return echo_json(loaded.describe()) if as_json else _echo_bundle(loaded)
    survey = wearlet.inspect(path, options, write_recipe=write_recipe)
    if write_recipe:
        click.echo(f"Wrote {write_recipe}", err=True)
    return echo_json(survey.as_dict()) if as_json else _echo_survey(survey)


COMMANDS = [inspect]
