"""`calibrate` on a folder of takes, or on one wearer's part of a study."""

import json

import numpy as np
import pytest

import wearlet
from tests.helpers import write_csv
from wearlet.demo_data import MODEL

CLASSES = ("abduction", "pendulum", "upright_row")
LEARNT_S = dict.fromkeys(CLASSES, 10)


def write_takes(folder, exercises, name, has_labels=False):
    for index, label in enumerate(CLASSES):
        path = folder / name.format(label=label, index=index)
        write_csv(path, exercises[label][:500], label=label if has_labels else None)


@pytest.mark.parametrize(
    ("name", "has_labels", "source"),
    [
        ("{label}.csv", False, ""),
        ("{label} (2).csv", False, ""),
        ("{label}_1/imu.csv", False, ""),
        ("2026-03-1{index}.csv", True, ""),
        ("Ann/{index}.csv", True, ""),
        ("x{index}-{label}.csv", False, "*-{label}.csv"),
    ],
)
def test_a_folder_of_takes_calibrates(model, exercises, tmp_path, name, has_labels, source):
    write_takes(tmp_path / "takes", exercises, name, has_labels)
    result = model.calibrate(tmp_path / "takes" / source, "ann")
    assert (result.adopted, result.learnt_s, result.new_classes) == (True, LEARNT_S, [])


@pytest.fixture
def pattern(exercises, tmp_path):
    write_takes(tmp_path, exercises, "ann-{label}.csv")
    write_csv(tmp_path / "bo-trapezius.csv", exercises["pendulum"][500:1000])
    return tmp_path / "{wearer}-{label}.csv"


def test_only_the_named_wearers_part_of_a_study_is_learnt(cli, pattern):
    done = cli("calibrate", MODEL, "--source", pattern, "--wearer", "Ann", "--json")
    assert json.loads(done.stdout)["learnt_s"] == LEARNT_S


def test_a_study_without_the_wearer_is_refused(model, pattern):
    with pytest.raises(wearlet.WearletError, match=r"several wearers \(ann, bo\)"):
        model.calibrate(pattern, "cy")


def test_only_the_named_wearers_rows_of_a_long_table_are_learnt(model, exercises, tmp_path):
    values = np.concatenate([exercises[label][:500] for label in (*CLASSES, "pendulum")])
    cells = np.repeat([*(f"{label},ann" for label in CLASSES), "jump,bo"], 500)
    path = write_csv(tmp_path / "all.csv", values, label=cells)
    path.write_text(path.read_text().replace("label", "label,wearer"))
    assert model.calibrate(path, "ann").learnt_s == LEARNT_S


@pytest.mark.parametrize("name", ["recording_{index}.csv", "2026-03-1{index}.csv"])
def test_takes_whose_names_are_no_classes_are_refused(model, exercises, tmp_path, name):
    write_takes(tmp_path / "takes", exercises, name)
    with pytest.raises(wearlet.WearletError, match="Name each take for its class"):
        model.calibrate(tmp_path / "takes", "ann")


def test_a_take_without_labels_among_labelled_ones_is_refused(model, exercises, tmp_path):
    write_takes(tmp_path / "takes", exercises, "{index}.csv", has_labels=True)
    write_csv(tmp_path / "takes" / "more.csv", exercises["pendulum"][500:1000])
    with pytest.raises(wearlet.WearletError, match=r"more\.csv has no labels"):
        model.calibrate(tmp_path / "takes", "ann")


IDLE_OPTIONS = [
    "run MODEL --source FILE --speed 2",
    "run MODEL --source FILE --sensor sensor.toml",
    "run MODEL --source ble:Polar --rate 50",
    "run MODEL --source ble:Polar --speed 2",
    "run MODEL --source FILE --columns time=time --rate 50",
    "run MODEL --source sim:FILE --sensor wrist=sensor.toml",
    "calibrate MODEL --source FILE --wearer a --label b --labels FILE",
    "calibrate MODEL --source FILE --wearer a --unlabelled --labels FILE",
    "calibrate MODEL --source sim:FILE --wearer a --seconds 5 --last 5",
    "serve --config gateway.toml --columns a=b",
    "serve MODEL --source FILE --wearer a --speed 2",
    "bench MODEL --speed 2",
    "bench a.json --compare b.json --seconds 1",
    "evaluate shoulder --data . --out report --leave-one-out --folds 4",
    "inspect MODEL --rate 50",
]


@pytest.mark.parametrize("command", IDLE_OPTIONS)
def test_an_option_that_would_have_no_effect_is_refused(cli, session_files, command):
    words = command.replace("MODEL", str(MODEL)).replace("FILE", str(session_files[0])).split()
    message = cli(*words, fails=True).stderr
    causes = ("has no effect", "replaces the", "no source of that name", "served at once")
    assert any(cause in message for cause in causes), message
