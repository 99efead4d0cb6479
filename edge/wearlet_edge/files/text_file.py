"""The lines and cells of a table in text, read in pieces."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.apps import app_of
from wearlet_edge.files.text_format import Row, detect_format, has_cell, split_rows
from wearlet_edge.files.text_input import HEAD_LINES, TextInput
from wearlet_edge.files.timestamps import StampReader

# Some loggers end each row with this, although commas part its cells.
ROW_END = ";"


class Lines(NamedTuple):
    """Consecutive lines without their newlines. `first_number` counts from 1, as editors do."""

    first_number: int
    texts: list[str]


class TextFile:
    """A table in text, whose format is detected from its first lines.

    Attributes:
        date_order: "dmy" or "mdy", or None to let the file's own dates decide.
        app: The known app that wrote it, if any.
        head: The first lines of data.

    Raises:
        RecordingError: The file cannot be read, or is not a table. Every method that reads further
            can raise this too.
    """

    def __init__(self, text: TextInput, date_order: str | None) -> None:
        self.name, self.date_order = text.name, date_order
        self._text = text
        pieces = text.pieces()
        opening: list[str] = []
        while len(opening) < HEAD_LINES and (piece := next(pieces, None)):
            opening += piece
        self._unread_pipe = chain([opening], pieces) if text.is_pipe else None
        head = opening[:HEAD_LINES]
        self.app = app_of(PurePath(self.name).name, "\n".join(head))
        later_rows = [line for line in head[len(head) // 2 :] if line]
        self._has_row_ends = all(line.find(ROW_END) == len(line) - 1 for line in later_rows)
        head = self._without_row_ends(head)
        try:
            # Where a row is one number, its comma is a decimal mark.
            separator = "\t" if self.app.sole_column else ""
            self.format = detect_format([line + "\n" for line in head], self.name, separator)
        except csv.Error as error:
            raise RecordingError(f"{self.name} is not a table: {error}") from error
        self.head = Lines(self.format.data_line + 1, head[self.format.data_line :])

    def _without_row_ends(self, lines: list[str]) -> list[str]:
        if self.app.sole_column:
            return [line.strip(",;") for line in lines]
        return [line.removesuffix(ROW_END) for line in lines] if self._has_row_ends else lines

    def _from_the_start(self) -> Iterator[list[str]]:
        if not self._text.is_pipe:
            return self._text.pieces()
        unread, self._unread_pipe = self._unread_pipe, None
        if unread is None:
            raise RecordingError(
                f"{self.name} can be read only once, but its sensors take turns in the rows. "
                "Save it to a file first"
            )
        return unread

    def pieces(self, skipped_lines: int = 0) -> Iterator[Lines]:
        """Yield the lines of data in pieces, leaving out the first `skipped_lines` of them."""
        first_wanted = self.format.data_line + skipped_lines
        lines_before = 0
        for texts in map(self._without_row_ends, self._from_the_start()):
            start = max(first_wanted - lines_before, 0)
            if start < len(texts):
                yield Lines(lines_before + start + 1, texts[start:])
            lines_before += len(texts)

    def rows(self, lines: Lines) -> Iterator[tuple[int, Row]]:
        """Yield each row with its line number, padded to the full width.

        Empty rows and repeats of the header are left out.
        """
        width = self.format.width
        preamble = self.format.preamble.splitlines()
        try:
            for offset, row in enumerate(split_rows(lines.texts, self.format.separator)):
                number = lines.first_number + offset
                if len(row) > width:
                    raise RecordingError(
                        f"{self.name}, line {number}: {len(row)} values for {width} "
                        "columns. If commas are decimal marks, save it with semicolons"
                    )
                if row and lines.texts[offset] not in preamble:
                    yield number, row + [""] * (width - len(row))
        except csv.Error as error:
            raise RecordingError(f"{self.name} is not a table: {error}") from error

    def first_cell(self, column: int) -> str:
        """Return a column's first filled cell, or "" if the first rows have none."""
        return next((row[column] for row in self.format.first_rows if has_cell(row, column)), "")

    def stamp_reader(self, columns: Sequence[int]) -> StampReader:
        """Return a reader for the dates and times in these columns."""

        def every_stamp() -> Iterator[str]:
            for lines in [self.head] if self._text.is_pipe else self.pieces():
                for _, row in self.rows(lines):
                    yield from (row[column] for column in columns)

        return StampReader(self.name, self.date_order, every_stamp)

    def bad_cell_error(self, cell: str, lines: Lines) -> RecordingError:
        """Return the error for a cell in `lines` that is neither a number nor a time."""
        number = self._line_number_of(cell, lines)
        return RecordingError(
            f"{self.name}, line {number}: {cell[:60]!r} is not a number or a time"
        )

    def _line_number_of(self, cell: str, lines: Lines) -> int:
        for number, row in self.rows(lines):
            if cell in row:
                return number
        # A bad date is only a part of its cell.
        for number, text in enumerate(lines.texts, lines.first_number):
            if cell in text:
                return number
        return lines.first_number
