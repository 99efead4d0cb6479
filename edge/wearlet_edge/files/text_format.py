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
# How many lines choose the separator, and how many rows choose the decimal mark.
_SAMPLE_LINES = 10
_DECIMAL_MARK_ROWS = 100
SEPARATORS = "\t;,| "
_NUMBER = re.compile(r"[-+−]?(?=[.,]?\d)[\d.,'’ \u00a0\u202f]*([eE][-+]?\d+)?")  # noqa: RUF001
_THOUSANDS_MARK = re.compile(r"[.,'’ \u00a0\u202f](?=\d{3}(\D|$))")  # noqa: RUF001
_LETTER = re.compile(r"[^\W\d]")
# A spreadsheet's errors, such as #DIV/0!, are cells and not comments.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}

Row = list[str]


@dataclass(frozen=True)
class TextFormat:
    """How one text file is written.

    Attributes:
        separator: The character between cells. A space stands for any run of white space.
        decimal_mark: "." or ",".
        preamble: All the text above the data, which is any title and the header.
        header: The columns, or None if the file does not name them.
        data_line: The index of the first line of data, counted from zero.
        first_rows: The first rows of data.
        width: The number of columns.
    """

    separator: str
    decimal_mark: str
    preamble: str
    header: list[Column] | None
    data_line: int
    first_rows: list[Row]
    width: int

    def parse_number(self, cell: str) -> float:
        """Read a number as this file spells it. A missing value gives NaN.

        Raises:
            ValueError: The cell is not a number. The error's text is the cell.
        """
        if cell.casefold() in _MISSING:
            return float("nan")
        whole, mark, fraction = cell.replace("−", "-").partition(self.decimal_mark)
        has_thousands_mark = re.match(r"[-+]?[1-9]\d{0,2}\D", whole)
        if has_thousands_mark:
            whole = _THOUSANDS_MARK.sub("", whole)
        try:
            return float(f"{whole}.{fraction}" if mark else whole)
        except ValueError:
            raise ValueError(cell) from None


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield each line's cells, without padding and without empty cells at the end.

    A comment or an empty line yields an empty row, so that rows and lines keep the same numbers.
    """
    for line in lines:
        if '"' in line:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            row = line.split(None if separator == " " else separator)
        cells = [] if _COMMENT.match(line) else [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def has_cell(row: Row, column: int) -> bool:
    """Tell whether a row reaches this column and has something in it."""
    return column < len(row) and row[column] != ""


def detect_format(lines: Sequence[str], file_name: str, separator: str = "") -> TextFormat:
    """Work out a file's format from its first lines, each of which ends in a newline.

    A `separator` is given only where the file's app is known to use it.

    Raises:
        RecordingError: The lines hold no rows of numbers, or too many columns.
        csv.Error: A quoted cell cannot be parsed.
    """
    # The last lines with digits are the least likely to belong to a title.
    with_digits = [line for line in lines if re.search(r"\d", line)]
    later_half = with_digits[len(with_digits) // 2 :]
    sample = later_half[-_SAMPLE_LINES:]

    separator = separator or _find_separator(lines, sample)
    sample_rows = list(split_rows(sample, separator))
    width = max(map(len, sample_rows), default=0)
    if width > MAX_COLUMNS:
        raise RecordingError(f"{file_name} has {width} columns; the limit is {MAX_COLUMNS}")
    value_columns = [column for column in range(width) if _holds_values(sample_rows, column)]

    rows = list(split_rows(lines, separator))
    data_line = _find_data_line(rows, value_columns)
    if data_line is None:
        raise RecordingError(f"{file_name} has no rows of numbers in its first {len(lines)} lines")
    data_rows = [row for row in rows[data_line:] if row]
    header = _find_header(lines[:data_line], separator, len(value_columns))
    if header and all(len(row) == len(header) + 1 and is_stamp(row[-1]) for row in data_rows):
        header.append(Column("", None))  # a last column of dates that has no name
    return TextFormat(
        separator=separator,
        decimal_mark=_find_decimal_mark(data_rows[:_DECIMAL_MARK_ROWS], separator),
        preamble="".join(lines[:data_line]),
        header=header,
        data_line=data_line,
        first_rows=data_rows,
        width=len(header) if header else max(map(len, data_rows)),
    )


def _is_value(cell: str) -> bool:
    """Tell whether a cell is a number, a date or a time."""
    return bool(_NUMBER.fullmatch(cell)) or is_stamp(cell)


def _holds_values(rows: Sequence[Row], column: int) -> bool:
    """Tell whether most of a column's filled cells are values."""
    cells = [row[column] for row in rows if has_cell(row, column)]
    return sum(map(_is_value, cells)) > len(cells) / 2


