"""What calibration knows of the training wearers: sums over them, and no one's own embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from wearlet_calibrate.geometry import Floats, Indices, with_one
from wearlet_calibrate.head import Head, HeadParameters, OutputKind, head_of

# Directions in which the population hardly varies still count, but not without bound.
SHRINKAGE = 0.05
POPULATION_RIDGE = 1e-3
# Where a wearer teaches every class, a class reaches this far along each whitened axis.
UNTUNED_REACH_PER_AXIS = 4.0
UNBOUNDED_REACH = 1e30


@dataclass(frozen=True)
class Tuning:
    """Everything that depends on the task, as measured on held-out wearers.

    Attributes:
        overlap: How many later windows share samples with a window.
        rare_classes: The classes that many wearers cannot show, such as a kind of beat.
        sharpness: The factor from scores, which lie near 0 and 1, to logits.
        reaches: Each class's largest familiar squared distance.
        boosts: What is added to the logit of each class that must not be missed.
        least_confidence: Below this, a decision is not sure.
        value_logit: For a value, the slope and offset that turn its distance into a logit.
        value_noise: A value's usual error.
        even_own_share: How far a wearer's takes are trusted, as in `Landmarks`.
        learning_gain: The share of errors that learning without labels removed; negative if it
            did harm.
        unshown_confidences: For events, each class's least confidence until a wearer has shown it.
        shown_confidences: The same once they have.
        irregular_confidences: The same while the events come irregularly.
        unproven_classes: Those that are mostly wrong for a wearer whose takes have none.
    """

    overlap: int = 0
    rare_classes: tuple[str, ...] = ()
    sharpness: float = 6.0
    reaches: tuple[float, ...] = ()
    boosts: dict[str, float] = field(default_factory=dict)
    least_confidence: float = 0.0
    value_logit: tuple[float, float] = (0.0, 0.0)
    value_noise: float = 0.0
    even_own_share: float = 0.35
    learning_gain: float = 0.0
    unshown_confidences: dict[str, float] = field(default_factory=dict)
    shown_confidences: dict[str, float] = field(default_factory=dict)
    irregular_confidences: dict[str, float] = field(default_factory=dict)
    unproven_classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Population:
    """All but `centre` and `whitening` is in whitened space, where classes have about unit spread.

    Attributes:
        output: What is decided. A value counts as one class without a name.
        means: [class, size].
        shares: Each class's share of the training windows.
        variances: The variance within a class, along each axis.
        weights: [size + 1, output], which regress onto one-hot classes, or onto the value.
        background: [centre, size], the centres of signal that is none of the classes.
        margins: What is added to the squared distance from each of those centres.
        variation: With no training wearers, the [size, size] covariance by which a wearer's signal
            is expected to vary beyond what their takes show; otherwise empty.
        turns: With no training wearers, [turn, size] indices that give a take's embedding as it
            would be if the sensor were turned.
        is_measured: Whether its means and spread come from anyone's signal. If not, a wearer's own
            takes stand in for them; see `teaching.py`.
        side_size: For single events, how many side features end the embedding; see `events.py`.
        irregularity_input: For those, which number of the embedding tells how irregularly they come.
    """

    output: OutputKind
    classes: tuple[str, ...]
    centre: Floats
    whitening: Floats
    means: Floats
    shares: Floats
    variances: Floats
    weights: Floats
    background: Floats
    margins: Floats
    tuning: Tuning = field(default_factory=Tuning)
    variation: Floats = field(default_factory=lambda: np.empty((0, 0)))
    turns: Indices = field(default_factory=lambda: np.empty((0, 0), np.intp))
    is_measured: bool = True
    side_size: int = 0
    irregularity_input: int | None = None

    @classmethod
    def fit(cls, classes: Sequence[str], embeddings: Floats, targets: np.ndarray) -> Self:
        """Summarise embeddings. `targets` holds class indices or, with no classes, values."""
        members = np.eye(len(classes))[targets] if classes else np.ones((len(targets), 1))
        centre = embeddings.mean(axis=0, dtype=np.float64)
        counts = members.sum(axis=0)
        means = members.T @ (embeddings - centre) / np.maximum(counts, 1)[:, None]
        within = embeddings - centre - members @ means
        variances, axes = np.linalg.eigh(within.T @ within / len(within))
        shrunk = variances + SHRINKAGE * variances.mean() + 1e-12
        whitening = axes / np.sqrt(shrunk)
        inputs = with_one((embeddings - centre) @ whitening)
        moments = inputs.T @ inputs / len(inputs) + ridge(len(centre))
        wanted = members if classes else targets[:, None]
        return cls(
            output="class" if classes else "value",
            classes=tuple(classes),
            centre=centre,
            whitening=whitening,
            means=means @ whitening,
            shares=counts / len(inputs),
            variances=variances / shrunk,
            weights=np.linalg.solve(moments, inputs.T @ wanted / len(inputs)),
            background=np.empty((0, len(centre))),
            margins=np.empty(0),
        )

    @classmethod
    def empty(cls, size: int, overlap: int, output: OutputKind = "class") -> Self:
        """Return a population of no one. A wearer's takes then teach every class."""
        return cls(
            output=output,
            classes=(),
            centre=np.zeros(size),
            whitening=np.eye(size),
            means=np.empty((0, size)),
            shares=np.empty(0),
            variances=np.ones(size),
            weights=np.empty((size + 1, 0)),
            background=np.empty((0, size)),
            margins=np.empty(0),
            tuning=Tuning(overlap),
            is_measured=False,
        )

    def with_weights(self, classes: Sequence[str], weights: Floats) -> Self:
        """Return a population of no one that decides by given weights, and finds all familiar."""
        count = len(classes) or 1
        return replace(
            self,
            classes=tuple(classes),
            means=np.zeros((count, len(self.centre))),
            shares=np.full(count, 1 / count),
            weights=weights,
            tuning=replace(self.tuning, reaches=(UNBOUNDED_REACH,) * count),
        )

    @property
    def is_blank(self) -> bool:
        """Whether it is of no one, and so decides nothing until a wearer has taught it."""
        return not len(self.means)

    def with_classes(self, names: Sequence[str], means: Floats) -> Self:
        """Return the population as if it had also done these classes, at these whitened means."""
        new_shares = np.full(len(names), 1 / max(len(self.classes), 1))
        shares = np.concatenate([self.shares, new_shares])
        grown = replace(
            self,
            classes=(*self.classes, *names),
            means=np.concatenate([self.means, means]),
            shares=shares / shares.sum(),
        )
        cross = np.hstack([self.cross, with_one(means).T * new_shares]) / shares.sum()
        weights = np.linalg.solve(grown.moments + ridge(len(self.centre)), cross)
        return replace(grown, weights=weights)

    def beside(self, other: "Population") -> Self:
        """Return the population of two embeddings end to end, whose scores are the mean of both."""
        size = len(self.centre)
        whitening = np.zeros((size + len(other.centre),) * 2)
        whitening[:size, :size], whitening[size:, size:] = self.whitening, other.whitening
        bias = self.weights[-1] + other.weights[-1]
        return replace(
            self,
            centre=np.concatenate([self.centre, other.centre]),
            whitening=whitening,
            means=np.hstack([self.means, other.means]),
            variances=np.concatenate([self.variances, other.variances]),
            weights=np.vstack([self.weights[:-1], other.weights[:-1], bias]) / 2,
            background=np.empty((0, len(whitening))),
        )

    def for_embeddings_over(self, factors: Floats) -> Self:
        """Return the same population for embeddings that are divided by `factors`."""
        return replace(
            self, centre=self.centre / factors, whitening=self.whitening * factors[:, None]
        )

    def whiten(self, embeddings: Floats) -> Floats:
        """Return [window, size] in whitened space."""
        return np.asarray((embeddings - self.centre) @ self.whitening)

    def scores(self, points: Floats) -> Floats:
        """Return [window, output] for whitened points: near 1 for their class, or their value."""
        return np.asarray(with_one(points) @ self.weights)

    @cached_property
    def moments(self) -> Floats:
        """The second moments. In least squares, replaying every embedding comes to just this."""
        means = with_one(self.means)
        return np.asarray((means.T * self.shares) @ means + np.diag(np.append(self.variances, 0)))

    @property
    def cross(self) -> Floats:
        """The mean product of inputs and targets. It is not stored, but the weights solve for it."""
        return np.asarray((self.moments + ridge(len(self.centre))) @ self.weights)

    def reach(self, index: int) -> float:
        """Return a class's reach. One that was taught on the device gets the middle one."""
        reaches = self.tuning.reaches
        if not reaches:
            return UNTUNED_REACH_PER_AXIS * len(self.centre)
        return reaches[index] if index < len(reaches) else float(np.median(reaches))

    def unwhitened(self, weights: Floats) -> np.ndarray:
        """Turn [size + 1, column] weights on whitened points into ones on plain embeddings."""
        slopes = self.whitening @ weights[:-1]
        return np.vstack([slopes, weights[-1] - self.centre @ slopes]).astype(np.float32)

    def _by_class(self, by_name: dict[str, float]) -> tuple[float, ...]:
        return tuple(by_name.get(name, 0.0) for name in self.classes)

    def head(self) -> Head:
        """Return the head for a wearer of whom nothing is known."""
        tuning, size = self.tuning, len(self.centre)
        sharpness = tuning.sharpness if self.output == "class" else 1
        parameters = HeadParameters(
            whitening=self.unwhitened(np.eye(size + 1, size)),
            prototypes=self.means.astype(np.float32),
            population_count=len(self.means),
            reaches=np.array([self.reach(index) for index in range(len(self.means))], np.float32),
            background=self.background.astype(np.float32),
            margins=self.margins.astype(np.float32),
            even_own_share=tuning.even_own_share,
            output=self.output,
            classes=self.classes,
            weights=self.unwhitened(self.weights * sharpness),
            own_weights=np.empty((size + 1, 0), np.float32),
            owners=np.empty(0, np.intp),
            least_confidence=tuning.least_confidence,
            boosts=self._by_class(tuning.boosts) if tuning.boosts else (),
            value_logit=tuning.value_logit,
            class_confidences=self._by_class(tuning.unshown_confidences),
            irregular_confidences=self._by_class(tuning.irregular_confidences),
            irregularity_input=self.irregularity_input,
        )
        return head_of(parameters)


def ridge(size: int) -> Floats:
    """Return the population's penalty on [size + 1] weights, which spares the bias."""
    return POPULATION_RIDGE * np.diag(np.append(np.ones(size), 0))
