"""A head for single events counts each class by its evidence."""

from dataclasses import replace

import numpy as np
import pytest

from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.population import Population, Tuning
from wearlet_calibrate.takes import Take

LEARNT, INTERVAL, IRREGULARITY = 0, 4, 5
TUNING = Tuning(
    unshown_confidences={"early": 2.0},
    shown_confidences={"early": 0.6},
    irregular_confidences={"early": 2.0},
    unproven_classes=("early",),
)


def beats(count, shifts=(), seed=0):
    embeddings = np.random.default_rng(seed).normal(0, [1, 1, 1, 1, 0.3, 0.1], (count, 6))
    for index, shift in dict(shifts).items():
        embeddings[:, index] += shift
    return embeddings.astype(np.float32)


@pytest.fixture(scope="module")
def population():
    """It knows early beats only by what was learnt, and not by the interval beside that."""
    embeddings = np.concatenate([beats(500, {LEARNT: 5}), beats(2000, seed=1)])
    fitted = Population.fit(["early", "normal"], embeddings[:, :4], np.repeat([0, 1], [500, 2000]))
    side = replace(
        fitted,
        centre=np.zeros(2),
        whitening=np.eye(2),
        means=np.zeros((2, 2)),
        variances=np.ones(2),
        weights=np.zeros((3, 2)),
    )
    joined = fitted.beside(side)
    return replace(
        joined,
        weights=2 * joined.weights,
        side_size=2,
        irregularity_input=IRREGULARITY,
        tuning=TUNING,
    )


def shares(head, embeddings):
    """Return the shares that are called early, and surely so."""
    outcome = head.apply(embeddings)
    return np.mean(outcome.best == 0), np.mean((outcome.best == 0) & outcome.sure)


def head_with(population, early):
    return fit_head(
        population,
        [Take("normal", beats(300, seed=2)), *([Take("early", early)] if len(early) else [])],
    )


def test_many_examples_teach_what_only_a_side_feature_shows(population):
    head = head_with(population, beats(100, {INTERVAL: -2}))
    assert shares(head, beats(200, {INTERVAL: -2}, seed=3))[1] > 0.9
    assert shares(head, beats(2000, seed=4))[0] < 0.01


def test_one_example_that_looks_normal_makes_no_false_alarms(population):
    assert shares(head_with(population, beats(1, seed=5)), beats(2000, seed=4))[0] < 0.005


def test_before_calibration_an_unproven_class_is_unsure(population):
    called, sure = shares(population.head(), beats(200, {LEARNT: 5}))
    assert (called > 0.9, sure) == (True, 0)


def test_an_unproven_class_is_ruled_out_where_the_takes_have_none(population):
    assert shares(head_with(population, []), beats(200, {LEARNT: 4}))[0] < 0.1


def test_in_an_irregular_rhythm_even_a_shown_class_is_unsure(population):
    head = head_with(population, beats(20, {LEARNT: 5}))
    assert shares(head, beats(200, {LEARNT: 5}))[1] > 0.9
    assert shares(head, beats(200, {LEARNT: 5, IRREGULARITY: 2}))[1] == 0
