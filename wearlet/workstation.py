"""Training, export and evaluation. These need the `train` extra, and import it only when called."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from wearlet_edge.bundle import Bundle
from wearlet_edge.errors import WearletError, import_extra
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.recipe import Recipe, load_recipe

if TYPE_CHECKING:
    from torch import nn

    from wearlet_export.dataset import Dataset
    from wearlet_export.run import Run


def _dataset(
    recipe: Recipe | str | Path, data: "Path | str | Dataset", options: ReadOptions | None
) -> "Dataset":
    loaded = load_recipe(recipe)
    import_extra("wearlet_export.training", "train")
    from wearlet_export.loading import load_dataset

    return load_dataset(Path(data), loaded, options) if isinstance(data, str | Path) else data


def _writable_folder(path: Path | str) -> Path:
    """Find out before the work, not after it."""
    if Path(path).is_file():
        raise WearletError(f"{path} is a file, but the result is a folder")
    return Path(path)


def train(
    recipe: Recipe | str | Path,
    data: "Path | str | Dataset",
    out: Path | str | None = None,
    *,
    seed: int = 0,
    encoder: "nn.Module | None" = None,
    frozen: bool = False,
    options: ReadOptions | None = None,
    progress: bool = True,
) -> "Run":
    """Train on a folder of wearers, and save the run to `out` if given.

    `encoder` is a module of your own, from [batch, channel, time] to [batch, embedding]. A copy of
    it is trained or, if `frozen`, taken as it is.
    """
    folder = _writable_folder(out) if out else None
    dataset = _dataset(recipe, data, options)
    from wearlet_export import training

    run = training.train(dataset, seed, training.Start(encoder, frozen), progress)
    if folder:
        run.save(folder)
    return run


def export(run: "Run | Path | str", out: Path | str | None = None) -> Bundle:
    """Turn a run into a bundle, checking each variant against torch, and save it to `out`."""
    import_extra("wearlet_export.exporting", "train")
    from wearlet_export import exporting
    from wearlet_export.run import load_run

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
    encoder: "nn.Module | None" = None,
    frozen: bool = False,
    options: ReadOptions | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Cross-validate by wearer (`folds=None` leaves one out), and write the report to `out`."""
    folder = _writable_folder(out) if out else None
    dataset = _dataset(recipe, data, options)
    import_extra("wearlet_export.evaluation.report", "train")
    from wearlet_export.evaluation import crossvalidation, report
    from wearlet_export.training import Start

    results = crossvalidation.cross_validate(dataset, folds, seed, Start(encoder, frozen), progress)
    if folder:
        report.write_report(results, folder)
    return results


def download(recipe: str, out: Path | str, url: str | None = None) -> str:
    """Fetch a built-in recipe's public dataset into `out`, and return its credit and terms."""
    import_extra("pooch", "train")
    from wearlet_export import loading

    return loading.download(recipe, _writable_folder(out), url)
