"""One wearer's recordings to calibrate on: a recording, a folder of takes, or part of a study."""

import contextlib
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import recordings_in, signal_files, subfolders
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.recipe import Recipe
from wearlet_edge.studies.finding import described_recordings

_LISTED_WEARERS = 10
# "walk", "walk_2" or "sit down (2)", but nothing with a date or a serial number in it.
_CLASS_AND_NUMBER = re.compile(
    r"(?P<label>[^\W\d_]+\d?(?:[ _-][^\W\d_]+)*)(?:[ _-]+\(?\d{1,3}\)?)?"
)


def _of_wearer(found: list[RecordingFiles], wearer: str, path: Path) -> list[RecordingFiles]:
    wearers = list(dict.fromkeys(own.wearer for own in found))
    if len(wearers) == 1:
        return found
    if own := [own for own in found if own.wearer.casefold() == wearer.casefold()]:
        return own
    raise RecordingError(
        f"{path} has several wearers ({', '.join(wearers[:_LISTED_WEARERS])}), and '{wearer}' is "
        "none of them. Name one of those, or give one wearer's files"
    )


def _in_folder(folder: Path, recipe: Recipe, options: ReadOptions) -> list[RecordingFiles]:
    """A folder is one recording if its files fit together as one, and otherwise holds takes."""
    whole, paths = RecordingFiles([("", folder)]), recordings_in(folder)
    takes = [RecordingFiles([("", path)], name=path.name) for path in paths]

    def opens(files: RecordingFiles) -> bool:
        with contextlib.suppress(RecordingError):
            return bool(files.open(recipe, options))
        return False

    has_only_files = paths == signal_files(folder)
    if has_only_files and opens(whole):
        return [whole]
    return takes if any(map(opens, takes)) else [whole]


def open_takes(
    path: Path, recipe: Recipe, options: ReadOptions, wearer: str
) -> list[tuple[str, Recording]]:
    """Open what `path` holds of a wearer. In a folder of takes, each comes after its file's name.

    Raises:
        RecordingError: A file cannot be read, or a study has nothing of this wearer.
    """
    options = replace(options, label_column=recipe.label_column)
    if path.is_dir():
        own = [folder for folder in subfolders(path) if folder.name.casefold() == wearer.casefold()]
        found = _in_folder(own[0] if own else path, recipe, options)
    elif described := described_recordings(path, options):
        found = [replace(own, name="") for own in _of_wearer(described, wearer, path)]
    else:
        found = [RecordingFiles([("", path)])]
    if options.labels and len(found) > 1:
        raise RecordingError(f"{path} holds several recordings: put each label file beside its own")
    return [(own.name, own.open(recipe, options)) for own in found]


def classes_by_name(names: list[str], known: Collection[str]) -> list[str]:
    """Return the class that each take's file is named for, such as `walk` for `walk_2.csv`.

    Raises:
        RecordingError: The names do not look like those of classes.
    """
    folded = {name.casefold() for name in known}
    classes = []
    for name in names:
        stem = name.partition(".")[0]
        found = _CLASS_AND_NUMBER.fullmatch(stem)
        classes.append(stem if stem.casefold() in folded else found["label"] if found else "")
    distinct = {name.casefold() for name in classes}
    # Files that are all called `recording` or `take` say nothing.
    if "" in distinct or (len(distinct) == 1 and not distinct <= folded):
        name = names[classes.index("")] if "" in classes else names[0]
        raise RecordingError(
            f"{name} has no labels. Name each take for its class, as in walk_2.csv, or give "
            "--label, or a pattern such as 'DIR/{label}-*.csv'"
        )
    return classes
