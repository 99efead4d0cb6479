"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from wearlet_edge.signal.samples import Signal

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Return rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow([_escape_formula(cell) for cell in row])
    return text.getvalue()


def signal_header(channels: Mapping[str, str]) -> str:
    """Return a recording's header line: the time, each channel with its unit, and the label."""
    headings = [f"{name} ({unit})" for name, unit in channels.items()]
    return csv_text([["time", *headings, "label"]])


def signal_text(start_s: float, rate_hz: float, values: Signal, label: str = "") -> str:
    """Return the lines that follow `signal_header`.

    Args:
        start_s: The time of the first sample.
        rate_hz: The sampling rate.
        values: [time, channel], in the recipe's units.
        label: The label of every row, or "" for none.
    """
    row_format = "%.5f," + "%.7g," * values.shape[1]
    line_ending = csv_text([[label]]) if label else "\n"
    lines = []
    for index, sample in enumerate(values.tolist()):
        time_s = start_s + index / rate_hz
        lines.append(row_format % (time_s, *sample) + line_ending)
    return "".join(lines)
