"""What every file format offers: named columns on one clock, read in pieces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.names import canonical, split_unit
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Samples, Signal, Times

PIECE_ROWS = 32_768


@dataclass(frozen=True)
class ReadOptions:
    """How to read files that do not describe themselves.

    `columns` maps our names to the file's, or names every column in order; a name may state a
    unit, as in `acc_x (g)`. `rate_hz` replaces the time column. `labels` is a file of intervals.
    """

    columns: Mapping[str, str] | Sequence[str] | None = None
    rate_hz: float | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    labels: Path | str | None = None
    label_column: str = "label"  # set from the recipe

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz < np.inf:
            raise RecordingError(f"the sampling rate must be above zero, not {self.rate_hz}")


class Column(NamedTuple):
    """A column's name, and its unit if the file states one."""

    name: str
    unit: str | None


class Piece(NamedTuple):
    """Some rows of a table. `labels` has a text per row, if the table has a label column."""

    samples: Samples
    labels: np.ndarray | None = None


class Table(Protocol):
    """One file, or one array in memory."""

    name: str
    columns: list[Column]

    def clock_of(self, column: int) -> object:
        """Return a value that is equal for columns that are sampled together."""

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        """Give the rows of columns that are sampled together."""

    def annotations(self) -> Intervals | None:
        """Return the labels that the file holds as intervals."""


@dataclass
class ArrayTable:
    """Signal that is already in memory: `values` is [time, column]."""

    name: str
    columns: list[Column]
    time_s: Times
    values: Signal
    labels: Intervals | None = None

    def clock_of(self, column: int) -> object:
        return None

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        for start in range(0, len(self.time_s), PIECE_ROWS):
            rows = slice(start, start + PIECE_ROWS)
            values = self.values[rows, list(columns)].astype(np.float32, order="C")
            yield Piece(Samples(self.time_s[rows], values))

    def annotations(self) -> Intervals | None:
        return self.labels


def renamed(columns: list[Column], options: ReadOptions, table: str) -> list[Column]:
    """Apply the user's names to a table's columns."""
    if options.columns is None:
        return columns
    if isinstance(options.columns, Mapping):
        ours = {canonical(split_unit(old)[0]): new for new, old in options.columns.items()}
        taken = {canonical(split_unit(new)[0]) for new in options.columns}
        if not any(canonical(column.name) in ours for column in columns):
            return columns
        names = [
            ours.get(key, "" if key in taken else column.name)
            for column in columns
            for key in [canonical(column.name)]
        ]
    else:
        names = list(options.columns)
        if len(names) > len(columns):
            raise RecordingError(
                f"{table} has {len(columns)} columns, but --columns names {len(names)}"
            )
        names += [""] * (len(columns) - len(names))
    return [
        column if text == column.name else Column(name, unit or column.unit)
        for column, text in zip(columns, names, strict=True)
        for name, unit in [split_unit(text)]
    ]
