"""The bulk parsers give what parsing cell by cell gives."""

import contextlib

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wearlet_edge.errors import RecordingError
from wearlet_edge.files import cells
from wearlet_edge.files.text_file import Lines, TextFile
from wearlet_edge.files.text_input import TextInput

plain_numbers = st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.integers().map(str)
odd_numbers = st.sampled_from([".5", "+1", "007", "1.", " 2", "", "nan", "1e999", "true", "1]"])
rows = st.tuples(st.sampled_from(["a", "b c", "", "7"]), *[plain_numbers] * 3).map(list)


def table(separator, decimal_mark):
    lines = [separator.join(["name", "x", "y", "z"])]
    lines += [separator.join(["a", *[f"1{decimal_mark}5"] * 3])] * 5
    return TextFile(TextInput("a.csv", lambda: iter([lines])), None)


def parsed(parse, file, lines, *columns):
    with contextlib.suppress(ValueError, RecordingError):
        return parse(file, Lines(1, lines), *columns)


@given(
    st.lists(rows, min_size=2, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
    st.sampled_from([([0], [1, 2, 3]), ([], [3, 1]), ([3, 0], [2]), ([2], [1, 3])]),
    st.none() | odd_numbers,
    st.booleans(),
)
def test_any_rows_are_parsed_as_cell_by_cell(rows, marks, columns, odd_number, is_ragged):
    separator, decimal_mark = marks
    if odd_number is not None:
        rows[-1][1] = odd_number
    if is_ragged:  # as many cells in all, but one is in the wrong row
        rows.append(["a", "1", "2", "3", rows[-1].pop()])
    lines = [separator.join(row).replace(".", decimal_mark) for row in rows]
    file = table(*marks)
    expected = parsed(cells._parse_each_cell, file, lines, *columns)
    with contextlib.suppress(ValueError):
        quick = cells._parse_as_json(file, lines, *columns)
        assert expected is not None
        np.testing.assert_array_equal(quick.numbers, expected.numbers)
        assert quick.texts.tolist() == expected.texts.tolist()


def test_the_usual_file_takes_the_quickest_way():
    quick = cells._parse_as_json(table(";", ","), ["a;1,5;-2e3;3", "b;4;5;6"], [0], [2, 1])
    assert (quick.texts.tolist(), quick.numbers.tolist()) == (
        [["a"], ["b"]],
        [[-2000, 1.5], [5, 4]],
    )
