"""Label files: a row per interval, with a start, an end and a label."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.table import Column, ReadOptions
from wearlet_edge.files.text_file import TextFile
from wearlet_edge.files.text_input import TextInput
from wearlet_edge.files.timestamps import seconds_per_unit
from wearlet_edge.names import canonical, find_first
from wearlet_edge.signal.labels import Intervals, clean_label
from wearlet_edge.signal.outages import UNIX_TIME_S

_START_NAMES = ("start", "starts", "starttime", "onset", "begin", "from")
_END_NAMES = ("end", "ends", "endtime", "stop", "offset", "to", "duration")
_LABEL_NAMES = ("label", "class", "activity", "annotation", "description", "value")
_COUNT_NAMES = ("repetitions", "reps")
_DEFAULT_HEADER = [Column("start", None), Column("end", None), Column("label", None)]
# Hand-written intervals often overlap by a rounding error.
OVERLAP_TOLERANCE_S = 0.1
# They may also run this share of a recording past its ends.
_OVERHANG = 0.25
# Such a time is hours and minutes, or minutes and seconds.
_TWO_PARTS = re.compile(r"(\d+):(\d\d)")


def read_intervals(text: TextInput, options: ReadOptions) -> list[Intervals]:
    """Read a label file. Without a header, its columns are start, end and label.

    Returns:
        The intervals in order of their start, in seconds on the file's own clock. If all times
        are like 1:30, there are two readings: as minutes and seconds, then as hours and minutes.

    Raises:
        RecordingError: A column is missing, a time cannot be read, an interval ends before it
            starts, or intervals with different labels overlap.
    """
    path, file = text.name, TextFile(text, options.date_order)
    header = file.format.header or _DEFAULT_HEADER[: file.format.width]
    start_column, end_column, label_column = _find_columns(path, header, options.label_column)
    stamp_reader = file.stamp_reader([start_column, end_column])

    rows = [(lines, *numbered) for lines in file.pieces() for numbered in file.rows(lines)]
    cells = [row[column] for _, _, row in rows for column in (start_column, end_column)]
    # Beside 0:59.5 they have seconds, and beside 10:30:15 they lack them.
    is_ambiguous = all(_TWO_PARTS.fullmatch(cell) or cell == "0" for cell in cells)
    two_part_unit_s = 60 if any(cell.count(":") > 1 for cell in cells) else 1

    def parse_seconds(row: list[str], column: int) -> float:
        if found := _TWO_PARTS.fullmatch(row[column]):
            return two_part_unit_s * (60 * int(found[1]) + int(found[2]))
        if ":" in row[column]:
            return float(stamp_reader.seconds([row[column]])[0])
        value = file.format.parse_number(row[column])
        return value * seconds_per_unit(header[column].unit, value)

    spans_s = []
    for lines, _, row in rows:
        try:
            spans_s.append((parse_seconds(row, start_column), parse_seconds(row, end_column)))
        except ValueError as error:
            raise file.bad_cell_error(str(error), lines) from None
    labels = [row[label_column] for _, _, row in rows]
    count_column = find_first([canonical(column.name) for column in header], _COUNT_NAMES)
    counts = []
    if count_column is not None:
        counts = [_count(row[count_column], f"{path}, line {line}") for _, line, row in rows]
    line_numbers = [line_number for _, line_number, _ in rows]

    start_s, end_s = np.array(spans_s).T
    if canonical(header[end_column].name) == "duration":
        end_s = start_s + end_s
    intervals = _checked_and_sorted(path, Intervals(start_s, end_s, labels, counts), line_numbers)
    if not is_ambiguous:
        return [intervals]
    return [
        intervals,
        intervals._replace(start_s=60 * intervals.start_s, end_s=60 * intervals.end_s),
    ]


def _count(cell: str, where: str) -> int | None:
    text = "" if cell == "-" else clean_label(cell)
    if text and not text.isdecimal():
        raise RecordingError(
            f"{where}: the repetitions must be a whole number or empty, not '{text}'"
        )
    return int(text) if text else None


def _find_columns(path: str, header: list[Column], label_column: str) -> list[int]:
    """Return the indices of the start, the end and the label."""
    names = [canonical(column.name) for column in header]
    label_names = _LABEL_NAMES if label_column == "label" else (canonical(label_column),)
    columns = []
    for spellings in (_START_NAMES, _END_NAMES, label_names):
        column = find_first(names, spellings)
        if column is None:
            raise RecordingError(
                f"{path} has no '{spellings[0]}' column; it needs start, end and label"
            )
        columns.append(column)
    return columns


def _checked_and_sorted(path: str, intervals: Intervals, line_numbers: list[int]) -> Intervals:
    start_s, end_s, labels, counts = intervals
    in_order = end_s >= start_s  # false for a missing time too
    if not in_order.all():
        line_number = line_numbers[np.flatnonzero(~in_order)[0]]
        raise RecordingError(f"{path}, line {line_number}: the end is missing or too early")
    order = np.argsort(start_s, kind="stable").tolist()
    for earlier, later in itertools.pairwise(order):
        if labels[earlier] == labels[later] and start_s[later] <= end_s[earlier]:
            # The later interval takes over from its start, so it must not cut the earlier short.
            end_s[later] = max(end_s[later], end_s[earlier])
        elif start_s[later] < end_s[earlier] - OVERLAP_TOLERANCE_S:
            raise RecordingError(
                f"{path}: the intervals in lines {line_numbers[earlier]} and "
                f"{line_numbers[later]} overlap"
            )
    sorted_counts = [counts[index] for index in order] if counts else []
    return Intervals(
        start_s[order], end_s[order], [labels[index] for index in order], sorted_counts
    )


def placed(readings: Sequence[Intervals], name: str, start_s: float, end_s: float) -> Intervals:
    """Return the intervals on the clock of the recording `name`, in the reading that fits it.

    Raises:
        RecordingError: There are several readings, and not just one of them fits.
    """
    candidates = [_on_recording_clock(intervals, start_s) for intervals in readings]
    if len(candidates) == 1:
        return candidates[0]
    overhang_s = _OVERHANG * (end_s - start_s)
    fitting = [
        own
        for own in candidates
        if own.start_s[0] >= start_s - overhang_s and own.end_s.max() <= end_s + overhang_s
    ]
    if len(fitting) != 1:
        raise RecordingError(
            f"{name}: its labels' times could be hours and minutes, or minutes and seconds. "
            "Write all three parts, as in 0:01:30"
        )
    return fitting[0]


def _on_recording_clock(intervals: Intervals, start_s: float) -> Intervals:
    """Against a recording in Unix time, small times count from its start at `start_s`."""
    if intervals.end_s.max() < UNIX_TIME_S < start_s:
        return intervals._replace(
            start_s=intervals.start_s + start_s, end_s=intervals.end_s + start_s
        )
    return intervals
