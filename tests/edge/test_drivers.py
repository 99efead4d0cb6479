import contextlib
import importlib.metadata
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polar_python.parsers.polar import parse_polar_data

import wearlet
from tests.helpers import write_csv
from wearlet_edge.sensors.clock import SensorClock
from wearlet_edge.sensors.config import Layout, SensorConfig
from wearlet_edge.sensors.driver import LinkCounts, Packet
from wearlet_edge.sensors.drivers import custom, movesense, myo, polar, standard
from wearlet_edge.sensors.drivers import polar_frames as pmd
from wearlet_edge.sensors.tap import block_tap
from wearlet_edge.signal.samples import unbroken_runs

MOTION = wearlet.load_recipe("shoulder").channels
EMG = wearlet.load_recipe("gestures").channels


def recipe_of(rate_hz, channels):
    return wearlet.Recipe("test", rate_hz, 32 / rate_hz, 8 / rate_hz, channels)


def played(recipe, count=480):
    phases = np.arange(len(recipe.channels))
    size = [{"count": 100, "bpm": 20, "ms": 200}.get(unit, 1) for unit in recipe.channels.values()]
    values = (np.sin(np.arange(count)[:, None] / 9 + phases) + 0.2) * size
    return (values + 60 * (recipe.rate_hz == 1) * np.array([1, 9])[: len(size)].max()).astype(
        np.float32
    )


CASES = {
    "h10 ecg": ("polar", recipe_of(130, {"ecg": "mV"}), 0.001),
    "verity ppg": ("polar", recipe_of(55, {"ppg": "count"}), 0.5),
    "verity motion": ("polar", recipe_of(52, MOTION), 0.001),
    "movesense motion": ("movesense", recipe_of(52, MOTION), 0.003),
    "movesense ecg": ("movesense", recipe_of(125, {"ecg": "mV"}), 0.001),
    "myo emg": ("myo", recipe_of(200, EMG), 0.5),
    "myo motion": ("myo", recipe_of(50, MOTION), 0.001),
    "heart rate": ("heart-rate", recipe_of(1, {"heart_rate": "bpm", "rr": "ms"}), 0.5),
    "uart": ("uart", recipe_of(50, MOTION), 1e-6),
    "custom": ("custom", recipe_of(50, MOTION), 1e-6),
}


def received(tmp_path, recipe, values, config, tamper=None):
    path = write_csv(tmp_path / "a.csv", values, names=recipe.channels, rate_hz=recipe.rate_hz)
    live = wearlet.Source(f"sim:{path}", sensor=config, speed=1e6).live(recipe)
    if tamper:
        twin = live.links[0].radio.twin
        encode = twin.encode
        twin.encode = lambda first, values: tamper(first, encode(first, values))
    with block_tap(live) as tap:
        return unbroken_runs(block for batch in tap for block in batch), live


@pytest.mark.parametrize(("driver", "recipe", "step"), CASES.values(), ids=CASES)
def test_each_driver_reads_its_twin_through_bleak(tmp_path, driver, recipe, step):
    values = played(recipe)
    (run,), live = received(tmp_path, recipe, values, SensorConfig(driver))
    first = round(run.start_s(recipe.rate_hz) * recipe.rate_hz)
    assert first == (driver == "uart")  # it may have joined in mid-line
    assert len(run.values) >= 478
    np.testing.assert_allclose(run.values, values[first:][: len(run.values)], atol=1.01 * step)
    assert (live.links[0].counts.malformed, live.links[0].counts.lost_samples) == (0, 0)
    assert live.links[0].counts.battery_percent == (87 if driver == "heart-rate" else None)


@pytest.mark.parametrize(
    ("case", "lost"), [("h10 ecg", 12), ("movesense ecg", 16), ("myo emg", 2), ("custom", 2)]
)
def test_a_malformed_packet_is_counted_and_its_samples_are_missed(tmp_path, case, lost):
    driver, recipe, _ = CASES[case]

    def cut(first, notifications):
        return (
            [(uuid, data[:-1]) for uuid, data in notifications] if first == 240 else notifications
        )

    runs, live = received(tmp_path, recipe, played(recipe), SensorConfig(driver), cut)
    assert (live.links[0].counts.malformed, live.links[0].counts.lost_samples) == (1, lost)
    assert len(runs) == (2 if lost > 2 else 1)
    assert live.report.bridged == (0 if lost > 2 else lost)


