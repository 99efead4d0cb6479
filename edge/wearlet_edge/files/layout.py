"""Find the separator, the header and the first data row of a delimited text file."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.files.table import Column
from wearlet_edge.files.timestamps import is_stamp
from wearlet_edge.names import split_unit

MAX_COLUMNS = 2048
_SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"[-+−]?(?=[.,]?\d)[\d.,'’ \u00a0\u202f]*([eE][-+]?\d+)?")  # noqa: RUF001
# A spreadsheet's errors, such as #DIV/0!, are cells.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_GROUPING = re.compile(r"[.,'’ \u00a0\u202f](?=\d{3}(\D|$))")  # noqa: RUF001


@dataclass(frozen=True)
class Layout:
    """`title` and the header take up the first `data_line` lines; `rows` are the next few."""

    separator: str
    decimal_mark: str
    title: str
    header: list[Column] | None
    data_line: int
    rows: list[list[str]]
    width: int

    def number(self, cell: str) -> float:
        """Read a number as this file spells it, NaN if it is missing. Raises ValueError."""
        if cell.casefold() in _MISSING:
            return float("nan")
        whole, mark, fraction = cell.replace("−", "-").partition(self.decimal_mark)
        if re.match(r"[-+]?[1-9]\d{0,2}\D", whole):
            whole = _GROUPING.sub("", whole)
        try:
            return float(f"{whole}.{fraction}" if mark else whole)
        except ValueError:
            raise ValueError(cell) from None


def split_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Give each line's cells, without padding or empty ones at the end. Comments have none."""
    for line in lines:
        if '"' in line:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            row = line.split(None if separator == " " else separator)
        cells = [] if _COMMENT.match(line) else [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or is_stamp(cell)


def find_layout(lines: Sequence[str], source: str) -> Layout:
    """Work out a file's layout from its first lines."""
    filled = [line for line in lines if re.search(r"\d", line)]
    late = filled[len(filled) // 2 :][-10:]

    def fit(separator: str) -> tuple[bool, float]:
        cells = [cell for row in split_rows(late, separator) for cell in row if cell]
        values = sum(map(_is_value, cells))
        # A comma or a space also occurs inside numbers and dates; the others only separate.
        decisive = separator in "\t;|" and all(separator in line for line in late)
        return decisive, (values - 0.5 * (len(cells) - values)) / (1 + (separator == " "))

    separator = max(_SEPARATORS, key=fit)
    if separator == " " and all("," in line and ", " not in line.strip(" ,") for line in lines[:1]):
        separator = ","
    late_rows = list(split_rows(late, separator))
    width = max(map(len, late_rows), default=0)
    if width > MAX_COLUMNS:
        raise RecordingError(f"{source} has {width} columns; the limit is {MAX_COLUMNS}")
    value_columns = [
        index
        for index in range(width)
        for cells in [[row[index] for row in late_rows if index < len(row) and row[index]]]
        if 2 * sum(map(_is_value, cells)) > len(cells)
    ]

    def is_data(row: list[str]) -> bool:
        cells = [row[i] for i in value_columns if i < len(row)]
        cells = [cell for cell in cells if cell.casefold() not in _MISSING]
        return len(cells) >= min(2, len(value_columns)) > 0 and all(map(_is_value, cells))

    rows = list(split_rows(lines, separator))
    data_line = next((index for index, row in enumerate(rows) if is_data(row)), None)
    if data_line is None:
        raise RecordingError(f"{source} has no rows of numbers in its first {len(lines)} lines")

    def is_flawed_data(row: list[str]) -> bool:
        values = sum(_is_value(row[i]) for i in value_columns if i < len(row))
        return bool(row) and (_is_value(row[0]) or 2 * values >= len(value_columns))

    # The first rows may lack values or hold a bad one. They are not the header all the same.
    for index in range(data_line - 1, 0, -1):
        if is_flawed_data(rows[index]):
            data_line = index
        elif rows[index]:
            break
    data = [row for row in rows[data_line:] if row]
    header = _find_header(lines[:data_line], separator, len(value_columns))
    numbers = [cell for row in data[:100] for cell in row if _NUMBER.fullmatch(cell)]
    return Layout(
        separator=separator,
        decimal_mark=_decimal_mark(numbers, separator),
        title="".join(lines[:data_line]),
        header=header,
        data_line=data_line,
        rows=data,
        width=len(header) if header else max(map(len, data)),
    )


def _find_header(lines: Sequence[str], separator: str, value_columns: int) -> list[Column] | None:
    rows = [row for row in split_rows((line.lstrip("# ") for line in lines), separator) if row]
    rows = [
        row
        for row in rows
        if 2 * sum(map(bool, row)) >= value_columns + (value_columns > 1) - (value_columns > 3)
    ]
    rows = [row for row in rows if re.search(r"[^\W\d]", "".join(row))]
    if not rows:
        return None
    last = [cell.strip("()[]-") for cell in rows[-1]]
    known = sum(units.quantity(cell) is not None for cell in last)
    if len(rows) > 1 and 2 * known > sum(map(bool, last)):
        stated = [unit or None for unit in last] + [None] * len(rows[-2])
        return [Column(name, unit) for name, unit in zip(rows[-2], stated, strict=False)]
    return [Column(*split_unit(cell)) for cell in rows[-1]]


def _decimal_mark(numbers: Sequence[str], separator: str) -> str:
    """Return the mark that some number shows to be decimal, since it cannot group thousands."""
    for cell in numbers:
        marks = re.findall("[.,]", cell)
        could_group = re.fullmatch(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+", cell)
        if len(set(marks)) == 2 or (len(marks) == 1 and not could_group):
            return str(marks[-1])
    return "," if separator != "," and any("," in cell for cell in numbers) else "."