def _find_separator(lines: Sequence[str], sample: Sequence[str]) -> str:
    """Return the separator that splits the sample into the most values and the least else."""

    def rank(separator: str) -> tuple[bool, float, bool]:
        cells = [cell for row in split_rows(sample, separator) for cell in row if cell]
        value_count = sum(map(_is_value, cells))
        other_count = len(cells) - value_count
        score = value_count - other_count / 2
        if separator == " ":
            score /= 2
        # A comma or a space also occurs inside numbers and dates; the others only separate.
        decisive = separator in "\t;|" and all(separator in line for line in sample)
        return decisive, score, any(separator in line.strip(" ") for line in sample)

    separator = max(SEPARATORS, key=rank)
    if separator == " " and lines:
        # Dates with spaces can outvote the commas, but a header such as "time,x" settles it.
        first_line = lines[0]
        if "," in first_line and ", " not in first_line.strip(" ,"):
            return ","
    return separator


def _find_data_line(rows: Sequence[Row], value_columns: Sequence[int]) -> int | None:
    """Return the index of the first row of data, or None if there is none."""
    if not value_columns:
        return None

    def value_cells(row: Row) -> list[str]:
        return [row[column] for column in value_columns if column < len(row)]

    def is_clean_data(row: Row) -> bool:
        present = [cell for cell in value_cells(row) if cell.casefold() not in _MISSING]
        return len(present) >= min(2, len(value_columns)) and all(map(_is_value, present))

    def is_flawed_data(row: Row) -> bool:
        value_count = sum(map(_is_value, value_cells(row)))
        is_missing = row[0].casefold() in _MISSING and not any(row[1:])
        return _is_value(row[0]) or is_missing or value_count >= len(value_columns) / 2

    def begins_data(index: int) -> bool:
        """A line of a title, such as a date, may look like data, but no data follows it."""
        next_row = next((row for row in rows[index + 1 :] if row), None)
        return is_clean_data(rows[index]) and (next_row is None or is_flawed_data(next_row))

    data_line = next(filter(begins_data, range(len(rows))), None)
    if data_line is None:
        return None
    # The rows above may lack a value or hold a bad one, and still be data and not the header.
    for index in reversed(range(1, data_line)):
        if not rows[index]:
            continue
        if not is_flawed_data(rows[index]):
            break
        data_line = index
    return data_line


def _fewest_header_names(value_column_count: int) -> int:
    """Return how many cells a line must fill to be a header and not a title: about half."""
    if value_column_count == 1:
        return 1
    return max(2, (value_column_count + 1) // 2)


def _find_header(
    preamble: Sequence[str], separator: str, value_column_count: int
) -> list[Column] | None:
    """Return the columns that the lines above the data name, or None if they name none."""
    uncommented = [line.lstrip("# ") for line in preamble]
    candidates = []
    for row in split_rows(uncommented, separator):
        name_count = sum(1 for cell in row if cell)
        if name_count >= _fewest_header_names(value_column_count) and _LETTER.search("".join(row)):
            candidates.append(row)
    if not candidates:
        return None

    # The last candidate may be a row of units, with the names in the row above.
    unit_cells = [cell.strip("()[]-") for cell in candidates[-1]]
    known_count = sum(units.quantity(cell) is not None for cell in unit_cells)
    filled_count = sum(1 for cell in unit_cells if cell)
    if len(candidates) > 1 and known_count > filled_count / 2:
        return [
            Column(name, unit_cells[index] if has_cell(unit_cells, index) else None)
            for index, name in enumerate(candidates[-2])
        ]
    return [Column(*split_unit(cell)) for cell in candidates[-1]]


def _find_decimal_mark(rows: Sequence[Row], separator: str) -> str:
    """Return the mark that some number shows to be decimal, since it cannot group thousands."""
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    for number in numbers:
        marks: list[str] = re.findall("[.,]", number)
        has_both_marks = len(set(marks)) == 2
        could_be_thousands = re.fullmatch(r"[-+−]?[1-9]\d{0,2}([.,]\d{3})+", number)
        if has_both_marks or (len(marks) == 1 and not could_be_thousands):
            return marks[-1]
    if separator != "," and any("," in number for number in numbers):
        return ","
    return "."
