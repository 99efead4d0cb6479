"""Turn lines of a text table into arrays."""

import contextlib
from typing import NamedTuple

import msgspec
import numpy as np

from wearlet_edge.files.text_file import Lines, TextFile
from wearlet_edge.files.text_format import split_rows

# It follows each row in a flat list of numbers, to show that the rows have the same length.
ROW_MARK = -7.25e17
# With more columns than this beside the wanted numbers, NumPy is the quicker.
MOST_OUTER_COLUMNS = 3
_JSON_NUMBERS = msgspec.json.Decoder(list[float])


class Cells(NamedTuple):
    """The wanted cells of some rows. Both arrays are [row, column]."""

    texts: np.ndarray
    numbers: np.ndarray


def parse_cells(
    file: TextFile, lines: Lines, text_columns: list[int], number_columns: list[int]
) -> Cells:
    """Parse in bulk where that is safe, and otherwise cell by cell, which is far slower."""
    if _is_regular(file, lines.texts, has_texts=bool(text_columns)):
        for parse in (_parse_as_json, _parse_with_numpy):
            with contextlib.suppress(ValueError):  # an empty cell or an odd row
                return parse(file, lines.texts, text_columns, number_columns)
    return _parse_each_cell(file, lines, text_columns, number_columns)


def _is_regular(file: TextFile, lines: list[str], has_texts: bool) -> bool:
    """Rule out what would be misread in silence: ragged rows, comments, mixed marks."""
    text_format = file.format
    separator = text_format.separator
    joined = "".join(lines)
    if joined.count(separator) != lines[0].count(separator) * len(lines):
        return False
    first_row = next(split_rows(lines, separator))
    if not 1 <= len(first_row) <= text_format.width or "#" in joined:
        return False
    if text_format.decimal_mark == ".":
        return True
    # Turning commas into points would change labels, and points here group thousands.
    return not has_texts and "." not in joined


def _parse_as_json(
    file: TextFile, lines: list[str], text_columns: list[int], number_columns: list[int]
) -> Cells:
    """Take the usual file, whose numbers stand side by side, in a quarter of NumPy's time.

    Raises ValueError for any other, and for a number that JSON would spell otherwise, such as `.5`.
    """
    separator, first, last = file.format.separator, min(number_columns), max(number_columns)
    width = lines[0].count(separator) + 1
    if separator == " " or last >= width or width - (last - first + 1) > MOST_OUTER_COLUMNS:
        raise ValueError("the numbers cannot be cut out quickly")
    # Cut the cells on either side off, which leaves each line's numbers.
    outer_cells: dict[int, list[str]] = {}
    for column in range(first):
        parts = [line.partition(separator) for line in lines]
        outer_cells[column], lines = [own[0] for own in parts], [own[2] for own in parts]
    for column in range(width - 1, last, -1):
        parts = [line.rpartition(separator) for line in lines]
        outer_cells[column], lines = [own[2] for own in parts], [own[0] for own in parts]
    has_quotes = any('"' in "".join(cells) for cells in outer_cells.values())
    if has_quotes or not outer_cells.keys() >= set(text_columns):
        raise ValueError("the texts do not stand plainly beside the numbers")

    text = f"{separator}{int(ROW_MARK)}{separator}".join([*lines, "0"])
    if file.format.decimal_mark == ",":
        text = text.replace(",", ".")
    if separator != ",":
        text = text.replace(separator, ",")
    flat = _JSON_NUMBERS.decode(f"[{text}]")
    numbers = np.fromiter(flat, float, len(flat) - 1).reshape(len(lines), last - first + 2)
    if (numbers[:, -1] != ROW_MARK).any():
        raise ValueError("the rows differ in length")
    texts = np.array([outer_cells[column] for column in text_columns], object)
    wanted = numbers.take(np.subtract(number_columns, first), axis=1)
    return Cells(texts.reshape(len(text_columns), len(lines)).T, wanted)


def _parse_with_numpy(
    file: TextFile, lines: list[str], text_columns: list[int], number_columns: list[int]
) -> Cells:
    separator = file.format.separator
    if file.format.decimal_mark == ",":
        lines = [line.replace(",", ".") for line in lines]
    table = np.loadtxt(
        lines,
        [("texts", object, (len(text_columns),)), ("numbers", float, (len(number_columns),))],
        comments=None,
        delimiter=None if separator == " " else separator,
        usecols=text_columns + number_columns,
        quotechar='"',
        ndmin=1,
    )
    return Cells(table["texts"], table["numbers"])


def _parse_each_cell(
    file: TextFile, lines: Lines, text_columns: list[int], number_columns: list[int]
) -> Cells:
    parse_number = file.format.parse_number
    rows = [row for _, row in file.rows(lines)]
    texts = [[row[column] for column in text_columns] for row in rows]
    numbers = [[parse_number(row[column]) for column in number_columns] for row in rows]
    return Cells(
        np.array(texts, object).reshape(len(rows), len(text_columns)),
        np.array(numbers).reshape(len(rows), len(number_columns)),
    )
