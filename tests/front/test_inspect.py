"""`wearlet inspect` on recordings and studies."""

import json
import tracemalloc

import numpy as np
import pytest

import wearlet
from tests.edge.tables import EPOCH_S, TIME_S, VALUES, saved, table, wave
from tests.helpers import write_csv
from wearlet_export.data.loading import load_dataset


@pytest.fixture
def flawed(tmp_path):
    """Two seconds of `sit`, a gap of one, two of `walk`, and two without a label."""
    time_s = EPOCH_S + TIME_S + (TIME_S >= 2)
    labels = np.repeat(["sit", "walk", ""], 100)
    names = ["X [mg]", "Y [mg]", "Z [mg]"]
    return write_csv(tmp_path / "a.csv", 1000 * VALUES, names=names, time_s=time_s, label=labels)


def test_json_gives_the_columns_clock_and_gaps(cli, flawed):
    (recording,) = json.loads(cli("inspect", flawed, "--json").stdout)["recordings"]
    (found,) = recording["tables"]
    highest = 1000 * VALUES.max(axis=0)
    assert [(own["name"], own["unit"], own["highest"]) for own in found["columns"]] == [
        (axis, "mg", pytest.approx(value)) for axis, value in zip("XYZ", highest, strict=True)
    ]
    figures = [found[key] for key in ("rate_hz", "start_s", "signal_s", "gaps", "missing_s")]
    assert figures == pytest.approx([50, EPOCH_S, 6, 1, 1], abs=1e-3)
    assert recording["seconds"] == pytest.approx({"sit": 2, "walk": 2, "": 2}, abs=1e-3)


def test_the_drawing_shows_the_gap_and_the_labels_where_they_are(cli, flawed):
    lines = cli("inspect", flawed).stdout.splitlines()
    labels = next(line for line in lines if line.startswith("  labels"))
    assert labels.endswith("a" * 17 + " " * 9 + "b" * 17)
    drawn = [line[-60:] for line in lines if line.startswith(("  X", "    mg"))][:2]
    is_empty = [top == bottom == "\u2800" for top, bottom in zip(*drawn, strict=True)]
    assert all(is_empty[18:25])
    assert not any(is_empty[:17] + is_empty[26:])


def test_a_label_file_counts_only_the_signal_in_its_intervals(flawed):
    saved(flawed.parent, "start,end,label\n1,4,run\n", "a.labels.csv")
    assert wearlet.inspect(flawed).seconds() == {"": pytest.approx({"run": 2, "": 4}, abs=1e-2)}


def test_a_studys_seconds_are_those_that_training_reads(study):
    dataset = load_dataset(study / "data", wearlet.load_recipe(study / "recipe.toml"))
    for wearer, seconds in wearlet.inspect(study / "data").seconds().items():
        expected = {"": 0.0}
        for segment in dataset.only([wearer]).segments():
            for start, end, label in segment.runs():
                expected[label] = expected.get(label, 0) + (end - start) / 50
        assert seconds == pytest.approx(expected, abs=0.01)


def test_a_first_recipe_trains_on_a_study_given_by_a_pattern(cli, study, tmp_path):
    pattern, recipe = study / "data" / "p{wearer}" / "*.csv", tmp_path / "mine.toml"
    assert "4 wearer(s)" in cli("inspect", pattern, "--write-recipe", recipe).stdout
    recipe.write_text(recipe.read_text() + "[training]\nsteps = 90\n")
    run = wearlet.train(recipe, pattern, progress=False)
    assert run.record.outputs[0].scores["delivered"] > 0.6


@pytest.mark.parametrize(
    ("headers", "channels"),
    [
        ({"a": "time,Z [mg],Y [mg],X [mg]"}, {"acc_x": "mg", "acc_y": "mg", "acc_z": "mg"}),
        ({"a": 'time,EMG 1 (uV),Größe (a"b),index'}, {"emg_1": "uV", "grösse": 'a"b'}),
        (
            {"wrist": "time,x (g),y (g),z (g)", "ankle": "time,x (g),y (g),z (g)"},
            {f"{place}_acc_{axis}": "g" for place in ("ankle", "wrist") for axis in "xyz"},
        ),
    ],
)
def test_a_first_recipe_reads_the_files_that_it_was_made_from(tmp_path, headers, channels):
    (tmp_path / "r").mkdir()
    for name, header in headers.items():
        saved(tmp_path / "r", table(header, "{t},{x},{y},{z}".format), f"{name}.csv")
    wearlet.inspect(tmp_path / "r", write_recipe=tmp_path / "first.toml")
    recipe = wearlet.load_recipe(tmp_path / "first.toml")
    assert list(recipe.channels.items()) == list(channels.items())
    blocks = wearlet.Source(tmp_path / "r").recording(recipe).blocks()
    assert sum(len(block.values) for block in blocks) == 300


def test_measured_labels_give_a_recipe_for_a_value(tmp_path):
    write_csv(tmp_path / "a.csv", VALUES[:, :1], names=["ppg"], label=60 + TIME_S)
    wearlet.inspect(tmp_path / "a.csv", write_recipe=tmp_path / "first.toml")
    assert wearlet.load_recipe(tmp_path / "first.toml").output == "value"


def test_a_recipe_that_exists_is_kept(flawed):
    path = saved(flawed.parent, "mine", "first.toml")
    with pytest.raises(wearlet.WearletError, match="exists"):
        wearlet.inspect(flawed, write_recipe=path)
    assert path.read_text() == "mine"


def test_a_column_name_cannot_steer_the_terminal(cli, tmp_path):
    path = write_csv(tmp_path / "a.csv", VALUES[:, :1], names=["a\x07\x1bc"])
    assert "a??c" in cli("inspect", path).stdout


def test_memory_does_not_grow_with_a_files_length(tmp_path):
    peaks = []
    for rows in (30_000, 150_000):
        path = write_csv(tmp_path / "a.csv", wave(np.arange(rows) / 50), names="xyz", label="a")
        tracemalloc.start()
        assert wearlet.inspect(path).seconds()[""]["a"] == pytest.approx(rows / 50)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
