import importlib.metadata
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.helpers import write_csv
from tests.rigs.scripted import ACCELERATION, EMG, MOTION, ScriptedClient, recipe_of, started
from wearlet_edge.sensors.config import Layout, SensorConfig
from wearlet_edge.sensors.driver import Packet
from wearlet_edge.sensors.drivers import custom, movesense, myo, polar, standard
from wearlet_edge.sensors.drivers import polar_frames as pmd
from wearlet_edge.signal.samples import unbroken_runs

SECONDS = 20
ECG = {"ecg": "mV"}
HEART = recipe_of(1, {"heart_rate": "bpm", "rr": "ms"})
# The driver, the recipe, and how far a value may be off, as a share of the signal's size.
CASES = {
    "h10 ecg": ("polar", recipe_of(130, ECG), 0.05),
    "h10 acceleration": ("polar", recipe_of(50, ACCELERATION), 0.05),
    "verity ppg": ("polar", recipe_of(32, {"ppg": "count"}), 0.05),
    "verity motion": ("polar", recipe_of(50, MOTION), 0.05),
    "movesense motion": ("movesense", recipe_of(50, MOTION), 0.05),
    "movesense fast motion": ("movesense", recipe_of(800, ACCELERATION), 0.05),
    "movesense ecg": ("movesense", recipe_of(130, ECG), 0.05),
    "myo emg": ("myo", recipe_of(200, EMG), 0.05),
    "myo motion": ("myo", recipe_of(50, MOTION), 0.05),
    "uart": ("uart", recipe_of(50, MOTION), 1e-5),
    "custom": ("custom", recipe_of(50, MOTION), 1e-5),
}


def size_of(recipe):
    return 100 if "count" in recipe.channels.values() else 1


def wave(recipe, time_s):
    """Slow enough that the radio's delay of up to a few connection events hardly shows."""
    return size_of(recipe) * np.sin(0.4 * time_s[:, None] + np.arange(len(recipe.channels)))


def received(tmp_path, recipe, config, values=None, tamper=None):
    if values is None:
        values = wave(recipe, np.arange(SECONDS * recipe.rate_hz) / recipe.rate_hz)
    path = write_csv(tmp_path / "a.csv", values, names=recipe.channels, rate_hz=recipe.rate_hz)
    live = wearlet.Source(f"sim:{path}", sensor=config, speed=1e6).open_live(recipe)
    if tamper:
        twin = live.links[0].radio.twin
        encode, sent = twin.encode, iter(range(10**9))
        twin.encode = lambda *played: [
            (uuid, changed)
            for uuid, data in encode(*played)
            if (changed := tamper(next(sent), data)) is not None
        ]
    with live.blocks() as tap:
        return unbroken_runs(block for batch in tap for block in batch), live.links[0].counts


@pytest.mark.parametrize(("driver", "recipe", "share"), CASES.values(), ids=CASES)
def test_each_driver_gives_the_signal_that_its_twin_sensed(tmp_path, driver, recipe, share):
    (run,), counts = received(tmp_path, recipe, SensorConfig(driver))
    time_s = run.start_s(recipe.rate_hz) + np.arange(len(run.values)) / recipe.rate_hz
    assert time_s[-1] - time_s[0] > SECONDS - 3
    np.testing.assert_allclose(run.values, wave(recipe, time_s), atol=share * size_of(recipe))
    assert (counts.malformed, counts.lost_samples) == (0, 0)


@pytest.mark.parametrize(
    ("case", "lost", "runs"),
    [("h10 ecg", 73, 2), ("movesense ecg", 16, 2), ("myo emg", 2, 1), ("custom", 2, 1)],
)
def test_a_malformed_packet_is_counted_and_its_samples_are_missed(tmp_path, case, lost, runs):
    driver, recipe, _ = CASES[case]
    found, counts = received(
        tmp_path,
        recipe,
        SensorConfig(driver),
        tamper=lambda n, data: data[: -1 if n == 20 else None],
    )
    assert (counts.malformed, counts.lost_samples, len(found)) == (1, lost, runs)


@pytest.mark.parametrize("lost", [8, 24, 120])
def test_a_myos_loss_of_whole_rounds_is_counted_and_is_a_gap(tmp_path, lost):
    recipe = wearlet.load_recipe("armband")
    numbers = np.tile(np.arange(1200)[:, None] % 100, 8)
    (before, after), counts = received(
        tmp_path,
        recipe,
        SensorConfig("myo"),
        numbers,
        lambda packet, data: None if 120 <= packet < 120 + lost // 2 else data,
    )
    assert counts.lost_samples == lost
    assert (before.values[-1, 0], after.values[0, 0]) == (39, (240 + lost) % 100)


