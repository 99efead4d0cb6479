"""`wearlet wearer`: look after stored wearers."""

from pathlib import Path
from typing import Any

import click

import wearlet
from wearlet.cli.common import PATH, echo_json, echo_table, json_option

name_argument = click.argument("name")


@click.group()
def wearer() -> None:
    """Look after the stored wearers and their takes."""


def _describe_change(change: dict[str, Any]) -> str:
    """Return one line about a calibration or a correction."""
    labelled = [take for take in change["takes"] if take["label"]]
    takes = [f"{take['label']} {take['seconds']:.0f} s" for take in labelled]
    if rest_s := sum(take["seconds"] for take in change["takes"] if not take["label"]):
        takes.append(f"signal {rest_s:.0f} s")
    return f"{change['time']}  {change['task']}  {change['kind']}: {', '.join(takes)}"


@wearer.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Print everyone who is stored."""
    names = wearlet.Wearers().names()
    if as_json:
        echo_json(names)
    elif names:
        click.echo("\n".join(names))


@wearer.command()
@name_argument
@json_option
def show(name: str, as_json: bool) -> None:
    """Print a wearer's calibrations, corrections and sensors."""
    wearers = wearlet.Wearers()
    changes = wearers.show(name)
    sensors = wearers.sensors(name)
    learnt_on = wearers.learnt_on(name)
    if as_json:
        echo_json({"name": name, "changes": changes, "sensors": sensors, "learnt_on": learnt_on})
        return
    for change in changes:
        click.echo(f"{_describe_change(change)}\n    {change['summary']}")
    if not changes:
        click.echo(f"{name} has no calibration")
    for task in learnt_on:
        click.echo(f"Learning on while served: {task}. `wearlet wearer unlearn` takes that back")
    for sensor in sensors:
        click.echo(f"Sensor: {sensor['name']} at {sensor['address']}")


@wearer.command()
@name_argument
@json_option
def takes(name: str, as_json: bool) -> None:
    """Print a wearer's stored takes, each with its id."""
    stored = wearlet.Wearers().takes(name)
    if as_json:
        echo_json(stored)
        return
    rows = [("id", "time", "task", "class", "role", "seconds", "")]
    for take in stored:
        details = take["id"], take["time"], take["task"], take["label"], take["role"]
        rows.append((*details, f"{take['seconds']:.0f}", "" if take["in_use"] else "not in use"))
    echo_table(rows)


@wearer.command("remove-take")
@name_argument
@click.argument("take_id", metavar="ID")
def remove_take(name: str, take_id: str) -> None:
    """Delete one take for good. `wearlet wearer takes` gives its ID."""
    take = wearlet.Wearers().remove_take(name, take_id)
    click.echo(
        f"Removed {take['seconds']:.0f} s of {take['label'] or 'signal'} from {take['time']}"
    )


@wearer.command()
@name_argument
def unlearn(name: str) -> None:
    """Take back what `serve` has learnt by itself. The takes stay."""
    wearlet.Wearers().unlearn(name)
    click.echo(f"{name}'s head rests on their takes alone. `serve --no-learn-on` keeps it so")


@wearer.command("forget-sensors")
@name_argument
def forget_sensors(name: str) -> None:
    """Let a wearer change sensors. The next one that streams for them becomes their own."""
    wearlet.Wearers().forget_sensors(name)
    click.echo(f"The next sensor that streams for {name} becomes theirs. Have only that one near.")


@wearer.command()
@name_argument
def undo(name: str) -> None:
    """Take back the latest calibration or correction."""
    change = wearlet.Wearers().undo(name)
    click.echo(f"Undone: {_describe_change(change)}")


@wearer.command()
@name_argument
@click.option("--out", type=PATH, required=True, help="The zip to write.")
def export(name: str, out: Path) -> None:
    """Write a wearer's calibration to a file. It holds their raw signal."""
    wearlet.Wearers().export(name, out)
    click.echo(f"Wrote {out}")


@wearer.command()
@name_argument
@click.option(
    "--kind",
    type=click.Choice(["decisions", "bouts", "events", "signal"]),
    default="decisions",
    show_default=True,
)
def history(name: str, kind: Any) -> None:
    """Print what `serve` stored, as CSV."""
    for text in wearlet.Wearers().history(name, kind):
        click.echo(text, nl=False)


@wearer.command("write-study")
@name_argument
@click.option("--out", type=PATH, required=True, help="The study's folder, which may have others.")
@click.option("--task", metavar="RECIPE", help="The model's name, if they have takes for several.")
def write_study(name: str, out: Path, task: str | None) -> None:
    """Write a wearer's labelled takes as recordings, for `wearlet train`."""
    click.echo(f"Wrote {wearlet.Wearers().write_study(name, out, task)}")


@wearer.command("import")
@click.argument("file", type=PATH)
@click.option("--as", "name", metavar="NAME", help="Store under another name.")
def import_(file: Path, name: str | None) -> None:
    """Add the wearer in an exported file."""
    stored_name = wearlet.Wearers().import_(file, name)
    click.echo(f"Imported {stored_name}")


@wearer.command()
@name_argument
def forget(name: str) -> None:
    """Delete all that is stored of a wearer, for good."""
    wearlet.Wearers().forget(name)
    click.echo(f"Forgot {name}")


@wearer.command()
@name_argument
def enrol(name: str) -> None:
    """Let a wearer who was forgotten be served again, with nothing stored."""
    wearlet.Wearers().enrol(name)
    click.echo(f"{name} is enrolled, and is served from the next start of `wearlet serve`")


COMMANDS = [wearer]
