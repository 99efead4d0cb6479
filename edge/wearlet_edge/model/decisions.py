"""Decisions, one at a time and in bulk."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from wearlet_calibrate.head import Head, Outcome
from wearlet_edge.signal.samples import Flags, Signal, Times

Status = Literal["ok", "unsure", "bad_signal"]


class Decision(NamedTuple):
    """What the model makes of one window.

    Attributes:
        time: The window's end, or for heartbeats the beat, in seconds on the source's clock.
        label: The best guess; None for bad signal, and for a recipe that estimates a value.
        confidence: How likely the guess is to be right, from 0 to 1.
        status: `ok`, `unsure` for weak or unfamiliar input, or `bad_signal`.
        value: The estimate of a recipe that gives a value.
        outputs: Of several outputs this is the first, and these are the others by name.
    """

    time: float
    label: str | None
    confidence: float
    status: Status
    value: float | None = None
    outputs: "dict[str, Decision] | None" = None

    def as_dict(self) -> dict[str, Any]:
        """Return it as MQTT and the HTTP API give it. Without a label, it has a `value`."""
        fields: dict[str, Any] = {
            "time": round(self.time, 4),
            "label": self.label,
            "confidence": round(self.confidence, 4),
            "status": self.status,
        }
        if not self.label:
            fields["value"] = self.value
        if self.outputs:
            fields["outputs"] = {name: other.as_dict() for name, other in self.outputs.items()}
        return fields


class Decisions:
    """Many decisions, as arrays with a row per window. Iterating gives each as a `Decision`.

    Attributes:
        time: As in `Decision`.
        bad: Which windows have bad signal.
        classes: The order of the columns of `probabilities`.
        outputs: The decisions of the further outputs, by name.
    """

    def __init__(self, time: Times, head: Head, outcome: Outcome, bad: Flags) -> None:
        self.time, self.bad = time, bad
        self.classes = head.classes
        self.outputs: dict[str, Decisions] = {}
        self._head, self._outcome = head, outcome

    @classmethod
    def joined(cls, parts: Sequence["Decisions"]) -> "Decisions":
        """Return one or more parts of the same heads end to end."""
        whole = cls(
            np.concatenate([part.time for part in parts]),
            parts[0]._head,
            Outcome.joined([part._outcome for part in parts]),
            np.concatenate([part.bad for part in parts]),
        )
        for name in parts[0].outputs:
            whole.outputs[name] = cls.joined([part.outputs[name] for part in parts])
        return whole

    def __len__(self) -> int:
        return len(self.time)

    def __iter__(self) -> Iterator[Decision]:
        others = {name: iter(decisions) for name, decisions in self.outputs.items()}
        rows = zip(
            self.time.tolist(),
            self._head.answers(self._outcome),
            self._outcome.confidence.tolist(),
            self._outcome.sure.tolist(),
            self.bad.tolist(),
            strict=True,
        )
        for time_s, (label, value), confidence, is_sure, is_bad in rows:
            outputs = {name: next(own) for name, own in others.items()} if others else None
            if is_bad:
                yield Decision(time_s, None, 0.0, "bad_signal", None, outputs)
            else:
                status: Status = "ok" if is_sure else "unsure"
                yield Decision(time_s, label, confidence, status, value, outputs)

    def at(self, index: int) -> Decision:
        """Return one window's decision, without those of the further outputs."""
        row = slice(index, index + 1)
        outcome = Outcome._make(column[row] for column in self._outcome)
        return next(iter(Decisions(self.time[row], self._head, outcome, self.bad[row])))

    @property
    def label(self) -> np.ndarray:
        """The best guess per window; None for bad signal, and for a value recipe."""
        names = np.array([*self.classes, None], object)
        return names[np.where(self.bad, -1, self._outcome.best)]

    @property
    def value(self) -> Signal:
        """A value recipe's estimate per window; NaN for bad signal."""
        return np.where(self.bad, np.float32(np.nan), self._outcome.scores[:, 0])

    @property
    def probabilities(self) -> Signal:
        """[window, class], in the order of `classes`."""
        return self._outcome.scores

    @property
    def confidence(self) -> Signal:
        """How likely each decision is to be right."""
        return np.where(self.bad, np.float32(0), self._outcome.confidence)

    @property
    def status(self) -> np.ndarray:
        """`ok`, `unsure` or `bad_signal` per window."""
        statuses = np.array(["ok", "unsure", "bad_signal"], object)
        return statuses[np.where(self.bad, 2, ~self._outcome.sure)]
