"""Times as files spell them, turned into seconds."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime

import numpy as np

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.signal.samples import Times

_STAMP = re.compile(
    r"(?P<date>.*?)[ T_,]*"  # anything before the time, perhaps nothing
    r"(?<![\d:])(?P<hour>\d{1,2}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?"
    r"(?:[.,:](?P<fraction>\d+))?"
    r"\s*(?P<am_pm>[ap])?(?(am_pm)\.?m\.?)"
    r"\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<zone_sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?",
    re.IGNORECASE,
)
_ISO_WITHOUT_ZONE = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?")
_YEAR_LAST = re.compile(
    r"(?P<first>\d\d?)(?P<mark>[/.-])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)"
)
_YEAR_FIRST = re.compile(r"(\d{4})[/.-]?(\d\d?)[/.-]?(\d\d?)")
_NAMED_MONTH_FORMATS = [
    "%d %b %Y",
    "%d %b %y",
    "%b %d %Y",
    "%b %d %y",
    "%d %B %Y",
    "%d %B %y",
    "%B %d %Y",
    "%B %d %y",
]
_SHORTEST_NAMED_DATE = len("1 May 26")
# A Unix time of this century that is above the first number has the second as its unit.
_UNIX_UNITS_S = [(1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3)]
# Spreadsheets count days since 1899-12-30. These are the years 1970 and 2100.
SERIAL_DAYS = (25_569, 73_051)
DAY_S = 86_400
# As seconds, a smaller step would mean over 50 kHz; as days, it is under two seconds.
_LONGEST_STEP_DAYS = 2e-5
# Longer cells are not tried, which bounds the time that `_STAMP` can take.
_LONGEST_STAMP = 64


def is_stamp(cell: str) -> bool:
    """Tell whether a cell is a date, a time of day or both."""
    if len(cell) > _LONGEST_STAMP:
        return False
    found = _STAMP.fullmatch(cell)
    if found and not found["date"]:
        return True
    date = found["date"] if found else cell
    return bool(_YEAR_LAST.fullmatch(date)) or _unambiguous_date_s(date) is not None


def seconds_per_unit(unit: str | None, first_value: float) -> float:
    """Return the size in seconds of a numeric time column's unit.

    That is the stated `unit`, if it is one of time. Otherwise a `first_value` as large as a Unix
    time in ms, µs or ns shows the unit, and anything else counts as seconds.
    """
    stated_s = units.factor(unit, "s") if unit else None
    if stated_s:
        return stated_s
    for least_value, unit_s in _UNIX_UNITS_S:
        if least_value < first_value < np.inf:
            return unit_s
    return 1.0


def are_serial_days(values: Times) -> bool:
    """Tell whether the first numbers of a time column without a unit are a spreadsheet's days."""
    steps = np.diff(values[np.isfinite(values)])
    if not (steps > 0).any():
        return False
    is_a_date = SERIAL_DAYS[0] < np.nanmin(values) < SERIAL_DAYS[1]
    return bool(is_a_date and np.median(steps[steps > 0]) < _LONGEST_STEP_DAYS)


def _unambiguous_date_s(date: str) -> float | None:
    """Return the Unix time of a date with the year first or a named month; otherwise None."""
    if found := _YEAR_FIRST.fullmatch(date):
        year, month, day = map(int, found.groups())
        try:
            return datetime(year, month, day, tzinfo=UTC).timestamp()
        except ValueError:
            return None
    # Only the last three words count, so that a weekday may come first.
    words = " ".join(re.findall(r"[^\W_]+", date)[-3:])
    if len(words) < _SHORTEST_NAMED_DATE or not re.search("[a-zA-Z]{3}", words):
        return None
    for date_format in _NAMED_MONTH_FORMATS:
        try:
            return datetime.strptime(words, date_format).replace(tzinfo=UTC).timestamp()
        except ValueError:
            continue
    return None


