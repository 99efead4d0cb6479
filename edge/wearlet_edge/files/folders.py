"""Tell by their names which files in a folder hold signal, and which hold labels."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from wearlet_edge.files.formats import SUFFIXES
from wearlet_edge.files.text_input import Location, is_pipe
from wearlet_edge.names import natural_order

# The second is what macOS adds to a zip, and the third a lock file of Microsoft Office.
_HIDDEN_PREFIXES = (".", "__", "~$")
_IGNORED_PREFIXES = (*_HIDDEN_PREFIXES, "readme", "notes")
# Beside another file or a folder of the same name, one of these holds the same signal.
_COPY_SUFFIXES = (".zip", ".xlsx", ".xls", ".ods", ".parquet", ".cwa", ".gt3x", ".bin", ".json")
# Beside any other recording, one of these is more likely to hold something else.
_VAGUE_SUFFIXES = (".bin", ".json")

AnyLocation = TypeVar("AnyLocation", bound=Location)


def _plain_name(path: Location) -> Path:
    """Return a file's name in lower case and without .gz."""
    return Path(path.name.lower().removesuffix(".gz"))


def is_label_file(path: Location) -> bool:
    """Tell whether a file is named like `labels.csv` or `walk.labels.csv`."""
    return _plain_name(path).stem.rpartition(".")[2] == "labels"


def is_ignored(path: Location) -> bool:
    """Tell whether a file or a folder is named like one that holds no signal."""
    return path.name.lower().startswith(_IGNORED_PREFIXES) or is_label_file(path)


def is_signal_file(path: Location) -> bool:
    """Tell whether a file may hold signal."""
    return _plain_name(path).suffix in SUFFIXES and not is_ignored(path) and path.is_file()


def signal_files(folder: Location) -> list[Location]:
    """Return the files in a folder that may hold signal, in the order of their names."""
    return _without_companions([path for path in folder.iterdir() if is_signal_file(path)])


def subfolders(folder: Path) -> list[Path]:
    """Return the folders in a folder that are not hidden, in the order of their names."""
    visible = [path for path in folder.iterdir() if not path.name.startswith(_HIDDEN_PREFIXES)]
    return _in_order(path for path in visible if path.is_dir())


def recordings_in(folder: Path) -> list[Path]:
    """Return what may each be a recording in a folder: its files, its zips and its folders."""
    files = [
        path
        for path in folder.iterdir()
        if is_signal_file(path) or (path.suffix.lower() == ".zip" and not is_ignored(path))
    ]
    return _without_companions([*files, *subfolders(folder)])


def _without_companions(paths: list[AnyLocation]) -> list[AnyLocation]:
    """Leave out the copies and the metadata that lie beside recordings, and sort the rest."""
    originals = [path for path in paths if path.suffix.lower() not in _COPY_SUFFIXES]
    stems = {_plain_name(path).stem for path in originals}
    kept = [*originals, *(path for path in paths if _plain_name(path).stem not in stems)]
    return _in_order([path for path in kept if path.suffix.lower() not in _VAGUE_SUFFIXES] or kept)


def _in_order(paths: Iterable[AnyLocation]) -> list[AnyLocation]:
    by_name = {path.name: path for path in paths}
    return [by_name[name] for name in natural_order(by_name)]


def find_label_file(recording: Location) -> Location | None:
    """Return `labels.csv` in a recording's folder, or `walk.labels.csv` beside `walk.csv`."""
    if is_pipe(recording):
        return None
    if isinstance(recording, Path) and not recording.is_dir():
        folder: Location = recording.parent
        stem = _plain_name(recording).stem
        # This runs for each of thousands of files in one folder, so it makes no paths.
        names = os.listdir(recording.parent)  # noqa: PTH208
    else:
        folder, stem, names = recording, "labels", [path.name for path in recording.iterdir()]
    for path in [folder / name for name in sorted(names) if "labels" in name.lower()]:
        if _plain_name(path).stem in (stem, f"{stem}.labels") and is_label_file(path):
            return path
    return None
