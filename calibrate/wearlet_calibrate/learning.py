"""Learn on from signal without labels, of which only a bounded set of means is kept."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wearlet_calibrate.geometry import Floats, Floats32, softmax, with_one
from wearlet_calibrate.head import Head
from wearlet_calibrate.mixture import Mixture

# Each class keeps its own latest means, so an hour's sitting pushes out only sitting.
MEANS_PER_CLASS = 64
# A mean's weight falls to about a third while this many later ones are heard.
MEMORY_MEANS = 2000
ROUNDS = 10
# Softer than a decision, so that an early mistake can still be taken back.
ASSIGNMENT_SHARPNESS = 5.0
# The population's scores hold the classes in place when one of them is heard for days.
POPULATION_SHARE = 0.3
# What is known of a class already weighs as much as this many heard means.
PRIOR_WEIGHT = 4.0
# Classes can only be told apart without labels when they compete. One class alone would be split
# among its neighbours. So this share of the classes must each have had this part of an even share.
HEARD_CLASS_SHARE = 0.85
LEAST_SHARE_OF_EVEN = 0.2


@dataclass(frozen=True)
class Heard:
    """A summary of a wearer's familiar signal. It holds no samples, no times and no labels.

    Attributes:
        means: [mean, size], oldest first. Each is the mean embedding over a window's length.
        weights: How many means each one stands for, less what time has taken off.
    """

    means: Floats32
    weights: Floats32

    @classmethod
    def nothing(cls, size: int) -> Self:
        """Return the summary of no signal."""
        return cls(np.empty((0, size), np.float32), np.empty(0, np.float32))

    def familiar_to(self, head: Head) -> "Heard":
        """Return the part that is within reach of the head's classes, and not other movement."""
        familiar = head.place(self.means).is_familiar
        return Heard(self.means[familiar], self.weights[familiar])

    def then(self, head: Head, later_means: Floats) -> "Heard":
        """Return the summary after more signal, given as `takes.stretch_means` gives it."""
        later_means = later_means[head.place(later_means).is_familiar]
        means = np.concatenate([self.means, later_means], dtype=np.float32)
        fading = np.exp(-np.arange(len(later_means), -1, -1) / MEMORY_MEANS)
        weights = np.concatenate([self.weights * fading[0], fading[1:]], dtype=np.float32)
        guesses = head.apply(means).best
        kept = np.zeros(len(means), bool)
        for guess in np.unique(guesses):
            own = np.flatnonzero(guesses == guess)
            latest = own[-MEANS_PER_CLASS:]
            weights[latest] += weights[own[:-MEANS_PER_CLASS]].sum() / len(latest)
            kept[latest] = True
        return Heard(means[kept], weights[kept])


@dataclass(frozen=True)
class Learnt:
    """The result of learning on.

    Attributes:
        mixture: The mixture with what was learnt, or None if too few classes were heard.
        unheard: The classes of which too little was heard.
    """

    mixture: Mixture | None
    unheard: list[str]


def learn_on(mixture: Mixture, heard: Heard) -> Learnt:
    """Find where each class now lies, by expectation-maximisation, and add a component there.

    The components of the takes stay, so nothing that was taught is forgotten.
    """
    population, head = mixture.population, mixture.head()
    classes = population.classes
    heard = heard.familiar_to(head)
    points = population.whiten(heard.means)
    # What was heard for long counts for more, but not in proportion.
    weights = np.sqrt(heard.weights)[:, None]
    priors = np.array(
        [mixture.centres[mixture.owners == index].mean(axis=0) for index in range(len(classes))]
    )
    shared_scores = population.scores(points)
    scores = head.scores(heard.means, head.place(heard.means)) / population.tuning.sharpness
    centres = priors
    for _ in range(ROUNDS):
        memberships = weights * softmax(ASSIGNMENT_SHARPNESS * scores)
        totals = memberships.sum(axis=0)[:, None]
        centres = (memberships.T @ points + PRIOR_WEIGHT * priors) / (totals + PRIOR_WEIGHT)
        own_scores = with_one(points) @ mixture.weights_for(centres)
        scores = POPULATION_SHARE * shared_scores + (1 - POPULATION_SHARE) * own_scores

    amounts = np.bincount(scores.argmax(axis=1), heard.weights, len(classes))
    is_heard = amounts > LEAST_SHARE_OF_EVEN * amounts.mean()
    unheard = [name for name, enough in zip(classes, is_heard, strict=True) if not enough]
    expected = set(classes) - set(population.tuning.rare_classes)
    heard_count = len(expected - set(unheard))
    if heard_count < max(HEARD_CLASS_SHARE * len(expected), 2):
        return Learnt(None, unheard)
    return Learnt(mixture.with_learnt(centres[is_heard], np.flatnonzero(is_heard)), unheard)
