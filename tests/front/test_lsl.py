"""The Lab Streaming Layer, with the real library. Its searches stay on this machine."""

import contextlib
import itertools
import json
import os
import threading
import time
import uuid

import numpy as np
import pylsl
import pytest

import wearlet
from tests.helpers import MOTION, assert_same_decisions, wait_until
from tests.rigs.serving import history, serving_here
from wearlet_edge.files.row_clocks import JitterFilter
from wearlet_edge.sources import lsl

UNITS = ["g"] * 3 + ["rad/s"] * 3
pylsl.set_config_content(
    f"[multicast]\nResolveScope = machine\n[ports]\nIPv6 = disable\n"
    f"[lab]\nSessionID = test{os.getpid()}\n[log]\nlevel = -2\n"
)


@contextlib.contextmanager
def sending(values, name=None, labels=MOTION, units=UNITS, skipped=range(0)):
    """Send at 50 Hz, ten times faster than real time, from when someone listens."""
    name = name or f"it's {uuid.uuid4()}"
    info = pylsl.StreamInfo(name, "Mocap", values.shape[1], 50, "float32", source_id="")
    if labels:
        info.set_channel_labels(list(labels))
        info.set_channel_units(list(units))
    stop = threading.Event()

    def send():
        outlet = pylsl.StreamOutlet(info)
        while not (outlet.wait_for_consumers(0.05) or stop.is_set()):
            pass
        start_s = pylsl.local_clock()
        for row, sample in enumerate(values.tolist()):
            if row not in skipped:
                outlet.push_sample(sample, start_s + row / 50)
            stop.wait(0.002)
        stop.wait()

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield f"lsl:{name}"
    finally:
        stop.set()
        thread.join()


def first(count, model, source):
    with contextlib.closing(model.run_in_batches(source)) as batches:
        return list(itertools.islice(itertools.chain.from_iterable(batches), count))


def assert_decides(model, source, values):
    expected = list(model.decide(values))[:-2]
    found = first(len(expected), model, source)
    assert found[0].time == pytest.approx(time.time(), abs=10)
    assert_same_decisions(found, expected, found[0].time - expected[0].time)


@pytest.fixture
def values(exercises):
    return exercises["pendulum"][:500]


def test_a_streams_channels_are_found_by_name_and_converted(model, values):
    in_mg = (values * [1000, 1000, 1000, 1, 1, 1])[:, ::-1]
    with sending(in_mg, labels=MOTION[::-1], units=["radians/second"] * 3 + ["mg"] * 3) as source:
        assert_decides(model, source, values)


def test_a_stream_without_names_is_refused(model, values):
    with (
        sending(values, labels=None) as source,
        pytest.raises(wearlet.WearletError, match="does not name its 6 channels"),
    ):
        first(1, model, source)


@pytest.mark.parametrize("true_rate_hz", [50, 49.5, 56])
def test_jitter_is_taken_out_of_a_streams_stamps(true_rate_hz):
    true_s = np.arange(3000) / true_rate_hz
    jitter_s = np.repeat(np.random.default_rng(0).uniform(-0.04, 0.04, 300), 10)
    found_s = JitterFilter(50).smoothed(true_s + jitter_s)[500:]
    np.testing.assert_allclose(np.diff(found_s), 1 / true_rate_hz, rtol=0.08)
    np.testing.assert_allclose(found_s, true_s[500:], atol=0.03)


def test_a_stream_without_names_is_described_by_columns(model, values):
    with sending(values, labels=None) as source:
        assert_decides(model, wearlet.Source(source, wearlet.ReadOptions(MOTION)), values)


@pytest.mark.parametrize("lost_s", [0.5, 4])
def test_no_window_spans_a_gap_in_a_stream(model, exercises, lost_s):
    with sending(exercises["pendulum"][:900], skipped=range(256, 256 + int(50 * lost_s))) as source:
        times_s = [decision.time for decision in first(14, model, source)]
    assert np.diff(times_s).max() == pytest.approx(lost_s + 2.56, abs=0.1)


def test_a_stream_that_is_not_there_is_refused_with_those_that_are(model, values, monkeypatch):
    monkeypatch.setattr(lsl, "SEARCHES", 2)
    with sending(values, "wrist"), pytest.raises(wearlet.WearletError, match="Seen: wrist"):
        first(1, model, "lsl:ankle")


def test_a_sender_that_comes_back_is_taken_up_again(values):
    with serving_here({"ann": wearlet.Source("lsl:restarting")}):
        for exercise_count in (15, 35):
            with sending(values, "restarting"):
                wait_until(lambda count=exercise_count: len(history("ann")) > count)
    assert {row["label"] for row in history("ann")} == {"pendulum"}


def test_decisions_are_published_on_the_clock_of_their_signal(values):
    with serving_here({"ann": wearlet.Source("lsl:published")}, lsl=True):
        (stream,) = pylsl.resolve_byprop("name", "wearlet-ann", timeout=10)
        inlet = pylsl.StreamInlet(stream)
        inlet.open_stream(10)
        with sending(values, "published"):
            (marker,), stamp_s = inlet.pull_sample(20)
        del inlet
    decision = json.loads(marker)
    assert decision["label"] == "pendulum"
    assert stamp_s + time.time() - pylsl.local_clock() == pytest.approx(decision["time"], abs=0.01)


def test_nothing_is_published_unless_that_is_asked_for(swinging):
    with serving_here({"bo": wearlet.Source(swinging)}):
        assert pylsl.resolve_byprop("name", "wearlet-bo", timeout=1) == []
