"""A head: the few small arrays that turn an embedding into a decision."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_calibrate.familiarity import Landmarks, Placement
from wearlet_calibrate.geometry import Floats, Floats32, Indices, softmax

OutputKind = Literal["class", "value"]
# Events come irregularly where the side feature for that is above this.
IRREGULAR_FROM = 1.5


class Outcome(NamedTuple):
    """What a head makes of some embeddings. Each array has a row per embedding.

    Attributes:
        scores: [window, class] probabilities, or [window, 1] values.
        best: The index of the chosen class; zero for a value.
        confidence: How likely the answer is to be right.
        sure: Whether it is confident enough, and the embedding is familiar.
    """

    scores: Floats32
    best: Indices
    confidence: Floats32
    sure: NDArray[np.bool_]

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """Return one or more outcomes end to end."""
        if len(parts) == 1:
            return parts[0]
        return cls._make(np.concatenate(column) for column in zip(*parts, strict=True))


@dataclass(frozen=True)
class HeadParameters(Landmarks):
    """A head as it is fitted and stored. Weights take plain embeddings, and end with a row of biases.

    Attributes:
        output: What it decides.
        classes: The names of the classes; none for a value.
        weights: [size + 1, output], which give the population's logits, or the value.
        own_weights: [size + 1, component], which give a logit for each way in which this wearer
            does a class. The population's head has no component.
        owners: The class of each component, in ascending order.
        least_confidence: Below this, an answer is not sure.
        boosts: Added to each class's logit before the best is chosen, or none.
        value_logit: For a value, the slope and offset that turn its distance into a logit.
        class_confidences: For events, the least confidence of a sure answer for each class.
        irregular_confidences: The same while they come irregularly, if that is more.
        irregularity_input: Which number of an embedding tells how irregularly they come.
    """

    output: OutputKind
    classes: tuple[str, ...]
    weights: Floats32
    own_weights: Floats32
    owners: Indices
    least_confidence: float
    boosts: tuple[float, ...]
    value_logit: tuple[float, float]
    class_confidences: tuple[float, ...] = ()
    irregular_confidences: tuple[float, ...] = ()
    irregularity_input: int | None = None


class Head(ABC):
    """Decides one output from embeddings, which are always [window, size].

    Attributes:
        classes: The names that it can give; none if it gives a value.
    """

    def __init__(self, parameters: HeadParameters) -> None:
        self.parameters = parameters
        self.classes = parameters.classes
        self._slopes = np.ascontiguousarray(parameters.weights[:-1].T)
        self._bias = parameters.weights[-1]

    @property
    def is_taught(self) -> bool:
        """Whether it has anything to decide by."""
        return len(self.parameters.prototypes) > 0

    def place(self, embeddings: Floats) -> Placement:
        """Return where the embeddings lie among what this head knows."""
        return self.parameters.place(embeddings.astype(np.float32, copy=False))

    def scores(self, embeddings: Floats, placement: Placement) -> Floats32:
        """Return [window, output]: each class's logit, or the value."""
        # With each class contiguous, NumPy reduces over a few classes far faster.
        product = self._slopes.dot(embeddings.astype(np.float32, copy=False).T).T
        scores: Floats32 = product + self._bias
        return scores

    def linear_form(self, embedding: Floats, output: int) -> Floats32:
        """Return the [size + 1] weights, bias last, that give one output's score at an embedding."""
        return self.parameters.weights[:, output]

    def apply(self, embeddings: Floats, placement: Placement | None = None) -> Outcome:
        """Decide the embeddings, at their own placement unless another is given."""
        if placement is None:
            placement = self.place(embeddings)
        scores, best, confidence = self._judge(self.scores(embeddings, placement), placement)
        sure = (confidence >= self.parameters.least_confidence) & placement.is_familiar
        return Outcome(scores, best, confidence, sure)

    @abstractmethod
    def _judge(self, scores: Floats32, placement: Placement) -> tuple[Floats32, Indices, Floats32]:
        """Return the first three fields of the outcome."""

    @abstractmethod
    def answers(self, outcome: Outcome) -> list[tuple[str | None, float | None]]:
        """Return the label and the value of each window. One of the two is None."""

    @abstractmethod
    def loss(self, whole: Floats32, reduced: Floats32, output: int) -> float:
        """Return how much worse for `output` the `reduced` scores, [output], are than the `whole`."""


