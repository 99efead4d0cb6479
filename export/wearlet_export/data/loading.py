"""Read a study into a dataset."""

import logging
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import signal_files
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.recipe import Recipe
from wearlet_edge.studies.finding import described_recordings, find_study, recordings_by_folder
from wearlet_export.data.dataset import Dataset, build_dataset
from wearlet_export.data.publishers import published_recordings

MAX_LOGGED_RECORDINGS = 5

log = logging.getLogger("wearlet")


def load_dataset(path: Path, recipe: Recipe, options: ReadOptions | None = None) -> Dataset:
    """Read a study, or a built-in recipe's public dataset, and log the flaws of its recordings.

    Raises:
        RecordingError: There are no recordings, or one does not suit the recipe.
    """
    options = options or ReadOptions()
    if options.labels:
        raise RecordingError("in a dataset, put each label file beside its recording")
    views = recipe.views()
    published = [published_recordings(path, view, options) for view in views]
    if all(published):
        pairs = zip(views, published, strict=True)
        first, *others = [build_dataset(view, found or ()) for view, found in pairs]
    else:
        study = find_study(path, options)
        first, *others = [_read(study, view, options) for view in views]
    dataset = Dataset(recipe, first.wearers, tuple(other.wearers for other in others))
    _log_findings(dataset)
    return dataset


def load_background(path: Path, recipe: Recipe, options: ReadOptions | None = None) -> Dataset:
    """Read one recording, a folder of recordings, or a study. Their labels will be ignored.

    Raises:
        RecordingError: There is no recording, or one does not suit the recipe.
    """
    options = options or ReadOptions()
    found = described_recordings(path, options)
    if found is None:
        files = [path / file.name for file in signal_files(path)] if path.is_dir() else [path]
        found = [RecordingFiles([("", file)], name=file.name) for file in files]
        found += recordings_by_folder(path) if path.is_dir() else []
    if not found:
        raise RecordingError(f"{path} holds no recordings for the background")
    return _read(found, recipe, options)


def _read(study: list[RecordingFiles], recipe: Recipe, options: ReadOptions) -> Dataset:
    return build_dataset(
        recipe, ((own.wearer, own.name, own.open(recipe, options)) for own in study)
    )


def _log_findings(dataset: Dataset) -> None:
    lines = []
    for wearer, recordings in dataset.wearers.items():
        for recorded in recordings:
            if findings := recorded.report.findings():
                lines.append(f"{wearer}/{recorded.name}: {'; '.join(findings)}")
    for line in lines[:MAX_LOGGED_RECORDINGS]:
        log.warning("%s", line)
    if len(lines) > MAX_LOGGED_RECORDINGS:
        log.warning("and findings in %d more recordings", len(lines) - MAX_LOGGED_RECORDINGS)
