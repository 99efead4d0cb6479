"""A wearer's classes, as Gaussian components that share one covariance.

The same arithmetic serves every class, some classes, new classes, corrections and no population.
Everything here is in the population's whitened space, and scores are on its scale of about 0 to 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wearlet_calibrate.background import without_centres_of
from wearlet_calibrate.geometry import (
    Floats,
    Indices,
    squared_distances,
    with_one,
    within_covariance,
)
from wearlet_calibrate.head import Head, head_of
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take
from wearlet_calibrate.teaching import seen_through, standing_in

# A take's component lies this far from the population's mean towards the take's own.
OWN_MEAN_SHARE = 0.7
# With every class shown, this much of the covariance is the wearer's own.
OWN_COVARIANCE_SHARE = 0.5
# A class that was not shown moves as the shown classes near it did. Their influence falls to a
# third over this many times the squared distance between neighbouring classes.
INFLUENCE_NEIGHBOURS = 3.0
OFFSET_NOISE = 0.1
# Components that were learnt on show how the sensor sits now, so they are trusted at least this far.
LEARNT_ON_OWN_SHARE = 0.5
# Beside classes whose place is only imagined, takes are trusted far less.
IMAGINED_OWN_SHARE = -0.5
# A new class has one take against the whole population's variety, so it gets a head start.
NEW_CLASS_LEAD = 0.5
# A sensor is more likely to sit as it did than to be turned, by this much in log likelihood.
TURNED_PENALTY = 10.0
# A take that the wearer insists on is favoured until this share of it wins by this much.
LEARNT_SHARE = 0.9
LEARNT_LEAD = 0.2


@dataclass(frozen=True)
class Mixture:
    """The ways in which one wearer does each class.

    Attributes:
        population: The population, with the wearer's new classes added.
        population_count: How many of its classes are not new.
        centres: [component, size].
        owners: The class of each component. Every class has at least one.
        biases: What is added to each component's score.
        precision: [size, size], the inverse covariance, scaled so that neighbouring classes score
            about 1 apart.
        prototypes: [prototype, size], where the wearer's signal has been seen.
        prototype_owners: The class of each prototype.
    """

    population: Population
    population_count: int
    centres: Floats
    owners: Indices
    biases: Floats
    precision: Floats
    prototypes: Floats
    prototype_owners: Indices

    def weights_for(self, centres: Floats) -> Floats:
        """Return the linear discriminant's [size + 1, component] weights for some centres."""
        slopes = self.precision @ centres.T
        return np.vstack([slopes, -0.5 * (centres.T * slopes).sum(axis=0)])

    def with_learnt(self, centres: Floats, owners: Indices) -> Self:
        """Add components at the places where the wearer's classes have lately been heard."""
        tuning = self.population.tuning
        tuning = replace(tuning, even_own_share=max(tuning.even_own_share, LEARNT_ON_OWN_SHARE))
        return replace(
            self,
            population=replace(self.population, tuning=tuning),
            centres=np.concatenate([self.centres, centres]),
            owners=np.concatenate([self.owners, owners]),
            biases=np.concatenate([self.biases, np.zeros(len(owners))]),
            prototypes=np.concatenate([self.prototypes, centres]),
            prototype_owners=np.concatenate([self.prototype_owners, owners]),
        )

    def head(self) -> Head:
        """Return the head that decides by it."""
        population, count = self.population, self.population_count
        shared = population.head().parameters
        own_weights = self.weights_for(self.centres)
        own_weights[-1] += self.biases
        # The softmax ignores what all classes have in common, but an explanation would show it.
        own_weights -= own_weights.mean(axis=1, keepdims=True)
        by_class = np.argsort(self.owners, kind="stable")
        own_reaches = shared.reaches[self.prototype_owners]
        parameters = replace(
            shared,
            prototypes=np.concatenate([shared.prototypes[:count], self.prototypes], dtype="f4"),
            population_count=count,
            reaches=np.concatenate([shared.reaches[:count], own_reaches]),
            own_weights=population.unwhitened(population.tuning.sharpness * own_weights)[
                :, by_class
            ],
            owners=self.owners[by_class],
        )
        return head_of(parameters)


