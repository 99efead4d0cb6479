"""Refit a value head on a wearer's takes without forgetting the population."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wearlet_calibrate.geometry import with_one
from wearlet_calibrate.head import Head, head_of
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take
from wearlet_calibrate.teaching import seen_through, standing_in

# How firmly the weights are held at the population's. A wearer's minute spans few of the values.
WEIGHT_PULL = 16.0
# With no population there is nothing to forget.
TAUGHT_WEIGHT_PULL = 0.1


def _with_no_slope(seen: Population) -> Population:
    """Return a population that lies where the takes do, and gives zero everywhere."""
    size = len(seen.centre)
    means, weights = np.zeros((1, size)), np.zeros((size + 1, 1))
    return replace(seen, means=means, shares=np.ones(1), weights=weights)


def fit_value_head(population: Population, takes: Sequence[Take]) -> Head:
    """Return the least-squares head for the takes and the population together."""
    pull = TAUGHT_WEIGHT_PULL if population.is_blank else WEIGHT_PULL
    if population.is_blank:
        population = _with_no_slope(seen_through(population, takes))
    elif not population.is_measured:
        population = standing_in(population, takes)
    inputs = with_one(population.whiten(np.concatenate([take.embeddings for take in takes])))
    values = np.concatenate([np.asarray(take.values) for take in takes])
    residuals = values[:, None] - inputs @ population.weights
    # An offset far beyond the usual error is the wearer's own, and holds for all their signal.
    offset = float(np.median(residuals))
    offset *= max(1 - population.tuning.value_noise**2 / (offset**2 + 1e-30), 0)
    moments = inputs.T @ inputs / len(inputs) + population.moments
    moments += pull * np.eye(len(moments))
    step = np.linalg.solve(moments, inputs.T @ (residuals - offset) / len(inputs))
    weights = population.weights + step
    weights[-1] += offset

    shared = replace(population, weights=weights).head().parameters
    own = [population.whiten(take.mean) for take in takes]
    prototypes = np.concatenate([shared.prototypes, own], dtype=np.float32)
    reaches = shared.reaches.repeat(len(prototypes))
    return head_of(replace(shared, prototypes=prototypes, reaches=reaches))
