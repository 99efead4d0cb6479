"""A study that a table describes, with a row for each file."""

import csv
from itertools import chain, islice
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.text_format import SEPARATORS, Row, split_rows
from wearlet_edge.files.text_input import HEAD_LINES, TextInput
from wearlet_edge.names import canonical, find_first
from wearlet_edge.studies.fields import (
    LABEL,
    RECORDING,
    SENSOR,
    WEARER,
    DescribedFile,
    recordings_of,
    with_usual_names,
)

MAX_FILES = 100_000
_FILE_NAMES = ("file", "path", "filename", "filepath")
_INTERVAL_NAMES = {"start", "end", "onset", "offset"}


def _find_header(lines: list[str]) -> tuple[int, str, Row] | None:
    """Return the index, the separator and the canonical names of a line with a column of files."""
    for index, line in enumerate(lines[:HEAD_LINES]):
        for separator in SEPARATORS.strip(" "):
            names = [canonical(cell) for cell in next(split_rows([line], separator))]
            says_what = {WEARER, LABEL} & with_usual_names(dict.fromkeys(names, "")).keys()
            if says_what and find_first(names, _FILE_NAMES) is not None:
                return index, separator, names
    return None


def _rows(text: TextInput) -> list[tuple[int, dict[str, str]]]:
    """Return each row's line number and fields; none if the table has no column of files."""
    lines = chain.from_iterable(text.pieces())
    head = list(islice(lines, HEAD_LINES))
    if not (header := _find_header(head)):
        return []
    index, separator, names = header
    body = islice(chain(head[index + 1 :], lines), MAX_FILES + 1)
    return [
        (number, with_usual_names(dict(zip(names, row + [""] * len(names), strict=False))))
        for number, row in enumerate(split_rows(body, separator), index + 2)
        if row
    ]


def recordings_by_table(path: Path, text: TextInput) -> list[RecordingFiles] | None:
    """Return the recordings that a table lists, or None if it is no table of files.

    Raises:
        RecordingError: A file is missing or listed twice, or a row does not say whose it is.
    """
    try:
        rows = _rows(text)
    except csv.Error as error:
        raise RecordingError(f"{path} is not a table: {error}") from error
    if not rows:
        return None
    file_field = next(name for name in _FILE_NAMES if name in rows[0][1])
    listed = [fields[file_field] for _, fields in rows]
    if len(set(listed[:HEAD_LINES])) < len(listed[:HEAD_LINES]) // 10:
        return None  # a table of signal, which notes where each row came from
    if len(rows) > MAX_FILES:
        raise RecordingError(f"{path} lists over {MAX_FILES} files")
    if _INTERVAL_NAMES & rows[0][1].keys():
        raise RecordingError(
            f"{path} has times, but each of its rows stands for a whole file. Put a file's "
            "intervals into NAME.labels.csv beside it"
        )
    files: dict[Path, DescribedFile] = {}
    for number, fields in rows:
        file, place = path.parent / fields[file_field].replace("\\", "/"), f"{path}, line {number}"
        if not fields[file_field] or not (file.exists() or file.with_suffix(".hea").exists()):
            raise RecordingError(f"{place}: there is no file '{fields[file_field]}' from there")
        if file in files:
            raise RecordingError(f"{place}: {fields[file_field]} is listed twice")
        if fields.get(WEARER) == "":
            raise RecordingError(f"{place}: the wearer is missing")
        # Only files that name their sensor are joined.
        together = tuple(fields.get(name) for name in (WEARER, LABEL, RECORDING))
        files[file] = DescribedFile(file, fields, together if fields.get(SENSOR) else file)
    recordings = recordings_of(files.values(), path.parent)
    for recording in recordings:
        if len(dict(recording.files)) < len(recording.files):
            raise RecordingError(
                f"{path}: {recording.wearer} has a sensor twice beside {recording.name}. Add a "
                "column 'recording' that is equal for the files that belong together"
            )
    return recordings
