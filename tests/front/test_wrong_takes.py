"""Wrong takes are caught, can be redone, and can be removed."""

import dataclasses
import json

import numpy as np
import pytest

import wearlet
from tests.helpers import everyday_clips, recall
from wearlet.demo_data import MODEL

RANDOM = np.random.default_rng(0)
WRONG_MOVEMENTS = {
    "flat": lambda x: 0 * x + x[0],
    "shaken": lambda x: x + RANDOM.normal(0, 1, x.shape) * [0.7, 0.7, 0.7, 8, 8, 8],
    "still": lambda x: x.mean(axis=0) * [1, 1, 1, 0, 0, 0] + RANDOM.normal(0, 0.01, x.shape),
    "waving": lambda x: x[0] + np.sin(np.arange(len(x)) / 4)[:, None] * [0, 0.8, 0, 0, 0, 4],
    "typing": lambda x: everyday_clips()["typing"][: len(x)],
}


def labels_of(takes):
    return [take.label for take in takes]


def test_right_takes_are_not_questioned(model, exercises, takes):
    assert model.calibrate(takes(exercises), "ann").set_aside == []


@pytest.mark.parametrize("movement", WRONG_MOVEMENTS)
def test_a_take_of_no_exercise_is_set_aside(model, exercises, takes, movement):
    arrays = takes(exercises)
    arrays.values[:400] = WRONG_MOVEMENTS[movement](arrays.values[:400])
    result = model.calibrate(arrays, "ann")
    assert (result.adopted, labels_of(result.set_aside)) == (True, ["pendulum"])


def test_holding_still_for_every_prompt_teaches_nothing(model, exercises, takes):
    arrays = takes(exercises)
    arrays.values[:] = WRONG_MOVEMENTS["still"](arrays.values)
    assert not model.calibrate(arrays, "ann").adopted


@pytest.mark.parametrize("others", [[], ["abduction", "upright_row"], ["trapezius_extension"]])
def test_a_take_under_a_wrong_name_is_named_and_set_aside(model, exercises, takes, others):
    given = {"pendulum": "external_rotation"} | {name: name for name in others}
    result = model.calibrate(takes(given), "ann")
    assert labels_of(result.set_aside) == ["external_rotation"]
    assert "looks like 'pendulum'" in str(result)
    assert result.adopted == bool(others)


def test_a_repeat_of_another_classes_take_is_set_aside(model, takes):
    model.calibrate(takes(["upright_row"]), "ann")
    result = model.calibrate(takes({"upright_row": "abduction"}, start_s=9), "ann")
    assert "same as the take of 'upright_row'" in result.set_aside[0].reason


@pytest.mark.parametrize("step", [1, -1, 3])
def test_takes_under_each_others_names_are_not_adopted(model, exercises, takes, step):
    shifted = dict(zip(exercises, np.roll(list(exercises), step).tolist(), strict=True))
    assert not model.calibrate(takes(shifted), "ann").adopted


@pytest.mark.parametrize("shown", [[], ["pendulum"]], ids=["alone", "after its own take"])
def test_a_known_movement_under_a_new_name_takes_nothing_over(model, exercises, takes, shown):
    if shown:
        model.calibrate(takes(shown, start_s=9), "ann")
    assert not model.calibrate(takes({"pendulum": "swing"}), "ann").adopted
    assert recall(model, exercises, "pendulum", "ann") == 1


def test_everyday_movement_can_be_taught_as_a_new_class(model):
    jogging = everyday_clips()["jogging"]
    assert model.calibrate(wearlet.Arrays(jogging[:500]), "ann", label="jog").adopted
    decisions = model.decide(jogging[500:], "ann")
    assert np.mean((decisions.label == "jog") & (decisions.status == "ok")) > 0.8


@pytest.mark.parametrize("engine", ["onnxruntime-float", "litert-int8"])
@pytest.mark.parametrize("spike", [1e3, 1e10, 1e30])
def test_one_absurd_sample_in_a_correction_costs_no_class(exercises, takes, engine, spike):
    model = wearlet.load(MODEL, engine)
    model.calibrate(takes(exercises), "ann")
    before = np.mean([recall(model, exercises, name, "ann") for name in exercises])
    values = exercises["pendulum"][:500].copy()
    values[250, 1] = spike
    model.personaliser("ann").correct(values, "pendulum")
    assert np.mean([recall(model, exercises, name, "ann") for name in exercises]) > before - 0.01


