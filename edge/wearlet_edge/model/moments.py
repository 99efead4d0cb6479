"""Pick the decisions that are to be explained out of a signal of any length, as it passes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.decisions import Decision, Decisions
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.samples import Flags, Signal

# Of a class with more decisions, between half of this and this many are kept, evenly spaced.
MOMENTS_PER_CLASS = 24
# A decision is explained if it is within a window, or this long, of the time that was asked for.
NEAR_ENOUGH_S = 2.0


class Moment(NamedTuple):
    """A decision, all the [time, channel] that it saw, and the mean embedding of its windows."""

    decision: Decision
    signal: Signal
    embedding: Signal


class _Stretch(NamedTuple):
    """Consecutive windows. `signal` begins with the first."""

    signal: Signal
    embeddings: Signal
    bad: Flags


class MomentPicker:
    """Keeps the moment nearest to `time_s`, or else the last, and a sample of each class's."""

    def __init__(self, runtime: Runtime, time_s: float | None = None) -> None:
        self._runtime, self._time_s = runtime, time_s
        # The last windows, and the signal up to the start of the next.
        self._earlier: _Stretch | None = None
        self._first_s, self._last_s = math.nan, math.nan
        self._nearest: Moment | None = None
        self._distance_s = math.inf
        self._seen: Counter[str] = Counter()
        # For each class, its moments by their place among its decisions.
        self._sampled: dict[str, dict[int, Moment]] = defaultdict(dict)

    @classmethod
    def of(
        cls, runtime: Runtime, head: Head, parts: Iterable[Embedded], time_s: float | None = None
    ) -> "MomentPicker":
        """Return a picker that has been through some whole segments."""
        picker = cls(runtime, time_s)
        for part in parts:
            if len(part.embeddings):
                picker.add_gap()
                picker.add(
                    part.decide(head, runtime.manifest), part.windows.signal, part.embeddings
                )
        return picker

    def add_gap(self) -> None:
        """Say that the next windows do not follow on from the last."""
        self._earlier = None

    def add(self, decisions: Decisions, signal: Signal, embeddings: Signal) -> None:
        """Take one or more consecutive windows: their decisions, signal and [window, size]."""
        stretch = _Stretch(signal, embeddings, decisions.bad)
        if self._earlier:
            stretch = _Stretch._make(map(np.concatenate, zip(self._earlier, stretch, strict=True)))
        self._keep_if_nearest(stretch, decisions)
        self._sample(stretch, decisions)
        count, step = len(stretch.bad), self._runtime.windower.step
        first = max(count + 1 - self._runtime.manifest.smoothing, 0)
        self._earlier = _Stretch(
            stretch.signal[first * step : count * step],
            stretch.embeddings[first:],
            stretch.bad[first:],
        )

    def _moment(self, stretch: _Stretch, decisions: Decisions, index: int) -> Moment:
        """The stretch ends with the windows of those decisions."""
        windower = self._runtime.windower
        first = last = len(stretch.bad) - len(decisions) + index
        earliest = max(last + 1 - self._runtime.manifest.smoothing, 0)
        while first > earliest and not stretch.bad[first - 1]:
            first -= 1
        signal = stretch.signal[first * windower.step : last * windower.step + windower.length]
        embedding = stretch.embeddings[first : last + 1].mean(axis=0)
        return Moment(decisions.at(index), signal.copy(), embedding)

    def _keep_if_nearest(self, stretch: _Stretch, decisions: Decisions) -> None:
        if math.isnan(self._first_s):
            self._first_s = float(decisions.time[0])
        self._last_s = float(decisions.time[-1])
        wanted_s = self._last_s if self._time_s is None else self._time_s
        distances_s = np.abs(decisions.time - wanted_s)
        if distances_s.min() <= self._distance_s:
            self._distance_s = float(distances_s.min())
            self._nearest = self._moment(stretch, decisions, int(distances_s.argmin()))

    def _sample(self, stretch: _Stretch, decisions: Decisions) -> None:
        labels = decisions.label
        for label in set(labels[~decisions.bad]):
            indices = np.flatnonzero(np.equal(labels, label) & ~decisions.bad)
            name = label or "value"
            earlier = self._seen[name]
            self._seen[name] += len(indices)
            spacing = 1
            while self._seen[name] > spacing * MOMENTS_PER_CLASS:
                spacing *= 2
            kept = {place: own for place, own in self._sampled[name].items() if not place % spacing}
            for offset in range(-earlier % spacing, len(indices), spacing):
                kept[earlier + offset] = self._moment(stretch, decisions, int(indices[offset]))
            self._sampled[name] = kept

    def nearest(self) -> Moment:
        """Return the moment that was asked for. Raises RecordingError if it has no decision."""
        if math.isnan(self._first_s):
            raise RecordingError("there is not yet a whole window of signal to explain")
        within_s = max(self._runtime.recipe.window_s, NEAR_ENOUGH_S)
        if self._nearest is None or self._distance_s > within_s:
            raise RecordingError(
                f"there is no signal for a decision at {self._time_s:.2f} s; it runs from "
                f"{self._first_s:.2f} to {self._last_s:.2f} s"
            )
        if self._nearest.decision.status == "bad_signal":
            raise RecordingError("the signal was bad then, so there is no decision to explain")
        return self._nearest

    def samples(self) -> dict[str, list[Moment]]:
        """Return some moments of each class that was decided; for a value, under `value`."""
        return {name: list(own.values()) for name, own in sorted(self._sampled.items())}
