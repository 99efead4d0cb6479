"""Learning from signal without labels, from a file and while serving."""

import dataclasses
import json

import numpy as np
import pytest

import wearlet
from tests.helpers import everyday_clips, wait_until, write_csv
from tests.rigs.serving import history, serving
from wearlet.demo_data import MODEL
from wearlet_export.data.augmentations import rotation_matrices


@pytest.fixture(scope="module")
def slipped(exercises):
    """The exercises, with the watch turned some way round the wrist."""
    (rotation,) = rotation_matrices(np.array([[0.7, 0, 0]]))
    both = np.kron(np.eye(2), rotation).astype(np.float32)
    return {name: values @ both for name, values in exercises.items()}


def with_gain(model, gain):
    population = model.runtime.population
    tuning = dataclasses.replace(population.tuning, learning_gain=gain)
    return model.runtime.bundle.with_population(dataclasses.replace(population, tuning=tuning), 1)


@pytest.fixture
def learning(model):
    return wearlet.Model(with_gain(model, 0.2))


def first_halves(signals):
    return np.concatenate([values[: len(values) // 2] for values in signals.values()])


def delivered(model, signals, wearer):
    shares = []
    for name, values in signals.items():
        decisions = model.decide(values[len(values) // 2 :], wearer)
        shares.append(np.mean((decisions.label == name) & (decisions.status == "ok")))
    return np.mean(shares)


def component_count(model, wearer="ann"):
    return len(model.head(wearer).parameters.owners)


def test_it_makes_up_for_a_slipped_sensor_on_top_of_takes(learning, exercises, slipped, takes):
    learning.calibrate(takes(exercises), "ann")
    before = delivered(learning, slipped, "ann")
    assert learning.adapt(wearlet.Arrays(first_halves(slipped)), "ann").adopted
    assert delivered(learning, slipped, "ann") > before + 0.01


@pytest.mark.parametrize("heard", ["one class", "a table top", "other movement"])
def test_hearing_too_little_of_the_classes_changes_nothing(learning, exercises, takes, heard):
    noise = np.random.default_rng(0).normal(0, 0.003, (5000, 6))
    signals = {
        "one class": np.tile(exercises["abduction"], (5, 1)),
        "a table top": noise + np.array([0, 0, 1, 0, 0, 0]),
        "other movement": np.concatenate(list(everyday_clips().values())),
    }
    learning.calibrate(takes(exercises), "ann")
    before = learning.head("ann").parameters.own_weights
    assert not learning.adapt(wearlet.Arrays(signals[heard]), "ann").adopted
    np.testing.assert_array_equal(learning.head("ann").parameters.own_weights, before)


def test_a_file_for_each_class_adds_up(learning, exercises):
    results = [learning.adapt(wearlet.Arrays(values), "ann") for values in exercises.values()]
    assert (results[0].adopted, results[-1].adopted) == (False, True)
    assert "upright_row" in results[0].record_next


def test_it_is_not_applied_where_it_did_harm_in_training(model, exercises, takes):
    result = wearlet.Model(with_gain(model, -0.2)).adapt(takes(exercises), "ann")
    assert "did harm" in result.reason
    assert wearlet.Wearers().show("ann") == []


def test_the_command_learns_and_undo_takes_it_back(learning, slipped, cli, tmp_path):
    learning.runtime.bundle.save(tmp_path / "m.wearlet")
    source = write_csv(tmp_path / "a.csv", first_halves(slipped))
    arguments = ["--source", source, "--wearer", "ann", "--unlabelled", "--json"]
    assert json.loads(cli("calibrate", tmp_path / "m.wearlet", *arguments).stdout)["adopted"]
    assert component_count(learning)
    assert "adaptation: signal" in cli("wearer", "undo", "ann").stdout
    assert not component_count(learning)


@pytest.fixture
def served(model, slipped, tmp_path):
    def serve(gain, *options):
        with_gain(model, gain).save(tmp_path / "m.wearlet")
        source = write_csv(tmp_path / "a.csv", np.tile(first_halves(slipped), (3, 1)))
        arguments = ["--source", f"sim:{source}", "--speed", 30, "--wearer", "ann", *options]
        return serving(tmp_path / "m.wearlet", *arguments)

    return serve


def test_serve_learns_by_itself_and_keeps_no_signal(served, learning, slipped, home):
    with served(0.2):
        wait_until(lambda: wearlet.Wearers().learnt_on("ann") and component_count(learning))
    assert delivered(learning, slipped, "ann") > delivered(learning, slipped, None)
    assert wearlet.Wearers().takes("ann") == history("ann", "signal") == []


@pytest.mark.parametrize(("gain", "options"), [(0.0, []), (0.2, ["--no-learn-on"])])
def test_serve_does_not_learn_without_a_gain_or_when_told_not_to(served, gain, options):
    def has_stored_twice():
        counts.add(len(history("ann")))
        return len(counts - {0}) > 1

    counts = set()
    with served(gain, *options):
        wait_until(has_stored_twice)
    assert wearlet.Wearers().learnt_on("ann") == []


@pytest.fixture
def has_heard(learning, exercises, slipped, takes):
    learning.calibrate(takes(exercises), "ann")
    learning.personaliser("ann").hear([learning.runtime.encoder.embed(first_halves(slipped))])
    assert component_count(learning) > len(exercises)


def test_unlearn_takes_back_what_was_heard_and_keeps_the_takes(has_heard, learning, cli):
    assert "Learning on" in cli("wearer", "show", "ann").stdout
    cli("wearer", "unlearn", "ann")
    assert component_count(learning) == len(learning.classes)


def test_what_was_heard_moves_with_an_export(has_heard, learning, tmp_path):
    wearlet.Wearers().export("ann", tmp_path / "ann.zip")
    wearlet.Wearers().import_(tmp_path / "ann.zip", "copy")
    assert component_count(learning, "copy") == component_count(learning)


def test_what_was_heard_means_nothing_to_another_encoder(has_heard):
    other = wearlet.load(MODEL.with_name("shoulder_from_two.wearlet"))
    assert component_count(other) == len(other.classes)


def test_a_new_calibration_starts_the_hearing_afresh(has_heard, learning, takes):
    learning.calibrate(takes(["pendulum"], start_s=9), "ann")
    assert wearlet.Wearers().learnt_on("ann") == []
