"""Movement that is none of the classes is unsure."""

import json

import numpy as np
import pytest

import wearlet
from tests.helpers import everyday_clips, quick, write_csv
from wearlet.demo_data import MODEL
from wearlet_export.data.loading import load_dataset


def ok_share(model, signals, wearer=None):
    return np.mean([np.mean(model.decide(values, wearer).status == "ok") for values in signals])


@pytest.mark.parametrize("wearer", [None, "ann"])
def test_everyday_movement_is_rarely_taken_for_exercise(model, exercises, takes, wearer):
    model.calibrate(takes(exercises), "ann")
    assert ok_share(model, everyday_clips().values(), wearer) < 0.02


def test_a_wearer_can_mark_a_movement_as_none_of_these(model, exercises, takes, cli, tmp_path):
    model.calibrate(takes(["upright_row", "abduction"]), "ann")
    swinging = exercises["pendulum"]
    source = write_csv(tmp_path / "a.csv", swinging[:600])
    done = cli("calibrate", MODEL, "--source", source, "--wearer", "ann", "--other", "--json")
    assert json.loads(done.stdout)["adopted"]
    assert ok_share(model, [swinging[600:]], "ann") < 0.2
    assert ok_share(model, [exercises["upright_row"], exercises["abduction"]], "ann") > 0.9


def test_marking_can_be_undone(model, exercises):
    model.mark_as_other(wearlet.Arrays(exercises["pendulum"]), "ann")
    wearlet.Wearers().undo("ann")
    assert ok_share(model, [exercises["pendulum"]], "ann") > 0.9


def test_marking_never_costs_a_class_its_own_take(model, exercises, takes):
    model.calibrate(takes(["pendulum"]), "ann")
    assert not model.mark_as_other(takes(["pendulum"]), "ann").adopted


def test_a_running_stream_takes_up_none_of_these_at_once(model, exercises):
    stream = model.stream()
    assert stream.push(exercises["pendulum"][:800])[-1].status == "ok"
    model.correct(stream, "ann", None)
    assert stream.push(exercises["pendulum"][800:816])[-1].status == "unsure"


def test_other_and_a_label_contradict_each_other(cli, tmp_path):
    arguments = ["--source", tmp_path, "--wearer", "ann", "--other", "--label", "pendulum"]
    assert "neither" in cli("calibrate", MODEL, *arguments, fails=True).stderr


@pytest.fixture(scope="module")
def dataset(study):
    return load_dataset(study / "data", quick(wearlet.load_recipe("shoulder")))


def test_a_background_of_ones_own_is_unsure(dataset, exercises, tmp_path):
    rows = exercises["upright_row"]
    write_csv(tmp_path / "background" / "rows.csv", rows[:700])
    start = wearlet.StartFrom(background=tmp_path / "background")
    run = wearlet.train(dataset.recipe, dataset, start=start, progress=False)
    model = wearlet.Model(wearlet.export(run))
    assert ok_share(model, [rows[700:]]) < 0.1
    assert ok_share(model, [exercises[name] for name in model.classes]) > 0.9


def test_walking_is_a_class_for_some(study, tmp_path):
    walking = everyday_clips()["walking"]
    for number in range(3):
        folder = tmp_path / f"p{number + 1}"
        write_csv(folder / "walk.csv", walking[350 * number :][:350], label="walking")
        source = study / "data" / folder.name / "left_pendulum.csv"
        (folder / "pendulum.csv").write_bytes(source.read_bytes())
    recipe = quick(wearlet.load_recipe("shoulder"), background=True)
    model = wearlet.Model(wearlet.export(wearlet.train(recipe, tmp_path, progress=False)))
    head, windows = model.head(), model.runtime.encoder.embed(walking[1050:])
    assert len(head.parameters.background)
    assert (head.place(windows).otherness <= 1).all()


def test_the_packaged_background_can_be_turned_off(trained):
    assert not trained.record.recipe.training.everyday_background
    assert not len(trained.populations[0].background)
