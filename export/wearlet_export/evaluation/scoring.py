"""Decide labelled windows, and keep the decisions beside the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.model.bundle import Manifest
from wearlet_edge.model.embedded import Embedded

NO_LABEL = "(bad signal)"


class Scored(NamedTuple):
    """Decisions on labelled windows.

    Attributes:
        truth: [window], the labels or values.
        guess: [window], the decided ones. Bad signal gives `NO_LABEL`, or NaN for a value.
        confidence: [window], from 0 to 1.
        status: [window], `ok`, `unsure` or `bad_signal`.
        chances: [window, class], the probabilities. For a value it has no column.
        classes: The names of those columns.
    """

    truth: np.ndarray
    guess: np.ndarray
    confidence: np.ndarray
    status: np.ndarray
    chances: np.ndarray
    classes: tuple[str, ...]

    @property
    def is_value(self) -> bool:
        """Whether the truth is numbers, not classes."""
        return bool(self.truth.dtype.kind == "f")

    @property
    def delivered(self) -> float:
        """The share of windows that are right and `ok`, which is all that reaches the wearer."""
        return float(np.mean((self.guess == self.truth) & (self.status == "ok")))

    @property
    def misled(self) -> float:
        """The share of windows that are wrong and `ok`."""
        return float(np.mean((self.guess != self.truth) & (self.status == "ok")))

    def chance_of(self, name: str) -> np.ndarray:
        """Return one class's probabilities; zero if the model does not know it."""
        if name not in self.classes:
            return np.zeros(len(self.truth))
        return self.chances[:, self.classes.index(name)]

    def part(self, chosen: np.ndarray) -> "Scored":
        """Return the windows where a mask is true."""
        return Scored(
            truth=self.truth[chosen],
            guess=self.guess[chosen],
            confidence=self.confidence[chosen],
            status=self.status[chosen],
            chances=self.chances[chosen],
            classes=self.classes,
        )


def pooled(parts: Sequence[Scored]) -> Scored:
    """Join windows, whatever classes each part's model knew."""
    truth = np.concatenate([part.truth for part in parts])
    classes = tuple(sorted({name for part in parts for name in part.classes}))
    chances = np.empty((len(truth), len(classes)))
    for column, name in enumerate(classes):
        chances[:, column] = np.concatenate([part.chance_of(name) for part in parts])
    return Scored(
        truth=truth,
        guess=np.concatenate([part.guess for part in parts]),
        confidence=np.concatenate([part.confidence for part in parts]),
        status=np.concatenate([part.status for part in parts]),
        chances=chances,
        classes=classes,
    )


def score_head(parts: Sequence[Embedded], head: Head, manifest: Manifest) -> Scored:
    """Decide embedded segments as the gateway does, and keep the labelled windows."""
    return pooled([_score_segment(part, head, manifest) for part in parts])


def _score_segment(part: Embedded, head: Head, manifest: Manifest) -> Scored:
    decisions = part.decide(head, manifest)
    guess = np.where(decisions.bad, NO_LABEL, decisions.label) if head.classes else decisions.value
    probabilities = decisions.probabilities[:, : len(head.classes)]
    scored = Scored(
        truth=part.windows.targets,
        guess=guess,
        confidence=decisions.confidence,
        status=decisions.status,
        chances=np.where(decisions.bad[:, None], 0, probabilities),
        classes=head.classes,
    )
    return scored.part(part.windows.labelled)
