"""Commands for the workstation."""

from pathlib import Path

import click

import wearlet
from wearlet.cli.common import PATH, echo_scores, echo_table, echo_variants, read_options

data_option = click.option(
    "--data", type=PATH, required=True, help="<wearer>/<recording>.csv files."
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)


@click.command()
@click.argument("recipe")
@data_option
@click.option("--out", type=PATH, required=True, help="Folder for the run.")
@seed_option
@read_options
def train(recipe: str, data: Path, out: Path, seed: int, options: "wearlet.ReadOptions") -> None:
    """Train a model. RECIPE is a built-in name or a TOML file."""
    record = wearlet.train(recipe, data, out, seed=seed, options=options).record
    click.echo(f"Trained '{record.recipe.name}' on {len(record.wearers)} wearers: {out}")
    echo_scores(record.outputs[0].scores)


@click.command()
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, required=True, help="The bundle to write, MODEL.wearlet.")
def export(run: Path, out: Path) -> None:
    """Turn a run into a bundle for gateways."""
    bundle = wearlet.export(run, out)
    echo_variants(bundle, bundle.choose().name)
    click.echo(f"Wrote {out} ({out.stat().st_size / 1000:.0f} kB)")


@click.command()
@click.argument("recipe")
@data_option
@click.option("--out", type=PATH, required=True, help="Folder for report.html and report.json.")
@click.option("--folds", type=click.IntRange(2), default=3, show_default=True)
@click.option("--leave-one-out", is_flag=True, help="A fold for each wearer.")
@seed_option
@read_options
def evaluate(
    recipe: str,
    data: Path,
    out: Path,
    folds: int,
    leave_one_out: bool,
    seed: int,
    options: "wearlet.ReadOptions",
) -> None:
    """Cross-validate by wearer, and write a report."""
    results = wearlet.evaluate(
        recipe, data, out, folds=None if leave_one_out else folds, seed=seed, options=options
    )
    headline = results["headline"]
    rows = [("model", headline.replace("_", " "), "95% interval over wearers")]
    for name, metrics in results["summary"].items():
        mean, low, high = (metrics[headline][key] for key in ("mean", "low", "high"))
        rows.append((name.replace("_", " "), f"{mean:.3f}", f"{low:.3f} to {high:.3f}"))
    echo_table(rows)
    click.echo(f"Wrote {out / 'report.html'}")


@click.command()
@click.argument("recipe")
@click.option("--out", type=PATH, required=True, help="Folder to unpack into.")
@click.option("--url", help="A mirror of the publisher's zip.")
def download(recipe: str, out: Path, url: str | None) -> None:
    """Fetch a built-in recipe's public dataset from its publisher."""
    click.echo(f"Data by {wearlet.download(recipe, out, url)}")


COMMANDS = [train, export, evaluate, download]