def test_a_board_without_a_counter_has_its_losses_counted(tmp_path):
    runs, counts = received(
        tmp_path,
        recipe_of(50, MOTION),
        SensorConfig(layout=Layout(counter="none")),
        tamper=lambda packet, data: None if 100 <= packet < 110 else data,
    )
    assert (counts.lost_samples, len(runs)) == (20, 2)


def test_a_myo_is_told_what_its_header_file_says():
    client = ScriptedClient()
    started(myo.MyoDriver, recipe_of(200, EMG), [myo.EMG], client)
    assert client.written == ["09 01 01", "01 03 02 00 00"]


def test_a_myos_motion_packet():
    driver = started(myo.MyoDriver, recipe_of(50, MOTION), [myo.IMU])
    data = bytes.fromhex("0040 0000 0000 0000  0008 00f8 0000  1000 f0ff a000")
    values = driver.decode([Packet(myo.IMU_DATA, data, 1.0)])[myo.IMU].values
    assert values.tolist() == [[1, -1, 0, 1, -1, 10]]


def movesense_decodes(*notifications):
    driver = started(movesense.MovesenseDriver, recipe_of(52, ACCELERATION), [0])
    packets = [Packet(movesense.DATA, bytes.fromhex(text), 1.0) for text in notifications]
    return driver.decode(packets), driver.counts


def test_a_movesenses_success_reply_is_passed_over():
    samples, counts = movesense_decodes("01 01 c8 00", "02 01 e8030000 0000803f 00000040 000040c0")
    assert (samples[0].values.tolist(), counts.malformed) == ([[1, 2, -3]], 0)


@pytest.mark.parametrize(("reply", "status"), [("01 01 01 fb", 507), ("01 01 94 01", 404)])
def test_a_movesenses_refusal_is_reported_in_either_byte_order(reply, status):
    with pytest.raises(wearlet.WearletError, match=f"refused /Meas/Acc with status {status}"):
        movesense_decodes(reply)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("00 48", (72, None, [])),
        ("05 2c 01", (300, False, [])),
        ("1e 3c 10 27 00 04 00 02", (60, True, [1000, 500])),
    ],
)
def test_heart_rate_flags(data, expected):
    assert standard.parse_heart_rate(bytes.fromhex(data)) == expected


def intervals_of(*notifications):
    driver = started(standard.HeartRateDriver, HEART, [standard.INTERVALS])
    packets = [
        Packet(standard.MEASUREMENT, bytes.fromhex(text), at_s) for at_s, text in notifications
    ]
    time_s, values = driver.decode(packets)[standard.INTERVALS]
    return time_s.tolist(), values[:, 0].tolist(), driver.counts


def test_every_interval_of_a_notification_is_kept_at_its_own_time():
    time_s, intervals_ms, _ = intervals_of(
        (10, "10 78 00 02 10 02 20 02"), (11.2, "10 78 00 02 00 02")
    )
    assert intervals_ms == [500, 515.625, 531.25, 500, 500]
    assert time_s == pytest.approx([8.953125, 9.46875, 10, 10.5, 11])


def test_lost_heart_rate_notifications_leave_a_hole():
    time_s, _, counts = intervals_of((10, "10 78 00 02 00 02"), (15, "10 78 00 02 00 02"))
    assert (time_s, counts.lost_samples) == ([9.5, 10, 14.5, 15], 8)


@pytest.mark.parametrize("bpm", [40, 150])
def test_a_strap_gives_slow_and_fast_hearts_without_a_gap(bpm):
    twin = standard.HeartRateTwin(HEART, SensorConfig())
    values = np.float32([[bpm, 60_000 / bpm]])
    strap = started(standard.HeartRateDriver, HEART, [0, 1])
    packets = [
        Packet(uuid, data, second)
        for second in range(60)
        for uuid, data in twin.encode(second, values)
    ]
    time_s, intervals_ms = strap.decode(packets)[standard.INTERVALS]
    beats_s = time_s[np.isfinite(intervals_ms[:, 0])]
    assert len(beats_s) == pytest.approx(bpm, abs=2)
    np.testing.assert_allclose(np.diff(beats_s), 60 / bpm, rtol=0.021)


def test_heart_rate_and_intervals_feed_one_recipe(tmp_path):
    values = np.tile([120, 500], (60, 1))
    (run,), counts = received(tmp_path, HEART, SensorConfig("heart-rate"), values)
    np.testing.assert_allclose(run.values, values[: len(run.values)], atol=0.5)
    assert (len(run.values) > 50, counts.battery_percent) == (True, 87)


