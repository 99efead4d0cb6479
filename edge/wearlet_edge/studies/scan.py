"""One pass over a table as it is, with no recipe: its clock, its gaps and its values' range."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.table import Column, Piece, Table
from wearlet_edge.signal.conditioner import LONGEST_BRIDGE_S, SHORTEST_BRIDGE_SAMPLES
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Signal, Times

# The outline of a signal has from half of this many stretches up to all of them.
OUTLINE_BINS = 1024
_FIRST_BIN_S = 2.0**-8


@dataclass
class Outline:
    """The lowest and highest values in equal stretches of time, as [stretch, column].

    The stretches grow longer as more signal comes. NaN means that one has no value.
    """

    low: Signal
    high: Signal
    bin_s: float = _FIRST_BIN_S

    def add(self, elapsed_s: Times, values: Signal) -> None:
        """Take in rows, whose times count from the start."""
        while elapsed_s.max() >= OUTLINE_BINS * self.bin_s:
            self.bin_s *= 2
            empty = np.full_like(self.low[::2], np.nan)
            self.low = np.vstack([np.fmin(self.low[::2], self.low[1::2]), empty])
            self.high = np.vstack([np.fmax(self.high[::2], self.high[1::2]), empty])
        bins = (np.maximum(elapsed_s, 0) / self.bin_s).astype(int)
        starts = np.flatnonzero(np.diff(bins, prepend=-1))
        np.fmin.at(self.low, bins[starts], np.fmin.reduceat(values, starts))
        np.fmax.at(self.high, bins[starts], np.fmax.reduceat(values, starts))


@dataclass
class Scan:
    """Columns of one table that are sampled together.

    Where the clock jumps back, the times here go on, as if it had not.

    Attributes:
        table: The table.
        sensor: The user's name for it, or "".
        indices: The columns' places in the table.
        outline: The range of their values over time.
        missing: How many values each of them lacks.
        stretches: The start and the end of each stretch without a gap.
        label_runs: The start, the end and the text of each run in the label column.
    """

    table: Table
    sensor: str
    indices: Sequence[int]
    outline: Outline
    missing: np.ndarray
    stretches: list[tuple[float, float]] = field(default_factory=list)
    label_runs: list[tuple[float, float, str]] = field(default_factory=list)
    rows: int = 0
    clock_jumps: int = 0
    _period_s: float = 0.0
    _last_s: float = np.nan
    _jumped_s: float = 0.0

    @classmethod
    def of(cls, table: Table, sensor: str, indices: Sequence[int]) -> "Scan":
        """Read the columns to their end. Raises RecordingError if their times never advance."""
        empty = np.full((OUTLINE_BINS, len(indices)), np.nan, np.float32)
        scan = cls(
            table, sensor, indices, Outline(empty, empty.copy()), np.zeros(len(indices), int)
        )
        for piece in table.read(indices, with_labels=True):
            scan._add(piece)
        if not scan.stretches:
            raise RecordingError(
                f"{table.name} has no rows whose times advance. If they were rounded away, give "
                "the sampling rate with --rate"
            )
        return scan

    @property
    def columns(self) -> list[Column]:
        """The names and units of its columns."""
        return [self.table.columns[index] for index in self.indices]

    @property
    def start_s(self) -> float:
        """The time of the first row."""
        return self.stretches[0][0]

    @property
    def end_s(self) -> float:
        """The time just after the last row."""
        return self.stretches[-1][1]

    @property
    def signal_s(self) -> float:
        """Its length without the gaps."""
        return sum(end_s - start_s for start_s, end_s in self.stretches)

    @property
    def rate_hz(self) -> float:
        """The mean rate between the gaps."""
        return self.rows / self.signal_s

    def signal_s_within(self, intervals: Intervals) -> Times:
        """Return how much signal each interval holds."""
        edges_s = np.ravel(self.stretches)
        steps_s = np.diff(edges_s, prepend=edges_s[0])
        steps_s[::2] = 0  # the gaps
        signal_so_far_s = np.cumsum(steps_s)
        at_ends = np.interp(intervals.end_s, edges_s, signal_so_far_s)
        return np.asarray(at_ends - np.interp(intervals.start_s, edges_s, signal_so_far_s))

    def _add(self, piece: Piece) -> None:
        time_s, values = piece.samples
        values = np.where(np.isfinite(values), values, np.float32(np.nan))
        is_used = np.isfinite(time_s) & np.isfinite(values).any(axis=1)
        time_s, values = time_s[is_used], values[is_used]
        steps_s = np.diff(time_s, prepend=self._last_s)
        if not self._period_s and (steps_s > 0).any():
            self._period_s = float(np.median(steps_s[steps_s > 0]))
        if not (self._period_s and len(time_s)):
            return
        longest_step_s = max(LONGEST_BRIDGE_S, SHORTEST_BRIDGE_SAMPLES * self._period_s)
        is_jump = steps_s < -longest_step_s
        jumped_s = self._jumped_s + np.cumsum(np.where(is_jump, self._period_s - steps_s, 0))
        self._last_s, self._jumped_s = float(time_s[-1]), float(jumped_s[-1])
        time_s = time_s + jumped_s
        self.rows += len(time_s)
        self.clock_jumps += int(is_jump.sum())
        self.missing += np.isnan(values).sum(axis=0)

        after_gaps = np.flatnonzero(steps_s > longest_step_s).tolist()
        for first, end in itertools.pairwise(sorted({0, *after_gaps, len(time_s)})):
            goes_on = self.stretches and not steps_s[first] > longest_step_s
            start_s = self.stretches.pop()[0] if goes_on else float(time_s[first])
            self.stretches.append((start_s, float(time_s[end - 1]) + self._period_s))
        self.outline.add(time_s - self.start_s, values)
        if piece.labels is not None:
            self._add_labels(time_s, piece.labels[is_used])

    def _add_labels(self, time_s: Times, labels: np.ndarray) -> None:
        changes = (np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist()
        for first, end in itertools.pairwise([0, *changes, len(labels)]):
            goes_on = self.label_runs and self.label_runs[-1][2] == labels[first]
            start_s = self.label_runs.pop()[0] if goes_on else float(time_s[first])
            self.label_runs.append(
                (start_s, float(time_s[end - 1]) + self._period_s, labels[first])
            )


def scans_of(table: Table, sensor: str) -> list[Scan]:
    """Return a scan for each set of a table's signal columns that are sampled together."""
    by_clock: dict[object, list[int]] = {}
    for column in table.signal_columns():
        by_clock.setdefault(table.clock_of(column), []).append(column)
    scans, errors = [], []
    for indices in by_clock.values():
        try:
            scans.append(Scan.of(table, sensor, indices))
        except RecordingError as error:
            errors.append(error)  # a column may be empty throughout
    if not scans:
        raise errors[0] if errors else RecordingError(f"{table.name} has no column of signal")
    return scans
