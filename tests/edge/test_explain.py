import json

import numpy as np
import pytest

import wearlet
from wearlet.demo_data import MODEL
from wearlet_edge.files import table


def log_odds(model, values, label):
    chance = float(model.decide(values).probabilities[-1, model.classes.index(label)])
    return np.log(chance / (1 - chance + 1e-9))


@pytest.fixture
def cases(model, exercises):
    return [
        model.explain(wearlet.Arrays(v), time_s=t)
        for v in exercises.values()
        for t in (3, 8, 12, 16)
    ]


def test_the_map_sums_to_the_score_of_the_decision_that_was_made(model, cases):
    for case in cases:
        decisions = model.decide(case.signal)
        assert case.moments.sum() == pytest.approx(case.score, abs=1e-2)
        assert (case.decision.label, case.decision.confidence) == (
            decisions.label[-1],
            pytest.approx(decisions.confidence[-1], abs=1e-3),
        )


def test_removing_the_top_moments_hurts_more_than_removing_others(model, cases):
    random, top, chance = np.random.default_rng(0), [], []
    for case in cases:
        length = len(case.signal) // 4
        best = np.convolve(case.moments, np.ones(length), "valid").argmax()
        for results, starts in ((top, [best]), (chance, random.integers(0, 3 * length, 5))):
            for start in starts:
                changed = case.signal.copy()
                changed[start : start + length] = case.signal.mean(axis=0)
                results.append(log_odds(model, changed, case.decision.label))
    assert np.mean(top) < np.mean(chance) - 0.3


def test_removing_the_top_channel_hurts_more_than_removing_others(model, cases):
    top, chance = [], []
    for case in cases:
        # Played backwards, where the explanation itself blanks with zero.
        changed = [np.where(np.arange(6) == c, case.signal[::-1], case.signal) for c in range(6)]
        odds = [log_odds(model, values, case.decision.label) for values in changed]
        top.append(odds[np.argmax(list(case.channels.values()))])
        chance.append(np.mean(odds))
    assert np.mean(top) < np.mean(chance) - 0.3


def test_a_still_sensors_moments_all_count_alike(model):
    still = np.random.default_rng(0).normal([0, 1, 0, 0, 0, 0], 0.002, (500, 6))
    explanation = model.explain(wearlet.Arrays(still))
    assert np.ptp(explanation.strength) < 0.1 * abs(explanation.score)


@pytest.mark.parametrize("start", [0, 70, 140])
def test_the_strength_finds_a_planted_event(model, exercises, start):
    values = exercises["trapezius_extension"][600:1100]
    length = len(model.explain(wearlet.Arrays(values)).signal)
    values = values[:length]
    planted = np.random.default_rng(0).normal(values.mean(axis=0), 0.002, values.shape)
    planted[start : start + 100] = values[start : start + 100]
    model.calibrate(
        wearlet.Arrays(exercises["trapezius_extension"], labels="lift"), "ann", insist=True
    )
    explanation = model.explain(wearlet.Arrays(planted), "ann")
    assert start <= explanation.strength.argmax() <= start + 100


def test_the_command_names_the_nearest_example(cli, model, session_files):
    first, later = session_files
    model.calibrate(first, "ann")
    arguments = "explain", MODEL, "--source", later, "--wearer", "ann", "--at"
    found = json.loads(cli(*arguments, 10, "--json").stdout)
    assert found["decision"]["label"] == found["nearest"]["label"] == "pendulum"
    assert set(found["importance"]) == set(model.classes)
    assert "Nearest calibration example: pendulum" in cli(*arguments, 10).stdout
    assert "no signal for a decision" in cli(*arguments, 1e6, fails=True).stderr


@pytest.mark.parametrize("piece_rows", [7, 500])
def test_the_size_of_a_recordings_pieces_changes_no_explanation(
    model, exercises, monkeypatch, piece_rows
):
    values = np.concatenate([own[:700] for own in exercises.values()])
    values[1000:1020] = np.nan
    values[2000:2300] = 1
    source, times_s = wearlet.Arrays(values), [None, 10, 23.3, 48.5]
    whole = [model.explainer(source, time_s=time_s) for time_s in times_s]
    monkeypatch.setattr(table, "PIECE_ROWS", piece_rows)
    for time_s, expected in zip(times_s, whole, strict=True):
        explainer = model.explainer(source, time_s=time_s)
        explanation = explainer.explanation()
        np.testing.assert_array_equal(explanation.signal, expected.explanation().signal)
        assert explanation.score == pytest.approx(expected.explanation().score, abs=1e-3)
    for label, shares in expected.channel_importance().items():
        assert explainer.channel_importance()[label] == pytest.approx(shares, abs=2e-3)
