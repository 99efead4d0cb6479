"""Signal that is none of the classes, kept as centres that compete with the classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wearlet_calibrate.geometry import Floats, squared_distances
from wearlet_calibrate.head import Head, head_of
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take, stretch_means

CENTRES = 128
CLUSTERING_ROUNDS = 10
# A centre is a mean of at least this many windows, so that a bundle holds no single embedding.
FEWEST_WINDOWS = 4
# A centre that a wearer marks may claim this share of each of their takes.
MARKED_CLAIM_SHARE = 0.05
# A centre stands for a wearer's new class if it is among this many nearest to a window of it.
CENTRES_PER_WINDOW = 3


def with_background(
    population: Population, other: Floats, by_class: Sequence[Floats], claim_share: float
) -> Population:
    """Return the population with further centres, which sum up some other signal.

    Args:
        population: The population.
        other: [window, size], embeddings of signal that is meant to be none of the classes. Some
            of it may be one all the same, as walking is.
        by_class: Each class's training embeddings.
        claim_share: The largest share of a class's windows that one centre may take from it.
    """
    centres = cluster(population.whiten(other))
    groups = [population.whiten(embeddings) for embeddings in by_class]
    margins = _margins(centres, population.means, groups, claim_share)
    return replace(
        population,
        background=np.concatenate([population.background, centres]),
        margins=np.concatenate([population.margins, margins]),
    )


def without_centres_of(population: Population, takes: Sequence[Take]) -> Population:
    """Return the population without the centres that claim these takes, which are of new classes.

    What is other movement to most, such as brushing teeth, is a class for this wearer.
    """
    if not len(population.background):
        return population
    kept = np.ones(len(population.background), bool)
    for take in takes:
        points = population.whiten(take.embeddings)
        to_centres = squared_distances(points, population.background) + population.margins
        to_class = squared_distances(points, population.means).min(axis=1, keepdims=True)
        nearest = np.argsort(to_centres, axis=1)[:, :CENTRES_PER_WINDOW]
        kept[nearest[np.take_along_axis(to_centres, nearest, axis=1) < to_class]] = False
    return replace(
        population, background=population.background[kept], margins=population.margins[kept]
    )


def with_marked(head: Head, marked: Sequence[Floats], takes: Sequence[Take], overlap: int) -> Head:
    """Return a head for which some stretches, each [window, size], are none of the classes."""
    parameters = head.parameters
    slopes, offsets = parameters.whitening[:-1], parameters.whitening[-1]
    centres = stretch_means(marked, overlap) @ slopes + offsets
    groups = [take.embeddings @ slopes + offsets for take in takes]
    margins = _margins(centres, parameters.prototypes, groups, MARKED_CLAIM_SHARE)
    grown = replace(
        parameters,
        background=np.concatenate([parameters.background, centres], dtype=np.float32),
        margins=np.concatenate([parameters.margins, margins], dtype=np.float32),
    )
    return head_of(grown)


def _margins(
    centres: Floats, prototypes: Floats, groups: Sequence[Floats], claim_share: float
) -> Floats:
    """Return what keeps each centre from claiming more than a share of any group of points."""
    margins = np.zeros(len(centres))
    for points in filter(len, groups):
        to_prototype = squared_distances(points, prototypes).min(axis=1, keepdims=True)
        advantage = to_prototype - squared_distances(points, centres)
        margins = np.maximum(margins, np.quantile(advantage, 1 - claim_share, axis=0))
    return margins


def cluster(points: Floats) -> Floats:
    """Return k-means centres. scikit-learn has this too, but is not part of the gateway install."""
    count = min(CENTRES, max(len(points) // (2 * FEWEST_WINDOWS), 1))
    centres = np.random.default_rng(0).permutation(points)[:count]
    for _ in range(CLUSTERING_ROUNDS):
        nearest = squared_distances(points, centres).argmin(axis=1)
        members = np.eye(len(centres))[nearest]
        members = members[:, members.sum(axis=0) >= min(FEWEST_WINDOWS, len(points))]
        centres = members.T @ points / members.sum(axis=0)[:, None]
    return centres