class ClassHead(Head):
    """Chooses one of several classes, by the population's weights."""

    def _judge(self, scores: Floats32, placement: Placement) -> tuple[Floats32, Indices, Floats32]:
        probabilities = softmax(scores).astype(np.float32, copy=False)
        if not self.parameters.boosts:
            return probabilities, scores.argmax(axis=1), probabilities.max(axis=1)
        best = (scores + np.array(self.parameters.boosts, np.float32)).argmax(axis=1)
        return probabilities, best, probabilities[np.arange(len(best)), best]

    def answers(self, outcome: Outcome) -> list[tuple[str | None, float | None]]:
        return [(self.classes[best], None) for best in outcome.best.tolist()]

    def loss(self, whole: Floats32, reduced: Floats32, output: int) -> float:
        """Return by how much the class's lead over all others falls, in logits."""

        def lead(scores: Floats32) -> float:
            others = np.delete(scores, output)
            return float(scores[output] - (np.logaddexp.reduce(others) if len(others) else 0))

        return lead(whole) - lead(reduced)


class EventHead(ClassHead):
    """Needs more confidence for a class that is often mistaken, as a rare kind of beat is."""

    def apply(self, embeddings: Floats, placement: Placement | None = None) -> Outcome:
        outcome, parameters = super().apply(embeddings, placement), self.parameters
        is_irregular = embeddings[:, parameters.irregularity_input] > IRREGULAR_FROM
        least = np.maximum(
            np.take(parameters.class_confidences, outcome.best),
            np.take(parameters.irregular_confidences, outcome.best) * is_irregular,
        )
        return outcome._replace(sure=outcome.sure & (outcome.confidence >= least))


class PersonalClassHead(ClassHead):
    """Mixes the population's logits with the wearer's own, which count most near their takes."""

    def __init__(self, parameters: HeadParameters) -> None:
        super().__init__(parameters)
        self._own_slopes = np.ascontiguousarray(parameters.own_weights[:-1])
        self._own_bias = parameters.own_weights[-1]
        self._first_components = np.searchsorted(parameters.owners, np.arange(len(self.classes)))

    def _component_logits(self, embeddings: Floats) -> Floats32:
        product = embeddings.astype(np.float32, copy=False).dot(self._own_slopes)
        logits: Floats32 = product + self._own_bias
        return logits

    def scores(self, embeddings: Floats, placement: Placement) -> Floats32:
        shared = super().scores(embeddings, placement)
        by_component = self._component_logits(embeddings)
        own: Floats32 = np.maximum.reduceat(by_component, self._first_components, axis=1)
        return np.asarray(shared + placement.own_share[:, None] * (own - shared), np.float32)

    def linear_form(self, embedding: Floats, output: int) -> Floats32:
        shared = super().linear_form(embedding, output)
        logits = self._component_logits(embedding)
        best = np.where(self.parameters.owners == output, logits, -np.inf).argmax()
        own_share = self.place(embedding[None]).own_share[0]
        weights: Floats32 = shared + own_share * (self.parameters.own_weights[:, best] - shared)
        return weights


class ValueHead(Head):
    """Estimates a number. Its confidence falls as the embedding gets less familiar."""

    def _judge(self, scores: Floats32, placement: Placement) -> tuple[Floats32, Indices, Floats32]:
        slope, offset = self.parameters.value_logit
        # The logistic function, in a form that cannot overflow.
        confidence = 0.5 + 0.5 * np.tanh((slope * placement.distance + offset) / 2)
        return scores, np.zeros(len(scores), np.intp), confidence.astype(np.float32)

    def answers(self, outcome: Outcome) -> list[tuple[str | None, float | None]]:
        return [(None, value) for value in outcome.scores[:, 0].tolist()]

    def loss(self, whole: Floats32, reduced: Floats32, output: int) -> float:
        """Return by how much the value moves, either way."""
        return abs(float(whole[0] - reduced[0]))


class UntaughtHead(Head):
    """Knows no class and no value, so it is never sure and names nothing."""

    def place(self, embeddings: Floats) -> Placement:
        zeros = np.zeros(len(embeddings), np.float32)
        return Placement(zeros, zeros, zeros.astype(bool), zeros)

    def _judge(self, scores: Floats32, placement: Placement) -> tuple[Floats32, Indices, Floats32]:
        zeros = np.zeros(len(scores), np.float32)
        return np.full((len(scores), 1), np.nan, np.float32), zeros.astype(np.intp), zeros

    def answers(self, outcome: Outcome) -> list[tuple[str | None, float | None]]:
        return [(None, None)] * len(outcome.best)

    def loss(self, whole: Floats32, reduced: Floats32, output: int) -> float:
        return 0.0


def head_of(parameters: HeadParameters) -> Head:
    """Return the head that some fitted or stored parameters describe."""
    if not len(parameters.prototypes):
        return UntaughtHead(parameters)
    if parameters.output == "value":
        return ValueHead(parameters)
    if parameters.irregularity_input is not None:
        return EventHead(parameters)
    return PersonalClassHead(parameters) if len(parameters.owners) else ClassHead(parameters)
