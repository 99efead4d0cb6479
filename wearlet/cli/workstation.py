"""Commands for the workstation."""

import functools
from pathlib import Path
from typing import Any

import click

import wearlet
from wearlet.cli.common import (
    ONE_PERSON,
    PATH,
    Command,
    echo_json,
    echo_scores,
    echo_table,
    echo_variants,
    json_option,
    read_options,
    refuse_unused,
)

data_option = click.option(
    "--data",
    type=PATH,
    required=True,
    help="A folder of wearers, a pattern such as 'DIR/{wearer}-{label}-*.csv', or a table.",
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32), default=0, show_default=True)


def start_options(command: Command) -> Command:
    """Add the options for transfer and the background, and pass them on as `start`."""

    @click.option(
        "--from",
        "source",
        metavar="RUN",
        help="Start from this run, or from 'motion', the packaged model.",
    )
    @click.option(
        "--strategy",
        metavar="NAME",
        help="head, last, progressive, by-depth, all or scratch.  [default: the best on held-out wearers]",
    )
    @click.option("--unlabelled", type=PATH, help="Further recordings, without labels.")
    @click.option(
        "--adapt",
        metavar="NAME",
        multiple=True,
        help="axes, self-training, coral, mmd or adversarial.  [default: the first two]",
    )
    @click.option("--background", type=PATH, help="Recordings that are none of the classes.")
    @functools.wraps(command)
    def wrapper(
        source: str | None,
        strategy: str | None,
        unlabelled: Path | None,
        adapt: tuple[str, ...],
        background: Path | None,
        **rest: object,
    ) -> None:
        start = wearlet.StartFrom(source, strategy, unlabelled, adapt, background=background)
        command(start=start, **rest)

    return wrapper


@click.command()
@click.argument("recipe")
@data_option
@click.option("--out", type=PATH, required=True, help="Folder for the run.")
@seed_option
@start_options
@read_options
def train(
    recipe: str,
    data: Path,
    out: Path,
    seed: int,
    start: "wearlet.StartFrom",
    options: "wearlet.ReadOptions",
) -> None:
    """Train a model. RECIPE is a built-in name or a TOML file."""
    record = wearlet.train(recipe, data, out, seed=seed, start=start, options=options).record
    click.echo(f"Trained '{record.recipe.name}' on {len(record.wearers)} wearer(s): {out}")
    if record.strategy_errors:
        _echo_strategies(record.strategy_errors, record.strategy)
    for output in record.outputs:
        if len(record.outputs) > 1:
            click.echo(f"{output.name}. ", nl=False)
        echo_scores(output.scores, len(record.wearers))


def _echo_strategies(errors: dict[str, float], chosen: str) -> None:
    rows = [("strategy", "error on held-out wearers", "")]
    for name, error in errors.items():
        rows.append((name, f"{error:.3f}", "chosen" if name == chosen else ""))
    echo_table(rows)
    if chosen == "scratch" and len(errors) > 1:
        click.echo(
            "No way of using the source did clearly better than starting afresh, so it is not used."
        )


@click.command()
@click.argument("recipe")
@data_option
@click.option("--out", type=PATH, required=True, help="Folder for the run.")
@click.option(
    "--method", type=click.Choice(["contrast", "denoise"]), default="contrast", show_default=True
)
@seed_option
@read_options
def pretrain(
    recipe: str, data: Path, out: Path, method: str, seed: int, options: "wearlet.ReadOptions"
) -> None:
    """Train an encoder on recordings without labels, for `train --from`."""
    record = wearlet.pretrain(recipe, data, out, method=method, seed=seed, options=options).record
    click.echo(f"Pretrained on {len(record.wearers)} wearers: {out}")


