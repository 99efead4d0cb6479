"""Beat intervals are one signal, whether they come from a file, a strap or an ECG."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.helpers import synthetic_ecg, write_csv
from wearlet_edge.files.opening import open_recording
from wearlet_edge.signal.beat_intervals import IntervalConditioner
from wearlet_edge.signal.samples import QualityReport, Samples, unbroken_runs
from wearlet_edge.signal.windowers import windower_for

RHYTHM, SLEEP = wearlet.load_recipe("rhythm"), wearlet.load_recipe("sleep")
INTERVALS_MS = np.random.default_rng(0).integers(400, 1400, 400)
BEATS_S = np.cumsum(INTERVALS_MS) / 1000


def beats_of(path, **options):
    (segment,) = open_recording(path, RHYTHM, wearlet.ReadOptions(**options)).segments()
    return segment.values[segment.values > 0]


def lines(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


@pytest.mark.parametrize(
    "text",
    [
        lines("time,rr (ms)", BEATS_S.round(3), INTERVALS_MS),
        lines("time,RR-interval [ms]", BEATS_S.astype(int), INTERVALS_MS),
        lines("time,IBI", (BEATS_S + 1.7e9).round(3), INTERVALS_MS / 1000),
        lines("rr", INTERVALS_MS),
        lines("RR (s),label", INTERVALS_MS / 1000, ["other"] * 400),
    ],
    ids=["exact", "stamps in whole seconds", "in seconds", "no times", "no times, in seconds"],
)
def test_every_interval_of_a_file_is_kept_as_it_is(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_allclose(beats_of(tmp_path / "a.csv"), INTERVALS_MS, rtol=1e-6)


def test_a_bare_list_of_intervals_needs_only_its_name(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(map(str, INTERVALS_MS)))
    np.testing.assert_array_equal(beats_of(tmp_path / "a.txt", columns=["rr"]), INTERVALS_MS)


def test_a_wrong_unit_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(lines("time,rr (s)", BEATS_S, INTERVALS_MS))
    with pytest.raises(wearlet.WearletError, match="no heart's interval"):
        beats_of(tmp_path / "a.csv")


@pytest.mark.parametrize("rate_hz", [130, 360])
def test_an_ecg_gives_its_intervals(tmp_path, rate_hz):
    ecg, beats_s = synthetic_ecg("NNNNSNNNNN" * 8, rate_hz)
    path = write_csv(tmp_path / "a.csv", ecg[:, None], names=["ecg (mV)"], rate_hz=rate_hz)
    np.testing.assert_allclose(beats_of(path), 1000 * np.diff(beats_s), atol=10)


def conditioned(time_s, intervals_ms, size=10**6):
    conditioner, blocks = IntervalConditioner(RHYTHM, "a", QualityReport()), []
    values = np.asarray(intervals_ms, np.float32)[:, None]
    for first in range(0, len(values), size):
        blocks += conditioner.push(
            Samples(time_s[first : first + size], values[first : first + size])
        )
    return unbroken_runs(blocks + conditioner.finish())


@given(st.integers(1, 50), st.sampled_from([0, 30, 1000, -1000]))
def test_the_size_of_the_pieces_changes_no_sample(size, jump_s):
    time_s = BEATS_S + jump_s * (np.arange(400) >= 200)
    whole, pieces = conditioned(time_s, INTERVALS_MS), conditioned(time_s, INTERVALS_MS, size)
    assert len(whole) == (2 if abs(jump_s) == 1000 else 1)
    assert [own.values.tolist() for own in pieces] == [own.values.tolist() for own in whole]


def test_beats_that_are_sent_again_do_not_stretch_time():
    rows = np.repeat(np.arange(400), 2)
    (run,) = conditioned(BEATS_S[rows], INTERVALS_MS[rows])
    assert len(run.values) / RHYTHM.rate_hz == pytest.approx(BEATS_S[-1], abs=3)


def windows_of(recipe, values, size=10**6):
    cutter = windower_for(recipe).cutter(0.0, np.ones(1))
    batches = [cutter.push(values[first : first + size]) for first in range(0, len(values), size)]
    batches = list(filter(None, batches))
    return np.concatenate([own.signal for own in batches]), np.concatenate(
        [own.faults.bad for own in batches]
    )


@pytest.mark.parametrize("recipe", [RHYTHM, SLEEP])
@given(size=st.integers(3, 500))
def test_the_size_of_the_pieces_changes_no_feature(recipe, size):
    (run,) = conditioned(BEATS_S, INTERVALS_MS)
    np.testing.assert_allclose(
        windows_of(recipe, run.values, size)[0], windows_of(recipe, run.values)[0], atol=1e-5
    )


@given(st.lists(st.integers(200, 3000), min_size=1, max_size=6))
def test_any_heart_gives_finite_features(pattern):
    intervals_ms = np.resize([800] * 9 + pattern * 600, 600)
    (run,) = conditioned(np.cumsum(intervals_ms) / 1000, intervals_ms)
    assert np.isfinite(windows_of(SLEEP, run.values)[0]).all()


def test_a_minute_without_beats_is_bad_signal_and_the_night_goes_on():
    (run,) = conditioned(BEATS_S + 70 * (np.arange(400) >= 200), INTERVALS_MS)
    features, is_bad = windows_of(SLEEP, run.values)
    assert 2 <= is_bad.sum() <= 3
    after = np.flatnonzero(is_bad)[-1] + 1
    names = windower_for(SLEEP).input_names
    assert features[after, names.index("mean interval: for this night")] != 0
