import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import wearlet
from tests.export.signals import dataset_of, write_ecg
from wearlet_edge.recipe import Training
from wearlet_edge.signal.beat_windows import INTERVAL_INPUTS, SHAPE_INPUTS
from wearlet_export.data.augmentations import rotation_matrices
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.loading import load_dataset
from wearlet_export.data.sampler import Sampler

TRIAD = ["arm_x", "arm_y", "arm_z"]


def recipe_of(names, normalise_s=None, **training):
    channels = dict.fromkeys(names, "count")
    return wearlet.Recipe(
        "r", 50, 2.56, 0.32, channels, normalise_s=normalise_s, training=Training(**training)
    )


def sampler_of(dataset):
    return Sampler(Corpus.of(dataset, dataset.profile()), seed=0)


def flipped_share(recipe):
    """Return, for each channel, the share of training windows in which upward spikes point down."""

    def spikes(label, random):
        values = random.normal(0, 0.05, (1500, len(recipe.channels)))
        values[::16] += 3
        return values

    windows, _ = sampler_of(dataset_of(recipe, spikes, ["a", "b"])).draw(400)
    centred = windows - windows.mean(axis=1, keepdims=True)
    return np.mean((centred**3).mean(axis=1) < 0, axis=0).tolist()


HALF = pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        (["emg_1", "EMG2", "left sEMG", "emg_biceps"], ["emg"] * 4),
        (["emg_rms", "emg_1_envelope", "gemgo"], ["other"] * 3),
        (["ppg", "PLETH_2", "ppg_green"], ["ppg"] * 3),
        (["acc_x", "acc_y", "acc_z", "gyro_x", "force"], ["motion"] * 3 + ["other"] * 2),
    ],
)
def test_a_channels_name_gives_its_default_kind(names, kinds):
    assert recipe_of(names).signal_kinds() == kinds


@pytest.mark.parametrize(
    ("signal", "kinds"),
    [('"other"', ["other", "other"]), ('{ biceps = "emg" }', ["emg", "ppg"])],
)
def test_the_signal_key_overrides_the_names(tmp_path, signal, kinds):
    (tmp_path / "r.toml").write_text(
        'name = "r"\nrate_hz = 50\nwindow_s = 2\nhop_s = 1\n'
        f'[channels]\nbiceps = "mV"\nppg = "count"\n[training]\nsignal = {signal}\n'
    )
    assert wearlet.load_recipe(tmp_path / "r.toml").signal_kinds() == kinds


def test_the_signal_key_must_name_channels_of_the_recipe():
    with pytest.raises(ValueError, match="signal names 'b', but the channels are a"):
        recipe_of(["a"], signal={"b": "emg"})


def test_a_beat_recipe_takes_no_signal_key():
    with pytest.raises(ValueError, match="already says that the signal is ECG"):
        wearlet.Recipe(
            "r", 130, 1, 1, {"ecg": "mV"}, trigger="beat", training=Training(signal="emg")
        )


def test_channels_with_neutral_names_keep_their_sign():
    assert flipped_share(recipe_of(["a", "b"])) == [0, 0]


def test_normalising_does_not_flip_a_signal():
    assert flipped_share(recipe_of(["force"], normalise_s=2)) == [0]


def test_declared_emg_is_flipped():
    assert flipped_share(recipe_of(["a", "b"], signal="emg")) == [HALF, HALF]


def test_only_the_emg_among_motion_is_flipped():
    assert flipped_share(recipe_of([*TRIAD, "emg_1"], rotation_deg=0)) == [0, 0, 0, HALF]


def test_only_the_ppg_among_normalised_channels_is_flipped():
    assert flipped_share(recipe_of(["ppg", "breath"], normalise_s=2)) == [HALF, 0]


def test_ppg_that_keeps_its_offset_is_not_flipped():
    assert flipped_share(recipe_of(["ppg"])) == [0]


@pytest.mark.parametrize(("signal", "rotated"), [("motion", True), ("other", False)])
def test_only_a_motion_triad_is_rotated(signal, rotated):
    def along_x(label, random):
        return random.normal([5, 0, 0], 0.1, (600, 3))

    dataset = dataset_of(recipe_of(TRIAD, signal=signal), along_x, ["a", "b"])
    windows, _ = sampler_of(dataset).draw(100)
    assert (windows[:, :, 1].mean(axis=1).std() > 0.5) == rotated


def test_rotations_are_those_of_scipy():
    vectors = np.vstack([np.zeros(3), np.random.default_rng(0).normal(0, 2, (200, 3))])
    expected = Rotation.from_rotvec(vectors).as_matrix()
    np.testing.assert_allclose(rotation_matrices(vectors), expected, atol=1e-12)


def test_no_interval_ratio_of_a_beat_gets_more_than_timing_noise(tmp_path):
    write_ecg(tmp_path, "100", 0)
    sampler = sampler_of(load_dataset(tmp_path, wearlet.load_recipe("heartbeats")))
    chosen = np.arange(len(sampler.corpus.starts)).repeat(5)
    augmented, _ = sampler.augmented(chosen)
    noise = (augmented - sampler.corpus.part(chosen).windows())[:, 0]
    ratios = slice(SHAPE_INPUTS, INTERVAL_INPUTS.start)
    assert noise[:, ratios].std(axis=0) == pytest.approx([0.02] * 4, rel=0.15)
