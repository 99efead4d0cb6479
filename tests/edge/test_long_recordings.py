"""Only what is needed of a long recording stays in memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.helpers import write_csv
from wearlet_edge.files import recording
from wearlet_edge.files.label_rows import LabelRows
from wearlet_edge.files.table import Piece
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Samples

# Each has a label, a length, and how far its first row is from the last one's.
stretches = st.tuples(
    st.sampled_from("ab"), st.integers(1, 12), st.sampled_from([1, 3, 0, -2, -30])
)


@given(st.lists(stretches, min_size=1, max_size=8), st.integers(1, 40))
def test_the_rows_that_are_kept_give_the_intervals_of_all(stretches, piece_rows):
    labels = np.array([label for label, count, _ in stretches for _ in range(count)], object)
    steps = np.array([own for _, count, step in stretches for own in [step, *[1] * (count - 1)]])
    time_s = np.cumsum(steps) / 4
    clock_rows = sorted({0, *np.flatnonzero(steps == -30).tolist()})
    rows = LabelRows()
    for start in range(0, len(labels), piece_rows):
        own = slice(start, start + piece_rows)
        list(rows.noted(iter([Piece(Samples(time_s[own], time_s[own, None]), labels[own])])))
    kept = rows.intervals(clock_rows)
    for start, end in zip(clock_rows, [*clock_rows[1:], None], strict=True):
        expected = Intervals.from_rows(time_s[start:end], labels[start:end])
        assert [list(column) for column in kept[start]] == [list(column) for column in expected]


def test_the_end_of_a_recording_has_its_own_values_times_and_labels(
    model, exercises, tmp_path, monkeypatch
):
    monkeypatch.setattr(recording, "JUDGED_S", 1)
    values = np.tile(exercises["pendulum"], (40, 1))
    labels = np.where(np.arange(len(values)) < len(values) - 200, "early", "late")
    source = wearlet.Source(write_csv(tmp_path / "a.csv", values, label=labels))
    (whole,) = source.recording(model.recipe).segments()
    (end,) = source.recording(model.recipe).segments(last_s=10)
    assert 500 <= len(end.values) < len(values) / 2
    np.testing.assert_array_equal(end.values, whole.values[-len(end.values) :])
    assert end.start_s == pytest.approx((len(values) - len(end.values)) / 50)
    assert end.runs()[-1] == (len(end.values) - 200, len(end.values), "late")


@pytest.mark.parametrize("job", ["explain", "calibrate"])
def test_four_times_the_signal_takes_no_more_memory(model, exercises, job):
    def peak_bytes(repeats):
        values = np.tile(exercises["pendulum"], (repeats, 1))
        source = wearlet.Arrays(values, np.arange(len(values)) / 50)
        tracemalloc.start()
        if job == "explain":
            model.explain(source, time_s=100)
        else:
            model.calibrate(source, "ann", label="pendulum", last_s=10)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(1200) < 1.3 * peak_bytes(300)
