"""Training, export and evaluation. These need the `train` extra, and import it only when called."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wearlet_edge.errors import WearletError, import_extra
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.model.bundle import Bundle, read_bundle
from wearlet_edge.recipe import Recipe, load_recipe

if TYPE_CHECKING:
    from torch import nn

    from wearlet_export.data.dataset import Dataset
    from wearlet_export.runs.run import Run
    from wearlet_export.training.start import Start
    from wearlet_export.transfer.ranking import Ranked
    from wearlet_export.transfer.source import Pretrained

PACKAGED = "motion"


def _dataset(
    recipe: Recipe | str | Path, data: "Path | str | Dataset", options: ReadOptions | None
) -> "Dataset":
    """Read a study. A `Dataset` is taken as it is, with its own recipe."""
    loaded = load_recipe(recipe)
    import_extra("wearlet_export.training.supervised", "train")
    from wearlet_export.data.loading import load_dataset

    if not isinstance(data, str | Path):
        data.recipe.check_for_training()
        return data
    loaded.check_for_training()
    return load_dataset(Path(data), loaded, options)


def _writable_folder(path: Path | str) -> Path:
    """Refuse a path that cannot be a folder, before the work and not after it."""
    if Path(path).is_file():
        raise WearletError(f"{path} is a file, but the result is a folder")
    return Path(path)


def _source(source: "Run | Path | str") -> "Pretrained":
    from wearlet import demo_data
    from wearlet_export.runs.run import load_run
    from wearlet_export.transfer.source import Pretrained

    if not isinstance(source, str | Path):
        return Pretrained.of_run(source, source.record.recipe.name)
    if str(source) == PACKAGED and not Path(source).exists():
        bundle = read_bundle(demo_data.MODEL)
        return Pretrained.of_bundle(bundle, demo_data.training_data(), PACKAGED)
    return Pretrained.of_run(load_run(source), str(source))


@dataclass(frozen=True)
class StartFrom:
    """What training may draw on besides the labelled data. docs/transfer.md says what to pick.

    Attributes:
        source: An earlier run or its folder, or "motion" for the packaged model.
        strategy: How to train from `source`. Without one, all are tried on held-out wearers.
        unlabelled: A folder of further recordings, whose labels are ignored.
        adapt: How `unlabelled` is used; by default "axes" and "self-training".
        encoder: A module of your own, from [batch, channel, time] to [batch, embedding]. A copy
            of it is trained.
        frozen: Take `encoder` as it is, and fit only the head.
        background: A recording, or a folder of them, with signal that is none of the classes.
    """

    source: "Run | Path | str | None" = None
    strategy: str | None = None
    unlabelled: "Path | str | Dataset | None" = None
    adapt: Sequence[str] = ()
    encoder: "nn.Module | None" = None
    frozen: bool = False
    background: "Path | str | Dataset | None" = None


def _start(start: StartFrom | None, recipe: Recipe, options: ReadOptions | None) -> "Start":
    """Read the files that a `StartFrom` names."""
    from wearlet_export.data.loading import load_background
    from wearlet_export.training.start import Start
    from wearlet_export.transfer.adaptation import DEFAULT_METHODS

    start = start or StartFrom()
    if start.adapt and start.unlabelled is None:
        raise WearletError("an adaptation needs unlabelled recordings")
    source = None if start.source is None else _source(start.source)
    unlabelled = None if start.unlabelled is None else _dataset(recipe, start.unlabelled, options)
    background = start.background
    if isinstance(background, str | Path):
        background = load_background(Path(background), recipe, options)
    return Start(
        module=start.encoder,
        frozen=start.frozen,
        source=source,
        strategy=start.strategy,
        unlabelled=unlabelled,
        adapt=tuple(start.adapt) or DEFAULT_METHODS,
        background=background,
    )


def train(
    recipe: Recipe | str | Path,
    data: "Path | str | Dataset",
    out: Path | str | None = None,
    *,
    seed: int = 0,
    start: StartFrom | None = None,
    options: ReadOptions | None = None,
    progress: bool = True,
) -> "Run":
    """Train an encoder and a population head for each output.

    Args:
        recipe: A built-in name, a TOML file or a `Recipe`.
        data: A study, as a folder, a pattern or a table. Of one wearer, recordings are held out.
        out: The folder to save the run to, if any.
        seed: The same seed and data give the same run.
        start: Another run, unlabelled recordings, a background or your own encoder to draw on.
        options: How to read the recordings.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The run, for `export`. Its `record.outputs` hold the scores on held-out wearers.

    Raises:
        WearletError: The recipe, the recordings or `start` cannot be used.
    """
    folder = _writable_folder(out) if out else None
    dataset = _dataset(recipe, data, options)
    from wearlet_export.training import supervised

    run = supervised.train(dataset, seed, _start(start, dataset.recipe, options), progress)
    if folder:
        run.save(folder)
    return run


def pretrain(
    recipe: Recipe | str | Path,
    data: "Path | str | Dataset",
    out: Path | str | None = None,
    *,
    method: str = "contrast",
    seed: int = 0,
    options: ReadOptions | None = None,
    progress: bool = True,
) -> "Run":
    """Train an encoder without labels, by `contrast` or `denoise`, as a source for `train`.

    The other arguments and the errors are those of `train`. The run has no head, so it cannot be
    exported.
    """
    folder = _writable_folder(out) if out else None
    dataset = _dataset(recipe, data, options)
    from wearlet_export.training import pretraining

    run = pretraining.pretrain(dataset, method, seed, progress)
    if folder:
        run.save(folder)
    return run


def rank(
    recipe: Recipe | str | Path,
    data: "Path | str | Dataset",
    sources: "Sequence[Run | Path | str]",
    *,
    options: ReadOptions | None = None,
) -> "list[Ranked]":
    """Rank runs as sources for a dataset, without training.

    Returns:
        Each source's name, `h_score` and `leep`, with the highest H-score first.

    Raises:
        WearletError: The recipe, the recordings or a source cannot be used.
    """
    dataset = _dataset(recipe, data, options)
    from wearlet_export.transfer import ranking

    return ranking.rank(dataset, [_source(source) for source in sources])


def export(run: "Run | Path | str", out: Path | str | None = None) -> Bundle:
    """Turn a run into a bundle, checking each variant against torch.

    Args:
        run: What `train` returned, or the folder that it saved.
        out: The file to save the bundle to, if any.

    Raises:
        WearletError: The run is damaged or has no head, or its encoder cannot be converted.
    """
    import_extra("wearlet_export.runs.exporting", "train")
    from wearlet_export.runs import exporting
    from wearlet_export.runs.run import load_run

    bundle = exporting.export(load_run(run) if isinstance(run, str | Path) else run)
    if out:
        bundle.save(Path(out))
    return bundle


def evaluate(
    recipe: Recipe | str | Path,
    data: "Path | str | Dataset",
    out: Path | str | None = None,
    *,
    folds: int | None = 3,
    seed: int = 0,
    start: StartFrom | None = None,
    options: ReadOptions | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Cross-validate by wearer, and write report.html and report.json into `out` if given.

    `folds=None` leaves one wearer out at a time. The other arguments are those of `train`.

    Returns:
        The data of report.json; docs/evaluation.md explains each key.

    Raises:
        WearletError: As for `train`.
    """
    folder = _writable_folder(out) if out else None
    dataset = _dataset(recipe, data, options)
    import_extra("wearlet_export.evaluation.report", "train")
    from wearlet_export.evaluation import crossvalidation, report

    results = crossvalidation.cross_validate(
        dataset, folds, seed, _start(start, dataset.recipe, options), progress
    )
    if folder:
        report.write_report(results, folder)
    return results


def download(recipe: str, out: Path | str, url: str | None = None) -> str:
    """Fetch a built-in recipe's public dataset into `out`, and return its credit and terms.

    `url` names a mirror of the publisher's zip file.

    Raises:
        WearletError: The recipe has no public dataset, or the download failed.
    """
    import_extra("pooch", "train")
    from wearlet_export.data.download import download as download_dataset

    return download_dataset(recipe, _writable_folder(out), url)
