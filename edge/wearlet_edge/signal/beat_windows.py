"""A window for each heartbeat of an ECG, with the beat's context as further channels."""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beats import BeatDetector
from wearlet_edge.signal.faults import Faults, channel_faults
from wearlet_edge.signal.labels import UNLABELLED, Segment
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.targets import label_names
from wearlet_edge.signal.windows import WindowBatch, WindowCutter, Windower, Windows

BEAT_INPUT_NAMES = (
    "shape",
    "difference from the usual beat",
    "interval against recent ones",
    "next interval",
    "interval against the usual one",
    "interval against the last",
    "interval",
    "interval after",
    "irregularity of the rhythm",
)
# These come first and vary within a window. Each of the others is one number throughout.
SHAPE_INPUTS = 2
INTERVAL_INPUTS, IRREGULARITY_INPUT = slice(6, 8), slice(8, 9)
SHARE_BEFORE_BEAT = 0.45
# A beat is decided when the next one is known, or after this long without it.
LONGEST_INTERVAL_S = 2.5
# With no beat for this long, the silence itself is reported.
SILENCE_S = 4.0
# When the next beat comes is not known, and this is a fast heart's interval.
SHORTEST_USUAL_INTERVAL_S = 0.4
RECENT_BEATS = 16
USUAL_BEATS = 240
IRREGULAR_BEATS = 32
# Intervals that differ by less than this share are as good as equal.
INTERVAL_NOISE = 0.02
SHAPE_MEMORY_BEATS = 32
# The slower intervals are the usual ones: early beats may be the majority for a while.
USUAL_QUANTILE = 0.75
# A label this near a detected beat belongs to it, as in ANSI/AAMI EC57.
BEAT_MATCH_S = 0.15

Trace = NDArray[np.float32]


class BeatEvent(NamedTuple):
    """A beat at sample `at` or, if it is not `found`, a silence.

    `raw` is the ECG around it, and `window` is [time, BEAT_INPUT_NAMES].
    """

    at: int
    found: bool
    raw: Trace
    window: Signal


class _BeatDescriber:
    """Describes each beat relative to the wearer's recent ones. Intervals are in samples."""

    def __init__(self, recipe: Recipe) -> None:
        self._rate_hz = recipe.rate_hz
        self._intervals: deque[int] = deque(maxlen=USUAL_BEATS)
        self._shapes: deque[Trace] = deque(maxlen=SHAPE_MEMORY_BEATS)
        self._heights: deque[float] = deque(maxlen=SHAPE_MEMORY_BEATS)
        self._log_intervals: deque[float] = deque(maxlen=IRREGULAR_BEATS)

    def describe(self, raw: Trace, before: int | None, after: int | None) -> Signal:
        shape = raw - _upper_median(raw)
        self._shapes.append(shape)
        self._heights.append(float(shape.max() - shape.min()))
        usual_shape = _upper_median(np.array(self._shapes))
        usual_height = median(self._heights) or 1.0
        window = np.empty((len(raw), len(BEAT_INPUT_NAMES)), np.float32)
        window[:, 0] = shape / usual_height
        window[:, 1] = (shape - usual_shape) / usual_height
        ratios = np.clip(np.log(self._interval_ratios(before, after)), -1, 1)
        window[:, SHAPE_INPUTS:] = [*ratios, *self._rhythm(before, after)]
        return window

    def _rhythm(self, before: int | None, after: int | None) -> list[float]:
        """Return the logarithms of both intervals in seconds, and of how irregular the last ones are."""
        longest = LONGEST_INTERVAL_S * self._rate_hz
        before_s = min(before or after or self._rate_hz, longest) / self._rate_hz
        after_s = (after or longest) / self._rate_hz
        self._log_intervals.append(math.log(before_s))
        recent = list(self._log_intervals)
        # Premature beats are few or come in a pattern, so at some lag most intervals are alike.
        changes = [
            median(
                [abs(later - earlier) for earlier, later in zip(recent, recent[lag:], strict=False)]
            )
            for lag in (1, 2, 3)
            if len(recent) > lag
        ]
        irregularity = math.log(1 + min(changes, default=0) / INTERVAL_NOISE)
        return [math.log(before_s), math.log(after_s), irregularity]

    def _interval_ratios(self, before: int | None, after: int | None) -> list[float]:
        if before is not None and before <= LONGEST_INTERVAL_S * self._rate_hz:
            self._intervals.append(max(before, 1))
        intervals = list(self._intervals) or [after or round(self._rate_hz)]
        latest = intervals[-1]
        previous = intervals[-2] if len(intervals) > 1 else latest
        recent = median(intervals[-RECENT_BEATS:])
        usual = sorted(intervals)[int(USUAL_QUANTILE * len(intervals))]
        return [latest / recent, (after or recent) / latest, latest / usual, latest / previous]


def _upper_median(values: Trace) -> Trace:
    middle = len(values) // 2
    upper: Trace = np.partition(values, middle, axis=0)[middle]
    return upper


