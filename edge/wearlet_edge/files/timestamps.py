"""Times as files spell them, turned into seconds."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.signal.samples import Times

_STAMP = re.compile(
    r"(?P<date>.*?)[ T_,]*(?<![\d:])(?P<hour>\d{1,2}):(?P<minute>\d\d?)"
    r"(?::(?P<second>\d\d?))?(?:[.,:](?P<fraction>\d+))?\s*(?P<half>[ap])?(?(half)\.?m\.?)"
    r"\s*(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?",
    re.IGNORECASE,
)
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?")
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[/.-]?(\d\d?)[/.-]?(\d\d?)")
_NAMED_MONTH = [
    f"{a} {b}" for m in ("%b", "%B") for a in (f"%d {m}", f"{m} %d") for b in ("%Y", "%y")
]
# Unix times of this century, by the size of their unit.
_EPOCH_UNITS = [(1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3)]
_LONGEST_STAMP = 64


def is_stamp(cell: str) -> bool:
    """Tell whether a cell is a date, a time of day or both."""
    if len(cell) > _LONGEST_STAMP:
        return False
    date = found["date"] if (found := _STAMP.fullmatch(cell)) else cell
    return bool((found and not date) or _YEAR_LAST.fullmatch(date) or _plain_day(date) is not None)


def seconds_per_unit(unit: str | None, first_value: float) -> float:
    """Return the size of a numeric time column's unit: as stated, or as a Unix time shows it."""
    if stated := unit and units.factor(unit, "s"):
        return stated
    return next((size for least, size in _EPOCH_UNITS if least < first_value < np.inf), 1.0)


def _plain_day(date: str) -> float | None:
    """Return the Unix time of a date that can be read in one way only."""
    try:
        if found := _YEAR_FIRST.fullmatch(date):
            return datetime(int(found[1]), int(found[2]), int(found[3]), tzinfo=UTC).timestamp()
    except ValueError:
        return None
    words = " ".join(re.findall(r"[^\W_]+", date)[-3:])
    for pattern in _NAMED_MONTH if re.search("[a-zA-Z]{3}", words) and len(words) > 7 else []:
        try:
            return datetime.strptime(words, pattern).replace(tzinfo=UTC).timestamp()
        except ValueError:
            continue
    return None


class StampReader:
    """Reads dates and times; those without a zone count as UTC.

    `every_stamp` is called only when a date could be read two ways, to look for one that cannot.
    """

    def __init__(self, source: str, order: str | None, every_stamp: Callable[[], Iterable[str]]):
        self._source = source
        self._order = order
        self._every_stamp = every_stamp
        self._days: dict[str, float] = {"": 0.0}

    def seconds(self, cells: Sequence[str]) -> Times:
        """Return a time per cell, NaN for an empty one. Raises ValueError with the bad cell."""
        if cells and _PLAIN_ISO.fullmatch(cells[0]):
            joined = "".join(cells)
            if joined.count("-") == 2 * len(cells) and "+" not in joined and "Z" not in joined:
                try:
                    return np.array(cells, "datetime64[us]").astype(np.int64) / 1e6
                except ValueError:
                    pass  # the slow way names the cell
        return np.array([self._parse(cell.strip()) for cell in cells], np.float64)

    def _parse(self, cell: str) -> float:
        if not cell:
            return np.nan
        found = _STAMP.fullmatch(cell) if len(cell) <= _LONGEST_STAMP else None
        if found is None:
            return self._day(cell)
        date, hour, minute, second, fraction, half, sign, zone_hour, zone_minute = found.groups()
        if second is None and fraction:  # a spreadsheet's 59:59.9
            hour, minute, second = "0", hour, minute
        hours = int(hour) % 12 + 12 * (half in "pP") if half else int(hour)
        whole_s = self._day(date) + hours * 3600 + int(minute) * 60 + int(second or 0)
        if sign:
            whole_s -= int(f"{sign}1") * (int(zone_hour) * 3600 + int(zone_minute or 0) * 60)
        return whole_s + float(f"0.{fraction or 0}")

    def _day(self, date: str) -> float:
        if date not in self._days:
            if found := _YEAR_LAST.fullmatch(date):
                day, month, year = int(found[1]), int(found[3]), int(found[4])
                self._order = self._order or self._find_order(date)
                if self._order == "mdy":
                    day, month = month, day
                year += 2000 if year < 100 else 0
                try:
                    self._days[date] = datetime(year, month, day, tzinfo=UTC).timestamp()
                except ValueError:
                    raise ValueError(date) from None
            elif (day_s := _plain_day(date)) is not None:
                self._days[date] = day_s
            else:
                raise ValueError(date)
        return self._days[date]

    def _find_order(self, date: str) -> str:
        pairs: list[tuple[int, int]] = []
        for cell in self._every_stamp():
            if found := _YEAR_LAST.match(cell.strip()):
                first, second = int(found[1]), int(found[3])
                if found[2] == "." or first > 12:
                    return "dmy"
                if second > 12:
                    return "mdy"
                if (first, second) not in pairs[-1:]:
                    pairs.append((first, second))
        if all(first == second for first, second in pairs):
            return "dmy"
        raise RecordingError(
            f"{self._source}: the date {date} could be day first or month first. "
            "Say which with --date-order dmy or --date-order mdy"
        )
