import json
import time
from pathlib import Path

import numpy as np
from bleak.uuids import normalize_uuid_16
from msgspec.structs import replace

from wearlet import demo_data
from wearlet_edge.sensors.config import Layout, SensorConfig
from wearlet_edge.sensors.drivers.custom import CustomTwin
from wearlet_edge.sensors.drivers.polar_twins import H10Twin
from wearlet_export.data.everyday import read_clips, resampled

FROZEN = Path(__file__).parent / "fixtures" / "version_1"
MOTION = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]


def quick(recipe, steps=90, background=False):
    training = replace(recipe.training, steps=steps, everyday_background=background)
    return replace(recipe, training=training)


def recall(model, exercises, name, wearer, label=None):
    """The share of an exercise's later signal whose best guess is right, or else is `label`."""
    return np.mean(model.decide(exercises[name][550:], wearer).label == (label or name))


def everyday_clips():
    """Wrist movement of someone who is in no background, for the shoulder recipe, by activity."""
    with np.load(demo_data.PAUSES) as file:
        activities = file["activity"].tolist()
    in_units = np.repeat(np.float32([1 / 9.80665, 1]), 3)
    clips = [resampled(clip, 50, 0, 1490) * in_units for clip in read_clips(demo_data.PAUSES)]
    return dict(zip(activities, clips, strict=True))


def board(model, per_packet=2, **layout):
    twin = CustomTwin(model.recipe, SensorConfig(layout=Layout(**layout)))
    twin.samples_per_packet = per_packet
    return twin


def h10(recipe, bluez, signal, name="Polar H10 A1B2C3D4"):
    """Like the strap, it advertises heart rate and Polar's own service, but not its data service."""
    advertised = [normalize_uuid_16(0x180D), normalize_uuid_16(0xFEEE)]
    return bluez.add(name, H10Twin(recipe, SensorConfig()), signal, recipe.rate_hz, advertised)


def write_csv(path, values, *, names=MOTION, rate_hz=50, time_s=None, label=None):
    time_s = np.arange(len(values)) / rate_hz if time_s is None else time_s
    rows = [[f"{t:.6f}", *(f"{v:.9g}" for v in row)] for t, row in zip(time_s, values, strict=True)]
    header = ["time", *names]
    if label is not None:
        header.append("label")
        for row, text in zip(rows, np.broadcast_to(label, len(rows)), strict=True):
            row.append(str(text))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
    return path


def write_wfdb(record, leads, beats, codes):
    import wfdb

    marks = wfdb.Annotation(record.name, "atr", np.array(beats, int), symbol=list(map(str, codes)))
    wfdb.write_signals(
        record,
        np.column_stack(list(leads.values())).astype(float),
        fs=360,
        kind="physical",
        formats=["16"] * len(leads),
        channel_names=list(leads),
        units=["mV"] * len(leads),
        annotations={"atr": marks},
    )


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_same_decisions(found, expected, time_shift_s=0.0):
    found, expected = list(found), list(expected)
    assert expected
    assert [(d.label, d.status) for d in found] == [(d.label, d.status) for d in expected]
    np.testing.assert_allclose(
        [(d.time - time_shift_s, d.confidence, d.value or 0) for d in found],
        [(d.time, d.confidence, d.value or 0) for d in expected],
        atol=2e-3,
    )


def push_in_pieces(stream, values, sizes, time_s=None):
    decisions, start = [], 0
    while start < len(values):
        for size in sizes:
            rows = slice(start, start + size)
            decisions += stream.push(values[rows], None if time_s is None else time_s[rows])
            start += size
    return decisions + stream.finish()


def wait_until(condition, timeout_s=30):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "the condition never came true"
        time.sleep(0.01)
    return result


def synthetic_ecg(kinds, rate_hz, seed=0):
    """Return an ECG in mV and each beat's time. A beat is N, S (early) or V (early and wide)."""
    random = np.random.default_rng(seed)
    usual_s, height = random.uniform(0.7, 0.95), random.uniform(0.7, 1.5)
    early = np.array([kind != "N" for kind in kinds])
    steps_s = usual_s * np.where(early, 0.62, np.where(np.roll(early, 1), 1.3, 1))
    beats_s = np.cumsum(steps_s * random.normal(1, 0.02, len(kinds)))
    time_s = np.arange(0, beats_s[-1] + 0.8, 1 / rate_hz)
    ecg = 0.2 * np.sin(time_s) + random.normal(0, 0.015, len(time_s))
    narrow = [(-0.16, 0.025, 0.12), (0, 0.012, 1), (0.03, 0.012, -0.25), (0.25, 0.05, 0.3)]
    wide = [(0, 0.03, -1.4), (0.22, 0.07, 0.5)]
    for beat_s, kind in zip(beats_s, kinds, strict=True):
        near = slice(max(int((beat_s - 0.5) * rate_hz), 0), int((beat_s + 0.6) * rate_hz))
        for delay_s, width_s, size in wide if kind == "V" else narrow:
            ecg[near] += (
                height * size * np.exp(-0.5 * ((time_s[near] - beat_s - delay_s) / width_s) ** 2)
            )
    return ecg.astype(np.float32), beats_s
