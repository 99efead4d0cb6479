"""A study in one table, whose rows say whose they are."""

import functools
from collections.abc import Iterator
from itertools import groupby

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.delimited import DelimitedTable
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.files.text_format import Row
from wearlet_edge.files.text_input import TextInput
from wearlet_edge.signal.labels import clean_label

MAX_RECORDINGS = 100_000
# Few enough for a piece to stay small where the wearers' rows take turns.
ROWS_PER_PIECE = 8192


def _pieces(texts: list[str]) -> Iterator[list[str]]:
    lines: list[str] = []
    for text in texts:
        lines += text.split("\n")
        if len(lines) >= ROWS_PER_PIECE:
            yield lines
            lines = []
    if lines:
        yield lines


def recordings_by_rows(text: TextInput, options: ReadOptions) -> list[RecordingFiles] | None:
    """Return each recording's rows as a table of its own, or None if no column names the wearer.

    The whole text is held in memory.

    Raises:
        RecordingError: The table cannot be read, or a row does not say whose it is.
    """
    table = DelimitedTable(text, options)
    if table.wearer_column is None:
        return None
    columns = [own for own in (table.wearer_column, table.recording_column) if own is not None]
    title = table.file.format.preamble.splitlines()

    def recording_of(numbered_row: tuple[int, Row]) -> tuple[str, ...]:
        return tuple(numbered_row[1][column] for column in columns)

    texts: dict[tuple[str, ...], list[str]] = {}
    for lines in table.file.pieces():
        for cells, run in groupby(table.file.rows(lines), recording_of):
            numbers = [number for number, _ in run]
            key = tuple(map(clean_label, cells))
            if not key[0]:
                raise RecordingError(f"{text.name}, line {numbers[0]}: the wearer is missing")
            own_lines = [lines.texts[number - lines.first_number] for number in numbers]
            texts.setdefault(key, title.copy()).append("\n".join(own_lines))
        if len(texts) > MAX_RECORDINGS:
            raise RecordingError(f"{text.name} has over {MAX_RECORDINGS} recordings")

    recordings = []
    for (wearer, *recording), own in texts.items():
        name = f"{text.name} (the rows of {' '.join([wearer, *recording])})"
        rows = TextInput(name, functools.partial(_pieces, own))
        recordings.append(RecordingFiles([("", rows)], wearer, "".join(recording) or "rows"))
    return recordings
