"""Decisions, one at a time and in bulk."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_calibrate.head import Head, Outcome
from wearlet_edge.signal.samples import Signal, Times, spans

Status = Literal["ok", "unsure", "bad_signal"]
STATUSES: tuple[Status, ...] = ("ok", "unsure", "bad_signal")


class Decision(NamedTuple):
    """`time` is the window's end (for beats, the beat) in seconds on the source's clock."""

    time: float
    label: str | None
    confidence: float
    status: Status
    value: float | None = None

    def as_dict(self) -> dict[str, float | str | None]:
        """Return it as MQTT and the HTTP API give it; a value recipe has `value` too."""
        fields = self._asdict() | {
            "time": round(self.time, 4),
            "confidence": round(self.confidence, 4),
        }
        return {key: field for key, field in fields.items() if key != "value" or self.label is None}


@dataclass(frozen=True)
class Decisions:
    """Many decisions as arrays. Iterating gives each as a `Decision`."""

    time: Times
    classes: tuple[str, ...]
    outcome: Outcome
    bad: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.time)

    def __iter__(self) -> Iterator[Decision]:
        none = np.full(len(self), None)
        values = none if self.classes else np.where(self.bad, none, self.value).tolist()
        columns = self.time.tolist(), self.label, self.confidence.tolist(), self.status, values
        return map(Decision._make, zip(*columns, strict=True))

    @property
    def label(self) -> np.ndarray:
        """The best guess per window; None for bad signal, or for a value recipe."""
        names = np.array([*self.classes, None], object)
        return names[np.where(self.bad, -1, self.outcome.best)]

    @property
    def value(self) -> Signal:
        """A value recipe's estimate per window; NaN for bad signal."""
        return np.where(self.bad, np.float32(np.nan), self.outcome.scores[:, 0])

    @property
    def probabilities(self) -> Signal:
        """[window, class], in the order of `classes`."""
        return self.outcome.scores

    @property
    def confidence(self) -> Signal:
        """How likely each decision is to be right."""
        return np.where(self.bad, np.float32(0), self.outcome.confidence)

    @property
    def status(self) -> np.ndarray:
        """`ok`, `unsure` or `bad_signal` per window."""
        return np.array(STATUSES, object)[np.where(self.bad, 2, ~self.outcome.sure)]


def sound_streaks(bad: NDArray[np.bool_], earlier: int = 0) -> NDArray[np.int64]:
    """Return how many sound windows in a row end at each one, `earlier` of them before the first."""
    index = np.arange(len(bad))
    return index - np.maximum.accumulate(np.where(bad, index, -1 - earlier))


def smoothed(embeddings: Signal, streaks: NDArray[np.int64], count: int) -> Signal:
    """Average each of the last `len(streaks)` embeddings with up to `count - 1` sound ones before."""
    earlier = len(embeddings) - len(streaks)
    result = embeddings[earlier:].copy()
    if count > 1 and len(streaks):
        full = np.full(count, 1 / count, np.float32) @ spans(embeddings, count, 1)
        taken = min(len(full), len(streaks))
        result[len(result) - taken :] = full[len(full) - taken :]
        for index in np.flatnonzero((streaks < count) & (streaks > 0)):
            end = earlier + index + 1
            result[index] = embeddings[end - streaks[index] : end].mean(axis=0)
    return result


def apply_in_order(
    head: Head, embeddings: Signal, streaks: NDArray[np.int64], every: int, earlier: float = 0.0
) -> Outcome:
    """Decide consecutive windows, judging familiarity at `every`-th of a streak and holding it.

    That costs more than all else in a decision, and windows that overlap by half say the same.
    """
    due = (streaks - 1) % every == 0
    distances = np.append(np.float32(earlier), head.distance(embeddings[due]))
    return head.apply(embeddings, distances[np.cumsum(due)])
