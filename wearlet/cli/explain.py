"""`wearlet explain`."""

from pathlib import Path

import click

import wearlet
from wearlet.cli.common import echo_json, echo_table, json_option, model_argument, source_options

SHOWN_STRETCHES = 10
BAR_CHARACTERS = 30


def _bars(rows: dict[str, float]) -> list[tuple[str, str, str]]:
    most = max(*rows.values(), 1e-9)
    return [
        (f"  {name}", f"{value:+.2f}", "#" * round(BAR_CHARACTERS * value / most))
        for name, value in rows.items()
    ]


@click.command()
@model_argument
@source_options()
@click.option("--at", type=float, metavar="TIME", help="The decision's time.  [default: the last]")
@click.option("--wearer", metavar="NAME", help="Use this wearer's calibration.")
@json_option
def explain(
    model: Path, source: "wearlet.Source", at: float | None, wearer: str | None, as_json: bool
) -> None:
    """Show why a decision on a file was made, and which channels each class rests on."""
    import numpy as np

    loaded = wearlet.load(model)
    found, importance = (
        loaded.explain(source, wearer, time_s=at),
        loaded.channel_importance(source, wearer),
    )
    if as_json:
        return echo_json(found.as_dict() | {"importance": importance})
    decision = found.decision
    click.echo(
        f"At {decision.time:.2f} s: {decision.label or f'{decision.value:.4g}'} "
        f"({decision.confidence:.0%}, {decision.status})"
    )
    click.echo(
        f"\nMoments, which sum to its score of {found.score:.2f}:"
        if found.exact
        else "\nMoments, by blanking each:"
    )
    stretches = np.array_split(
        np.arange(len(found.moments)), min(SHOWN_STRETCHES, len(found.moments))
    )
    echo_table(
        _bars(
            {
                f"from {found.start_s + own[0] / found.rate_hz:.3f} s": found.moments[own].sum()
                for own in stretches
            }
        )
    )
    click.echo("\nChannels, by how much its lead falls without each:")
    echo_table(_bars(found.channels))
    if found.nearest:
        click.echo(
            f"\nNearest calibration example: {found.nearest.label}, "
            f"{found.nearest.offset_s:.1f} s into its take"
        )
    click.echo("\nOver the whole recording, each channel's share by class:")
    return echo_table(
        [
            ("", *found.channels),
            *((name, *(f"{s:.0%}" for s in own.values())) for name, own in importance.items()),
        ]
    )


COMMANDS = [explain]
