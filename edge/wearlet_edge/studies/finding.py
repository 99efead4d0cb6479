"""Find the recordings of a study, in whichever way it is laid out."""

from dataclasses import replace
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import recordings_in, subfolders
from wearlet_edge.files.formats import as_text, is_text
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.studies.file_tables import recordings_by_table
from wearlet_edge.studies.long_tables import recordings_by_rows
from wearlet_edge.studies.patterns import is_pattern, recordings_by_pattern

LAYOUTS = (
    "a folder of <wearer>/<recording> files, a pattern such as 'DIR/{wearer}-{label}-*.csv', a "
    "table with the columns file and wearer, or one table of signal with a column wearer"
)


def recordings_by_folder(folder: Path) -> list[RecordingFiles]:
    """Return the recordings that lie at `<wearer>/<recording>` in a folder."""
    return [
        RecordingFiles([("", path)], wearer.name, path.name)
        for wearer in subfolders(folder)
        for path in recordings_in(wearer)
    ]


def described_recordings(path: Path, options: ReadOptions) -> list[RecordingFiles] | None:
    """Return the recordings that a pattern or a table describes, or None if `path` is neither.

    Wearers whose names differ only in case are one, as they would be in many file systems.

    Raises:
        RecordingError: The description cannot be followed.
    """
    found = None
    if is_pattern(path):
        found = recordings_by_pattern(path)
    elif path.is_file() and is_text(path):
        text = as_text(path)
        found = recordings_by_table(path, text) or recordings_by_rows(text, options)
    if found is None:
        return None
    spellings: dict[str, str] = {}
    return [
        replace(own, wearer=spellings.setdefault(own.wearer.casefold(), own.wearer))
        for own in found
    ]


def find_study(path: Path, options: ReadOptions) -> list[RecordingFiles]:
    """Return a study's recordings, each with its wearer.

    Raises:
        RecordingError: There is no study at `path`, or it does not say whose the recordings are.
    """
    found = recordings_by_folder(path) if path.is_dir() else described_recordings(path, options)
    if not found:
        problem = "holds no recordings by wearer" if path.exists() else "does not exist"
        raise RecordingError(f"{path} {problem}. A study is {LAYOUTS}")
    if not found[0].wearer:
        raise RecordingError(f"{path} does not say whose each file is. A study is {LAYOUTS}")
    return found
