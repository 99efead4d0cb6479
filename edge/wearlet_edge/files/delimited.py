"""CSV and TSV files, plain or gzipped, read in pieces."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.layout import Layout, find_layout, split_rows
from wearlet_edge.files.table import Column, Piece, ReadOptions, renamed
from wearlet_edge.files.timestamps import StampReader, is_stamp, seconds_per_unit
from wearlet_edge.names import canonical
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Samples, Times

HEAD_LINES = 200
PIECE_CHARACTERS = 1 << 19
MAX_LINE_CHARACTERS = 1 << 17
# In order of trust: a sensor's own clock is steadier than the phone's.
_TIME_NAMES = [
    "epoch",
    "epoc",
    "sensortimestamp",
    "time",
    "timestamp",
    "datetime",
    "times",
    "timems",
    "timestampms",
    "unixtime",
    "secondselapsed",
    "elapsed",
    "elapsedtime",
    "phonetimestamp",
    "seconds",
    "t",
    "date",
]
_EMPATICA_UNITS = {"ppg": "count", "temp": "°C"}


def _text_pieces(path: Path) -> Iterator[list[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            size = PIECE_CHARACTERS // 8  # a short first piece gives the first decision sooner
            while text := file.read(size):
                rest = file.readline(MAX_LINE_CHARACTERS)
                if len(rest) == MAX_LINE_CHARACTERS or "\0" in text:
                    raise RecordingError(
                        f"{path} is not a table in UTF-8 text, with lines under "
                        f"{MAX_LINE_CHARACTERS} characters. Save it as 'CSV UTF-8'"
                    )
                yield (text + rest).removesuffix("\n").split("\n")
                size = PIECE_CHARACTERS
    except UnicodeDecodeError as error:
        raise RecordingError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'") from error
    except (OSError, EOFError, zlib.error) as error:
        raise RecordingError(
            f"cannot read {path}: {getattr(error, 'strerror', 0) or error}"
        ) from error


class DelimitedFile:
    """A text table's layout, its rows as cells, and its times."""

    def __init__(self, path: Path, date_order: str | None) -> None:
        self.path = path
        self._date_order = date_order
        head = list(islice((line for lines in _text_pieces(path) for line in lines), HEAD_LINES))
        try:
            self.layout: Layout = find_layout([line + "\n" for line in head], str(path))
        except csv.Error as error:
            raise RecordingError(f"{path} is not a table: {error}") from error

    def pieces(self, skip: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Give the data lines in pieces, each with the number of its first line."""
        first, number = self.layout.data_line + skip, 0
        for lines in _text_pieces(self.path):
            if number + len(lines) > first:
                yield max(number, first) + 1, lines[max(first - number, 0) :]
            number += len(lines)

    def rows(self, number: int, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
        """Give numbered rows of full width, without empty ones and repeats of the header."""
        width, title = self.layout.width, self.layout.title.splitlines()
        try:
            for offset, row in enumerate(split_rows(lines, self.layout.separator)):
                if len(row) > width:
                    raise RecordingError(
                        f"{self.path}, line {number + offset}: {len(row)} values for {width} "
                        "columns. If commas are decimal marks, save it with semicolons"
                    )
                if row and lines[offset] not in title:
                    yield number + offset, row + [""] * (width - len(row))
        except csv.Error as error:
            raise RecordingError(f"{self.path} is not a table: {error}") from error

    def first_cell(self, column: int) -> str:
        """Return the first value in a column."""
        return next((row[column] for row in self.layout.rows if any(row[column : column + 1])), "")

    def stamp_reader(self, columns: Sequence[int]) -> StampReader:
        """Return a reader for the dates in these columns."""

        def every_stamp() -> Iterator[str]:
            for piece in self.pieces():
                yield from (row[column] for _, row in self.rows(*piece) for column in columns)

        return StampReader(str(self.path), self._date_order, every_stamp)

    def unreadable(self, error: ValueError, number: int, lines: list[str]) -> RecordingError:
        """Return the message for a cell that is neither a number nor a time."""
        cell = str(error)
        at = next((n for n, row in self.rows(number, lines) if cell in row), None)
        at = at or next((number + i for i, line in enumerate(lines) if cell in line), number)
        return RecordingError(f"{self.path}, line {at}: {cell[:60]!r} is not a number or a time")


class DelimitedTable:
    """A text table as timed signal."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.name = str(path)
        self._file = DelimitedFile(path, options.date_order)
        layout = self._file.layout
        self._start_s, self._rate_hz, self._skip = 0.0, options.rate_hz, 0
        self._refuse_activity_counts()
        header = layout.header or self._empatica_header(path)
        if header is None and not (options.columns and isinstance(options.columns, Sequence)):
            raise RecordingError(
                f"{path} has no header. Name its {layout.width} columns in order, as in "
                "--columns 'time,acc_x (g),acc_y (g),acc_z (g)'"
            )
        self.columns = renamed(header or [Column("", None)] * layout.width, options, self.name)
        names = [canonical(column.name) for column in self.columns]
        label = canonical(options.label_column)
        self._label = next((names.index(n) for n in (label, f"{label}s") if n in names), None)
        self._time = (
            [] if self._rate_hz else [names.index(n) for n in _TIME_NAMES if n in names][:1]
        )
        if not (self._time or self._rate_hz):
            raise RecordingError(
                f"{path} has no time column among {', '.join(c.name for c in self.columns)}. "
                "Name it with --columns time=NAME, or give the sampling rate with --rate"
            )
        self._stamps: StampReader | None = None
        if self._time:
            first = self._file.first_cell(self._time[0])
            try:
                unit = self.columns[self._time[0]].unit
                self._unit_s = seconds_per_unit(unit, layout.number(first))
            except ValueError:
                if "date" in names and names[self._time[0]] != "date" and first[:3].count(":"):
                    self._time.insert(0, names.index("date"))
                self._stamps = self._file.stamp_reader(self._time[:1])

    def _refuse_activity_counts(self) -> None:
        epoch = re.search(r"Epoch Period \S+ ([\d:]+)", self._file.layout.title, re.IGNORECASE)
        if epoch and epoch[1].strip("0:"):
            raise RecordingError(
                f"{self.name} holds ActiGraph activity counts per epoch ({epoch[1]}), not raw "
                "signal. Export the raw acceleration from ActiLife"
            )

    def _empatica_header(self, path: Path) -> list[Column] | None:
        """An Empatica E4 file has its start time in row 1, its rate in row 2, and no names."""
        layout = self._file.layout
        if len(layout.rows) < 3 or layout.width not in (1, 3):
            return None
        if any(len(set(row)) > 1 for row in layout.rows[:2]):
            return None
        start = layout.rows[0][0]
        try:
            rate_hz = layout.number(layout.rows[1][0])
            stamped = ":" in start and is_stamp(start)
            start_s = self._file.stamp_reader([0]).seconds([start])[0] if stamped else 0
            start_s = start_s or layout.number(start)
        except ValueError:
            return None
        if start_s < 1e9 or not 0 < rate_hz <= 1024:
            return None
        lines = split_rows(next(self._file.pieces())[1], layout.separator)
        self._skip = [index for index, row in enumerate(islice(lines, HEAD_LINES)) if row][1] + 1
        self._start_s, self._rate_hz = float(start_s), rate_hz
        if layout.width == 3:
            return [Column(f"acc_{axis}", "g/64") for axis in "xyz"]
        sensor = canonical(path.name.partition(".")[0])
        return [Column(sensor, _EMPATICA_UNITS.get(sensor))]

    def clock_of(self, column: int) -> object:
        # Sensors that take turns in one file leave each other's cells empty.
        filled = tuple(any(row[column : column + 1]) for row in self._file.layout.rows)
        return filled if sum(filled) < 0.8 * len(filled) else None

    def annotations(self) -> Intervals | None:
        return None

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        label = [self._label] if with_labels and self._label is not None else []
        texts = [*(self._time if self._stamps else []), *label]
        numbers = [*([] if self._stamps else self._time), *columns]
        count = 0
        for number, lines in self._file.pieces(self._skip):
            try:
                cells, values = self._parse(number, lines, texts, numbers)
                time_s = self._times(cells, values, count)
            except ValueError as error:
                raise self._file.unreadable(error, number, lines) from None
            count += len(values)
            with np.errstate(over="ignore"):
                signal = values[:, -len(columns) :].astype(np.float32)
            yield Piece(Samples(time_s, signal), cells[:, -1] if label else None)

    def _times(self, cells: np.ndarray, values: np.ndarray, count: int) -> Times:
        if self._rate_hz:
            return self._start_s + np.arange(count, count + len(values)) / self._rate_hz
        if self._stamps:
            stamps = cells[:, 0] if len(self._time) == 1 else cells[:, 0] + " " + cells[:, 1]
            return self._stamps.seconds(stamps.tolist())
        return np.asarray(values[:, 0] * self._unit_s)

    def _parse(
        self, number: int, lines: list[str], texts: list[int], numbers: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        layout = self._file.layout
        text, separator = "".join(lines), layout.separator
        per_line = lines[0].count(separator)
        tidy = (
            per_line * len(lines) == text.count(separator)
            and len(next(split_rows(lines, separator))) in range(1, layout.width + 1)
            and "#" not in text
        )
        if tidy and (layout.decimal_mark == "." or (not texts and "." not in text)):
            dotted = lines if layout.decimal_mark == "." else [x.replace(",", ".") for x in lines]
            try:
                table = np.loadtxt(
                    dotted,
                    [("texts", object, (len(texts),)), ("numbers", float, (len(numbers),))],
                    comments=None,
                    delimiter=None if separator == " " else separator,
                    usecols=texts + numbers,
                    quotechar='"',
                    ndmin=1,
                )
                return table["texts"], table["numbers"]
            except ValueError:
                pass  # an empty cell or an odd row: go cell by cell
        rows = [row for _, row in self._file.rows(number, lines)]
        cells = np.array([[row[i] for i in texts] for row in rows], object)
        values = np.array([[layout.number(row[i]) for i in numbers] for row in rows])
        return cells.reshape(len(rows), len(texts)), values.reshape(len(rows), len(numbers))