def missing_classes(population: Population, takes: Sequence[Take]) -> list[str]:
    """Return the classes that no take shows, leaving out those that wearers often lack."""
    excused = {take.label for take in takes} | set(population.tuning.rare_classes)
    return [name for name in population.classes if name not in excused]


def fit_mixture(population: Population, takes: Sequence[Take]) -> Mixture:
    """Return a component for each take, and one for each class that was not shown."""
    population_count = len(population.classes)
    if population.is_blank:
        return _taught_mixture(population, takes)
    if not population.is_measured:
        population = standing_in(population, takes)
        if missing_classes(population, takes) and not _must_be_learnt(population, takes):
            tuning = replace(population.tuning, even_own_share=IMAGINED_OWN_SHARE)
            population = replace(population, tuning=tuning)
    points = [population.whiten(take.embeddings) for take in takes]
    size = len(population.centre)
    take_means = np.reshape([own.mean(axis=0) for own in points], (len(takes), size))
    population = with_new_classes(population, takes, take_means)
    take_owners = np.array([population.classes.index(take.label) for take in takes], np.intp)

    insisted = np.array([take.insisted for take in takes], bool)
    class_means = population.means[take_owners]
    own_shares = np.where(insisted, 1, OWN_MEAN_SHARE)[:, None]
    take_centres = class_means + own_shares * (take_means - class_means)
    # A correction shows one way of doing a class, and does not speak for the whole of it.
    not_shown = np.setdiff1d(np.arange(len(population.classes)), take_owners[~insisted])
    shown_count = len({take.label for take in takes})
    shown_share = shown_count / max(shown_count + len(missing_classes(population, takes)), 1)
    offsets = take_centres - class_means
    expected = _expected_means(population, take_owners[~insisted], offsets[~insisted])
    mixture = Mixture(
        population=population,
        population_count=population_count,
        centres=np.concatenate([take_centres, expected[not_shown]]),
        owners=np.concatenate([take_owners, not_shown]),
        biases=np.zeros(len(takes) + len(not_shown)),
        precision=_precision(population, points, shown_share),
        prototypes=take_means,
        prototype_owners=take_owners,
    )
    return _favouring_insisted(mixture, takes)


def _must_be_learnt(population: Population, takes: Sequence[Take]) -> bool:
    return any(take.insisted or take.label not in population.classes for take in takes)


def _taught_mixture(blank: Population, takes: Sequence[Take]) -> Mixture:
    """With no population, there is a component for each take, and for each turn of its sensor."""
    seen = seen_through(blank, takes)
    means = np.array([take.mean for take in takes])
    take_means = seen.whiten(means)
    names, class_means = _new_class_means(blank, takes, take_means)
    population = seen.with_classes(names, class_means)
    take_owners = np.array([names.index(take.label) for take in takes], np.intp)
    centres = np.concatenate([take_means, *(seen.whiten(means[:, turn]) for turn in blank.turns)])
    owners = np.resize(take_owners, len(centres))
    score_per_logit = 2 / _neighbour_distance(population)
    is_turned = np.arange(len(centres)) >= len(takes)
    mixture = Mixture(
        population=population,
        population_count=0,
        centres=centres,
        owners=owners,
        biases=-TURNED_PENALTY * score_per_logit * is_turned,
        precision=score_per_logit * np.eye(len(seen.centre)),
        prototypes=centres,
        prototype_owners=owners,
    )
    return _favouring_insisted(mixture, takes)


def _new_class_means(
    population: Population, takes: Sequence[Take], take_means: Floats
) -> tuple[list[str], Floats]:
    labels = np.array([take.label for take in takes], object)
    names = sorted(set(labels) - set(population.classes))
    return names, np.array([take_means[labels == name].mean(axis=0) for name in names])


