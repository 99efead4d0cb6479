"""Times for rows that are stamped a packet at a time, or as they arrive."""

from collections.abc import Iterator

import numpy as np

from wearlet_edge.files.table import Piece
from wearlet_edge.signal.conditioner import LONGEST_BRIDGE_S, SHORTEST_BRIDGE_SAMPLES
from wearlet_edge.signal.samples import Samples, Times

# Stamps that are further apart were rounded, as by a spreadsheet, and are no packets'.
LONGEST_PACKET_S = 0.5
SHARED_STAMP_SHARE = 0.3
# A packet that comes this many times later than its rows explain follows a gap.
LATE_PACKET_RATIO = 3.0
# A stamp this far from where the rate puts its row follows a loss, and is no late arrival.
RESYNCHRONISE_S = 1.0
MAX_PACKET_ROWS = 100_000
# Jitter is averaged over about this long.
SMOOTHING_S = 1.0


def packet_period_s(first: Samples) -> float | None:
    """Return the time between rows, if different rows share the stamp of their packet."""
    steps_s = np.diff(first.time_s)
    changed = (np.diff(first.values, axis=0) != 0).any(axis=1)
    if np.count_nonzero((steps_s == 0) & changed) <= SHARED_STAMP_SHARE * np.count_nonzero(changed):
        return None
    packet_ends = np.flatnonzero(steps_s > 0)
    if len(packet_ends) < 2 or np.median(steps_s[packet_ends]) > LONGEST_PACKET_S:
        return None
    return float(np.median(steps_s[packet_ends[1:]] / np.diff(packet_ends)))


def _rows_of(piece: Piece, rows: slice) -> Piece:
    labels = None if piece.labels is None else piece.labels[rows]
    return Piece(Samples(piece.samples.time_s[rows], piece.samples.values[rows]), labels)


def _joined(earlier: Piece, later: Piece) -> Piece:
    samples = Samples.joined([earlier.samples, later.samples])
    if earlier.labels is None or later.labels is None:
        return Piece(samples)
    return Piece(samples, np.concatenate([earlier.labels, later.labels]))


def _with_times(piece: Piece, time_s: Times) -> Piece:
    return piece._replace(samples=Samples(time_s, piece.samples.values))


def _packet_starts(stamps_s: Times) -> np.ndarray:
    return np.flatnonzero(np.diff(stamps_s, prepend=np.nan) != 0)


def _spread(stamps_s: Times, period_s: float) -> Times:
    starts = _packet_starts(stamps_s)
    counts = np.diff(starts, append=len(stamps_s))
    periods_s = np.diff(stamps_s[starts], append=np.inf) / counts
    periods_s[~((periods_s > 0) & (periods_s < LATE_PACKET_RATIO * period_s))] = period_s
    place_in_packet = np.arange(len(stamps_s)) - np.repeat(starts, counts)
    return np.asarray(stamps_s + place_in_packet * np.repeat(periods_s, counts))


def spread_over_packets(pieces: Iterator[Piece], period_s: float) -> Iterator[Piece]:
    """Space the rows that share a stamp evenly, up to the next stamp."""
    unfinished: Piece | None = None
    for piece in pieces:
        joined = _joined(unfinished, piece) if unfinished else piece
        stamps_s = joined.samples.time_s
        last_start = int(_packet_starts(stamps_s).max(initial=0))
        if len(stamps_s) - last_start > MAX_PACKET_ROWS:  # the clock has stopped
            last_start = len(stamps_s)
        unfinished = _rows_of(joined, slice(last_start, None))
        yield _rows_of(_with_times(joined, _spread(stamps_s, period_s)), slice(last_start))
    if unfinished:
        yield _with_times(unfinished, _spread(unfinished.samples.time_s, period_s))


def at_stated_rate(pieces: Iterator[Piece], rate_hz: float) -> Iterator[Piece]:
    """Space the rows at a rate, from the first stamp, and again from each one after a loss."""
    start_s, rows_before = np.nan, 0
    for piece in pieces:
        stamps_s = piece.samples.time_s
        elapsed_s = np.arange(rows_before, rows_before + len(stamps_s)) / rate_hz
        starts_s = np.empty(len(stamps_s))
        for row, implied_s in enumerate((stamps_s - elapsed_s).tolist()):
            if not abs(implied_s - start_s) < RESYNCHRONISE_S and np.isfinite(implied_s):
                start_s = implied_s
            starts_s[row] = start_s
        rows_before += len(stamps_s)
        yield _with_times(piece, starts_s + elapsed_s)


def end_to_end(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Time rows whose stamps are their own lengths, each at its end."""
    elapsed_s = 0.0
    for piece in pieces:
        time_s = elapsed_s + np.nancumsum(piece.samples.time_s)
        elapsed_s = float(time_s.max(initial=elapsed_s))
        yield _with_times(piece, time_s)


class JitterFilter:
    """An alpha-beta filter on the stamps of a stream with a nominal rate. It keeps the gaps."""

    def __init__(self, rate_hz: float) -> None:
        self._period_s = 1 / rate_hz
        self._gap_s = max(LONGEST_BRIDGE_S, SHORTEST_BRIDGE_SAMPLES / rate_hz)
        self._alpha = min(self._period_s / SMOOTHING_S, 0.5)
        self._beta = self._alpha**2 / 4  # critically damped
        self._latest_s = -np.inf

    def smoothed(self, stamps_s: Times) -> Times:
        """Return the times of the next samples."""
        times_s = []
        for stamp_s in stamps_s.tolist():
            due_s = self._latest_s + self._period_s
            late_s = stamp_s - due_s
            if -self._gap_s - RESYNCHRONISE_S < late_s < self._gap_s:
                self._latest_s = due_s + max(self._alpha * late_s, -self._period_s / 2)
                self._period_s += self._beta * late_s
            else:
                self._latest_s = stamp_s
            times_s.append(self._latest_s)
        return np.array(times_s)
