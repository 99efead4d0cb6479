"""Merge what many gateways have learnt into one population.

Each gateway gives a vector of length at most 1, and only the mean of those is needed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from wearlet_calibrate.head import Floats, with_one
from wearlet_calibrate.population import POPULATION_RIDGE, Population
from wearlet_calibrate.takes import Take

Method = Literal["statistics", "fedavg", "fedprox"]

# A window further out than this many times the population's usual radius is drawn in to there.
LONGEST_RADII = 3.0
VALUE_DEVIATIONS = 4.0
LOCAL_STEPS = 50
PROXIMAL_PULL = 1.0
# The longest change of the weights that one gateway can ask for in a round.
LONGEST_STEP = 0.15


def _radius(population: Population) -> float:
    return LONGEST_RADII * float(np.sqrt(np.trace(population.moments)))


def _target_scale(population: Population) -> tuple[float, float]:
    """Return the middle and the reach of a value; one-hot classes need neither."""
    if population.classes:
        return 0.0, 1.0
    weights = population.weights[:, 0]
    middle = float(population.moments[-1] @ weights)
    variance = float(weights @ population.moments @ weights) - middle**2
    return middle, VALUE_DEVIATIONS * float(np.sqrt(max(variance, 1e-12)))


def usable(population: Population, takes: Sequence[Take]) -> list[Take]:
    """Return the takes that can be shared. A wearer's own classes stay their own."""
    return [take for take in takes if take.label in (population.classes or [""])]


def _moments(population: Population, wearers: Sequence[Sequence[Take]]) -> tuple[Floats, Floats]:
    """Return the mean products of inputs with inputs, and with scaled targets.

    Each wearer counts the same, and gives each class that they show the population's share.
    """
    middle, reach = _target_scale(population)
    square, cross = np.zeros_like(population.moments), np.zeros(population.weights.shape)
    for takes in wearers:
        for index, name in enumerate(population.classes or [""]):
            if not (own := [take for take in takes if take.label == name]):
                continue
            points = population.whiten(np.concatenate([take.embeddings for take in own]))
            lengths = np.linalg.norm(points, axis=1, keepdims=True)
            inputs = with_one(points / np.maximum(lengths / _radius(population), 1))
            if population.classes:
                targets = np.eye(len(population.classes))[[index] * len(inputs)]
            else:
                values = np.concatenate([np.asarray(take.values) for take in own])
                targets = np.clip((values[:, None] - middle) / reach, -1, 1)
            weight = population.shares[index] / len(inputs) / len(wearers)
            square += weight * inputs.T @ inputs
            cross += weight * inputs.T @ targets
    return square, cross


def _statistics_unit(population: Population) -> float:
    return float(np.sqrt(2) * (_radius(population) ** 2 + 1))


def update_size(population: Population, method: Method) -> int:
    """Return how many numbers a gateway sends."""
    rows, outputs = population.weights.shape
    return int(rows * outputs + (rows * (rows + 1) // 2 if method == "statistics" else 0))


def local_update(
    population: Population, wearers: Sequence[Sequence[Take]], method: Method
) -> Floats:
    """Return one gateway's vector, from the takes of each of its wearers."""
    square, cross = _moments(population, wearers)
    if method == "statistics":
        parts = cross.ravel(), square[np.triu_indices(len(square))]
        return np.concatenate(parts) / _statistics_unit(population)
    middle, reach = _target_scale(population)
    scaled = (population.weights - middle * np.eye(len(square))[:, -1:]) / reach
    slope = cross - square @ scaled
    # The population's moments stand in for the classes that this gateway lacks.
    curvature = square + population.moments
    if method == "fedprox":
        step = np.linalg.solve(curvature + PROXIMAL_PULL * np.eye(len(square)), slope)
    else:
        step, rate = np.zeros_like(slope), 1 / np.linalg.eigvalsh(curvature)[-1]
        for _ in range(LOCAL_STEPS):
            step += rate * (slope - curvature @ step)
    return np.asarray(step.ravel() / max(float(np.linalg.norm(step)), LONGEST_STEP))


def merged(population: Population, mean_update: Floats, method: Method, share: float) -> Population:
    """Return the population with a fleet's mean vector in it; the fleet has `share` of all wearers.

    From statistics, this is the head that pooling all their windows would give.
    """
    middle, reach = _target_scale(population)
    shape = population.weights.shape
    if method != "statistics":
        step = LONGEST_STEP * reach * mean_update.reshape(shape)
        return replace(population, weights=population.weights + step)
    flat_cross, upper = np.split(mean_update * _statistics_unit(population), [np.prod(shape)])
    square = np.zeros_like(population.moments)
    square[np.triu_indices(len(square))] = upper
    square += np.triu(square, 1).T
    ridge = POPULATION_RIDGE * np.diag(np.append(np.ones(len(square) - 1), 0))
    cross = reach * flat_cross.reshape(shape) + middle * square[:, -1:]
    cross = share * cross + (1 - share) * (population.moments + ridge) @ population.weights
    square = share * square + (1 - share) * population.moments
    square, cross = square / square[-1, -1], cross / square[-1, -1]
    sums = cross if population.classes else square[:, -1:]
    shares, centre = sums[-1], square[-1, :-1]
    means = sums[:-1].T / np.maximum(shares, 1e-12)[:, None]
    within = square[:-1, :-1] - (means.T * shares) @ means
    # Whiten afresh, with the shrinkage that the population had.
    root = np.linalg.inv(np.linalg.cholesky(within + np.diag(1 - population.variances))).T
    variances, axes = np.linalg.eigh(root.T @ within @ root)
    turn = root @ axes
    weights = np.linalg.solve(square + ridge, cross)
    return replace(
        population,
        centre=population.centre + np.linalg.solve(population.whitening.T, centre),
        whitening=population.whitening @ turn,
        means=(means - centre) @ turn,
        shares=shares,
        variances=np.maximum(variances, 0),
        weights=np.vstack([np.linalg.solve(turn, weights[:-1]), square[-1] @ weights]),
    )