FRAMES = [(pmd.ECG, 0), (pmd.ACC, 1), (pmd.ACC, 0x81), (pmd.PPG, 0x80), (pmd.GYRO, 0x80)]


@given(st.sampled_from(FRAMES), st.integers(1, 60), st.integers(1, 14), st.integers(0, 999))
def test_polar_frames_agree_with_an_independent_decoder(shape, count, bits, seed):
    kind, frame = shape
    steps = np.random.default_rng(seed).integers(
        -(2**bits), 2**bits, (count, pmd.FRAME_SHAPES[shape][0])
    )
    payload = pmd.encode_payload(kind, frame, steps)
    theirs = parse_polar_data(
        bytearray(pmd.HEADER.pack(kind, 2 * 10**9, frame) + payload), lambda _: 1.0
    )
    np.testing.assert_array_equal(pmd.decode_payload(kind, frame, payload, 1.0), steps)
    np.testing.assert_array_equal(
        np.reshape(getattr(theirs, "data", None) or theirs.samples, steps.shape), steps
    )


def test_a_compressed_gyroscope_frame_of_floats():
    values = np.array([[1.5, -2, 300], [1.25, -2.5, 301]], np.float32)
    payload = pmd.encode_payload(pmd.GYRO, 0x81, values.view(np.int32).astype(np.int64))
    np.testing.assert_array_equal(pmd.decode_payload(pmd.GYRO, 0x81, payload, 1.0), values)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("0048", (72, None, [])),
        ("052c01", (300, False, [])),
        ("1e3c1027000400 02", (60, True, [1000, 500])),
    ],
)
def test_heart_rate_flags(data, expected):
    assert standard.parse_heart_rate(bytes.fromhex(data)) == expected


@given(
    st.lists(
        st.tuples(
            st.sampled_from([b"", b"\2\1", b"\3\1", b"\2" + bytes(8) + b"\x80", b"1,2\n"]),
            st.binary(max_size=160),
        )
    )
)
def test_no_bytes_crash_a_driver(packets):
    recipe, counts = recipe_of(52, MOTION), LinkCounts()
    kinds = (
        polar.PolarDriver,
        movesense.MovesenseDriver,
        myo.MyoDriver,
        standard.HeartRateDriver,
        custom.CustomDriver,
        custom.UartDriver,
    )
    for kind in kinds:
        driver = kind(recipe, SensorConfig(), counts)
        driver._running, driver._clocks = (
            {pmd.ACC: (1.0, SensorClock(52, counts))},
            {0: SensorClock(52, counts)},
        )
        batch = [
            Packet(myo.EMG_DATA[i % 4], head + tail, i / 50)
            for i, (head, tail) in enumerate(packets)
        ]
        with contextlib.suppress(wearlet.WearletError):
            assert all(
                len(time_s) == len(values) for time_s, values in driver.decode(batch).values()
            )


@pytest.mark.parametrize(
    ("axes", "expected"),
    [(("-y", "x", "z"), [-2, 1, 3, -5, 4, 6]), (("-x", "y", "z"), [-1, 2, 3, 4, -5, -6])],
)
def test_axes_are_remapped(tmp_path, axes, expected):
    values = np.tile(np.arange(1, 7), (64, 1))
    (run,), _ = received(tmp_path, recipe_of(50, MOTION), values, SensorConfig(axes=axes))
    assert run.values[0].tolist() == expected


def mapped_errors_s(drift, seconds, wrap_s=None, reset_at_s=np.inf):
    random, counts = np.random.default_rng(0), LinkCounts()
    true_s = np.arange(5, 50 * seconds, 5) / 50 * (1 + drift)
    stamps_s = np.arange(5, 50 * seconds, 5) / 50 + np.where(true_s < reset_at_s, 1000, -reset_at_s)
    arrivals_s = np.maximum.accumulate(true_s + random.exponential(0.03, len(true_s)))
    packets = zip(stamps_s % (wrap_s or np.inf), [5] * len(true_s), arrivals_s, strict=True)
    times_s = SensorClock(50, counts, wrap_s).times(list(packets))
    assert counts.lost_samples == 0
    assert np.diff(times_s).min() > 0 or reset_at_s < seconds
    return np.abs(times_s[4::5] - true_s)


