"""A head: the few small arrays that turn an embedding into a decision."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Outcome(NamedTuple):
    """Per embedding: class probabilities (or the value), the best class, and how sure it is."""

    scores: NDArray[np.float32]
    best: NDArray[np.intp]
    confidence: NDArray[np.float32]
    sure: NDArray[np.bool_]
    distance: NDArray[np.float32]


def with_one(embeddings: Floats) -> Floats:
    """Append the constant that a bias multiplies."""
    return np.concatenate([embeddings, np.ones((len(embeddings), 1), embeddings.dtype)], axis=1)


def softmax(logits: Floats) -> Floats:
    """Return probabilities along the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class Head:
    """Linear in the embedding, so one product gives all that a decision needs.

    The columns of `matrix` ([embedding + 1, column]) are a score per output, a pull per prototype,
    and the embedding in whitened form. Its squared length less the strongest pull is its
    `distance`: up to 1 within reach of some prototype, and more for unfamiliar input.

    A value head has no classes and one output. `boosts` favours classes that must not be missed.
    `trust` turns a value head's distance into its confidence, as the slope and offset of a logit.
    """

    classes: tuple[str, ...]
    matrix: NDArray[np.float32]
    prototypes: int
    least_confidence: float
    boosts: tuple[float, ...] = ()
    trust: tuple[float, float] = (0.0, 0.0)

    @property
    def outputs(self) -> int:
        """How many scores the head gives."""
        return len(self.classes) or 1

    def _product(self, embeddings: Floats, columns: slice) -> NDArray[np.float32]:
        product = embeddings.astype(np.float32, copy=False) @ self.matrix[:-1, columns]
        product += self.matrix[-1, columns]
        return product

    def distance(self, embeddings: Floats) -> NDArray[np.float32]:
        """Return how unfamiliar each of [window, embedding] is."""
        product = self._product(embeddings, slice(self.outputs, None))
        pulls, whitened = np.split(product, [self.prototypes], axis=1)
        return np.asarray(np.einsum("ij,ij->i", whitened, whitened) - pulls.max(axis=1))

    def apply(self, embeddings: Floats, distance: NDArray[np.float32] | None = None) -> Outcome:
        """Decide [window, embedding], at their own distances unless others are given."""
        distance = self.distance(embeddings) if distance is None else distance
        # With few classes, NumPy reduces far faster when each class is contiguous.
        scores: Floats = np.asfortranarray(self._product(embeddings, slice(self.outputs)))
        best = (scores + np.array(self.boosts or 0, np.float32)).argmax(axis=1)
        rows = np.arange(len(best))
        if self.classes:
            scores = softmax(scores)
            confidence = scores[rows, best]
        else:
            slope, offset = self.trust
            confidence = 0.5 + 0.5 * np.tanh((slope * distance + offset) / 2)
        sure = (confidence >= self.least_confidence) & (distance <= 1)
        return Outcome(scores.astype(np.float32), best, confidence, sure, distance)
