"""Commands that run a model on the gateway."""

import dataclasses
import json
import sys
from pathlib import Path

import click

import wearlet
from wearlet.cli.common import (
    PATH,
    POSITIVE,
    echo_json,
    engine_option,
    json_option,
    model_argument,
    refuse_unused,
    source_options,
)
from wearlet.cli.terminal import TerminalGuide, bout_line, decision_writer, prompt_printer


@click.command()
@model_argument
@source_options()
@click.option("--wearer", metavar="NAME", help="Use this wearer's calibration.")
@click.option("--bouts", is_flag=True, help="Print each set or gesture as it ends, with its count.")
@engine_option
@json_option
def run(
    model: Path,
    source: "wearlet.Source",
    wearer: str | None,
    bouts: bool,
    engine: str | None,
    as_json: bool,
) -> None:
    """Print a decision for each window of a file or a sensor, or its bouts."""
    loaded = wearlet.load(model, engine)
    write = decision_writer(loaded.recipe, as_json)
    try:
        if bouts:
            for bout in loaded.bouts(source, wearer):
                click.echo(json.dumps(bout.as_dict()) if as_json else bout_line(bout))
            return
        for batch in loaded.run_in_batches(source, wearer, at_once=prompt_printer(write)):
            sys.stdout.write(write(batch))
            sys.stdout.flush()
    except KeyboardInterrupt:
        if not source.kind.is_live:  # for a sensor, Ctrl-C is the ordinary way to stop
            raise


@click.command()
@model_argument
@source_options()
@click.option("--wearer", metavar="NAME", required=True, help="Created if new.")
@click.option("--labels", type=PATH, help="A file of intervals: start, end, label.")
@click.option("--label", metavar="CLASS", help="The whole recording is of this class.")
@click.option("--last", type=POSITIVE, metavar="SECONDS", help="Use only the recording's end.")
@click.option("--insist", is_flag=True, help="Learn the takes whatever the guard makes of them.")
@click.option(
    "--output",
    metavar="NAME",
    help="Of several outputs, the one to calibrate.  [default: the first]",
)
@click.option("--unlabelled", is_flag=True, help="Learn on from the signal, without labels.")
@click.option("--other", is_flag=True, help="The recording is none of the classes.")
@click.option("--classes", metavar="LIST", help="Prompt for these classes, known or new.")
@click.option(
    "--seconds", type=click.FloatRange(0, 600, min_open=True), help="Length of a prompted take."
)
@engine_option
@json_option
def calibrate(
    model: Path,
    source: "wearlet.Source",
    wearer: str,
    label: str | None,
    last: float | None,
    insist: bool,
    output: str | None,
    unlabelled: bool,
    other: bool,
    classes: str | None,
    seconds: float | None,
    engine: str | None,
    as_json: bool,
) -> None:
    """Fit the model's head to a wearer, from labelled files, a folder of takes, or by prompts."""
    loaded = wearlet.load(model, engine)
    if output:
        loaded = loaded.output(output)
    asks_for_prompts = bool(classes or seconds)
    if unlabelled + other + bool(label or asks_for_prompts or insist) > 1:
        raise click.UsageError(
            "--unlabelled and --other go neither with each other, nor with --label, --classes, "
            "--seconds or --insist"
        )
    if unlabelled or other:
        refuse_unused("with --unlabelled or --other", "--labels")
    if unlabelled:
        result = loaded.adapt(source, wearer, last_s=last)
    elif other:
        result = loaded.mark_as_other(source, wearer, last_s=last)
    elif source.kind.is_live and (asks_for_prompts or not source.kind.has_recording):
        refuse_unused("with prompts", "--labels", "--last")
        if classes:
            refuse_unused("with --classes", "--label")
        names = classes.split(",") if classes else []
        if label and not names:
            names = [label]
        result = loaded.calibrate_guided(
            source, wearer, TerminalGuide(insist), classes=names, seconds=seconds
        )
    elif asks_for_prompts:
        raise click.UsageError("--classes and --seconds are for sensors; a file has its own labels")
    else:
        result = loaded.calibrate(source, wearer, label=label, last_s=last, insist=insist)
    if as_json:
        echo_json({"wearer": wearer, **dataclasses.asdict(result)})
    else:
        click.echo(result)


@click.command()
@click.option(
    "--train", is_flag=True, help="Train and export first, in place of the packaged model."
)
@click.option("--page", is_flag=True, help="Serve the wearer's page on the simulated sensor.")
@click.option("--phone", is_flag=True, help="Teach a new model, with your phone as the sensor.")
@click.option("--port", type=click.IntRange(0, 65535), help="The page's port.")
@json_option
def demo(train: bool, page: bool, phone: bool, port: int | None, as_json: bool) -> None:
    """Stream, calibrate and score new wearers of the packaged data. Stores nothing."""
    from wearlet.cli.demo import serve_to_phone, show_demo

    if phone:
        refuse_unused("with --phone", "--train", "--page", "--json")
        serve_to_phone(port)
        return
    if not page:
        refuse_unused("without --page or --phone", "--port")
    show_demo(train, page, port, as_json)


COMMANDS = [run, calibrate, demo]
