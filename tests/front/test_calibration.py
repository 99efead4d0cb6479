import json
import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

import wearlet
from tests.helpers import assert_same_decisions, push_in_pieces, quick, recall, write_csv
from wearlet.demo_data import MODEL
from wearlet_edge.wearers import store


def test_takes_of_some_classes_are_adopted_and_the_rest_are_asked_for(model, exercises, takes):
    names = list(exercises)
    result = model.calibrate(takes(names[:2]), "ann")
    assert result.adopted
    assert set(result.record_next) >= set(names[2:])


def test_takes_of_some_classes_cost_the_wearer_under_two_points(model, exercises, takes):
    model.calibrate(takes(list(exercises)[:2]), "ann")
    changes = [
        recall(model, exercises, name, "ann") - recall(model, exercises, name, None)
        for name in exercises
    ]
    assert np.mean(changes) > -0.02


def test_takes_in_two_sittings_give_the_same_head_as_in_one(model, exercises, takes):
    names = list(exercises)
    model.calibrate(takes(names[:2]), "ann")
    model.calibrate(takes(names[2:]), "ann")
    model.calibrate(takes(names), "bob")
    in_two, in_one = (model.head(name).parameters.own_weights for name in ("ann", "bob"))
    np.testing.assert_allclose(in_two, in_one, atol=1e-4)


def test_the_same_takes_twice_count_once(model, exercises, takes):
    model.calibrate(takes(exercises), "bob")
    assert "stored already" in model.calibrate(takes(exercises), "bob").reason
    assert len(wearlet.Wearers().show("bob")) == 1


def test_the_wearer_can_insist(model, exercises, takes):
    assert model.calibrate(takes({"pendulum": "abduction"}), "ann", insist=True).adopted
    assert recall(model, exercises, "pendulum", "ann", "abduction") > 0.8


def test_a_sensor_worn_another_way_round_is_calibrated_as_well_as_any(model, exercises, takes):
    turned = {name: values[:, [1, 2, 0, 4, 5, 3]] for name, values in exercises.items()}
    labels = np.repeat(list(turned), 450)
    result = model.calibrate(
        wearlet.Arrays(np.concatenate([v[:450] for v in turned.values()]), labels=labels), "ann"
    )
    assert (result.adopted, result.set_aside) == (True, [])
    before = np.mean([recall(model, turned, name, None) for name in turned])
    after = np.mean([recall(model, turned, name, "ann") for name in turned])
    model.calibrate(takes(exercises, 9), "bob")
    unturned = np.mean([recall(model, exercises, name, "bob") for name in exercises])
    assert before < 0.6 < unturned - 0.03 < after


def test_two_windows_a_class_are_adopted_as_unverified(model, exercises, takes):
    result = model.calibrate(takes(exercises, seconds=2.9), "ann")
    assert (result.adopted, result.verified) == (True, False)
    assert "unverified" in result.reason


@pytest.fixture(scope="module")
def bundle_without_rows(trained):
    return wearlet.export(trained)


@pytest.fixture
def model_without_rows(bundle_without_rows, takes, home):
    """A model that was not trained on the upright row, with Ann calibrated on its classes."""
    model = wearlet.Model(bundle_without_rows)
    model.calibrate(takes(model.classes), "ann")
    return model


def test_a_new_class_is_learnt_from_one_take(model_without_rows, exercises, takes):
    result = model_without_rows.calibrate(takes({"upright_row": "Row"}, 10), "ann")
    assert result.new_classes == ["Row"]
    assert recall(model_without_rows, exercises, "upright_row", "ann", "Row") > 0.9


def test_a_new_class_does_not_displace_the_old_ones(model_without_rows, exercises, takes):
    model_without_rows.calibrate(takes({"upright_row": "Row"}, 10), "ann")
    for name in model_without_rows.classes:
        assert recall(model_without_rows, exercises, name, "ann") > 0.8


@pytest.fixture
def corrected_stream(model, exercises, takes):
    """Ann's stream, just after she has renamed its last 10 s from trapezius extension to shrug."""
    model.calibrate(takes(exercises), "ann")
    stream = model.stream("ann")
    assert stream.push(exercises["trapezius_extension"][:800])[-1].label == "trapezius_extension"
    assert model.correct(stream, "ann", "shrug", 10).adopted
    return stream


