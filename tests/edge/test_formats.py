"""Formats other than plain CSV, and the exports of particular apps."""

import json
import struct
import tracemalloc
import zipfile
from datetime import timedelta

import edfio
import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

import wearlet
from tests.edge.tables import (
    CLEAN,
    EPOCH_S,
    MOTION,
    RECIPE,
    START,
    TIME_S,
    VALUES,
    read,
    saved,
    table,
    wave,
)
from tests.helpers import write_wfdb
from wearlet_edge.files.opening import open_recording
from wearlet_edge.signal.beats import BeatDetector

WHEN = [START.replace(tzinfo=None) + timedelta(seconds=own) for own in TIME_S]
GRAVITY = 9.80665


def one_channel(name, rate_hz, unit):
    return wearlet.Recipe("one", rate_hz, 1, 1, {name: unit})


def workbook(path):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm:ss.000"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Study 4"])
        sheet.write_row(2, 0, ["time", *RECIPE.channels])
        for row, (when, values) in enumerate(zip(WHEN, VALUES.tolist(), strict=True), 3):
            sheet.write_row(row, 0, [when, *values])
        book.add_worksheet()


def parquet_file(path, when=WHEN, values=VALUES):
    columns = dict(zip(RECIPE.channels, values.T, strict=True))
    parquet.write_table(pa.table({"time": when, **columns}), path)


def edge_impulse(path):
    sensors = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
    payload = {"interval_ms": 20, "sensors": sensors, "values": (GRAVITY * VALUES).tolist()}
    path.write_text(json.dumps({"protected": {"ver": "v1"}, "payload": payload}))


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("walk/acc.csv", CLEAN)
        archive.writestr("__MACOSX/walk/._acc.csv", "\0")


def bdf(path):
    pairs = zip(RECIPE.channels, VALUES.T, strict=True)
    edfio.Bdf([edfio.BdfSignal(own, 50, label=name) for name, own in pairs]).write(path)


def edf(path, values=VALUES):
    pairs = zip(RECIPE.channels, values.T, strict=True)
    edfio.Edf([edfio.EdfSignal(own, 50, label=name) for name, own in pairs]).write(path)


def unclosed_edf(path):
    edf(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:236] + b"-1      " + whole[244:])


def axivity(path, block_s=1.0):
    """As Open Movement's cwa.h has it: sectors of unpacked samples, with a checksum."""
    sectors = [b"MD\xfc\x03".ljust(36, b"\0") + b"\x49".ljust(988, b"\0")]
    for number, block in enumerate(np.rint(256 * VALUES).astype("<i2").reshape(6, 50, 3)):
        second, late = divmod(round(50 * number * block_s), 50)
        stamp = 26 << 26 | 3 << 22 | 14 << 17 | 13 << 12 | 5 << 6 | second
        head = struct.pack(
            "<2sHHIIIHHBBBBhH", b"AX", 508, 0, 0, number, stamp, 0, 0, 0, 0, 0x49, 0x32, -late, 50
        )
        body = (head + block.tobytes()).ljust(510, b"\0")
        sectors.append(body + struct.pack("<H", -int(np.frombuffer(body, "<u2").sum()) % 65536))
    path.write_bytes(b"".join(sectors))


def geneactiv(path):
    """A header of 59 lines, and a page of 300 samples in hexadecimal."""
    calibration = [f"{axis} {key}" for axis in "xyz" for key in ("gain:25600", "offset:0")]
    lines = ["Device Identity", "Device Type:GENEActiv", "Calibration Data", *calibration]
    lines += ["Volts:1", "Lux:1", "Memory Status", "Number of Pages:1"]
    lines += [""] * (59 - len(lines))
    counts = np.rint(256 * VALUES).astype(int) % 4096
    lines += ["Recorded Data", "Device Unique Serial Code:1", "Sequence Number:0"]
    lines += ["Page Time:2026-03-14 13:05:00:000", "Unassigned:", "Temperature:30.0"]
    lines += ["Battery voltage:4.0", "Device Status:Recording", "Measurement Frequency:50.0"]
    lines.append("".join(f"{x:03X}{y:03X}{z:03X}000" for x, y, z in counts))
    path.write_text("\n".join(lines) + "\n")