class BeatCutter(WindowCutter):
    """Gives each beat once the next one is known, since the pause after a beat is telling.

    `known_beats` replaces the detector with given sample numbers, to score the classifier alone.
    """

    def __init__(
        self,
        recipe: Recipe,
        start_s: float,
        spread: Signal,
        known_beats: Sequence[int] | None = None,
    ) -> None:
        self._recipe, self._start_s, self._spread = recipe, start_s, spread
        self._detector = BeatDetector(recipe.rate_hz)
        self._detects = known_beats is None
        self._describer = _BeatDescriber(recipe)
        self._ecg: Trace = np.empty(0, np.float32)
        self._ecg_first = 0
        self._waiting: deque[int] = deque(known_beats or ())
        self._last_beat: int | None = None
        self._last_event = 0

    def push(self, values: Signal) -> WindowBatch | None:
        events = self.events(values[:, 0], is_last=False)
        return self.batch(events) if events else None

    def finish(self) -> WindowBatch | None:
        events = self.events(self._ecg[:0], is_last=True) if len(self._ecg) else []
        return self.batch(events) if events else None

    def missing_s(self) -> float:
        return SHORTEST_USUAL_INTERVAL_S

    def batch(self, events: list[BeatEvent]) -> WindowBatch:
        """Lay the events' windows end to end. A silence is bad, like a beat in faulty signal."""
        length = self._recipe.window
        windows = np.array([event.window for event in events], np.float32)
        raw = np.array([event.raw for event in events], np.float32).reshape(-1, length, 1)
        faults = Faults.of(channel_faults(raw, self._spread))
        is_silence = np.array([not event.found for event in events], bool)
        return WindowBatch(
            windows.reshape(-1, len(BEAT_INPUT_NAMES))[:, : self._recipe.beat_inputs].copy(),
            self._start_s + np.array([event.at for event in events]) / self._recipe.rate_hz,
            faults._replace(bad=faults.bad | is_silence),
        )

    def events(self, ecg: Trace, *, is_last: bool) -> list[BeatEvent]:
        """Take the next samples, and return the events that are complete."""
        self._ecg = np.concatenate([self._ecg, ecg])
        if self._detects:
            self._waiting.extend(self._detector.push(ecg, last=is_last))
        events = []
        while event := self._next_event(is_last):
            events.append(event)
            self._last_event = event.at
        needed_from = max(self._last_event - 2 * self._recipe.window, self._ecg_first)
        self._ecg = self._ecg[needed_from - self._ecg_first :]
        self._ecg_first = needed_from
        return events

    def _next_event(self, is_last: bool) -> BeatEvent | None:
        length, rate_hz = self._recipe.window, self._recipe.rate_hz
        received = self._ecg_first + len(self._ecg)
        # Up to here, the detector has reported every beat that there is.
        searched = received if is_last else received - self._detector.delay
        silence_at = self._last_event + round(SILENCE_S * rate_hz)
        if silence_at < searched and not (self._waiting and self._waiting[0] <= silence_at):
            blank = np.zeros((length, len(BEAT_INPUT_NAMES)), np.float32)
            return BeatEvent(silence_at, False, self._around(silence_at - length), blank)
        if not self._waiting:
            return None

        at, longest = self._waiting[0], round(LONGEST_INTERVAL_S * rate_hz)
        has_successor = len(self._waiting) > 1
        is_complete = at + length < received and (has_successor or at + longest < searched)
        if not (is_complete or is_last):
            return None
        self._waiting.popleft()
        before = None if self._last_beat is None else at - self._last_beat
        after = None
        if has_successor and self._waiting[0] - at <= longest:
            after = self._waiting[0] - at
        self._last_beat = at
        raw = self._around(at)
        return BeatEvent(at, True, raw, self._describer.describe(raw, before, after))

    def _around(self, at: int) -> Trace:
        length = self._recipe.window
        start = at - round(SHARE_BEFORE_BEAT * length) - self._ecg_first
        return self._ecg.take(np.arange(start, start + length), mode="clip")


class BeatWindower(Windower):
    """The windows lie end to end in the encoder's input, each scaled by the wearer's usual beat."""

    is_periodic = False
    checks_scale = False
    share_before_time = SHARE_BEFORE_BEAT
    keeps_units = False
    takes_channels = False
    pace = "every beat"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.input_names = BEAT_INPUT_NAMES[: recipe.beat_inputs]
        self.step = self.length = recipe.window

    def cutter(self, start_s: float, spread: Signal) -> WindowCutter:
        return BeatCutter(self.recipe, start_s, spread)

    def cut(
        self,
        segment: Segment,
        spread: Signal,
        *,
        step: int | None = None,
        labelled_beats: bool = False,
    ) -> Windows:
        known = [(start + end) // 2 for start, end, _ in segment.runs()] if labelled_beats else None
        cutter = BeatCutter(self.recipe, segment.start_s, spread, known)
        events = cutter.events(segment.values[:, 0], is_last=True)
        signal, time_s, faults = cutter.batch(events)
        return Windows(signal, self.step, time_s, faults.bad, self._targets(segment, events))

    def _targets(self, segment: Segment, events: list[BeatEvent]) -> np.ndarray:
        """Give each beat the nearest label within reach."""
        reach = round(BEAT_MATCH_S * self.recipe.rate_hz)
        nearest_first = sorted(range(-reach, reach + 1), key=abs)
        beats = np.array([event.at for event in events], np.int64)
        nearby = segment.codes.take(beats[:, None] + nearest_first, mode="clip")
        codes = nearby[np.arange(len(nearby)), (nearby != UNLABELLED).argmax(axis=1)]
        codes[[not event.found for event in events]] = UNLABELLED
        return label_names(codes, segment)
