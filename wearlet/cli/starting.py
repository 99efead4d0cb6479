"""Commands that make a model without training."""

from pathlib import Path
from typing import Any

import click

import wearlet
from wearlet.cli.common import (
    PATH,
    READ_SETTINGS,
    echo_scores,
    echo_variants,
    read_options,
    refuse_unused,
)

out_option = click.option("--out", type=PATH, required=True, help="The bundle to write.")


@click.command()
@click.argument("recipe")
@out_option
def new(recipe: str, out: Path) -> None:
    """Make a model with no classes yet. RECIPE is a built-in name or a TOML file."""
    wearlet.new(recipe, out)
    click.echo(f"Wrote {out}. Teach it with `wearlet calibrate`, or on the page of `wearlet serve`")


@click.command("import")
@click.argument("file", type=PATH)
@click.option("--recipe", required=True, help="The signal that the model was trained on.")
@click.option("--classes", metavar="LIST", default="", help="The names of its scores, in order.")
@out_option
@click.option("--data", type=PATH, help="A labelled study to measure and quantise it on.")
@click.option(
    "--layout",
    type=click.Choice(["channels-last", "channels-first"]),
    help="For an input whose shape does not show it.  [default: channels-last]",
)
@read_options
def import_(
    file: Path,
    recipe: str,
    classes: str,
    out: Path,
    data: Path | None,
    layout: Any,
    options: "wearlet.ReadOptions",
) -> None:
    """Make a bundle of an ONNX or TFLite classifier or regressor."""
    if not data:
        refuse_unused("without --data", *READ_SETTINGS)
    names = classes.split(",") if classes else []
    bundle = wearlet.import_model(
        file, recipe, out, classes=names, data=data, layout=layout, options=options
    )
    echo_scores(bundle.manifest.outputs[0].scores, bundle.manifest.wearer_count, is_imported=True)
    echo_variants(bundle, bundle.manifest.variants[0].name)
    click.echo(f"Wrote {out}")


COMMANDS = [new, import_]
