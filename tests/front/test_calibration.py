import json
import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace

import wearlet
from tests.helpers import assert_same_decisions, push_in_pieces, quick, write_csv
from wearlet.demo_data import MODEL
from wearlet_edge.wearers import store


@pytest.fixture
def takes(exercises):
    def arrays(names, seconds=8, start_s=0):
        """`names` gives the label for each exercise, or lists exercises."""
        names = (
            {name: name for name in names}
            if names is exercises or not isinstance(names, dict)
            else names
        )
        count, start = round(50 * seconds), 50 * start_s
        time_s = (np.arange(len(names))[:, None] * 100 + np.arange(count) / 50).ravel()
        values = np.concatenate([exercises[name][start : start + count] for name in names])
        return wearlet.Arrays(values, time_s, np.repeat(list(names.values()), count))

    return arrays


def recall(model, exercises, name, wearer, label=None):
    return np.mean(model.decide(exercises[name][550:], wearer).label == (label or name))


def test_takes_add_up_and_the_same_takes_give_the_same_head(model, exercises, takes):
    names = list(exercises)
    first = model.calibrate(takes(names[:2]), "ann")
    assert first.adopted
    assert set(first.record_next) >= set(names[2:])
    assert (
        min(
            recall(model, exercises, name, "ann") - recall(model, exercises, name, None)
            for name in names
        )
        > -0.1
    )
    model.calibrate(takes(names[2:]), "ann")
    for _ in range(2):
        model.calibrate(takes(names), "bob")
    np.testing.assert_allclose(model.head("ann").matrix, model.head("bob").matrix, atol=1e-4)
    assert len(wearlet.Wearers().show("bob")) == 1


@pytest.mark.parametrize("others", [[], ["abduction", "upright_row"], ["trapezius_extension"]])
def test_a_take_under_a_wrong_name_is_named_and_set_aside(model, exercises, takes, others):
    result = model.calibrate(
        takes({"pendulum": "external_rotation"} | {name: name for name in others}), "ann"
    )
    assert [take.label for take in result.set_aside] == ["external_rotation"]
    assert "looks like 'pendulum'" in str(result)
    assert result.adopted == bool(others)
    assert recall(model, exercises, "pendulum", "ann") == 1


def test_a_repeat_of_another_classes_take_is_set_aside(model, takes):
    model.calibrate(takes(["upright_row"]), "ann")
    result = model.calibrate(takes({"upright_row": "abduction"}, start_s=9), "ann")
    assert "same as the take of 'upright_row'" in result.set_aside[0].reason


def test_the_wearer_can_insist(model, exercises, takes):
    assert model.calibrate(takes({"pendulum": "abduction"}), "ann", insist=True).adopted
    assert recall(model, exercises, "pendulum", "ann", "abduction") > 0.8


def test_a_sensor_worn_another_way_round_is_calibrated_not_refused(model, exercises):
    turned = {name: values[:, [1, 2, 0, 4, 5, 3]] for name, values in exercises.items()}
    labels = np.repeat(list(turned), 450)
    result = model.calibrate(
        wearlet.Arrays(np.concatenate([v[:450] for v in turned.values()]), labels=labels), "ann"
    )
    assert result.adopted
    before, after = (
        np.mean([recall(model, turned, name, wearer) for name in turned])
        for wearer in (None, "ann")
    )
    assert before < 0.6 < 0.85 < after


@pytest.mark.parametrize(
    "loosen",
    [
        lambda x: 0 * x + x[0],
        lambda x: x + np.random.default_rng(0).normal(0, 1, x.shape) * [0.7, 0.7, 0.7, 8, 8, 8],
    ],
)
def test_a_take_from_a_loose_sensor_is_set_aside(model, exercises, takes, loosen):
    arrays = takes(exercises)
    arrays.values[:400] = loosen(arrays.values[:400])
    result = model.calibrate(arrays, "ann")
    assert result.adopted
    assert [(t.label, "loose sensor" in t.reason) for t in result.set_aside] == [("pendulum", True)]


def test_two_windows_a_class_are_adopted_as_unverified(model, exercises, takes):
    result = model.calibrate(takes(exercises, seconds=2.9), "ann")
    assert (result.adopted, result.verified) == (True, False)
    assert "unverified" in result.reason


def test_a_new_class_is_unsure_until_it_is_taught(trained, exercises, takes):
    model = wearlet.Model(wearlet.export(trained))
    model.calibrate(takes(model.classes), "ann")
    assert np.mean(model.decide(exercises["upright_row"], "ann").status == "unsure") > 0.8
    assert model.calibrate(takes({"upright_row": "Row"}, 10), "ann").new_classes == ["Row"]
    assert recall(model, exercises, "upright_row", "ann", "Row") > 0.9
    assert min(recall(model, exercises, name, "ann") for name in model.classes) > 0.8


def test_a_correction_changes_a_running_stream_at_once(model, exercises, takes):
    model.calibrate(takes(exercises), "ann")
    stream, values = model.stream("ann"), exercises["trapezius_extension"]
    assert stream.push(values[:800])[-1].label == "trapezius_extension"
    assert model.correct(stream, "ann", "shrug", 10).adopted
    assert stream.push(values[800:816])[-1].label == "shrug"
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