def test_a_correction_changes_a_running_stream_at_once(corrected_stream, exercises):
    assert corrected_stream.push(exercises["trapezius_extension"][800:816])[-1].label == "shrug"


def test_a_correction_can_be_undone(corrected_stream, model, exercises):
    assert wearlet.Wearers().undo("ann")["takes"] == [{"label": "shrug", "seconds": 10}]
    assert recall(model, exercises, "trapezius_extension", "ann") > 0.9


def test_endless_corrections_stay_bounded(model, exercises, home):
    for start in range(70):
        model.calibrate(
            wearlet.Arrays(exercises["pendulum"][start : start + 200]),
            "ann",
            label="pendulum",
            insist=True,
        )
    assert len(wearlet.Wearers().show("ann")) == store.TAKES_PER_CLASS + store.UNDOABLE_CHANGES


def test_signal_like_the_calibration_is_not_called_drift(model, exercises, takes, caplog):
    model.calibrate(takes(exercises), "ann")
    values = np.concatenate(list(exercises.values()))
    list(model.run(wearlet.Arrays(values), "ann"))
    assert "drifted" not in caplog.text


def test_drift_from_the_calibration_is_noticed(model, exercises, takes, caplog):
    model.calibrate(takes(exercises), "ann")
    values = np.concatenate(list(exercises.values()))
    list(model.run(wearlet.Arrays(values[:, [1, 2, 0, 4, 5, 3]]), "ann"))
    assert "calibrate again" in caplog.text


def test_a_new_model_is_personalised_from_the_stored_signal(model, study, exercises, takes, home):
    model.calibrate(takes({"upright_row": "row"} | {"pendulum": "pendulum"}), "ann", insist=True)
    stored = (home / "wearlet.db").read_bytes()
    recipe = replace(quick(model.recipe), rate_hz=25.0, channels={f"acc_{a}": "g" for a in "xyz"})
    newer = wearlet.Model(wearlet.export(wearlet.train(recipe, study / "data", progress=False)))
    later = wearlet.Arrays(
        exercises["upright_row"][550:, :3], np.arange(len(exercises["upright_row"]) - 550) / 50
    )
    assert np.mean([d.label == "row" for d in newer.run(later, "ann")]) > 0.8
    assert (home / "wearlet.db").read_bytes() == stored


AWKWARD_NAME = "o'neil; DROP TABLE--"


@pytest.fixture
def two_wearers(model, exercises, takes):
    model.calibrate(takes(exercises), AWKWARD_NAME)
    model.calibrate(takes(["pendulum"], start_s=9), "bob")


@pytest.fixture
def exported(two_wearers, tmp_path):
    wearlet.Wearers().export(AWKWARD_NAME, tmp_path / "exported.zip")
    return tmp_path / "exported.zip"


@pytest.fixture
def imported_copy(exported):
    wearlet.Wearers().import_(exported, "copy")


def test_the_database_is_readable_only_by_its_owner(two_wearers, home):
    assert (home / "wearlet.db").stat().st_mode & 0o077 == 0


def test_an_exported_and_imported_wearer_gets_the_same_decisions(
    two_wearers, cli, model, exercises, tmp_path
):
    cli("wearer", "export", AWKWARD_NAME, "--out", tmp_path / "w.zip")
    cli("wearer", "import", tmp_path / "w.zip", "--as", "copy")
    values = exercises["abduction"]
    assert_same_decisions(
        push_in_pieces(model.stream("copy"), values, [16]), model.decide(values, AWKWARD_NAME)
    )


def test_an_import_does_not_overwrite_a_calibrated_wearer(exported, cli):
    assert "calibrated already" in cli("wearer", "import", exported, fails=True).stderr


def test_wearers_are_listed_by_name(imported_copy, cli):
    assert cli("wearer", "list").stdout.splitlines() == ["bob", "copy", AWKWARD_NAME]


def test_show_lists_a_wearers_takes(imported_copy, cli):
    assert "pendulum 8 s" in cli("wearer", "show", "copy").stdout


