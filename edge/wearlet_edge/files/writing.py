"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Return rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue()


def signal_header(recipe: Recipe) -> str:
    """Return the header of a recording with a recipe's channels."""
    return csv_text(
        [["time", *(f"{name} ({unit})" for name, unit in recipe.channels.items()), "label"]]
    )


def signal_text(start_s: float, rate_hz: float, values: Signal, label: str = "") -> str:
    """Return the rows of a recording."""
    row, ending = "%.5f," + "%.7g," * values.shape[1], csv_text([[label]]) if label else "\n"
    return "".join(
        row % (start_s + i / rate_hz, *sample) + ending for i, sample in enumerate(values.tolist())
    )