def test_adapting_says_when_it_was_not_applied(model, exercises, takes):
    from dataclasses import replace as changed

    def with_adaptation(method):
        population = model.runtime.population
        population = changed(population, tuning=changed(population.tuning, adaptation=method))
        return wearlet.Model(changed(model.runtime.bundle, populations=[population]))

    assert "not applied" in with_adaptation("none").adapt(takes(exercises), "ann").reason
    assert with_adaptation("align").adapt(takes(exercises), "ann").adopted
    assert not np.array_equal(with_adaptation("align").head("ann").matrix, model.head().matrix)


def test_drift_from_the_calibration_is_noticed(model, exercises, takes, caplog):
    model.calibrate(takes(exercises), "ann")
    values = np.concatenate(list(exercises.values()))
    list(model.run(wearlet.Arrays(values), "ann"))
    assert "drifted" not in caplog.text
    list(model.run(wearlet.Arrays(values[:, [1, 2, 0, 4, 5, 3]]), "ann"))
    assert "calibrate again" in caplog.text


def test_a_new_model_is_personalised_from_the_stored_signal(model, study, exercises, takes, home):
    model.calibrate(takes(exercises), "ann")
    stored = (home / "wearlet.db").read_bytes()
    recipe = replace(quick(model.recipe), rate_hz=25.0, channels={f"acc_{a}": "g" for a in "xyz"})
    newer = wearlet.Model(wearlet.export(wearlet.train(recipe, study / "data", progress=False)))
    later = wearlet.Arrays(
        exercises["upright_row"][550:, :3], np.arange(len(exercises["upright_row"]) - 550) / 50
    )
    assert "upright_row" not in newer.classes
    assert np.mean([d.label == "upright_row" for d in newer.run(later, "ann")]) > 0.8
    assert (home / "wearlet.db").read_bytes() == stored


def test_wearer_commands(cli, model, exercises, takes, tmp_path, home):
    name = "o'neil; DROP TABLE--"
    model.calibrate(takes(exercises), name)
    model.calibrate(takes(["pendulum"], start_s=9), "bob")
    assert (home / "wearlet.db").stat().st_mode & 0o077 == 0
    cli("wearer", "export", name, "--out", tmp_path / "w.zip")
    assert "calibrated already" in cli("wearer", "import", tmp_path / "w.zip", fails=True).stderr
    cli("wearer", "import", tmp_path / "w.zip", "--as", "twin")
    assert cli("wearer", "list").stdout.splitlines() == ["bob", name, "twin"]
    assert "pendulum 8 s" in cli("wearer", "show", "twin").stdout
    values = exercises["abduction"]
    assert_same_decisions(
        push_in_pieces(model.stream("twin"), values, [16]), model.decide(values, name)
    )
    cli("wearer", "undo", "twin")
    assert model.head("twin") is model.head()
    assert "no calibration to undo" in cli("wearer", "undo", "twin", fails=True).stderr

    def traces():
        data = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
        return [name.encode() in data, values[100:110].tobytes() in data]

    assert traces() == [True, True]
    cli("wearer", "forget", name)
    assert traces() == [False, False]
    assert len(wearlet.Wearers().show("bob")) == 1


def test_a_failure_in_mid_change_leaves_nothing(model, exercises, takes, monkeypatch):
    model.calibrate(takes(["pendulum"]), "ann")
    monkeypatch.setattr(store.WearerStore, "cache_head", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.calibrate(takes(exercises), "ann")
    assert len(wearlet.Wearers().show("ann")) == 1


def test_a_newer_or_damaged_database_is_left_alone(model, takes, home):
    model.calibrate(takes(["pendulum"]), "ann")
    connection = sqlite3.connect(home / "wearlet.db")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(wearlet.WearletError, match="Upgrade"):
        model.head("ann")
    (home / "wearlet.db").write_bytes(b"damaged" * 999)
    with pytest.raises(wearlet.WearletError, match="not a database"):
        model.calibrate(takes(["pendulum"]), "ann")
    assert (home / "wearlet.db").read_bytes() == b"damaged" * 999


@pytest.fixture
def swinging(exercises, tmp_path):
    return f"sim:{write_csv(tmp_path / 'a.csv', np.tile(exercises['pendulum'], (6, 1)))}"


def test_a_guided_take_can_be_redone(model, swinging):
    class Guide:
        answers, phases = iter([False, True]), []

        def ready(self, label):
            return label == "pendulum"

        def progress(self, label, phase, left_s):
            self.phases += [phase] * (self.phases[-1:] != [phase])

        def satisfied(self, label):
            return next(self.answers)

    result = model.calibrate_guided(wearlet.Source(swinging, speed=20), "ann", Guide(), seconds=6)
    assert Guide.phases == ["countdown", "recording", "done"] * 2
    assert result.learnt_s == {"pendulum": 6}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_keeps_the_finished_takes(cli, swinging, stop):
    arguments = [
        "calibrate",
        MODEL,
        "--source",
        swinging,
        "--speed",
        8,
        "--wearer",
        "ann",
        "--json",
        "--seconds",
        6,
    ]
    command = [
        sys.executable,
        "-m",
        "wearlet",
        *map(str, arguments),
        "--classes",
        "pendulum,abduction",
    ]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any("Next: abduction" in line for line in process.stderr)
        process.send_signal(stop)
        output = process.stdout.read()
    if stop == signal.SIGKILL:
        resumed = cli(*arguments, "--classes", "pendulum")
        assert "Next:" not in resumed.stderr
        output = resumed.stdout
    assert json.loads(output)["learnt_s"] == {"pendulum": 6}
