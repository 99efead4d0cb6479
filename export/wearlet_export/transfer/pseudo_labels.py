"""Label an unlabelled wearer of a study, who can be taken to have done every class.

A gateway cannot assume that, so it learns on more cautiously, in `wearlet_calibrate.learning`.
"""

import math
from collections.abc import Sequence

import numpy as np

from wearlet_calibrate.geometry import Floats, softmax, squared_distances, with_one
from wearlet_calibrate.population import Population

MAX_WINDOWS = 1500
ROUNDS = 5
BALANCING_ROUNDS = 20
ALIGN_SHARPNESS = 3.0
BALANCE_SHARPNESS = 6.0
# Balancing assumes that every class occurs; with less than this of an even share, one may not.
PRESENT_SHARE_OF_EVEN = 0.25
# How much the population weighs against the wearer in the least squares.
POPULATION_WEIGHT = 0.5


def _neighbourhoods(population: Population, stretches: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Return whitened windows, and each one averaged with those around it in time."""
    reach = population.tuning.overlap + 1
    windows, averaged = [], []
    for stretch in stretches:
        whitened = population.whiten(stretch)
        totals = np.cumsum(np.vstack([np.zeros_like(whitened[:1]), whitened]), axis=0)
        index = np.arange(len(whitened))
        start = np.maximum(index - reach, 0)
        end = np.minimum(index + reach + 1, len(whitened))
        windows.append(whitened)
        averaged.append((totals[end] - totals[start]) / (end - start)[:, None])
    step = math.ceil(sum(map(len, windows)) / MAX_WINDOWS)
    return np.concatenate(windows)[::step], np.concatenate(averaged)[::step]


def _rarity(points: Floats, classes: int) -> Floats:
    """Weigh windows by how few are like them, so that an hour's sitting counts like a minute's."""
    distances = squared_distances(points, points)
    bandwidth = np.quantile(distances[::7], 0.5 / classes) + 1e-6
    rarity = 1 / np.exp(-distances / bandwidth).sum(axis=1)
    return np.asarray(rarity / rarity.sum())


def adapted_weights(population: Population, stretches: Sequence[Floats]) -> Floats:
    """Return a wearer's weights as [size + 1, class], in whitened space.

    Each of `stretches` is [window, embedding] in order of time. First the shift that all classes
    have in common is removed. Then the signal is labelled so that each class gets an equal part of
    its variety, and those labels are learnt: plain self-training only repeats its errors.
    """
    windows, averaged = _neighbourhoods(population, stretches)
    classes = len(population.classes)
    weight = _rarity(averaged, classes)
    shift = np.zeros(windows.shape[1])
    for _ in range(ROUNDS):
        scores = with_one(averaged - shift) @ population.weights
        mass = softmax(scores * ALIGN_SHARPNESS) * weight[:, None]
        totals = mass.sum(axis=0)[:, None]
        moves = mass.T @ windows / (totals + 1e-12) - population.means
        shift = (moves * totals / (totals + 0.1 / classes)).mean(axis=0)
    weights = population.weights.copy()
    weights[-1] -= shift @ weights[:-1]
    inputs, context = with_one(windows), with_one(averaged)
    shares = weight @ softmax(context @ weights * 2 * BALANCE_SHARPNESS)
    if shares.min() * classes > PRESENT_SHARE_OF_EVEN:
        weighted = inputs.T * weight
        moments = weighted @ inputs + POPULATION_WEIGHT * population.moments
        step = np.linalg.solve(moments + np.eye(len(moments)), weighted)
        start = weights
        for _ in range(ROUNDS):
            labels = softmax(context @ weights * BALANCE_SHARPNESS)
            for _ in range(BALANCING_ROUNDS):
                labels = labels / (weight @ labels + 1e-12)
                labels /= labels.sum(axis=1, keepdims=True)
            weights = start + step @ (labels - inputs @ start)
    return weights