def actigraph(path, activity_type=0):
    """As ActiGraph's GT3X-File-Format has it: a record a second, of y, x and z in 12 bits each."""

    def record(kind, second, payload):
        return (
            struct.pack("<BBIH", 0x1E, kind, int(EPOCH_S) + second, len(payload)) + payload + b"\0"
        )

    rate, scale = struct.pack("<HHI", 1, 10, 50), struct.pack("<HHI", 0, 55, 0x09400000)
    records = [record(21, 0, rate + scale)]
    for second, block in enumerate(np.rint(256 * VALUES).astype(int).reshape(6, 50, 3) % 4096):
        packed = bytes.fromhex("".join(f"{y:03x}{x:03x}{z:03x}" for x, y, z in block))
        records.append(record(activity_type, second, packed))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("info.txt", "Sample Rate: 50\n")
        archive.writestr("log.bin", b"".join(records))


def encoded(encoding):
    return lambda path: path.write_text(CLEAN.replace("acc_z", "acc_z,Größe"), encoding)


# For each file's name: what writes it, its start, and how exact its values are.
FORMATS = {
    "a.xlsx": (workbook, EPOCH_S, 1e-5),
    "a.parquet": (parquet_file, EPOCH_S, 1e-5),
    "a.json": (edge_impulse, 0, 1e-5),
    "a.zip": (zipped, 0, 1e-5),
    "a.bdf": (bdf, 0, 1e-5),
    "a.edf": (unclosed_edf, 0, 1e-4),
    "a.cwa": (axivity, EPOCH_S, 2e-3),
    "a.bin": (geneactiv, EPOCH_S, 2e-3),
    "a.gt3x": (actigraph, EPOCH_S, 2e-3),
    "windows.csv": (encoded("cp1252"), 0, 1e-5),
    "unicode.txt": (encoded("utf-16"), 0, 1e-5),
}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_reads_like_the_plain_table(tmp_path, name):
    write, start_s, tolerance = FORMATS[name]
    write(tmp_path / name)
    (segment,) = read(tmp_path / name)
    np.testing.assert_allclose(segment.values, VALUES, atol=tolerance)
    assert segment.start_s == pytest.approx(start_s, abs=1e-3)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_refused_by_name_if_it_holds_something_else(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(wearlet.WearletError, match=name):
        read(tmp_path / name)


def test_an_axivity_that_runs_slow_has_no_missing_samples(tmp_path):
    axivity(tmp_path / "a.cwa", block_s=1.02)
    recording = open_recording(tmp_path / "a.cwa", RECIPE)
    recording.segments()
    assert recording.report.bridged == 0
    assert recording.report.rate_hz == pytest.approx(50 / 1.02, abs=0.01)


def test_an_actigraph_file_of_a_kind_that_is_not_read_says_so(tmp_path):
    actigraph(tmp_path / "a.gt3x", activity_type=26)
    with pytest.raises(wearlet.WearletError, match="Export its raw signal as CSV"):
        read(tmp_path / "a.gt3x")


def test_a_format_that_is_not_read_is_named_with_the_way_out(tmp_path):
    with pytest.raises(wearlet.WearletError, match=r"MATLAB.*writetable"):
        read(saved(tmp_path, "", "a.mat"))


def test_a_rate_is_refused_for_a_format_that_states_its_own(tmp_path):
    edf(tmp_path / "a.edf")
    with pytest.raises(wearlet.WearletError, match="leave out --rate"):
        read(tmp_path / "a.edf", rate_hz=100)


def test_a_wfdb_signal_with_several_samples_in_a_frame_keeps_its_rate(tmp_path):
    ecg = np.rint(1000 * np.sin(np.arange(1024) / 9)).astype("<i2")
    frames = np.column_stack([ecg.reshape(-1, 4), np.zeros(256, "<i2")])
    (tmp_path / "r.dat").write_bytes(frames.tobytes())
    signals = "r.dat 16x4 1000/mV 16 0 0 0 0 ECG\nr.dat 16 1/mV 16 0 0 0 0 RESP\n"
    (segment,) = read(
        saved(tmp_path, f"r 2 64 256\n{signals}", "r.hea"), one_channel("ecg", 256, "mV")
    )
    np.testing.assert_allclose(segment.values[:, 0], ecg / 1000, atol=1e-5)


def test_sensor_logger_gives_the_acceleration_that_has_gravity(tmp_path):
    def write(name, factor, gravity):
        def row(ms, t, x, y, z, **_):
            return f"{ms}000000,{t},{factor * (z - gravity)},{factor * y},{factor * x}"

        return saved(tmp_path, table("time,seconds_elapsed,z,y,x", row), name)

    write("Accelerometer.csv", GRAVITY, 1)
    write("TotalAcceleration.csv", GRAVITY, 0)
    write("Gyroscope.csv", 2, 0)
    (segment,) = read(tmp_path, MOTION)
    np.testing.assert_allclose(segment.values, np.hstack([VALUES, 2 * VALUES]), atol=1e-4)


@pytest.mark.parametrize(("decimal_mark", "row_end"), [(".", ""), (",", ""), (".", ",")])
def test_an_apple_watch_ecg_takes_rate_unit_and_start_from_its_title(
    tmp_path, decimal_mark, row_end
):
    ecg = (300 * np.sin(np.arange(1024) / 20)).round(3)
    title = (
        'Name,\nDate of Birth,"Feb 2, 1980"\nRecorded Date,2026-03-14 14:05:00 +0100\n'
        'Device,"Watch6,1"\nSample Rate,512 hertz\n\nLead,Lead I\nUnit,µV\n\n'
    )
    rows = "".join(f"{value}{row_end}\n".replace(".", decimal_mark) for value in ecg)
    (segment,) = read(saved(tmp_path, title + rows), one_channel("ecg", 512, "mV"))
    np.testing.assert_allclose(segment.values[:, 0], ecg / 1000, atol=1e-6)
    assert segment.start_s == EPOCH_S


def test_openbci_rows_are_spaced_at_the_stated_rate_on_the_files_clock(tmp_path):
    eeg = (20 * np.sin(np.arange(1000) / 5)).round(2)
    title = "%OpenBCI Raw EXG Data\n%Sample Rate = 250 Hz\nSample Index, EXG Channel 0, Timestamp\n"
    rows = [f"{row % 256}, {own}, {EPOCH_S + row // 120 * 0.48}\n" for row, own in enumerate(eeg)]
    (segment,) = read(saved(tmp_path, title + "".join(rows)), one_channel("eeg", 250, "uV"))
    np.testing.assert_allclose(segment.values[:, 0], eeg, atol=1e-3)
    assert segment.start_s == EPOCH_S


def test_a_column_that_is_empty_for_hundreds_of_rows_is_still_read(tmp_path):
    rows = [f"{row / 100},{'' if row < 300 else np.sin(row)}\n" for row in range(600)]
    (segment,) = read(saved(tmp_path, "time,ecg\n" + "".join(rows)), one_channel("ecg", 100, "mV"))
    assert (segment.start_s, len(segment.values)) == (3, 300)


@pytest.mark.parametrize("rate_hz", [130, 250, 512])
@pytest.mark.parametrize("t_wave_height", [1, 2])
def test_a_tall_t_wave_is_no_beat(rate_hz, t_wave_height):
    time_s, beats_s = np.arange(20 * rate_hz) / rate_hz, np.arange(0.5, 19.5, 0.9)
    ecg = np.random.default_rng(0).normal(0, 0.005, len(time_s))
    for delay_s, width_s, height in [(0, 0.012, 1), (0.27, 0.04, t_wave_height)]:
        ecg += height * np.exp(-0.5 * ((time_s[:, None] - beats_s - delay_s) / width_s) ** 2).sum(1)
    found = BeatDetector(rate_hz).push(ecg.astype(np.float32), last=True)
    np.testing.assert_allclose(np.array(found) / rate_hz, beats_s, atol=0.02)


def long_file(path, rows):
    time_s = np.arange(rows) / 50
    if path.suffix == ".parquet":
        parquet_file(path, time_s, wave(time_s))
    elif path.suffix == ".edf":
        edf(path, wave(time_s))
    else:
        write_wfdb(path, dict(zip(RECIPE.channels, wave(time_s).T, strict=True)), [1], "N")


@pytest.mark.parametrize("name", ["a.parquet", "a.edf", "a"])
def test_memory_does_not_grow_with_the_length_of_a_binary_file(tmp_path, name):
    recipe = wearlet.Recipe("long", 50, 1, 1, RECIPE.channels, normalise_s=10)
    peaks = []
    for rows in (300_000, 300_000, 900_000):  # the first also imports the library
        long_file(tmp_path / name, rows)
        tracemalloc.start()
        for _ in open_recording(tmp_path / name, recipe).blocks():
            pass
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
