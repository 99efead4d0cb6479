"""Cut an ECG into a window per beat, with the beat's context as further channels."""

from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beats import BeatDetector
from wearlet_edge.signal.samples import Signal

# The shape, its difference from the wearer's usual beat, and four interval ratios.
BEAT_CHANNELS = 6
SHARE_BEFORE_BEAT = 0.45
# A beat is decided when the next one is known, or after this long without it.
LONGEST_INTERVAL_S = 2.5
# With no beat for this long, the silence itself is reported.
SILENCE_S = 4.0
RECENT_BEATS = 16
USUAL_BEATS = 240
SHAPE_MEMORY_BEATS = 32
# The slower intervals are the usual ones: early beats may be the majority for a while.
USUAL_QUANTILE = 0.75


class Beats(NamedTuple):
    """Events at sample `at`. Those not `found` mark a silence, and have no useful window."""

    at: NDArray[np.int64]
    found: NDArray[np.bool_]
    raw: Signal
    windows: Signal


class BeatCutter:
    """Feeds the detector and describes each beat relative to the wearer's recent ones.

    `known` replaces the detector with given positions, to score the classifier by itself.
    """

    def __init__(self, recipe: Recipe, known: Sequence[int] | None = None) -> None:
        self._rate_hz = recipe.rate_hz
        self._length = recipe.window
        self._before = round(SHARE_BEFORE_BEAT * recipe.window)
        self._detector = BeatDetector(recipe.rate_hz)
        self._known = known
        self._signal: NDArray[np.float32] = np.empty(0, np.float32)
        self._dropped = 0
        self._waiting: deque[int] = deque(known or ())
        self._previous: int | None = None
        self._last_event = 0
        self._intervals: deque[int] = deque(maxlen=USUAL_BEATS)
        self._shapes = np.zeros((SHAPE_MEMORY_BEATS, recipe.window), np.float32)
        self._sizes: deque[float] = deque(maxlen=SHAPE_MEMORY_BEATS)
        self._count = 0

    def push(self, values: Signal, *, last: bool = False) -> Beats:
        """Take [time, 1]; return the events that are complete."""
        self._signal = np.concatenate([self._signal, values[:, 0]])
        if self._known is None:
            self._waiting.extend(self._detector.push(values[:, 0], last=last))
        seen = self._dropped + len(self._signal)
        certain = seen if last else seen - self._detector.delay
        longest, silence = (round(s * self._rate_hz) for s in (LONGEST_INTERVAL_S, SILENCE_S))
        events: list[tuple[int, bool, Signal, Signal]] = []
        while True:
            due = self._last_event + silence
            at = self._waiting[0] if self._waiting else None
            if (at is None or at > due) and due < certain:
                blank = np.zeros((self._length, BEAT_CHANNELS), np.float32)
                events.append((due, False, self._around(due - self._length), blank))
                self._last_event = due
                continue
            if at is None or not (last or at + self._length < seen):
                break
            following = self._waiting[1] - at if len(self._waiting) > 1 else None
            if following is None and not last and at + longest >= certain:
                break
            self._waiting.popleft()
            raw = self._around(at)
            after = following if following is not None and following <= longest else None
            events.append((at, True, raw, self._describe(raw[:, 0], at, after)))
            self._previous = self._last_event = at
        spare = max(self._last_event - 2 * self._length - self._dropped, 0)
        self._signal, self._dropped = self._signal[spare:], self._dropped + spare
        return Beats(
            np.array([event[0] for event in events], np.int64),
            np.array([event[1] for event in events], bool),
            np.array([event[2] for event in events], np.float32).reshape(-1, self._length, 1),
            np.array([event[3] for event in events], np.float32).reshape(
                -1, self._length, BEAT_CHANNELS
            ),
        )

    def _around(self, at: int) -> Signal:
        start = at - self._before - self._dropped
        return self._signal.take(np.arange(start, start + self._length), mode="clip")[:, None]

    def _describe(self, raw: NDArray[np.float32], at: int, after: int | None) -> Signal:
        shape = raw - np.partition(raw, self._length // 2)[self._length // 2]
        self._shapes[self._count % SHAPE_MEMORY_BEATS] = shape
        self._count += 1
        self._sizes.append(float(shape.max() - shape.min()))
        shapes = self._shapes[: self._count]
        usual_shape = np.partition(shapes, len(shapes) // 2, axis=0)[len(shapes) // 2]
        size = median(self._sizes) or 1.0

        before = None if self._previous is None else at - self._previous
        if before is not None and before <= LONGEST_INTERVAL_S * self._rate_hz:
            self._intervals.append(max(before, 1))
        intervals = list(self._intervals) or [after or round(self._rate_hz)]
        recent = median(intervals[-RECENT_BEATS:])
        usual = sorted(intervals)[int(USUAL_QUANTILE * len(intervals))]
        latest, earlier = intervals[-1], intervals[-2:][0]
        ratios = [latest / recent, (after or recent) / latest, latest / usual, latest / earlier]
        window = np.empty((self._length, BEAT_CHANNELS), np.float32)
        window[:, 0] = shape / size
        window[:, 1] = (shape - usual_shape) / size
        window[:, 2:] = np.clip(np.log(ratios), -1, 1)
        return window
