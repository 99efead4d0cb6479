"""A table's label column as intervals, in memory that grows only with the changes of label."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.files.table import Piece
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Times

# The edge of an interval follows from up to this many rows on either side of it.
EDGE_ROWS = 2


class LabelRows:
    """Keeps the rows around each change of label, and around each step back in time."""

    def __init__(self) -> None:
        self._count = 0
        self._numbers: list[NDArray[np.intp]] = []
        self._times_s: list[Times] = []
        self._labels: list[np.ndarray] = []

    @property
    def has_labels(self) -> bool:
        """Whether the table has a label column."""
        return bool(self._labels)

    def noted(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """Pass the pieces on."""
        for piece in pieces:
            if piece.labels is not None:
                self._note(piece.samples.time_s, piece.samples.values, np.asarray(piece.labels))
            yield piece

    def _note(self, time_s: Times, values: np.ndarray, labels: np.ndarray) -> None:
        # Conditioning drops incomplete rows before it counts them.
        complete = np.isfinite(time_s) & np.isfinite(values).all(axis=1)
        time_s, labels = time_s[complete], labels[complete]
        is_edge = (labels[1:] != labels[:-1]) | (time_s[1:] < time_s[:-1])
        edges = np.concatenate([[0], np.flatnonzero(is_edge) + 1, [len(labels)]])
        rows = np.unique(edges[:, None] + np.arange(-EDGE_ROWS, EDGE_ROWS))
        rows = rows[(rows >= 0) & (rows < len(labels))]
        self._numbers.append(self._count + rows)
        self._times_s.append(time_s[rows])
        self._labels.append(labels[rows])
        self._count += len(labels)

    def intervals(self, clock_rows: Sequence[int]) -> dict[int, Intervals]:
        """Return the intervals by the row at which their clock begins."""
        numbers = np.concatenate([np.empty(0, np.intp), *self._numbers])
        time_s = np.concatenate([np.empty(0), *self._times_s])
        labels = np.concatenate([np.empty(0, object), *self._labels])
        starts = np.searchsorted(numbers, clock_rows).tolist()
        return {
            clock_row: Intervals.from_rows(time_s[start:end], labels[start:end])
            for clock_row, start, end in zip(clock_rows, starts, [*starts[1:], None], strict=True)
        }
