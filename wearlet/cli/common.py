"""Options and output that several commands share."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wearlet

if TYPE_CHECKING:
    from wearlet_edge.model.bundle import Bundle

Command = Callable[..., None]
PATH = click.Path(path_type=Path)
POSITIVE = click.FloatRange(0, min_open=True)
READ_SETTINGS = ("--columns", "--rate", "--date-order")
SOURCE_SETTINGS = ("--sensor", "--speed", *READ_SETTINGS)
ONE_PERSON = "These figures are for one person, and prove nothing about anyone else."
_READ_OPTIONS_KEY = "read_options"

model_argument = click.argument("model", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
engine_option = click.option(
    "--engine", metavar="NAME", help="litert or onnxruntime, optionally with -int8 or -float."
)


def _parse_columns(text: str) -> dict[str, str] | list[str] | None:
    """Parse `--columns` as a mapping from our names to the file's, or as a list of names."""
    if not text:
        return None
    entries = [entry.strip() for entry in text.split(",")]
    if "=" not in text:
        return entries
    if not all("=" in entry for entry in entries):
        raise click.BadParameter("give NAME=COLUMN pairs, or names alone", param_hint="--columns")
    mapping = {}
    for entry in entries:
        ours, _, theirs = entry.partition("=")
        mapping[ours.strip()] = theirs.strip()
    return mapping


def read_options(command: Command) -> Command:
    """Add the options that describe files, and pass them on as `options`."""

    @click.option(
        "--columns",
        metavar="LIST",
        multiple=True,
        help="'acc_x=gFx,time=t' maps names; 'time,acc_x (g),...' names all columns in order.",
    )
    @click.option("--rate", type=POSITIVE, metavar="HZ", help="Sampling rate, in place of times.")
    @click.option(
        "--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates like 01/02/2026."
    )
    @functools.wraps(command)
    def wrapper(columns: Sequence[str], rate: float | None, date_order: Any, **rest: Any) -> None:
        options = wearlet.ReadOptions(
            columns=_parse_columns(",".join(columns)),
            rate_hz=rate,
            date_order=date_order,
            labels=rest.pop("labels", None),  # only some commands have --labels
        )
        click.get_current_context().meta[_READ_OPTIONS_KEY] = options
        command(options=options, **rest)

    return wrapper


def current_read_options() -> "wearlet.ReadOptions":
    """Return the running command's file options, for a file that is not its `--source`."""
    options: wearlet.ReadOptions = click.get_current_context().meta[_READ_OPTIONS_KEY]
    return options


def source_options(required: bool = True) -> Callable[[Command], Command]:
    """Add `--source` with its companions, and pass them on as `source`, or None if it is absent."""

    def decorate(command: Command) -> Command:
        @click.option(
            "--source",
            "locations",
            metavar="SOURCE",
            multiple=True,
            required=required,
            help="A file, - for a pipe, ble:NAME, lsl:NAME, sim:FILE or phone. Several: wrist=ble:A.",
        )
        @click.option("--sensor", metavar="TOML", multiple=True, help="Settings for a sensor.")
        @click.option(
            "--speed", type=POSITIVE, default=1.0, help="Play sim: this many times faster."
        )
        @read_options
        @functools.wraps(command)
        def wrapper(
            locations: Sequence[str], sensor: Sequence[str], speed: float, options: Any, **rest: Any
        ) -> None:
            source = wearlet.Source(locations, options, sensor, speed) if locations else None
            command(source=source, **rest)

        return wrapper

    return decorate


def refuse_unused(when: str, *flags: str) -> None:
    """Raise a usage error if one of these options was given, since it would have no effect."""
    context = click.get_current_context()
    for parameter in context.command.params:
        origin = context.get_parameter_source(parameter.name or "")
        if parameter.opts[0] in flags and origin == click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{parameter.opts[0]} has no effect {when}")


def echo_json(value: object) -> None:
    """Print one line of JSON."""
    click.echo(json.dumps(value))


def echo_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns. They must all have the same length."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [str(cell).ljust(width) for cell, width in zip(row, widths, strict=True)]
        click.echo("  ".join(cells).rstrip())


def echo_scores(scores: dict[str, float], wearer_count: int, *, is_imported: bool = False) -> None:
    """Print what a model of so many wearers scored, if it was scored."""
    held_out = "recordings" if wearer_count == 1 else "wearers"
    where = f"On held-out {held_out}, with shorter training"
    if is_imported:
        where = "On the data given at import, which may have trained it"

    def described(prefix: str) -> str:
        if "delivered" in scores:
            delivered, misled = scores[f"{prefix}delivered"], scores[f"{prefix}misled"]
            return f"{delivered:.1%} delivered and {misled:.1%} misled"
        if "accuracy" in scores:  # all that a bundle of version 1 has
            return f"accuracy {scores[f'{prefix}accuracy']:.1%}"
        return f"mean error {scores[f'{prefix}mean_error']:.3g}"

    if not scores:
        return
    click.echo(f"{where}: {described('')}; calibrated, {described('calibrated_')}")
    if wearer_count == 1:
        click.echo(ONE_PERSON)


def echo_variants(bundle: "Bundle", default: str) -> None:
    """Print each variant's size, score and time, and mark the one named `default`."""
    rows = [("variant", "size", "score", "vs original", "per hop", "")]
    for variant in bundle.manifest.variants:
        if variant.name == default:
            note = "default"
        elif not variant.valid:
            note = "loses too much"
        else:
            note = ""
        gain_points = 0 - variant.loss_points  # a plain minus would print no loss as -0.00
        rows.append(
            (
                variant.name,
                f"{variant.size_bytes / 1000:.0f} kB",
                "" if variant.score is None else f"{variant.score:.2f}",
                "" if variant.score is None else f"{gain_points:+.2f}",
                f"{variant.hop_us:.1f} us" if variant.hop_us else "",
                note,
            )
        )
    echo_table(rows)
    if (
        bundle.manifest.variants[0].score is not None
        and not bundle.manifest.variants[0].is_original
    ):
        click.echo("Scores are on windows held out of training, for comparing the variants.")
