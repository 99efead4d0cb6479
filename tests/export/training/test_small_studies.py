"""Studies of one or two people, and how a taught model grows into a trained one."""

import json
import shutil

import numpy as np
import pytest

import wearlet
from tests.helpers import assert_same_decisions, push_in_pieces, write_csv
from wearlet_export.data.loading import load_dataset
from wearlet_export.data.one_wearer import in_parts
from wearlet_export.training.supervised import _best_strategy

CLASSES = ["abduction", "internal_rotation", "pendulum"]


@pytest.fixture(scope="module")
def alone(study, tmp_path_factory):
    """One person, with a recording of each class for each arm."""
    folder = tmp_path_factory.mktemp("alone")
    shutil.copytree(study / "data" / "p1", folder / "data" / "ann")
    return folder


@pytest.fixture(scope="module")
def trained_alone(cli, study, alone):
    printed = cli("train", study / "recipe.toml", "--data", alone / "data", "--out", alone / "run")
    cli("export", alone / "run", "--out", alone / "m.wearlet")
    return printed.stdout, alone / "m.wearlet"


def test_training_on_one_person_says_what_that_proves(trained_alone):
    assert "On held-out recordings" in trained_alone[0]
    assert "prove nothing about anyone else" in trained_alone[0]


def test_a_model_of_one_person_knows_that_person(trained_alone, alone):
    model = wearlet.load(trained_alone[1])
    assert model.runtime.manifest.wearer_count == 1
    for path in (alone / "data" / "ann").iterdir():
        assert np.mean([own.label in path.name for own in model.run(path)]) > 0.9


def test_with_fixed_features_the_size_of_the_pieces_changes_no_decision(trained_alone, exercises):
    model, values = wearlet.load(trained_alone[1]), exercises["pendulum"][:900]
    assert model.runtime.manifest.features_size > 0
    assert_same_decisions(push_in_pieces(model.stream(), values, [1, 7, 200]), model.decide(values))


def test_a_model_with_fixed_features_is_calibrated_and_explained(trained_alone, exercises):
    model = wearlet.load(trained_alone[1])
    for label in CLASSES:
        model.calibrate(wearlet.Arrays(exercises[label][:500], labels=label), "bo", insist=True)
    explanation = model.explain(wearlet.Arrays(exercises["abduction"][550:900]), "bo")
    assert explanation.decision.label == explanation.nearest.label == "abduction"


def test_a_run_with_fixed_features_can_be_ranked_as_a_source(trained_alone, alone, study):
    (ranked,) = wearlet.rank(study / "recipe.toml", study / "data", [alone / "run"])
    assert ranked.leep > np.log(1 / 3)


def test_a_larger_study_gets_no_fixed_features(trained):
    assert trained.record.features_size == 0


def test_evaluating_one_person_holds_whole_recordings_out(cli, study, alone):
    done = cli(
        "evaluate", study / "recipe.toml", "--data", alone / "data", "--out", alone / "report"
    )
    report = json.loads((alone / "report" / "report.json").read_text())
    first, second = (set(row["split"]["scored_on"]) for row in report["wearers"].values())
    assert (len(first), len(second), first & second) == (3, 3, set())
    for text in (done.stdout, (alone / "report" / "report.html").read_text()):
        assert "prove nothing about anyone else" in text


@pytest.mark.parametrize("recording_counts", [(1, 1), (1, 4), (2, 3), (3, 5)])
def test_every_part_has_every_class_and_no_sample_is_in_two(exercises, tmp_path, recording_counts):
    for label, count in zip(CLASSES, recording_counts, strict=False):
        for number, values in enumerate(np.split(exercises[label][:900], count)):
            write_csv(tmp_path / "ann" / f"{label}{number}.csv", values, label=label)
    parts = in_parts(load_dataset(tmp_path, wearlet.load_recipe("shoulder")), "ann", 3)
    for name in parts.wearers:
        assert {label for own in parts.only([name]).segments() for label in own.names} == {
            *CLASSES[:2]
        }
    assert sum(len(segment.values) for segment in parts.segments()) == 1800


@pytest.mark.parametrize(
    ("transfer_error", "chosen"), [(0.25, "scratch"), (0.19, "scratch"), (0.15, "all")]
)
def test_a_source_is_used_only_where_it_clearly_helps(transfer_error, chosen):
    assert _best_strategy({"all": transfer_error, "scratch": 0.2}) == chosen


@pytest.fixture
def taught(exercises, tmp_path):
    model = wearlet.Model(wearlet.new("movement", tmp_path / "new.wearlet"))
    for label in CLASSES:
        model.calibrate(wearlet.Arrays(exercises[label][:500], labels=f"=../{label}"), "../ann")
    return model


def test_a_taught_model_grows_into_a_trained_one(cli, taught, study, exercises, tmp_path):
    cli("wearer", "write-study", "../ann", "--out", tmp_path / "study")
    assert [path.name for path in (tmp_path / "study").iterdir()] == ["ann"]
    run = wearlet.train(study / "recipe.toml", tmp_path / "study", progress=False)
    model = wearlet.Model(wearlet.export(run))
    for label in CLASSES:
        assert np.mean(model.decide(exercises[label][550:]).label == f"=../{label}") > 0.9


def test_a_wearers_folder_in_a_study_is_never_overwritten(taught, tmp_path):
    wearlet.Wearers().write_study("../ann", tmp_path)
    with pytest.raises(wearlet.WearletError, match="exists"):
        wearlet.Wearers().write_study("../ann", tmp_path)


def test_takes_for_several_models_need_a_choice(taught, model, exercises, tmp_path):
    model.calibrate(wearlet.Arrays(exercises["pendulum"][:500], labels="pendulum"), "../ann")
    with pytest.raises(wearlet.WearletError, match="movement, shoulder"):
        wearlet.Wearers().write_study("../ann", tmp_path)
    assert len(list(wearlet.Wearers().write_study("../ann", tmp_path, "shoulder").iterdir())) == 1
