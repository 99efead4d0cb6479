"""`wearlet explain`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import wearlet
from wearlet.cli.common import echo_json, echo_table, json_option, model_argument, source_options

if TYPE_CHECKING:
    from wearlet_edge.model.explain import Explanation

# A window's moments are averaged into this many rows.
SHOWN_STRETCHES = 10
BAR_CHARACTERS = 30


def _echo_bars(values: dict[str, float]) -> None:
    """Print each value, with a bar for those above zero."""
    largest = max(*values.values(), 1e-9)
    rows = []
    for name, value in values.items():
        bar = "#" * round(BAR_CHARACTERS * value / largest)
        rows.append((f"  {name}", f"{value:+.2f}", bar))
    echo_table(rows)


def _strength_by_stretch(explanation: "Explanation") -> dict[str, float]:
    import numpy as np  # not at start-up, which every command pays for

    count = len(explanation.moments)
    means = {}
    for indices in np.array_split(np.arange(count), min(SHOWN_STRETCHES, count)):
        start_s = explanation.start_s + indices[0] / explanation.rate_hz
        means[f"from {start_s:.3f} s"] = explanation.strength[indices].mean()
    return means


def _echo_explanation(explanation: "Explanation") -> None:
    decision = explanation.decision
    answer = decision.label or f"{decision.value:.4g}"
    click.echo(f"At {decision.time:.2f} s: {answer} ({decision.confidence:.0%}, {decision.status})")
    if explanation.exact:
        click.echo(f"\nMoments, by the score that each gives (in all {explanation.score:.2f}):")
    else:
        click.echo("\nMoments, by blanking each:")
    _echo_bars(_strength_by_stretch(explanation))
    click.echo("\nChannels, by how much its lead falls without each:")
    _echo_bars(explanation.channels)
    if nearest := explanation.nearest:
        click.echo(
            f"\nNearest calibration example: {nearest.label}, "
            f"{nearest.offset_s:.1f} s into its take"
        )


def _echo_importance(channels: list[str], importance: dict[str, dict[str, float]]) -> None:
    click.echo("\nOver the whole recording, each channel's share by class:")
    rows = [["", *channels]]
    for label, shares in importance.items():
        percentages = [f"{share:.0%}" for share in shares.values()]
        rows.append([label, *percentages])
    echo_table(rows)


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
    explainer = wearlet.load(model).explainer(source, wearer, time_s=at)
    explanation = explainer.explanation()
    importance = explainer.channel_importance()
    if as_json:
        echo_json(explanation.as_dict() | {"importance": importance})
    else:
        _echo_explanation(explanation)
        _echo_importance(list(explanation.channels), importance)


COMMANDS = [explain]
