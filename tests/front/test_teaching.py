"""A model from `wearlet new`, which knows only what its wearer teaches it."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import wearlet
from tests.helpers import everyday_clips, json_lines, synthetic_ecg, write_csv
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.recipe import built_in_recipes
from wearlet_export.untrained.blank import blank_bundle
from wearlet_export.untrained.features import Features

CLASSES = ["abduction", "pendulum", "upright_row"]


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    path = tmp_path_factory.mktemp("blank") / "m.wearlet"
    wearlet.new("movement", path)
    return path


@pytest.fixture
def taught(blank, takes):
    model = wearlet.load(blank)
    assert model.calibrate(takes(CLASSES, seconds=10), "ann").new_classes == CLASSES
    return model


def delivered(model, signal, label):
    decisions = model.decide(signal, "ann")
    return np.mean((decisions.label == label) & (decisions.status == "ok"))


def plain_features(window, floors, bands):
    """The features as docs/formats.md words them."""
    length, channels = window.shape
    centred = window - window.mean(axis=0)
    spread = np.sqrt(centred.var(axis=0) + floors**2)
    standard = centred / spread
    power = np.abs(np.fft.rfft(centred * np.hanning(length + 2)[1:-1, None] / length, axis=0)) ** 2
    sizes = [spread, np.abs(np.diff(window, axis=0)).mean(axis=0) + floors]
    sizes += [np.sqrt(power[band].sum(axis=0) + floors**2 / 6) for band in bands]
    singles = [window.mean(axis=0), standard.max(axis=0), standard.min(axis=0), *np.log(sizes)]
    if channels > 12:
        return np.transpose(singles).ravel()
    lag = max(length // 32, 1)
    pairs = (standard.T @ standard / length)[np.triu_indices(channels, 1)]
    lagged = standard[lag:].T @ standard[:-lag] / length
    return np.concatenate([np.transpose(singles).ravel(), pairs, lagged.ravel()])


@given(st.integers(8, 700), st.integers(1, 14), st.sampled_from([1e-4, 1, 1e4]))
def test_the_graph_computes_the_features_that_the_manual_describes(length, channels, size):
    recipe = wearlet.Recipe("any", 1, length, 1, {f"c{own}": "count" for own in range(channels)})
    window = size * np.random.default_rng(length).normal(1, 1, (length, channels))
    features, encoder = Features.of(recipe), Runtime(blank_bundle(recipe)).encoder
    (found,) = encoder.embed(window.astype(np.float32))
    expected = plain_features(window, features.floors, features.bands)
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
    order = np.roll(np.arange(channels), 1)
    (reordered,) = encoder.embed(window[:, order].astype(np.float32))
    np.testing.assert_allclose(reordered, found[features.reordered(order)], rtol=2e-3, atol=2e-3)


def test_ten_seconds_of_each_class_teach_it(taught, exercises):
    assert min(delivered(taught, exercises[label][550:], label) for label in CLASSES) > 0.9


def test_everyday_movement_is_none_of_the_taught_classes(taught):
    statuses = [taught.decide(clip, "ann").status for clip in everyday_clips().values()]
    assert np.mean(np.concatenate(statuses) == "ok") < 0.05


def test_an_everyday_movement_can_be_taught_all_the_same(taught):
    walking = everyday_clips()["walking"]
    assert taught.calibrate(wearlet.Arrays(walking[:500], labels="walking"), "ann").adopted
    assert delivered(taught, walking[550:], "walking") > 0.9


def test_an_untaught_exercise_can_be_marked_as_none_of_the_classes(taught, exercises):
    assert taught.mark_as_other(wearlet.Arrays(exercises["forward_elevation"][:500]), "ann").adopted
    assert np.mean(taught.decide(exercises["forward_elevation"][550:], "ann").status == "ok") < 0.2
    assert delivered(taught, exercises["abduction"][550:], "abduction") > 0.9


def test_one_movement_under_a_second_name_is_pointed_out(taught, takes):
    result = taught.calibrate(takes({"pendulum": "swing"}, seconds=10, start_s=10), "ann")
    assert "pendulum" in str(result)
    assert result.set_aside or result.confused


def test_a_corrupt_sample_does_not_ruin_a_class(blank, takes, exercises):
    model, arrays = wearlet.load(blank), takes(CLASSES, seconds=10)
    arrays.values[20, 0] = 1e10
    model.calibrate(arrays, "ann")
    assert delivered(model, exercises["abduction"][550:], "abduction") > 0.9


def test_a_correction_is_learnt(taught, exercises):
    stream = taught.stream("ann")
    stream.push(exercises["internal_rotation"][:600])
    taught.correct(stream, "ann", "pendulum")
    assert delivered(taught, exercises["internal_rotation"][600:], "pendulum") > 0.8


def test_it_learns_on_without_labels(taught, takes, exercises):
    assert taught.adapt(takes(CLASSES, seconds=12, start_s=10), "ann").adopted
    assert min(delivered(taught, exercises[label][1100:], label) for label in CLASSES) > 0.9


def test_a_decision_is_explained_by_the_nearest_take(taught, exercises):
    explanation = taught.explain(wearlet.Arrays(exercises["pendulum"][550:900]), "ann")
    assert explanation.nearest.label == explanation.decision.label == "pendulum"
    assert max(explanation.channels.values()) > 0


@pytest.mark.parametrize("wearer", [None, "ann"])
def test_running_it_untaught_says_how_to_teach_it(blank, wearer):
    wearlet.Wearers().enrol("ann")
    with pytest.raises(wearlet.WearletError, match="wearlet calibrate"):
        wearlet.load(blank).decide(np.zeros((200, 6)), wearer)


def test_nothing_is_learnt_without_labels_before_it_is_taught(blank, takes):
    model = wearlet.load(blank)
    assert "with labels first" in model.adapt(takes(CLASSES), "ann").reason
    assert "with labels first" in model.mark_as_other(takes(CLASSES), "ann").reason


def gesture(strong_electrodes, seed):
    strengths = np.where(np.isin(np.arange(8), strong_electrodes), 30, 3)
    return np.random.default_rng(seed).normal(0, strengths, (2000, 8))


def test_an_armband_that_sits_one_electrode_further_round_is_still_understood(tmp_path):
    model = wearlet.Model(wearlet.new("armband", tmp_path / "m.wearlet"))
    gestures = {"fist": [0, 1], "spread": [2, 3, 5], "rest": []}
    for label, electrodes in gestures.items():
        model.calibrate(wearlet.Arrays(gesture(electrodes, 0), labels=label), "ann")
    for label, electrodes in gestures.items():
        assert delivered(model, np.roll(gesture(electrodes, 1), 1, axis=1), label) > 0.9


def test_a_value_is_taught_by_takes_of_known_values(tmp_path):
    recipe = replace(wearlet.load_recipe("armband"), output="value")
    model = wearlet.Model(wearlet.new(recipe, tmp_path / "m.wearlet"))
    for effort in (1, 2, 4, 5):
        model.calibrate(
            wearlet.Arrays(1.5**effort * gesture([0], effort), labels=str(effort)), "ann"
        )
    assert np.median(model.decide(1.5**3 * gesture([0], 9), "ann").value) == pytest.approx(
        3, abs=0.4
    )


def test_beats_are_taught_from_a_labelled_recording(tmp_path):
    model = wearlet.Model(wearlet.new("heartbeats", tmp_path / "m.wearlet"))
    kinds = "NNNVN" * 40
    ecg, beats_s = synthetic_ecg(kinds, 130)
    labels = np.full(len(ecg), "", object)
    labels[np.rint(130 * beats_s).astype(int)] = list(kinds)
    half = len(ecg) // 2
    model.calibrate(wearlet.Arrays(ecg[:half], labels=labels[:half]), "ann")
    decisions = model.decide(ecg[half:], "ann")
    nearest = np.abs(decisions.time[:, None] + half / 130 - beats_s).argmin(axis=1)
    assert np.mean(decisions.label == np.array(list(kinds))[nearest]) > 0.95


@pytest.mark.parametrize("recipe", sorted(set(built_in_recipes()) - {"sleep"}))
def test_every_built_in_recipe_gives_a_model(recipe, tmp_path):
    wearlet.new(recipe, tmp_path / "m.wearlet")
    runtime = wearlet.load(tmp_path / "m.wearlet").runtime
    window = np.ones((runtime.windower.length, len(runtime.windower.input_names)), np.float32)
    assert np.isfinite(runtime.encoder.embed(window)).all()


def test_it_is_taught_at_the_prompt(cli, blank, exercises, tmp_path):
    values = np.concatenate([np.tile(exercises[label], (2, 1))[:1500] for label in CLASSES[:2]])
    source = f"sim:{write_csv(tmp_path / 'a.csv', values)}"
    options = ["--source", source, "--speed=10", "--wearer=ann", "--classes=lift", "--json"]
    assert json.loads(cli("calibrate", blank, *options).stdout)["new_classes"] == ["lift"]
    decisions = json_lines(
        cli("run", blank, "--source", tmp_path / "a.csv", "--wearer=ann", "--json").stdout
    )
    assert {(own["label"], own["status"]) for own in decisions[:80]} == {("lift", "ok")}
    assert {own["status"] for own in decisions[-70:]} == {"unsure"}


def test_it_can_be_benchmarked_before_it_is_taught(blank):
    results = wearlet.bench(blank, seconds=0.1)
    assert results["stages_us"]["familiarity"] > 0
    assert results["calibration_ms"] > 0


WITHOUT_EXTRAS = """
import sys
for name in ("torch", "scipy", "sklearn", "tqdm", "pooch", "matplotlib", "onnxscript"):
    sys.modules[name] = None
from wearlet.cli import main
main()
"""


@pytest.mark.parametrize(
    "command",
    [
        "new movement",
        "import KERAS/flat_int8.tflite --recipe shoulder --classes a,b,c",
        "import KERAS/float.onnx --recipe shoulder --data DATA "
        "--classes pendulum,abduction,internal_rotation",
    ],
)
def test_it_needs_only_the_gateway_install(command, request, study, tmp_path):
    keras = request.config.rootpath / "tests" / "fixtures" / "keras"
    words = command.replace("KERAS", str(keras)).replace("DATA", str(study / "data")).split()
    out = tmp_path / "m.wearlet"
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, *words, "--out", out], capture_output=True, text=True
    )
    assert (done.returncode, "could not" in done.stderr) == (0, False), done.stderr
    assert wearlet.load(out).recipe.rate_hz == 50
