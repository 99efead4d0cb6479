"""Turn lines of a text table into arrays."""

from typing import NamedTuple

import numpy as np

from wearlet_edge.files.text_file import Lines, TextFile
from wearlet_edge.files.text_format import split_rows


class Cells(NamedTuple):
    """The wanted cells of some rows. Both arrays are [row, column]."""

    texts: np.ndarray
    numbers: np.ndarray


def parse_cells(
    file: TextFile, lines: Lines, text_columns: list[int], number_columns: list[int]
) -> Cells:
    """Parse with NumPy where that is safe, and otherwise cell by cell, which is far slower."""
    if _numpy_can_parse(file, lines.texts, has_texts=bool(text_columns)):
        try:
            return _parse_with_numpy(file, lines.texts, text_columns, number_columns)
        except ValueError:
            pass  # an empty cell or an odd row
    return _parse_each_cell(file, lines, text_columns, number_columns)


def _numpy_can_parse(file: TextFile, lines: list[str], has_texts: bool) -> bool:
    """Rule out what NumPy would misread in silence: ragged rows, comments, mixed marks."""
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
