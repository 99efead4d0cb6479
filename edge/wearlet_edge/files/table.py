"""What every file format offers: named columns on one clock, read in pieces."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

from wearlet_edge.errors import RecordingError, WearletError
from wearlet_edge.names import canonical, split_unit
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Samples, Signal, Times

PIECE_ROWS = 32_768


@dataclass(frozen=True)
class ReadOptions:
    """How to read files that do not describe themselves.

    Attributes:
        columns: A mapping from our names to the file's, or a name for every column in order. A
            name may state a unit, as in `acc_x (g)`.
        rate_hz: The sampling rate, which then replaces the time column.
        date_order: Whether the day or the month comes first in a date such as 01/02/2026.
        labels: A file of labelled intervals.
        label_column: The name of the column of labels. It is set from the recipe.

    Raises:
        RecordingError: `rate_hz` is not above zero, or comes with what describes a time column.
    """

    columns: Mapping[str, str] | Sequence[str] | None = None
    rate_hz: float | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    labels: Path | str | None = None
    label_column: str = "label"

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz < np.inf:
            raise RecordingError(f"the sampling rate must be above zero, not {self.rate_hz}")
        if self.rate_hz and isinstance(self.columns, Mapping) and "time" in self.columns:
            raise RecordingError("--rate replaces the time column, so do not map that too")

    @property
    def describes_files(self) -> bool:
        """Whether it says anything about the columns or the times."""
        return bool(self.columns or self.rate_hz or self.date_order)


class Column(NamedTuple):
    """A column's name, its unit if that is known, and what a known app means by the name."""

    name: str
    unit: str | None
    meaning: str = ""


class Piece(NamedTuple):
    """Some rows of a table. `labels` has a text per row, if the table has a label column."""

    samples: Samples
    labels: np.ndarray | None = None


class Table(Protocol):
    """One file, one stream, or one array in memory.

    Attributes:
        name: What stands for it in messages.
        columns: All of its columns in order.
        clock: Where its times come from, in words.
    """

    name: str
    columns: list[Column]
    clock: str

    def signal_columns(self) -> Sequence[int]:
        """Return the columns that hold signal, as opposed to times, labels or notes."""
        return [index for index, column in enumerate(self.columns) if column.name]

    def clock_of(self, column: int) -> object:
        """Return a value that is equal for columns that are sampled together."""

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        """Yield the rows of columns that are sampled together, in pieces of bounded size.

        Args:
            columns: Indices into `self.columns`, all with the same `clock_of`.
            with_labels: Whether to read the label column too, if there is one.

        Yields:
            Times in seconds, and float32 values as [row, column] in the file's own units. A
            missing time or value is NaN.

        Raises:
            RecordingError: The file is damaged.
        """

    def annotations(self) -> Intervals | None:
        """Return the labels that the file holds as intervals, or None if it has none."""


@dataclass
class ArrayTable(Table):
    """A `Table` that is already in memory. `time_s` is [row], and `values` is [row, column]."""

    name: str
    columns: list[Column]
    time_s: Times
    values: Signal
    labels: Intervals | None = None
    clock: str = "as given"

    def clock_of(self, column: int) -> object:
        """Return None: all columns share one clock."""
        return None

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        """Yield the rows of `columns` in pieces. See `Table.read`."""
        for start in range(0, len(self.time_s), PIECE_ROWS):
            rows = slice(start, start + PIECE_ROWS)
            values = self.values[rows, list(columns)].astype(np.float32, order="C")
            yield Piece(Samples(self.time_s[rows], values))

    def annotations(self) -> Intervals | None:
        """Return the labels that the table was made with."""
        return self.labels


@contextmanager
def library_errors(path: Path, way_out: str = "") -> Iterator[None]:
    """Turn whatever a reader library raises into a RecordingError that names the file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # edfio only warns of a cut file
            # A recorder that was not stopped leaves the count open, and the records are whole.
            warnings.filterwarnings("ignore", ".* header indicates -1 data records")
            yield
    except WearletError:
        raise
    except Exception as error:  # the libraries let any error of a damaged file through
        raise RecordingError(f"cannot read {path}: {error}. {way_out}".rstrip(". ")) from error


def refuse_above(path: Path, most_bytes: int) -> None:
    """Raise RecordingError if a file is too large for a library that reads it whole."""
    with library_errors(path):
        if path.stat().st_size > most_bytes:
            raise RecordingError(
                f"{path} has over {most_bytes >> 20} MB, the limit for its format. Convert it to "
                "CSV, which has none"
            )


def refuse_rate(path: Path, options: ReadOptions) -> None:
    """Raise RecordingError if the user gives a rate for a format that always has its own."""
    if options.rate_hz:
        raise RecordingError(f"{path} states its own times, so leave out --rate")


def bare_name(heading: str) -> str:
    """Return a heading's name in canonical form, without its unit."""
    return canonical(split_unit(heading)[0])


def rename_columns(columns: list[Column], options: ReadOptions, table_name: str) -> list[Column]:
    """Apply the user's names and units to a table's columns. A column named "" is not used.

    Raises:
        RecordingError: The user names more columns than the table has.
    """
    if options.columns is None:
        return columns
    if isinstance(options.columns, Mapping):
        headings = _mapped_headings(columns, options.columns)
    else:
        headings = list(options.columns)
        if len(headings) > len(columns):
            raise RecordingError(
                f"{table_name} has {len(columns)} columns, but --columns names {len(headings)}"
            )
        headings += [""] * (len(columns) - len(headings))
    renamed = []
    for column, heading in zip(columns, headings, strict=True):
        if heading == column.name:
            renamed.append(column)
        else:
            name, unit = split_unit(heading)
            renamed.append(Column(name, unit or column.unit))
    return renamed


def _mapped_headings(columns: list[Column], mapping: Mapping[str, str]) -> list[str]:
    """Return each column's heading under a mapping from our names to the file's."""
    ours_by_theirs = {bare_name(theirs): ours for ours, theirs in mapping.items()}
    if not any(canonical(column.name) in ours_by_theirs for column in columns):
        return [column.name for column in columns]  # the mapping is meant for another file
    our_names = {bare_name(ours) for ours in mapping}
    headings = []
    for column in columns:
        name = canonical(column.name)
        if name in ours_by_theirs:
            headings.append(ours_by_theirs[name])
        elif name in our_names:
            headings.append("")  # the user gave this name to another column
        else:
            headings.append(column.name)
    return headings
