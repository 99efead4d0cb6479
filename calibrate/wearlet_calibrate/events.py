"""A wearer's head for single events, such as heartbeats, of which most classes are rare.

A take of a class that lasts is as good as any other. Here one class may have hundreds of examples and
another just one, so each must count by its evidence. The head is a logistic regression whose prior is
the population's: it moves only as far as the wearer's examples demand.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wearlet_calibrate.geometry import Floats, Indices, softmax, with_one
from wearlet_calibrate.head import Head, head_of
from wearlet_calibrate.mixture import with_new_classes
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take

# The prior's standard deviation for a weight on a learnt axis, and for one on a side feature.
LEARNT_SPREAD, SIDE_SPREAD = 0.2, 1.5
# An example counts for the inverse of its class's share to this power; an insisted one for more.
BALANCE, INSISTED_WEIGHT = 0.2, 10.0
# With so many examples, the wearer has shown a class.
SHOWN_EXAMPLES = 3
# In logits, against an unproven class of which the wearer's takes have no example.
UNPROVEN_PENALTY = 8.0
NEWTON_STEPS, SOLVER_STEPS, HALVINGS = 12, 25, 12


def fit_event_head(population: Population, takes: Sequence[Take]) -> Head:
    """Return the head for a wearer who has given some takes."""
    points = [population.whiten(take.embeddings) for take in takes]
    take_means = np.array([own.mean(axis=0) for own in points])
    population = with_new_classes(population, takes, take_means)
    classes, tuning, lengths = population.classes, population.tuning, [len(own) for own in points]
    owners = [classes.index(take.label) for take in takes]
    targets = np.repeat(owners, lengths)
    weights = (len(targets) / np.bincount(targets)[targets]) ** BALANCE
    weights *= np.repeat([INSISTED_WEIGHT if take.insisted else 1 for take in takes], lengths)
    prior = tuning.sharpness * population.weights
    fitted = prior + _change(population, np.concatenate(points), targets, weights, prior)

    shared, examples = population.head().parameters, Counter(targets.tolist())
    boosts, confidences = [], []
    for index, name in enumerate(classes):
        is_ruled_out = name in tuning.unproven_classes and not examples[index]
        boosts.append(tuning.boosts.get(name, 0.0) - UNPROVEN_PENALTY * is_ruled_out)
        is_shown = examples[index] >= SHOWN_EXAMPLES
        least = tuning.shown_confidences if is_shown else tuning.unshown_confidences
        confidences.append(least.get(name, 0.0))
    prototypes = np.concatenate([shared.prototypes, take_means], dtype=np.float32)
    parameters = replace(
        shared,
        weights=population.unwhitened(fitted),
        prototypes=prototypes,
        population_count=len(prototypes),
        reaches=np.concatenate([shared.reaches, shared.reaches[owners]]),
        boosts=tuple(boosts),
        class_confidences=tuple(confidences),
    )
    return head_of(parameters)


def _change(
    population: Population, points: Floats, targets: Indices, weights: Floats, prior: Floats
) -> Floats:
    """Return what is added to the prior's [size + 1, class] weights."""
    spreads = np.full(points.shape[1], LEARNT_SPREAD)
    spreads[-population.side_size :] = SIDE_SPREAD
    centre = points.mean(axis=0)
    inputs = with_one((points - centre) * spreads)
    solved = _most_probable(inputs, with_one(points) @ prior, targets, weights)
    slopes = solved[:-1] * spreads[:, None]
    return np.vstack([slopes, solved[-1] - centre @ slopes])


def _most_probable(inputs: Floats, offsets: Floats, targets: Indices, weights: Floats) -> Floats:
    """Fit a softmax regression with a unit Gaussian prior, by Newton's method."""
    wanted, rows = np.eye(offsets.shape[1])[targets], np.arange(len(targets))

    def loss(solved: Floats) -> float:
        chances = softmax(offsets + inputs @ solved)[rows, targets]
        return float((solved**2).sum() / 2 - weights @ np.log(chances + 1e-300))

    solved = np.zeros((inputs.shape[1], offsets.shape[1]))
    for _ in range(NEWTON_STEPS):
        chances = softmax(offsets + inputs @ solved)
        downhill = inputs.T @ (weights[:, None] * (wanted - chances)) - solved
        step, before = _newton_step(inputs, chances, weights, downhill), loss(solved)
        for _ in range(HALVINGS):
            if loss(solved + step) < before:
                solved += step
                break
            step /= 2
    return solved


def _newton_step(inputs: Floats, chances: Floats, weights: Floats, downhill: Floats) -> Floats:
    """Divide by the curvature with conjugate gradients, which never need it as a matrix."""
    step, residual, direction = np.zeros_like(downhill), downhill, downhill
    for _ in range(SOLVER_STEPS):
        size = float((residual**2).sum())
        if size < 1e-12:
            break
        change = inputs @ direction
        change = chances * (change - (chances * change).sum(axis=1, keepdims=True))
        curved = inputs.T @ (weights[:, None] * change) + direction
        length = size / float((direction * curved).sum())
        step, residual = step + length * direction, residual - length * curved
        direction = residual + float((residual**2).sum()) / size * direction
    return step
