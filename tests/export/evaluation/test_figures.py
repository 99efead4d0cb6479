import numpy as np
import pytest
from sklearn import metrics

from wearlet_export.evaluation.figures import class_rates, figures, interval
from wearlet_export.evaluation.scoring import Scored


def test_class_figures_are_scikit_learns_macro_averages():
    random = np.random.default_rng(0)
    truth = random.choice(3, 500, p=[0.7, 0.2, 0.1])
    chances = random.dirichlet([1, 1, 1], 500) * 0.75 + 0.25 * np.eye(3)[truth]
    guess, names = chances.argmax(axis=1), np.array(["a", "b", "c"], object)
    status = np.full(500, "ok")
    scored = Scored(names[truth], names[guess], chances.max(axis=1), status, chances, tuple(names))
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, guess),
        "macro_f1": metrics.f1_score(truth, guess, average="macro"),
        "auc": metrics.roc_auc_score(truth, chances, multi_class="ovr"),
    }
    found = figures(scored)
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_a_wearer_who_shows_one_class_has_no_specificity():
    truth, guess = np.array(["a"] * 4, object), np.array(["a", "a", "a", "b"], object)
    scored = Scored(truth, guess, np.ones(4), np.full(4, "ok"), np.ones((4, 1)), ("a",))
    expected = {"windows": 4, "sensitivity": 0.75, "specificity": None, "f1": 6 / 7, "auc": None}
    assert class_rates(scored, "a") == pytest.approx(expected | {"delivered": 0.75})


def test_an_unsure_decision_is_neither_delivered_nor_misled():
    truth, guess = np.array(list("aaaa"), object), np.array(list("aabb"), object)
    status = np.array(["ok", "unsure", "ok", "unsure"])
    found = figures(Scored(truth, guess, np.ones(4), status, np.ones((4, 1)), ("a",)))
    assert (found["delivered"], found["misled"], found["accuracy"]) == (0.25, 0.25, 0.5)


def test_bad_signal_adds_nothing_to_a_values_error():
    truth, guess = np.array([0.0, 10, 20]), np.array([3, 6, np.nan])
    status = np.array(["ok", "ok", "bad_signal"])
    found = figures(Scored(truth, guess, np.ones(3), status, np.empty((3, 0)), ()))
    assert (found["mae"], found["rmse"]) == pytest.approx((3.5, 12.5**0.5))


def test_an_interval_is_students_and_stops_at_its_ceiling():
    expected = {"mean": 0.8, "low": 0.5516, "high": 1}
    assert interval([0.7, 0.8, 0.9], 1) == pytest.approx(expected, abs=1e-4)
