"""Label files: a row per interval, with a start, an end and a label."""

import itertools
from pathlib import Path

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.delimited import DelimitedFile
from wearlet_edge.files.table import Column, ReadOptions
from wearlet_edge.files.timestamps import seconds_per_unit
from wearlet_edge.names import canonical
from wearlet_edge.signal.labels import Intervals

_NAMES = {
    "start": ("start", "starts", "starttime", "onset", "begin", "from"),
    "end": ("end", "ends", "endtime", "stop", "offset", "to", "duration"),
    "label": ("label", "class", "activity", "annotation", "description", "value"),
}
# Hand-written intervals often overlap by a rounding error.
OVERLAP_TOLERANCE_S = 0.1


def read_intervals(path: Path, options: ReadOptions) -> Intervals:
    """Read a label file. Without a header, its columns are start, end and label."""
    file = DelimitedFile(path, options.date_order)
    header = file.layout.header or [Column(name, None) for name in _NAMES][: file.layout.width]
    names = [canonical(column.name) for column in header]
    found = []
    own = {} if options.label_column == "label" else {"label": (canonical(options.label_column),)}
    for wanted, spellings in (_NAMES | own).items():
        found += [names.index(name) for name in spellings if name in names][:1]
        if len(found) <= list(_NAMES).index(wanted):
            raise RecordingError(
                f"{path} has no '{spellings[0]}' column; it needs start, end and label"
            )
    stamps = file.stamp_reader(found[:2])
    times, labels, numbers = [], [], []
    for piece in file.pieces():
        for number, row in file.rows(*piece):
            try:
                times.append(
                    [
                        stamps.seconds([row[i]])[0]
                        if ":" in row[i]
                        else (value := file.layout.number(row[i]))
                        * seconds_per_unit(header[i].unit, value)
                        for i in found[:2]
                    ]
                )
            except ValueError as error:
                raise file.unreadable(error, *piece) from None
            labels.append(row[found[2]])
            numbers.append(number)
    start_s, end_s = np.array(times).T
    if names[found[1]] == "duration":
        end_s = start_s + end_s
    if len(wrong := np.flatnonzero(~(end_s >= start_s))):
        raise RecordingError(f"{path}, line {numbers[wrong[0]]}: the end is missing or too early")
    order = np.argsort(start_s, kind="stable").tolist()
    for earlier, later in itertools.pairwise(order):
        if labels[earlier] == labels[later] and start_s[later] <= end_s[earlier]:
            end_s[later] = max(end_s[later], end_s[earlier])
        elif start_s[later] < end_s[earlier] - OVERLAP_TOLERANCE_S:
            raise RecordingError(
                f"{path}: the intervals in lines {numbers[earlier]} and {numbers[later]} overlap"
            )
    return Intervals(start_s[order], end_s[order], [labels[index] for index in order])