@pytest.fixture
def mistaught(model, exercises, takes):
    """Ann insisted that a pendulum was abduction, beside a right take of the upright row."""
    model.calibrate(takes(["upright_row"]), "ann")
    model.calibrate(takes({"pendulum": "abduction"}), "ann", insist=True)
    assert recall(model, exercises, "pendulum", "ann") < 0.2


def test_redoing_a_class_replaces_its_wrong_take(mistaught, model, exercises, takes):
    result = model.calibrate(takes(["abduction"]), "ann")
    assert labels_of(result.replaced) == ["abduction"]
    assert recall(model, exercises, "pendulum", "ann") == 1


def test_undoing_the_redo_brings_the_replaced_take_back(mistaught, model, exercises, takes):
    model.calibrate(takes(["abduction"]), "ann")
    wearlet.Wearers().undo("ann")
    assert recall(model, exercises, "pendulum", "ann") < 0.2


def test_a_replaced_take_stays_replaced_on_another_gateway(mistaught, model, takes, tmp_path):
    model.calibrate(takes(["abduction"]), "ann")
    wearlet.Wearers().export("ann", tmp_path / "ann.zip")
    wearlet.Wearers().import_(tmp_path / "ann.zip", "copy")
    assert [take["in_use"] for take in wearlet.Wearers().takes("copy")] == [True, False, True]


def test_redoing_a_wearers_own_class_replaces_a_take_of_something_else(model):
    clips = everyday_clips()
    model.calibrate(wearlet.Arrays(clips["jogging"][:500]), "ann", label="teeth")
    result = model.calibrate(wearlet.Arrays(clips["teeth"][:500]), "ann", label="teeth")
    assert labels_of(result.replaced) == ["teeth"]


def test_one_take_can_be_listed_and_removed(mistaught, cli, model, exercises):
    right, wrong = json.loads(cli("wearer", "takes", "ann", "--json").stdout)
    assert wrong["id"] in cli("wearer", "takes", "ann").stdout
    assert "Removed 8 s of abduction" in cli("wearer", "remove-take", "ann", wrong["id"]).stdout
    assert wearlet.Wearers().takes("ann") == [right]
    assert recall(model, exercises, "pendulum", "ann") == 1


def test_a_take_can_only_be_removed_from_its_own_wearer(mistaught, model, takes):
    model.calibrate(takes(["pendulum"]), "bob")
    with pytest.raises(wearlet.WearletError, match="has no take"):
        wearlet.Wearers().remove_take("bob", wearlet.Wearers().takes("ann")[0]["id"])


def test_a_removed_take_leaves_none_of_its_signal(mistaught, exercises, home):
    sample = exercises["pendulum"][100:110].tobytes()
    assert sample in (home / "wearlet.db").read_bytes()
    wearlet.Wearers().remove_take("ann", wearlet.Wearers().takes("ann")[-1]["id"])
    assert sample not in (home / "wearlet.db").read_bytes()


@pytest.fixture
def renamed_model(model, exercises, takes):
    """An update of the model, after Ann has calibrated, in which the pendulum is called swing."""
    model.calibrate(takes(exercises), "ann")
    classes = tuple("swing" if name == "pendulum" else name for name in model.classes)
    population = dataclasses.replace(model.runtime.population, classes=classes)
    return wearlet.Model(model.runtime.bundle.with_population(population, 1))


def test_a_class_that_an_update_renames_does_not_come_back(renamed_model, exercises, caplog):
    assert recall(renamed_model, exercises, "pendulum", "ann", "swing") > 0.9
    assert "pendulum" not in renamed_model.head("ann").classes
    assert "no class 'pendulum'" in caplog.text


def test_a_dropped_class_can_be_made_the_wearers_own(renamed_model, takes):
    renamed_model.calibrate(takes(["pendulum"], start_s=9), "ann", insist=True)
    assert "pendulum" in renamed_model.head("ann").classes
