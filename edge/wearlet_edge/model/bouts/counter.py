"""Keep a stream's latest motion, and count the repetitions in stretches of it on request."""

from typing import NamedTuple

import numpy as np

from wearlet_edge.signal.cycles import Cycles, find_cycles
from wearlet_edge.signal.motion import Motion
from wearlet_edge.signal.samples import Signal

# A longer bout is counted in parts of this length, which bounds the memory and the work.
PART_S = 120.0
# Repetitions are followed this far back from where their class was recognised.
LOOK_BACK_S = 40.0
# In g. Breathing and tremor move a sensor less.
LEAST_SIZE = 0.02
# A stroke is found at about its middle, and lasts half a period.
STROKE_REACH_PERIODS = 0.25
# A set goes on if it had a stroke within so many periods, and the latest ones differ from those of
# its last seconds by little more than those do among themselves.
GOING_PERIODS, RECENT_S = 1.25, 30.0
SAME_FACTOR, SAME_MARGIN = 1.5, 0.07

Span = tuple[float, float]


class Tally(NamedTuple):
    """Some strokes, two to a repetition, and the time that they take up."""

    strokes: int
    start_s: float
    end_s: float
    moving_s: float
    period_s: float

    def then(self, later: "Tally") -> "Tally":
        """Return the sum with a later tally."""
        strokes, moving_s = self.strokes + later.strokes, self.moving_s + later.moving_s
        return Tally(strokes, self.start_s, later.end_s, moving_s, later.period_s)


class RepetitionCounter:
    """Its times are on the source's own clock. Adding signal costs next to nothing."""

    def __init__(self, motion: Motion) -> None:
        self._motion = motion
        self._pieces: list[Signal] = []
        self._origin_s = 0.0
        # Counted from the origin: the first sample that is kept, and the one after the last.
        self._first = self._end = 0

    def restart(self, start_s: float) -> None:
        """Forget all signal. The next begins at `start_s`."""
        self._pieces, self._origin_s = [], start_s
        self._first = self._end = 0

    def _index(self, time_s: float) -> int:
        return round((time_s - self._origin_s) * self._motion.rate_hz)

    def add(self, start_s: float, signal: Signal) -> None:
        """Keep [time, channel], which may overlap the last. A gap before it counts as rest."""
        overlap = self._end - self._index(start_s)
        if overlap < 0:
            self._pieces.append(np.repeat(signal[:1], -overlap, axis=0))
        self._pieces.append(signal[max(overlap, 0) :])
        self._end = max(self._end, self._end - overlap + len(signal))

    def forget_before(self, time_s: float) -> None:
        """Let go of older signal, once there is enough of it to be worth copying the rest."""
        spare = self._index(time_s) - self._first
        if spare > LOOK_BACK_S * self._motion.rate_hz:
            self._pieces = [self._signal()[spare:].copy()]
            self._first += spare

    def _signal(self) -> Signal:
        if len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces)]
        return self._pieces[0]

    def _cycles(self, known_s: Span, within_s: Span) -> Cycles | None:
        first, end = (max(self._index(own), self._first) for own in within_s)
        known = slice(*(min(max(self._index(own), first), end) - first for own in known_s))
        motion = self._motion
        signal = motion.weighted(self._signal()[first - self._first : end - self._first])
        cycles = find_cycles(signal, motion.rate_hz, known, LEAST_SIZE * motion.has_scale)
        first_s = self._origin_s + first / motion.rate_hz
        return cycles and cycles._replace(stroke_s=first_s + cycles.stroke_s)

    def count(self, known_s: Span, within_s: Span, tallied_s: Span) -> Tally | None:
        """Follow the repetitions of `known_s` through `within_s`, and tally those in `tallied_s`."""
        if not (cycles := self._cycles(known_s, within_s)):
            return None
        stroke_s = cycles.stroke_s
        stroke_s = stroke_s[(stroke_s >= tallied_s[0]) & (stroke_s < tallied_s[1])]
        if not len(stroke_s):
            return None
        reach_s = STROKE_REACH_PERIODS * cycles.period_s
        start_s, end_s = float(stroke_s[0] - reach_s), float(stroke_s[-1] + reach_s)
        return Tally(len(stroke_s), start_s, end_s, end_s - start_s, cycles.period_s)

    def goes_on(self, known_s: Span, now_s: float) -> bool:
        """Tell whether the very same repetitions have gone on from `known_s` until now.

        Another exercise at the same pace is alike enough to be counted, but not for this.
        """
        start_s, end_s = max(known_s[0], known_s[1] - RECENT_S), known_s[1]
        if not (cycles := self._cycles((start_s, end_s), (start_s, now_s))):
            return False
        is_later = cycles.stroke_s > end_s
        if cycles.stroke_s[-1] < now_s - GOING_PERIODS * cycles.period_s:
            return False
        if np.count_nonzero(is_later) < 2 or is_later.all():
            return False
        usual = np.median(cycles.differences[~is_later])
        return bool(np.median(cycles.differences[is_later]) < SAME_FACTOR * usual + SAME_MARGIN)