def test_undoing_the_only_calibration_leaves_the_populations_head(imported_copy, cli, model):
    cli("wearer", "undo", "copy")
    assert model.head("copy") is model.head()


def test_undo_says_when_there_is_nothing_left_to_undo(imported_copy, cli):
    wearlet.Wearers().undo("copy")
    assert "no calibration to undo" in cli("wearer", "undo", "copy", fails=True).stderr


def test_forgetting_a_wearer_leaves_no_trace_on_disk(imported_copy, cli, exercises, home):
    def traces():
        data = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
        return [AWKWARD_NAME.encode() in data, exercises["abduction"][100:110].tobytes() in data]

    wearlet.Wearers().undo("copy")  # an undone copy of the signal must not linger either
    assert traces() == [True, True]
    cli("wearer", "forget", AWKWARD_NAME)
    assert traces() == [False, False]


def test_forgetting_a_wearer_keeps_the_others(two_wearers):
    wearlet.Wearers().forget(AWKWARD_NAME)
    assert len(wearlet.Wearers().show("bob")) == 1


def test_a_failure_in_mid_change_leaves_nothing(model, exercises, takes, monkeypatch):
    model.calibrate(takes(["pendulum"]), "ann")
    monkeypatch.setattr(store.WearerStore, "cache_head", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.calibrate(takes(exercises), "ann")
    assert len(wearlet.Wearers().show("ann")) == 1


def test_a_newer_database_asks_for_an_upgrade(model, takes, home):
    model.calibrate(takes(["pendulum"]), "ann")
    connection = sqlite3.connect(home / "wearlet.db")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(wearlet.WearletError, match="Upgrade"):
        model.head("ann")


def test_a_damaged_database_is_left_alone(model, takes, home):
    model.calibrate(takes(["pendulum"]), "ann")
    (home / "wearlet.db").write_bytes(b"damaged" * 999)
    with pytest.raises(wearlet.WearletError, match="not a database"):
        model.calibrate(takes(["pendulum"]), "ann")
    assert (home / "wearlet.db").read_bytes() == b"damaged" * 999


@pytest.fixture
def swinging(exercises, tmp_path):
    return f"sim:{write_csv(tmp_path / 'a.csv', np.tile(exercises['pendulum'], (6, 1)))}"


def test_a_guided_take_can_be_redone(model, swinging):
    class Guide:
        def __init__(self):
            self.answers = iter([False, True])
            self.phases = []

        def ready(self, label):
            return label == "pendulum"

        def progress(self, label, phase, left_s):
            if self.phases[-1:] != [phase]:
                self.phases.append(phase)

        def satisfied(self, label):
            return next(self.answers)

    guide = Guide()
    result = model.calibrate_guided(wearlet.Source(swinging, speed=20), "ann", guide, seconds=6)
    assert guide.phases == ["countdown", "recording", "done"] * 2
    assert result.learnt_s == {"pendulum": 6}


def guided_arguments(source):
    options = ["--speed=8", "--wearer=ann", "--seconds=6", "--json"]
    return ["calibrate", str(MODEL), "--source", source, *options]


def interrupt_before_second_take(source, stop):
    """Send a guided calibration a signal once its first take is done, and return its output."""
    arguments = [*guided_arguments(source), "--classes", "pendulum,abduction"]
    with subprocess.Popen(
        [sys.executable, "-m", "wearlet", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert any("Next: abduction" in line for line in process.stderr)
        process.send_signal(stop)
        return process.stdout.read()


def test_ctrl_c_learns_the_finished_takes(swinging):
    output = interrupt_before_second_take(swinging, signal.SIGINT)
    assert json.loads(output)["learnt_s"] == {"pendulum": 6}


def test_a_killed_calibration_resumes_with_its_finished_takes(cli, swinging):
    interrupt_before_second_take(swinging, signal.SIGKILL)
    resumed = cli(*guided_arguments(swinging), "--classes", "pendulum")
    assert "Next:" not in resumed.stderr
    assert json.loads(resumed.stdout)["learnt_s"] == {"pendulum": 6}
