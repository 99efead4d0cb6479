"""Empatica E4 exports, which have the start time in row 1, the rate in row 2, and no names."""

from pathlib import PurePath
from typing import NamedTuple

from wearlet_edge.files.table import Column
from wearlet_edge.files.text_file import TextFile
from wearlet_edge.files.text_format import split_rows
from wearlet_edge.files.timestamps import is_stamp
from wearlet_edge.names import canonical

# Outside these bounds, the first two rows are ordinary samples. The start is in 2001.
_EARLIEST_START_S = 1e9
_HIGHEST_RATE_HZ = 1024
_UNITS = {"ppg": "count", "temp": "°C"}


class EmpaticaHeader(NamedTuple):
    """What the first two rows say. `start_s` is a Unix time; they take up `line_count` lines."""

    columns: list[Column]
    start_s: float
    rate_hz: float
    line_count: int


def read_empatica_header(file: TextFile) -> EmpaticaHeader | None:
    """Return what an E4 export says of itself, or None if the file is not one."""
    rows = file.format.first_rows
    if len(rows) < 3 or file.format.width not in (1, 3):
        return None
    start_row, rate_row = rows[:2]
    # With three axes, each column repeats the start and the rate.
    if len(set(start_row)) > 1 or len(set(rate_row)) > 1:
        return None
    try:
        rate_hz = file.format.parse_number(rate_row[0])
        start_s = _parse_start_s(file, start_row[0])
    except ValueError:
        return None
    if start_s < _EARLIEST_START_S or not 0 < rate_hz <= _HIGHEST_RATE_HZ:
        return None
    return EmpaticaHeader(_columns(file), start_s, rate_hz, _header_line_count(file))


def _parse_start_s(file: TextFile, cell: str) -> float:
    if ":" in cell and is_stamp(cell):
        return float(file.stamp_reader([0]).seconds([cell])[0])
    return file.format.parse_number(cell)


def _columns(file: TextFile) -> list[Column]:
    if file.format.width == 3:
        return [Column(f"acc_{axis}", "g/64") for axis in "xyz"]
    sensor = canonical(PurePath(file.name).name.partition(".")[0])
    return [Column(sensor, _UNITS.get(sensor))]


def _header_line_count(file: TextFile) -> int:
    """Return how many lines the two rows take up, with any empty lines between them."""
    rows = split_rows(file.head.texts, file.format.separator)
    filled = [index for index, row in enumerate(rows) if row]
    return filled[1] + 1