POLAR_SCRIPT = {"01 02": ["f0 01 02 00 00 00 01 34 00"], "02 02 00 01 34 00": ["f0 02 02 00 00"]}
# A driver, the streams to start, and a valid packet.
FUZZED = {
    "polar": (polar.PolarDriver, [pmd.ACC], pmd.DATA, b"\2" + bytes(8) + b"\x80" + bytes(6)),
    "movesense": (movesense.MovesenseDriver, [0], movesense.DATA, b"\2\1" + bytes(16)),
    "myo": (myo.MyoDriver, [myo.EMG], myo.EMG_DATA[0], bytes(16)),
    "heart rate": (standard.HeartRateDriver, [0, 1], standard.MEASUREMENT, b"\x10\x3c\0\4"),
    "custom": (custom.CustomDriver, [0], custom.CHARACTERISTIC, bytes(8)),
    "uart": (custom.UartDriver, [0], custom.UART_CHARACTERISTIC, b"\n1,2\n"),
}


@pytest.mark.parametrize(("kind", "wanted", "uuid", "valid"), FUZZED.values(), ids=FUZZED)
@given(damage=st.lists(st.tuples(st.integers(0, 20), st.binary(max_size=160)), max_size=8))
def test_damaged_packets_neither_crash_a_driver_nor_hide_a_sound_one(
    kind, wanted, uuid, valid, damage
):
    client = ScriptedClient(POLAR_SCRIPT if kind is polar.PolarDriver else None, "0f 04")
    driver = started(kind, recipe_of(1, {"a": "count"}), wanted, client)
    payloads = [valid, *(valid[:kept] + tail for kept, tail in damage)]
    streams = driver.decode([Packet(uuid, data, n / 1000) for n, data in enumerate(payloads)])
    assert len(streams) == len(wanted)
    for time_s, values in streams.values():
        assert len(time_s) == len(values) > 0
        assert np.isfinite(time_s).all()


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        (("-y", "x", "z"), [-2, 1, 3, -5, 4, 6]),
        (("-x", "y", "z"), [-1, 2, 3, 4, -5, -6]),
        (("y", "x", "z"), [2, 1, 3, -5, -4, -6]),
    ],
)
def test_axes_are_remapped(tmp_path, axes, expected):
    values = np.tile(np.arange(1, 7), (64, 1))
    (run,), _ = received(tmp_path, recipe_of(50, MOTION), SensorConfig(axes=axes), values)
    assert run.values[0].tolist() == expected


class Gadget(custom.CustomDriver):
    name = "gadget"
    marker = "0000abcd-0000-1000-8000-00805f9b34fb"


def test_another_package_adds_a_driver(model, exercises, bluez, monkeypatch):
    entry = importlib.metadata.EntryPoint("gadget", f"{__name__}:Gadget", "wearlet.drivers")
    monkeypatch.setattr(
        importlib.metadata, "entry_points", lambda group: [entry] if group == entry.group else []
    )
    twin = custom.CustomTwin(model.recipe, SensorConfig(layout=Layout(characteristic="abcd")))
    device = bluez.add("Gadget", twin, exercises["pendulum"], 50)
    (decision,) = islice(model.run(f"ble:{device.values['Address']}"), 1)
    assert decision.label == "pendulum"


@pytest.fixture
def armband(model, exercises, bluez):
    return bluez.add("Myo", myo.MyoTwin(model.recipe, SensorConfig()), exercises["pendulum"], 50)


def test_scan_says_what_a_device_offers_without_connecting(cli, armband):
    assert "myo: emg_1" in cli("scan", "--seconds", 0.3).stdout
    assert armband.connections == 0


def test_record_writes_the_signal_with_typed_labels_as_text(
    cli, model, exercises, armband, tmp_path
):
    source, out = f"ble:{armband.values['Address']}", tmp_path / "r.csv"
    cli("record", "shoulder", "--source", source, "--out", out, "--seconds", 1.5, input="=swing\n")
    (segment,) = wearlet.Source(out).recording(model.recipe).segments()
    np.testing.assert_allclose(segment.values, exercises["pendulum"][:75], atol=0.001)
    assert segment.runs() == [(0, 75, "=swing")]
    assert ",=swing" not in out.read_text()


def test_record_never_replaces_a_file(cli, tmp_path):
    (tmp_path / "r.csv").write_text("precious")
    refusal = cli(
        "record", "shoulder", "--source", "ble:A", "--out", tmp_path / "r.csv", fails=True
    )
    assert "exists" in refusal.stderr
    assert (tmp_path / "r.csv").read_text() == "precious"