@click.command()
@click.argument("recipe")
@click.argument("runs", nargs=-1, required=True)
@data_option
@json_option
@read_options
def rank(
    recipe: str, runs: tuple[str, ...], data: Path, as_json: bool, options: "wearlet.ReadOptions"
) -> None:
    """Rank RUNS as sources for a dataset, without training. Higher is better."""
    ranked = wearlet.rank(recipe, data, runs, options=options)
    if as_json:
        echo_json([row._asdict() for row in ranked])
        return
    rows = [("source", "H-score", "LEEP")]
    for row in ranked:
        leep = "no classes" if row.leep is None else f"{row.leep:.3f}"
        rows.append((row.source, f"{row.h_score:.3f}", leep))
    echo_table(rows)


@click.command()
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, required=True, help="The bundle to write, MODEL.wearlet.")
def export(run: Path, out: Path) -> None:
    """Turn a run into a bundle for gateways."""
    bundle = wearlet.export(run, out)
    from wearlet_edge.model.variants import choose_variant

    echo_variants(bundle, choose_variant(bundle).name)
    click.echo(f"Wrote {out} ({out.stat().st_size / 1000:.0f} kB)")


@click.command()
@click.argument("recipe")
@data_option
@click.option("--out", type=PATH, required=True, help="Folder for report.html and report.json.")
@click.option("--folds", type=click.IntRange(2), default=3, show_default=True)
@click.option("--leave-one-out", is_flag=True, help="A fold for each wearer.")
@seed_option
@start_options
@read_options
def evaluate(
    recipe: str,
    data: Path,
    out: Path,
    folds: int,
    leave_one_out: bool,
    start: "wearlet.StartFrom",
    seed: int,
    options: "wearlet.ReadOptions",
) -> None:
    """Cross-validate by wearer, and write a report."""
    if leave_one_out:
        refuse_unused("with --leave-one-out", "--folds")
    results = wearlet.evaluate(
        recipe,
        data,
        out,
        folds=None if leave_one_out else folds,
        seed=seed,
        start=start,
        options=options,
    )
    _echo_summary(results)
    click.echo(f"Wrote {out / 'report.html'}")


def _echo_bouts(figures: dict[str, Any]) -> None:
    if figures["found"] is None:
        return
    line = (
        f"Bouts before calibration: {figures['found']:.0%} of {figures['sets']} found, "
        f"{figures['false_per_hour']:.1f} false an hour"
    )
    if figures["start_delay_s"] is not None:
        line += f", {figures['start_delay_s']:.1f} s after their start"
    if figures["counted_sets"]:
        line += f"; {figures['count_within_one']:.0%} counted within one"
    click.echo(f"{line}.")


def _echo_summary(results: dict[str, Any]) -> None:
    headline = results["headline"]
    further = ["misled", "accuracy"] if headline == "delivered" else []
    rows = [("model", headline, "95% interval over wearers", *further)]
    for name, metrics in results["summary"].items():
        mean, low, high = (f"{metrics[headline][key]:.3f}" for key in ("mean", "low", "high"))
        means = [f"{metrics[key]['mean']:.3f}" for key in further]
        rows.append((name.replace("_", " "), mean, f"{low} to {high}", *means))
    echo_table(rows)
    if bouts := results["bouts"].get("population"):
        _echo_bouts(bouts)
    if results["one_person"]:
        click.echo(ONE_PERSON)
    elif same := sum(bool(row["split"]["same_recording"]) for row in results["wearers"].values()):
        click.echo(
            f"{same} of {len(results['wearers'])} wearers were scored on a recording that also "
            "calibrated them, which flatters calibration."
        )


@click.command()
@click.argument("recipe")
@click.option("--out", type=PATH, required=True, help="Folder to unpack into.")
@click.option("--url", help="A mirror of the publisher's zip.")
def download(recipe: str, out: Path, url: str | None) -> None:
    """Fetch a built-in recipe's public dataset from its publisher."""
    click.echo(f"Data by {wearlet.download(recipe, out, url)}")


COMMANDS = [train, pretrain, rank, export, evaluate, download]