def with_new_classes(
    population: Population, takes: Sequence[Take], take_means: Floats
) -> Population:
    """Add the classes that only the takes have. `take_means` is [take, size], whitened."""
    names, means = _new_class_means(population, takes, take_means)
    if not names:
        return population
    new_takes = [take for take in takes if take.label in names]
    grown = without_centres_of(population, new_takes).with_classes(names, means)
    weights = grown.weights.copy()
    weights[-1, len(population.classes) :] += NEW_CLASS_LEAD
    return replace(grown, weights=weights)


def _neighbour_distance(population: Population) -> float:
    """Return the usual squared distance from a class to the nearest other one, and at least 1."""
    between = squared_distances(population.means, population.means)
    np.fill_diagonal(between, np.inf)
    return max(float(np.median(between.min(axis=1))), 1) if len(between) > 1 else 1.0


def _expected_means(population: Population, owners: Indices, offsets: Floats) -> Floats:
    """Return where the wearer may do each class, by Gaussian process regression on their offsets.

    Left where they are, the classes that were not shown would lose windows to those that were.
    """
    shown = np.unique(owners)
    if not len(shown):
        return population.means
    class_offsets = np.array([offsets[owners == index].mean(axis=0) for index in shown])
    distances = squared_distances(population.means, population.means[shown])
    likeness = np.exp(-distances / (INFLUENCE_NEIGHBOURS * _neighbour_distance(population)))
    among_shown = likeness[shown] + OFFSET_NOISE * np.eye(len(shown))
    return np.asarray(population.means + likeness @ np.linalg.solve(among_shown, class_offsets))


def _precision(population: Population, points: Sequence[Floats], shown_share: float) -> Floats:
    covariance = np.eye(len(population.centre))
    if points:
        own_covariance = within_covariance(points)
        covariance += OWN_COVARIANCE_SHARE * shown_share * (own_covariance - covariance)
    return np.asarray(np.linalg.inv(covariance) * 2 / _neighbour_distance(population))


def _leads(mixture: Mixture, index: int, points: Floats, insisted: list[int]) -> Floats:
    """Return by how much a take is to beat each component.

    The full lead would swallow another insisted take that is near, but shows other signal.
    """
    centre, others = mixture.centres[index][None], mixture.centres[insisted]
    scores = (with_one(centre) @ mixture.weights_for(mixture.centres))[0]
    is_apart = squared_distances(centre, others)[0] > points.var(axis=0).sum()
    leads = np.full(len(scores), LEARNT_LEAD)
    gentle = np.minimum((scores[index] - scores[insisted]) / 4, LEARNT_LEAD)
    leads[insisted] = np.where(is_apart, gentle, LEARNT_LEAD)
    return leads


def _favouring_insisted(mixture: Mixture, takes: Sequence[Take]) -> Mixture:
    """Raise each insisted take's bias until it is learnt. Of two that disagree, the later wins."""
    insisted = [index for index, take in enumerate(takes) if take.insisted]
    if not insisted:
        return mixture
    population, head = mixture.population, mixture.head()
    weights = mixture.weights_for(mixture.centres)
    biases = mixture.biases.copy()
    for index in insisted:
        embeddings = takes[index].embeddings
        points = population.whiten(embeddings)
        own_share = head.place(embeddings).own_share[:, None]
        own_scores = with_one(points) @ weights + biases
        shared_scores = population.scores(points)[:, mixture.owners]
        scores = own_share * own_scores + (1 - own_share) * shared_scores
        is_rival = mixture.owners != mixture.owners[index]
        if is_rival.any():
            leads = _leads(mixture, index, points, insisted)
            shortfall = (scores + leads)[:, is_rival].max(axis=1) - scores[:, index]
            biases[index] = max(np.quantile(shortfall / own_share[:, 0], LEARNT_SHARE), 0)
    return replace(mixture, biases=biases)