@pytest.mark.parametrize(
    ("drift", "wrap_s", "reset_at_s", "bound_s"),
    [
        (2e-4, None, np.inf, 0.06),
        (-2e-4, 5.12, np.inf, 0.06),
        (0, None, 900, 0.06),
        (0.02, 1310.72, np.inf, 0.2),
    ],
)
def test_a_sensors_clock_is_followed_through_drift_wrap_and_reset(
    drift, wrap_s, reset_at_s, bound_s
):
    assert np.quantile(mapped_errors_s(drift, 3600, wrap_s, reset_at_s), 0.995) < bound_s


@pytest.mark.parametrize(("drift", "rate"), [(-0.5, 100), (1, 25)])
def test_a_sensor_at_another_rate_than_stated_is_refused(drift, rate):
    with pytest.raises(
        wearlet.WearletError,
        match=rf"about ({rate - 2}|{rate - 1}|{rate}|{rate + 1}|{rate + 2}) samples a second",
    ):
        mapped_errors_s(drift, 30)


def test_the_driver_is_picked_set_up_and_stopped(model, exercises, bluez):
    twin = polar.PolarTwin(recipe_of(52, MOTION), SensorConfig())
    twin.rates_hz = {pmd.ACC: [26, 52, 104], pmd.GYRO: [52]}
    twin.started[pmd.ACC] = {}  # left running by a process that died
    device = bluez.add("Polar Sense 1A", twin, exercises["pendulum"], 52)
    with contextlib.closing(model.run_in_batches("ble:Polar")) as batches:
        assert next(batches)[0].label == "pendulum"
        assert twin.started[pmd.ACC] == {pmd.RATE: [52], pmd.RESOLUTION: [16], pmd.RANGE: [8]}
    assert (twin.started, device.values["Paired"], device.values["Connected"]) == ({}, True, False)


@pytest.mark.parametrize(
    ("rates_hz", "message"),
    [
        ({pmd.ECG: [130], pmd.ACC: [50]}, "offers ecg, acc_x, acc_y, acc_z, but the recipe needs"),
        ({pmd.ACC: [13], pmd.GYRO: [52]}, "up to 13 Hz"),
    ],
)
def test_a_device_that_cannot_supply_the_recipe_is_refused(
    model, exercises, bluez, rates_hz, message
):
    twin = polar.PolarTwin(model.recipe, SensorConfig())
    twin.rates_hz = rates_hz
    device = bluez.add("Polar H10", twin, exercises["pendulum"], 50)
    with pytest.raises(wearlet.WearletError, match=message):
        list(model.run(f"ble:{device.values['Address']}"))


class Gadget(custom.CustomDriver):
    name = "gadget"
    marker = "0000abcd-0000-1000-8000-00805f9b34fb"


def test_another_package_adds_a_driver(model, exercises, bluez, monkeypatch):
    entry = importlib.metadata.EntryPoint("gadget", f"{__name__}:Gadget", "wearlet.drivers")
    monkeypatch.setattr(
        importlib.metadata, "entry_points", lambda group: [entry] * (group == entry.group)
    )
    twin = custom.CustomTwin(model.recipe, SensorConfig(layout=Layout(characteristic="abcd")))
    device = bluez.add("Gadget", twin, exercises["pendulum"], 50)
    assert [d.label for d in islice(model.run(f"ble:{device.values['Address']}"), 1)] == [
        "pendulum"
    ]


def test_scan_and_record(cli, model, exercises, bluez, tmp_path):
    device = bluez.add("Myo", myo.MyoTwin(model.recipe, SensorConfig()), exercises["pendulum"], 50)
    assert "myo: emg_1" in cli("scan", "--seconds", 0.3).stdout
    assert device.connections == 0
    arguments = (
        "record",
        "shoulder",
        "--source",
        f"ble:{device.values['Address']}",
        "--out",
        tmp_path / "r.csv",
    )
    cli(*arguments, "--seconds", 1.5, input="=swing\n")
    (segment,) = wearlet.Source(tmp_path / "r.csv").recording(model.recipe).segments()
    np.testing.assert_allclose(segment.values, exercises["pendulum"][:75], atol=0.001)
    assert segment.runs() == [(0, 75, "=swing")]
    assert ",=swing" not in (tmp_path / "r.csv").read_text()
    assert "exists" in cli(*arguments, fails=True).stderr
