import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.export.signals import beat_kinds, write_ecg
from tests.helpers import assert_same_decisions, push_in_pieces, quick, synthetic_ecg
from wearlet_edge.signal.beat_windows import BEAT_INPUT_NAMES
from wearlet_edge.signal.beats import BeatDetector

BEAT_NAMES = {"N": "normal", "S": "supraventricular", "V": "ventricular"}


@pytest.fixture(scope="module")
def beat_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mitdb")
    for seed, name in enumerate(["100", "101", "102", "201", "202"]):
        write_ecg(folder, name, seed)
    return wearlet.train(quick(wearlet.load_recipe("heartbeats"), 120), folder, progress=False)


@pytest.fixture(scope="module")
def beat_bundle(beat_run):
    return wearlet.export(beat_run)


def test_paced_records_are_left_out_and_one_person_is_one_wearer(beat_run):
    assert beat_run.record.wearers == ["100", "101", "201"]


@given(st.integers(0, 1000), st.sampled_from([1, -1, 1000]), st.integers(1, 500))
def test_the_detector_finds_every_beat_in_any_unit_polarity_and_cut(seed, gain, size):
    ecg, beats_s = synthetic_ecg(beat_kinds(seed, 30), 130, seed)
    detector, ecg = BeatDetector(130), (ecg + 3) * gain
    found = [beat for i in range(0, len(ecg), size) for beat in detector.push(ecg[i : i + size])]
    np.testing.assert_allclose(
        np.array(found + detector.push(ecg[:0], last=True)) / 130, beats_s, atol=0.05
    )


KINDS = beat_kinds(9, 60)
ECG, BEATS_S = synthetic_ecg(KINDS, 130, 9)


@pytest.fixture(scope="module", params=[1, 73, 10**6])
def live(request, beat_bundle, tmp_path_factory):
    """The decisions on an ECG that arrives in pieces of some size."""
    model = wearlet.Model(beat_bundle, home=tmp_path_factory.mktemp("home"))
    return push_in_pieces(model.stream(), ECG, [request.param])


def test_beats_are_decided_live_as_in_bulk(live, beat_bundle):
    assert_same_decisions(live, wearlet.Model(beat_bundle).decide(ECG))


def test_each_beat_is_decided_at_its_time(live):
    np.testing.assert_allclose([decision.time for decision in live], BEATS_S, atol=0.05)


def test_most_beats_get_their_class(live):
    pairs = zip(live, KINDS, strict=True)
    assert np.mean([decision.label == BEAT_NAMES[kind] for decision, kind in pairs]) > 0.9


def test_an_explanation_names_the_inputs_of_a_beat(beat_bundle):
    explanation = wearlet.Model(beat_bundle).explain(wearlet.Arrays(ECG))
    assert explanation.signal.shape[1] == len(BEAT_INPUT_NAMES)
    assert tuple(explanation.channels) == BEAT_INPUT_NAMES


def test_a_lead_that_comes_off_is_bad_signal(beat_bundle):
    ecg = np.r_[synthetic_ecg("N" * 10, 130)[0], np.full(1300, 2, np.float32)]
    model = wearlet.Model(beat_bundle)
    decisions = push_in_pieces(model.stream(), ecg, [73])
    assert [d.status for d in decisions[-2:]] == ["bad_signal"] * 2
    assert_same_decisions(decisions, model.decide(ecg))


def test_beats_calibrate_from_a_wfdb_record(beat_bundle, tmp_path):
    write_ecg(tmp_path, "own", 11)
    model = wearlet.Model(beat_bundle)
    result = model.calibrate(tmp_path / "own.hea", "ann")
    assert (result.adopted, result.verified, result.set_aside) == (True, True, [])
    assert [d.label for d in model.run(tmp_path / "own.hea", "ann")] == [
        BEAT_NAMES[k] for k in beat_kinds(11)
    ]