def _all_iso_without_zone(cells: Sequence[str]) -> bool:
    """Tell quickly whether NumPy can parse these cells. It does not support time zones."""
    if not cells or not _ISO_WITHOUT_ZONE.fullmatch(cells[0]):
        return False
    joined = "".join(cells)
    return joined.count("-") == 2 * len(cells) and "+" not in joined and "Z" not in joined


class StampReader:
    """Reads the dates and times of one file. Those without a zone count as UTC.

    Args:
        file_name: The file, for messages.
        date_order: "dmy" or "mdy", or None to let the file's own dates decide.
        every_stamp: Gives all the file's stamps. It is called only when a date could be read in
            two ways, to look for one that cannot.
    """

    def __init__(
        self, file_name: str, date_order: str | None, every_stamp: Callable[[], Iterable[str]]
    ) -> None:
        self._file_name = file_name
        self._date_order = date_order
        self._every_stamp = every_stamp
        self._midnights_s = {"": 0.0}

    def seconds(self, cells: Sequence[str]) -> Times:
        """Return each cell's Unix time, or without a date its seconds since midnight.

        An empty cell gives NaN.

        Raises:
            ValueError: A cell is not a date or a time. The error's text is the bad part of it.
            RecordingError: Nothing in the file shows whether the day or the month comes first.
        """
        if _all_iso_without_zone(cells):
            try:
                return np.array(cells, "datetime64[us]").astype(np.int64) / 1e6
            except ValueError:
                pass  # the slow way names the cell
        return np.array([self._parse_stamp(cell.strip()) for cell in cells], np.float64)

    def _parse_stamp(self, cell: str) -> float:
        if not cell:
            return np.nan
        found = _STAMP.fullmatch(cell) if len(cell) <= _LONGEST_STAMP else None
        if found is None:
            return self._midnight_s(cell)
        date, hour, minute, second, fraction, am_pm, sign, zone_hour, zone_minute = found.groups()
        if second is None and fraction:
            # A spreadsheet's 59:59.9 is minutes and seconds.
            hour, minute, second = "0", hour, minute
        hours = int(hour)
        if am_pm:
            hours %= 12
            if am_pm in "pP":
                hours += 12
        whole_s = self._midnight_s(date) + hours * 3600 + int(minute) * 60 + int(second or 0)
        if sign:
            zone_s = int(zone_hour) * 3600 + int(zone_minute or 0) * 60
            whole_s -= zone_s if sign == "+" else -zone_s
        return whole_s + float(f"0.{fraction or 0}")

    def _midnight_s(self, date: str) -> float:
        """Return the Unix time at which a date begins, parsing each date only once."""
        if date not in self._midnights_s:
            self._midnights_s[date] = self._parse_date(date)
        return self._midnights_s[date]

    def _parse_date(self, date: str) -> float:
        found = _YEAR_LAST.fullmatch(date)
        if not found:
            midnight_s = _unambiguous_date_s(date)
            if midnight_s is None:
                raise ValueError(date)
            return midnight_s
        if not self._date_order:
            self._date_order = self._find_date_order(date)
        day, month = int(found["first"]), int(found["second"])
        if self._date_order == "mdy":
            day, month = month, day
        year = int(found["year"])
        if year < 100:
            year += 2000
        try:
            return datetime(year, month, day, tzinfo=UTC).timestamp()
        except ValueError:
            raise ValueError(date) from None

    def _find_date_order(self, date: str) -> str:
        """Search the file for a date that shows the order. `date` is the one that needs it."""
        order_matters = False
        for cell in self._every_stamp():
            found = _YEAR_LAST.match(cell.strip())
            if not found:
                continue
            first, second = int(found["first"]), int(found["second"])
            # Those who write dates with points put the day first.
            if found["mark"] == "." or first > 12:
                return "dmy"
            if second > 12:
                return "mdy"
            if first != second:
                order_matters = True
        if not order_matters:
            return "dmy"
        raise RecordingError(
            f"{self._file_name}: the date {date} could be day first or month first. "
            "Say which with --date-order dmy or --date-order mdy"
        )
