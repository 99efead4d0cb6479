"""`wearlet fleet`."""

import dataclasses
from pathlib import Path
from typing import Any

import click

import wearlet
from wearlet.cli.common import PATH, POSITIVE, echo_json, json_option, model_argument, read_options

minimum_option = click.option(
    "--minimum",
    type=click.IntRange(3),
    default=5,
    show_default=True,
    help="Fewest gateways in a sum.",
)


def _echo(result: Any, as_json: bool, text: object = None) -> None:
    if as_json:
        echo_json(dataclasses.asdict(result))
    else:
        click.echo(text or result)


@click.group()
def fleet() -> None:
    """Improve the shared head with many gateways, without sharing signals."""


@fleet.command()
@click.argument("folder", type=PATH)
@click.option("--host", required=True, help="The name or address by which gateways reach it.")
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True)
@click.option("--gateways", type=click.IntRange(1), required=True, help="How many keys to add.")
def keys(folder: Path, host: str, port: int, gateways: int) -> None:
    """Make the coordinator's key, and one to move to each gateway."""
    click.echo("\n".join(map(str, wearlet.fleet.make_keys(folder, host, gateways, port))))


@fleet.command("opt-in")
@click.argument("name")
def opt_in(name: str) -> None:
    """Record that a wearer agrees to their calibration counting in the fleet's sums."""
    wearlet.Wearers().opt_in(name)
    click.echo(f"{name} takes part")


@fleet.command("opt-out")
@click.argument("name")
def opt_out(name: str) -> None:
    """Keep a wearer out of all later rounds."""
    wearlet.Wearers().opt_out(name)
    click.echo(f"{name} takes no part")


@fleet.command()
@model_argument
@click.option("--keys", "key_folder", type=PATH, required=True, help="The folder of keys.")
@click.option("--data", type=PATH, required=True, help="Held-out <wearer>/<recording>.csv files.")
@click.option("--out", type=PATH, required=True, help="The bundle to write.")
@click.option(
    "--method",
    type=click.Choice(["statistics", "fedavg", "fedprox"]),
    help="[default: statistics; with --epsilon, fedprox]",
)
@click.option("--rounds", type=click.IntRange(1, 100), help="For fedavg and fedprox.")
@minimum_option
@click.option("--epsilon", type=POSITIVE, help="Add noise for differential privacy.")
@click.option(
    "--wait", "wait_s", type=POSITIVE, default=300.0, help="Seconds for gateways to join."
)
@click.option("--timeout", "timeout_s", type=POSITIVE, default=60.0, help="Seconds for an answer.")
@json_option
@read_options
def coordinate(as_json: bool, **settings: Any) -> None:
    """Hold the rounds, and publish the new bundle if it is no worse."""
    result = wearlet.fleet.coordinate(**settings)
    verdict = f"Published {settings['out']}" if result.published else "Not published"
    _echo(result, as_json, f"{verdict}: with {result.participants[-1]} gateways, {result.reason}.")


@fleet.command()
@model_argument
@click.option("--key", type=PATH, required=True, help="This gateway's key.")
@minimum_option
@click.option("--epsilon", type=POSITIVE, help="Refuse rounds with less noise than this gives.")
@click.option("--wait", "wait_s", type=POSITIVE, default=600.0, help="Seconds of silence to bear.")
@json_option
def join(as_json: bool, **settings: Any) -> None:
    """Take part, then replace MODEL with the result if it suits the wearers here."""
    _echo(wearlet.fleet.join(**settings), as_json)


@fleet.command()
@model_argument
@click.argument("offered", type=PATH)
@json_option
def adopt(model: Path, offered: Path, as_json: bool) -> None:
    """Replace MODEL with a fleet's bundle if it suits the wearers here."""
    _echo(wearlet.fleet.adopt(model, offered), as_json)


@fleet.command()
@model_argument
def revert(model: Path) -> None:
    """Go back to the bundle from before the last adoption."""
    wearlet.fleet.revert(model)
    click.echo(f"{model} is as it was")


@fleet.command()
@json_option
def demo(as_json: bool) -> None:
    """Run a coordinator and four gateways on this machine, on the packaged data."""
    from wearlet.cli.fleet_demo import show_demo

    show_demo(as_json)


COMMANDS = [fleet]
