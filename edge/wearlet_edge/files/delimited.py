"""CSV and TSV files as timed signal."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.files import row_clocks
from wearlet_edge.files.apps import stated
from wearlet_edge.files.cells import Cells, parse_cells
from wearlet_edge.files.empatica import read_empatica_header
from wearlet_edge.files.table import Column, Piece, ReadOptions, Table, bare_name, rename_columns
from wearlet_edge.files.text_file import Lines, TextFile
from wearlet_edge.files.text_format import has_cell
from wearlet_edge.files.text_input import TextInput
from wearlet_edge.files.timestamps import (
    DAY_S,
    SERIAL_DAYS,
    StampReader,
    are_serial_days,
    is_stamp,
    seconds_per_unit,
)
from wearlet_edge.names import INTERVAL_NAMES, canonical, find_first, split_unit
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Samples, Times

# In order of preference: a sensor's own clock is steadier than the phone's.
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
WEARER_NAMES = ["wearer", "subject", "participant", "person", "user"]
WEARER_NAMES += [f"{name}id" for name in WEARER_NAMES]
RECORDING_NAMES = ["recording", "session", "trial", "take"]
RECORDING_NAMES += [f"{name}id" for name in RECORDING_NAMES]
_COUNTER_NAMES = ["index", "sampleindex", "sample", "row", "id"]
_DEVICE_NAMES = ["devicename", "device", "deviceid", "sensorid", "macaddress", "mac"]
# A column that is filled in fewer of the rows than this has a clock of its own.
_SHARED_CLOCK_FILL = 0.8


class DelimitedTable(Table):
    """A `Table` in text.

    Its times come from a stated rate, from a column of numbers, or from dates and times of day.

    Raises:
        RecordingError: The file is not a table of raw signal, or has no header or no time column
            and neither its app nor `options` makes up for that.
    """

    def __init__(self, text: TextInput, options: ReadOptions) -> None:
        self.name = text.name
        self.file = TextFile(text, options.date_order)
        self._title = self.file.format.preamble
        self._app = app = self.file.app
        if stated(app.refusal[0], self._title):
            raise RecordingError(f"{self.name} {app.refusal[1]}")
        for order, pattern in (("dmy", app.day_first), ("mdy", app.month_first)):
            if stated(pattern, self._title):
                self.file.date_order = options.date_order or order

        self._offset_s = 0.0
        self._rate_hz = options.rate_hz
        self._stated_rate_hz = float(stated(app.rate_hz, self._title).replace(",", ".") or 0)
        self._skipped_lines = 0
        self.columns = rename_columns(self._header(options), options, self.name)

        names = [canonical(column.name) for column in self.columns]
        label_name = canonical(options.label_column)
        self._label_column = find_first(names, [label_name, f"{label_name}s"])
        self.wearer_column = find_first(names, WEARER_NAMES)
        self.recording_column = find_first(names, RECORDING_NAMES)
        self._device_column = find_first(names, [*_DEVICE_NAMES, *WEARER_NAMES])

        self._interval_column = find_first(names, INTERVAL_NAMES)
        if self._interval_column is not None:
            self._state_unit_of_intervals(self._interval_column)

        # One column, or a date and a time of day, or none where the rate gives the times.
        self._time_columns: list[int] = []
        self._time_unit_s = 1.0
        self._sums_intervals = False
        self._stamp_reader: StampReader | None = None
        self.clock = "the stated rate"
        if not self._rate_hz:
            self._find_clock(names, options)
        if not self._time_columns and app.start:
            start = " ".join(stated(pattern, self._title) for pattern in app.start)
            self._offset_s = self._stamp_s(start) if is_stamp(start) else 0.0

    def _state_unit_of_intervals(self, index: int) -> None:
        """A heart's interval is hundreds of milliseconds, and never ten seconds."""
        with contextlib.suppress(ValueError):
            first = self.file.format.parse_number(self.file.first_cell(index))
            if not self.columns[index].unit and first > 0:
                self.columns = list(self.columns)
                self.columns[index] = self.columns[index]._replace(unit="s" if first < 10 else "ms")

    def signal_columns(self) -> Sequence[int]:
        """Return the named columns of numbers that neither tell the time nor describe the rows."""
        others = {
            *_TIME_NAMES,
            *_COUNTER_NAMES,
            *_DEVICE_NAMES,
            *WEARER_NAMES,
            *RECORDING_NAMES,
            "",
        }
        found = []
        for index, column in enumerate(self.columns):
            if canonical(column.name) in others or index in (
                self._label_column,
                *([] if self._sums_intervals else self._time_columns),
            ):
                continue
            with contextlib.suppress(ValueError):
                self.file.format.parse_number(self.file.first_cell(index))
                found.append(index)
        return found

    def clock_of(self, column: int) -> object:
        """Tell sensors apart that take turns in one file, by the cells that they leave empty."""
        filled = tuple(has_cell(row, column) for row in self.file.format.first_rows)
        return filled if sum(filled) < _SHARED_CLOCK_FILL * len(filled) else None

    def annotations(self) -> Intervals | None:
        """Return None: a text table has its labels in a column."""
        return None

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        """Yield the rows of `columns` in pieces. See `Table.read`."""
        label_column = self._label_column if with_labels else None
        lines = self.file.pieces(self._skipped_lines)
        pieces = self._read(lines, columns, self._device_column, label_column)
        if self._sums_intervals:
            return row_clocks.end_to_end(pieces)
        if not self._time_columns or list(columns) == [self._interval_column]:
            return pieces
        if self._app.stamps_on_arrival and self._stated_rate_hz:
            return row_clocks.at_stated_rate(pieces, self._stated_rate_hz)
        time_s, values = self._first_samples(columns)
        is_whole = np.isfinite(values).all(axis=1)
        period_s = row_clocks.packet_period_s(Samples(time_s[is_whole], values[is_whole]))
        return row_clocks.spread_over_packets(pieces, period_s) if period_s else pieces

    def _first_samples(self, columns: Sequence[int]) -> Samples:
        head = self._read(iter([self.file.head]), columns, None, None)
        return next(head).samples

    def _read(
        self,
        pieces: Iterator[Lines],
        columns: Sequence[int],
        device_column: int | None,
        label_column: int | None,
    ) -> Iterator[Piece]:
        # The time comes first among the texts or the numbers, and the label last.
        if self._stamp_reader:
            text_columns = list(self._time_columns)
            number_columns = list(columns)
        else:
            text_columns = []
            number_columns = [*self._time_columns, *columns]
        device_place = len(text_columns)
        text_columns += [own for own in (device_column, label_column) if own is not None]

        rows_before = 0
        devices: list[str] = []
        for lines in pieces:
            try:
                cells = parse_cells(self.file, lines, text_columns, number_columns)
                time_s = self._times(cells, rows_before) + self._offset_s
            except ValueError as error:
                raise self.file.bad_cell_error(str(error), lines) from None
            if device_column is not None:
                self._follow_devices(devices, cells.texts[:, device_place])
            rows_before += len(time_s)
            with np.errstate(over="ignore"):
                values = cells.numbers[:, -len(columns) :].astype(np.float32)
            labels = None if label_column is None else cells.texts[:, -1]
            yield Piece(Samples(time_s, values), labels)

    def _follow_devices(self, devices: list[str], names: np.ndarray) -> None:
        """One device may follow another, but rows that take turns would blend two signals."""
        for name, _ in itertools.groupby(filter(None, names)):
            if name in devices[:-1]:
                raise RecordingError(
                    f"{self.name} mixes the rows of several devices or wearers, such as {name} and "
                    f"{devices[-1]}. Give each a file of its own"
                )
            if name not in devices:
                devices.append(name)

    def _header(self, options: ReadOptions) -> list[Column]:
        """Return the columns as the file, its app or, by their number, the user gives them."""
        text_format, app = self.file.format, self._app
        header = text_format.header
        width = max(map(len, text_format.first_rows))
        if app.sole_column:
            return [Column(app.sole_column, stated(app.unit, self._title) or None)]
        meant = [self._as_the_app_means(column) for column in header or []]
        # A line of its title may have been taken for the header.
        if len(app.header) == width and not any(column.meaning for column in meant):
            return [Column(*split_unit(heading)) for heading in app.header]
        if header is not None:
            return meant
        if empatica := read_empatica_header(self.file):
            self._offset_s, self._skipped_lines = empatica.start_s, empatica.line_count
            self._rate_hz = self._rate_hz or empatica.rate_hz
            return empatica.columns
        if not options.columns or not isinstance(options.columns, Sequence):
            raise RecordingError(
                f"{self.name} has no header. Name its {width} columns in order, as in "
                "--columns 'time,acc_x (g),acc_y (g),acc_z (g)'"
            )
        return [Column("", None)] * width

    def _as_the_app_means(self, column: Column) -> Column:
        for pattern, heading in self._app.columns.items():
            if found := re.fullmatch(pattern, column.name, re.IGNORECASE):
                meaning, unit = split_unit(found.expand(heading))
                return Column(column.name, column.unit or unit, meaning)
        return column

    def _find_clock(self, names: list[str], options: ReadOptions) -> None:
        """Choose the time column, and see from its first cells how it is to be read."""
        users_names = [
            name for name in map(bare_name, options.columns or ()) if name in _TIME_NAMES
        ]
        preferred = sorted(users_names, key=_TIME_NAMES.index)
        column = find_first(names, [*preferred, *_TIME_NAMES])
        if column is None:
            column = self._index_of_times()
        if column is None and self._interval_column is not None and not self._stated_rate_hz:
            self._time_columns, self._sums_intervals = [self._interval_column], True
            self._time_unit_s = (
                units.factor(self.columns[self._interval_column].unit or "ms", "s") or 1
            )
            self.clock = "the sum of the intervals"
            return
        if column is None:
            self._rate_hz = self._stated_rate_hz
            if self._rate_hz:
                return
            present = ", ".join(each.name for each in self.columns)
            raise RecordingError(
                f"{self.name} has no time column among {present}. "
                "Name it with --columns time=NAME, or give the sampling rate with --rate"
            )
        self._time_columns = [column]
        self.clock = f"the column '{self.columns[column].name}'"
        first_cell = self.file.first_cell(column)
        try:
            first_value = self.file.format.parse_number(first_cell)
        except ValueError:
            is_time_of_day = ":" in first_cell[:3]
            if is_time_of_day and "date" in names and names[column] != "date":
                self._time_columns = [names.index("date"), column]
            self._stamp_reader = self.file.stamp_reader(self._time_columns[:1])
            self.clock += ", as dates or times of day"
            return
        self._time_unit_s = seconds_per_unit(self.columns[column].unit, first_value)
        dating_column = find_first(names, [canonical(self._app.dated_by)])
        if self._app.dated_by and dating_column is not None and not preferred:
            self._offset_s = self._stamp_s(self.file.first_cell(dating_column), dating_column)
            self._offset_s -= first_value * self._time_unit_s
        elif not self.columns[column].unit and are_serial_days(
            self._first_samples([column]).time_s
        ):
            self._time_unit_s, self._offset_s = DAY_S, -SERIAL_DAYS[0] * DAY_S
        self.clock += f", in units of {self._time_unit_s:g} s"

    def _index_of_times(self) -> int | None:
        """Return pandas's unnamed index, unless it is of whole numbers and only counts the rows."""
        text_format = self.file.format
        for column, (name, _, _) in enumerate(text_format.header or []):
            is_dated = is_stamp(self.file.first_cell(column))
            if name == "__index_level_0__" or (not name and (column == 0 or is_dated)):
                cells = [row[column] for row in text_format.first_rows if has_cell(row, column)]
                return None if all(cell.isdigit() for cell in cells) else column
        return None

    def _stamp_s(self, stamp: str, column: int = 0) -> float:
        try:
            return float(self.file.stamp_reader([column]).seconds([stamp])[0])
        except ValueError:
            raise RecordingError(f"{self.name}: its start, {stamp[:60]!r}, is not a time") from None

    def _times(self, cells: Cells, rows_before: int) -> Times:
        if self._rate_hz:
            return np.arange(rows_before, rows_before + len(cells.numbers)) / self._rate_hz
        if self._stamp_reader:
            stamps = cells.texts[:, 0]
            if len(self._time_columns) == 2:
                stamps = stamps + " " + cells.texts[:, 1]
            return self._stamp_reader.seconds(stamps.tolist())
        return np.asarray(cells.numbers[:, 0] * self._time_unit_s)
