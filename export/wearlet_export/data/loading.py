"""Find a dataset in a folder."""

import logging
from collections.abc import Iterator
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import signal_files
from wearlet_edge.files.recording import Recording, open_recording
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.recipe import Recipe
from wearlet_export.data.dataset import Dataset, build_dataset, natural_order
from wearlet_export.data.publishers import published_recordings

MAX_LOGGED_RECORDINGS = 5

log = logging.getLogger("wearlet")


def load_dataset(folder: Path, recipe: Recipe, options: ReadOptions | None = None) -> Dataset:
    """Read `<wearer>/<recording>` files, or a publisher's own layout, and log their flaws.

    Raises:
        RecordingError: The folder holds no recordings, or one does not suit the recipe.
    """
    options = options or ReadOptions()
    if not folder.is_dir():
        raise RecordingError(f"{folder} is not a folder")
    if options.labels:
        raise RecordingError("in a dataset, put each label file beside its recording")
    first, *others = (_load_output(folder, view, options) for view in recipe.views())
    dataset = Dataset(recipe, first.wearers, tuple(other.wearers for other in others))
    _log_findings(dataset)
    return dataset


def load_background(path: Path, recipe: Recipe, options: ReadOptions | None = None) -> Dataset:
    """Read one recording, or a folder of recordings or of wearers. Their labels will be ignored.

    Raises:
        RecordingError: There is no recording, or one does not suit the recipe.
    """
    options = options or ReadOptions()
    is_folder = path.is_dir()
    files = signal_files(path) if is_folder else [path]
    found = [("", file.name, open_recording(file, recipe, options)) for file in files]
    if is_folder:
        found += _wearer_folders(path, recipe, options)
    if not found:
        raise RecordingError(f"{path} holds no recordings for the background")
    return build_dataset(recipe, found)


def _load_output(folder: Path, recipe: Recipe, options: ReadOptions) -> Dataset:
    found = list(published_recordings(folder, recipe) or _wearer_folders(folder, recipe, options))
    if not found:
        raise RecordingError(f"{folder} holds no recordings. Lay them out as <wearer>/<name>.csv")
    return build_dataset(recipe, found)


def _wearer_folders(
    folder: Path, recipe: Recipe, options: ReadOptions
) -> Iterator[tuple[str, str, Recording]]:
    """Open `<wearer>/<recording>`, where a recording is a file or a folder of sensor files."""
    for wearer in _subfolders(folder):
        paths = {path.name: path for path in [*signal_files(wearer), *_subfolders(wearer)]}
        for name in natural_order(paths):
            yield wearer.name, name, open_recording(paths[name], recipe, options)


def _subfolders(folder: Path) -> list[Path]:
    visible = [path for path in folder.iterdir() if not path.name.startswith((".", "__"))]
    return sorted(path for path in visible if path.is_dir())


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
