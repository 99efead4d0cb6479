"""Merge what many gateways have learnt into one population.

Each gateway gives a vector of length at most 1, and only the mean of those is needed. With
the method "statistics", the vector holds the second moments of the gateway's embeddings. With
"fedavg" and "fedprox", it holds a change of the weights.

Throughout, the inputs are whitened embeddings with a 1 appended. `gram` is their mean outer
product, as [input, input], and `cross` their mean product with the targets, as [input, output].
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from wearlet_calibrate.geometry import Floats, with_one
from wearlet_calibrate.population import Population, ridge
from wearlet_calibrate.takes import Take

Method = Literal["statistics", "fedavg", "fedprox"]

# A window further out than this many times the population's usual radius is drawn in to there.
LONGEST_RADII = 3.0
# A value is clipped at this many standard deviations of the population's predictions.
VALUE_DEVIATIONS = 4.0
# The gradient steps of "fedavg", and how hard "fedprox" pulls towards the current weights.
LOCAL_STEPS = 50
PROXIMAL_PULL = 1.0
# The longest change of the weights that one gateway can ask for in a round.
LONGEST_STEP = 0.15


def shareable_takes(population: Population, takes: Sequence[Take]) -> list[Take]:
    """Return the takes of the population's classes. A wearer's own classes stay their own."""
    return [take for take in takes if take.label in _labels(population)]


def update_size(population: Population, method: Method) -> int:
    """Return how many numbers a gateway sends."""
    inputs, outputs = population.weights.shape
    size = inputs * outputs
    if method == "statistics":
        size += inputs * (inputs + 1) // 2  # the upper triangle of `gram`
    return int(size)


def local_update(
    population: Population, wearers: Sequence[Sequence[Take]], method: Method
) -> Floats:
    """Return one gateway's vector, of `update_size` numbers and a length of at most 1.

    Args:
        population: The fleet's current population.
        wearers: The takes of each of the gateway's wearers.
        method: What the vector is to hold.
    """
    gram, cross = _moments(population, wearers)
    if method == "statistics":
        upper_triangle = gram[np.triu_indices(len(gram))]
        return np.concatenate([cross.ravel(), upper_triangle]) / _longest_statistics(population)

    target_centre, target_scale = _target_scaling(population)
    weights = population.weights.copy()
    weights[-1] -= target_centre
    weights /= target_scale
    descent = cross - gram @ weights
    # The population's moments stand in for the classes that this gateway lacks.
    curvature = gram + population.moments
    if method == "fedprox":
        step = np.linalg.solve(curvature + PROXIMAL_PULL * np.eye(len(gram)), descent)
    else:
        learning_rate = 1 / np.linalg.eigvalsh(curvature)[-1]
        step = np.zeros_like(descent)
        for _ in range(LOCAL_STEPS):
            step += learning_rate * (descent - curvature @ step)
    return np.asarray(step.ravel() / max(float(np.linalg.norm(step)), LONGEST_STEP))


def merged(population: Population, mean_update: Floats, method: Method, share: float) -> Population:
    """Return the population after it has learnt from a fleet.

    With "statistics", its head is the one that pooling everyone's windows would give.

    Args:
        population: The population that the gateways worked from.
        mean_update: The mean of their `local_update` vectors.
        method: What those vectors hold.
        share: The fleet's share of all wearers, old and new. Only "statistics" uses it.

    Raises:
        numpy.linalg.LinAlgError: No real embeddings could have these statistics.
    """
    if method != "statistics":
        _, target_scale = _target_scaling(population)
        step = LONGEST_STEP * target_scale * mean_update.reshape(population.weights.shape)
        return replace(population, weights=population.weights + step)

    fleet_gram, fleet_cross = _unpack_statistics(population, mean_update)
    cross = share * fleet_cross + (1 - share) * population.cross
    gram = share * fleet_gram + (1 - share) * population.moments
    # This is below 1 when gateways lack some classes.
    total_weight = gram[-1, -1]
    return _population_from_moments(population, gram / total_weight, cross / total_weight)


def _labels(population: Population) -> Sequence[str]:
    """Return the labels that takes can have. Those for a value head all have the empty one."""
    return population.classes or [""]


def _longest_embedding(population: Population) -> float:
    return LONGEST_RADII * float(np.sqrt(np.trace(population.moments)))


def _longest_statistics(population: Population) -> float:
    """Return a bound on the length of `gram` and `cross` together."""
    return float(np.sqrt(2) * (_longest_embedding(population) ** 2 + 1))


def _target_scaling(population: Population) -> tuple[float, float]:
    """Return the centre and scale that bring a value within ±1. One-hot classes need neither."""
    if population.classes:
        return 0.0, 1.0
    weights = population.weights[:, 0]
    mean = float(population.moments[-1] @ weights)
    variance = float(weights @ population.moments @ weights) - mean**2
    return mean, VALUE_DEVIATIONS * float(np.sqrt(max(variance, 1e-12)))


def _clipped_inputs(population: Population, takes: Sequence[Take]) -> Floats:
    points = population.whiten(np.concatenate([take.embeddings for take in takes]))
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return with_one(points / np.maximum(lengths / _longest_embedding(population), 1))


def _moments(population: Population, wearers: Sequence[Sequence[Take]]) -> tuple[Floats, Floats]:
    """Return `gram` and `cross` for a gateway's wearers, with scaled targets.

    Each wearer counts the same, and gives each class that they show the population's share.
    """
    target_centre, target_scale = _target_scaling(population)
    gram = np.zeros_like(population.moments)
    cross = np.zeros(population.weights.shape)
    for takes in wearers:
        for index, label in enumerate(_labels(population)):
            class_takes = [take for take in takes if take.label == label]
            if not class_takes:
                continue
            inputs = _clipped_inputs(population, class_takes)
            if population.classes:
                targets = np.zeros((len(inputs), len(population.classes)))
                targets[:, index] = 1
            else:
                values = np.concatenate([np.asarray(take.values) for take in class_takes])
                targets = np.clip((values[:, None] - target_centre) / target_scale, -1, 1)
            weight = population.shares[index] / len(inputs) / len(wearers)
            gram += weight * inputs.T @ inputs
            cross += weight * inputs.T @ targets
    return gram, cross


def _unpack_statistics(population: Population, update: Floats) -> tuple[Floats, Floats]:
    """Return the `gram` and `cross` in a vector, with the targets back in their own unit."""
    numbers = update * _longest_statistics(population)
    flat_cross, upper_triangle = np.split(numbers, [population.weights.size])
    gram = np.zeros_like(population.moments)
    gram[np.triu_indices(len(gram))] = upper_triangle
    gram += np.triu(gram, 1).T
    target_centre, target_scale = _target_scaling(population)
    scaled_cross = flat_cross.reshape(population.weights.shape)
    return gram, target_scale * scaled_cross + target_centre * gram[:, -1:]


def _population_from_moments(old: Population, gram: Floats, cross: Floats) -> Population:
    """Return the population with these moments, which are in the whitened space of `old`."""
    # The input that is always 1 turns products into plain sums, so the moments hold the means too.
    centre = gram[-1, :-1]
    class_sums = cross if old.classes else gram[:, -1:]
    shares = class_sums[-1]
    means = class_sums[:-1].T / np.maximum(shares, 1e-12)[:, None]
    within_class = gram[:-1, :-1] - (means.T * shares) @ means

    # Whiten afresh, with the shrinkage that the old population had.
    shrunk = within_class + np.diag(1 - old.variances)
    inverse_root = np.linalg.inv(np.linalg.cholesky(shrunk)).T
    variances, axes = np.linalg.eigh(inverse_root.T @ within_class @ inverse_root)
    old_to_new = inverse_root @ axes

    weights = np.linalg.solve(gram + ridge(len(centre)), cross)
    slopes = np.linalg.solve(old_to_new, weights[:-1])
    bias = gram[-1] @ weights
    return replace(
        old,
        centre=old.centre + np.linalg.solve(old.whitening.T, centre),
        whitening=old.whitening @ old_to_new,
        means=(means - centre) @ old_to_new,
        background=(old.background - centre) @ old_to_new,
        shares=shares,
        variances=np.maximum(variances, 0),
        weights=np.vstack([slopes, bias]),
    )
