import contextlib
import gzip
import tracemalloc
from datetime import UTC, datetime

import edfio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.edge.tables import (
    CLEAN,
    EPOCH_S,
    LINES,
    MOTION,
    RECIPE,
    TIME_S,
    VALUES,
    dated,
    read,
    saved,
    table,
    wave,
)
from tests.helpers import write_csv, write_wfdb
from wearlet_edge.files.opening import open_recording

ACTILIFE = (
    "--- Data File Created By ActiGraph GT3X+ ActiLife v6.13 date format d/M/yyyy at 50 Hz ---\n"
    "Serial Number: 1\nStart Time 13:05:00\nStart Date 12/3/2026\n"
    "Epoch Period (hh:mm:ss) 00:00:00\n-----\n"
)
FORMS = {
    "semicolons and decimal commas": (CLEAN.replace(",", ";").replace(".", ","), 0),
    "tabs": (CLEAN.replace(",", "\t"), 0),
    "spaces": (CLEAN.replace(",", "  "), 0),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), 0),
    "title and empty rows": (
        "Study 4,,,\nRate,50,,\n,,,\n" + CLEAN.replace("\n1.0,", "\n,,,\n\n1.0,"),
        0,
    ),
    "trailing commas": ("\n" + CLEAN.replace("\n", ",\n"), 0),
    "repeated header": ("".join([*LINES[:99], LINES[0], *LINES[99:]]), 0),
    "units row": ("".join([LINES[0], "-,g,g,g\n", *LINES[1:]]), 0),
    "quoted decimal commas": (
        table(
            "time,acc_x,acc_y,acc_z",
            lambda t, x, y, z, **_: f'"{t}","{x}","{y}","{z}"'.replace(".", ","),
        ),
        0,
    ),
    "order and case": (table("Note,ACC Z,Time,AccY,acc-x", "a,{z},{t},{y},{x}".format), 0),
    "stated units": (
        table(
            "time (ms),acc_x (m/s²),acc_y [mg],acc_z",
            lambda t, x, y, z, **_: f"{1e3 * t},{9.80665 * x},{1e3 * y},{z}",
        ),
        0,
    ),
    "polar": (
        table(
            "Phone timestamp;sensor timestamp [ns];X [mg];Y [mg];Z [mg]",
            lambda when, t, x, y, z, **_: (
                f"{when:%FT%T};{round(t * 1e9)};{1e3 * x};{1e3 * y};{1e3 * z}"
            ),
        ),
        EPOCH_S,
    ),
    "pandas's index": (table(",acc_x,acc_y,acc_z", "{when:%F %T.%f},{x},{y},{z}".format), EPOCH_S),
    "dates without a name, last": (
        table("acc_x,acc_y,acc_z,", "{x},{y},{z},{when:%F %T.%f}".format),
        EPOCH_S,
    ),
    "bare axes": (table("time,x,y,z", "{t},{x},{y},{z}".format), 0),
    "a semicolon after each row": (CLEAN.replace("\n", ";\n"), 0),
    "a spreadsheet's days": (
        table(LINES[0].strip(), lambda t, x, y, z, **_: f"{45365 + t / 86400!r},{x},{y},{z}"),
        1710374400,
    ),
    "one stamp for each packet": (
        table(LINES[0].strip(), lambda t, x, y, z, **_: f"{round(50 * t) // 5 / 10},{x},{y},{z}"),
        0,
    ),
    "physics toolbox": (table("\ntime,gFx,gFy,gFz,ax,", "{t},{x},{y},{z},0,".format), 0),
    "actilife without times": (
        table(ACTILIFE + "Accelerometer X,Accelerometer Y,Accelerometer Z", "{x},{y},{z}".format),
        EPOCH_S - 2 * 86400,
    ),
    "actilife without a header": (
        table(ACTILIFE.strip(), "{x},{y},{z}".format),
        EPOCH_S - 2 * 86400,
    ),
    "metawear": (
        table(
            "epoch (ms),time (01:00),elapsed (s),x-axis (g),y-axis (g),z-axis (g)",
            "{ms},{when:%FT%H.%M.%S},{t},{x},{y},{z}".format,
        ),
        EPOCH_S,
    ),
    "unix nanoseconds": (table("time,acc_z,acc_y,acc_x", "{ms}000000,{z},{y},{x}".format), EPOCH_S),
    "iso": (dated("%F %T.%f"), EPOCH_S),
    "iso with a zone": (dated("%FT%T.%f+02:00"), EPOCH_S - 7200),
    "day first": (dated("%d/%m/%Y %T.%f"), EPOCH_S),
    "month first, afternoon": (dated("%m/%d/%y %I:%M:%S.%f %p"), EPOCH_S),
    "named month": (dated("%d %b %Y %T,%f"), EPOCH_S),
    "date and time apart": (
        table("date,time,acc_x,acc_y,acc_z", "{when:%d.%m.%Y},{when:%T.%f},{x},{y},{z}".format),
        EPOCH_S,
    ),
}


@pytest.mark.parametrize(("text", "start_s"), FORMS.values(), ids=FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text, start_s):
    (segment,) = read(saved(tmp_path, text))
    np.testing.assert_allclose(segment.values, VALUES, atol=1e-5)
    assert segment.start_s == pytest.approx(start_s, abs=1e-3)


def test_a_gzipped_file_is_read(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    (segment,) = read(tmp_path / "a.csv.gz")
    np.testing.assert_allclose(segment.values, VALUES, atol=1e-6)


NEEDING_OPTIONS = {
    "other names": (
        table("time,gFx,gFy,gFz,ax", "{t},{x},{y},{z},0".format),
        {"columns": {f"acc_{axis}": f"gF{axis}" for axis in "xyz"}},
    ),
    "no header": (
        table("", "{t},{x},{y},{z}".format),
        {"columns": ["time", "acc_x (g)", "acc_y", "acc_z"]},
    ),
    "no time column": (table("acc_x,acc_y,acc_z", "{x},{y},{z}".format), {"rate_hz": 50}),
}


@pytest.mark.parametrize(("text", "options"), NEEDING_OPTIONS.values(), ids=NEEDING_OPTIONS)
def test_options_say_what_a_file_leaves_out(tmp_path, text, options):
    (segment,) = read(saved(tmp_path, text), **options)
    np.testing.assert_allclose(segment.values, VALUES, atol=1e-6)


REFUSED = {
    "several devices": table(
        "time,device,acc_x,acc_y,acc_z", "{t},a,{x},{y},{z}\n{t}1,b,{y},{x},{z}".format
    ),
    "too large for g|where g is due": table(
        LINES[0].strip(),
        lambda t, x, y, z, **_: f"{t},0,0,0" if t < 20 else f"{t},{99 * x},{99 * y},{99 * z}",
        np.arange(1300) / 50,
    ),
    "missing channel acc_z": CLEAN.replace("acc_z", "other"),
    "could be 'acc_x'": table("time,acc_x,ACC X,acc_y,acc_z", "{t},{x},{y},{y},{z}".format),
    "in 'deg/s', which cannot be converted": CLEAN.replace("acc_z", "acc_z (deg/s)"),
    "--date-order": dated("03/04/%Y %T.%f"),
    "spreadsheet": table("time,acc_x,acc_y,acc_z", "1.77349E+09,{x},{y},{z}".format),
    "rounded the times": dated("%M:%S.0"),
    "rate of 5 Hz": table("time,acc_x,acc_y,acc_z", "{t},{x},{y},{z}".format, TIME_S * 10),
    "shows m/s\\^2, where g is due": table(
        "time,acc_x,acc_y,acc_z", lambda t, x, y, z, **_: f"{t},{9.8 * x},{9.8 * y},{9.8 * z}"
    ),
    "line 2: '#DIV/0!'": "".join([LINES[0], "0,#DIV/0!,0,1\n", *LINES[2:]]),
    "line 302: 'Total'": CLEAN + "Total,1,2,3\n",
    "values for 4 columns": LINES[0] + "".join(LINES[1:]).replace(".", ","),
    "has no header": "".join(LINES[1:]),
    "no rows of numbers": LINES[0],
    "column empty": table("time,acc_x,acc_y,acc_z,n", "{t},{x},{y},,1".format),
    "activity counts": "--- ActiGraph ---,,,\nEpoch Period (hh:mm:ss) 00:00:15,,,\n---,,,\n"
    + "0,1,2,3\n" * 30,
    "lines under": "1," * 200_000,
}


@pytest.mark.parametrize(("message", "text"), REFUSED.items(), ids=REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, message, text):
    with pytest.raises(wearlet.WearletError, match=message):
        read(saved(tmp_path, text))


@pytest.mark.parametrize(("order", "month"), [("dmy", 4), ("mdy", 3)])
def test_a_date_order_settles_an_ambiguous_date(tmp_path, order, month):
    path = saved(tmp_path, dated("03/04/%Y %T.%f"))
    start_s = read(path, date_order=order)[0].start_s
    assert datetime.fromtimestamp(start_s, UTC).month == month


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN) - 1), st.text('\n,;."\t#-e:/ 09a\x00é', max_size=4)),
        max_size=4,
    )
)
def test_a_mangled_file_is_read_or_refused_but_never_crashes(tmp_path, edits):
    text = CLEAN
    for place, insert in edits:
        if place % 2:
            place //= 21  # half of the edits fall near the header
        text = text[:place] + insert + text[place + 1 :]
    with contextlib.suppress(wearlet.WearletError):
        assert all(np.isfinite(segment.values).all() for segment in read(saved(tmp_path, text)))


@pytest.mark.parametrize("form", ["folder", "named", "one file"])
def test_sensors_at_different_rates_are_joined_on_time(tmp_path, form):
    acc_s, gyro_s = np.arange(800) / 100, 1.003 + np.arange(400) / 62
    acc = write_csv(tmp_path / "r" / "Accelerometer.csv", wave(acc_s), names="xyz", time_s=acc_s)
    gyro = write_csv(tmp_path / "r" / "Gyroscope.csv", 2 * wave(gyro_s), names="xyz", time_s=gyro_s)
    saved(tmp_path / "r", "version,device\nthree,phone\n", "Metadata.csv")
    rows = [(t, f"{t},{x},{y},{z},,,") for t, (x, y, z) in zip(acc_s, wave(acc_s), strict=True)]
    rows += [
        (t, f"{t},,,,{x},{y},{z}") for t, (x, y, z) in zip(gyro_s, 2 * wave(gyro_s), strict=True)
    ]
    mixed = saved(
        tmp_path, "\n".join(["time," + ",".join(MOTION.channels), *(r for _, r in sorted(rows))])
    )
    sources = {"folder": tmp_path / "r", "named": [f"acc={acc}", f"gyro={gyro}"], "one file": mixed}
    (segment,) = read(sources[form], MOTION)
    expected = wave(segment.start_s + np.arange(len(segment.values)) / 50)
    assert (segment.start_s, len(expected)) == (pytest.approx(1.02), 321)
    np.testing.assert_allclose(segment.values, np.hstack([expected, 2 * expected]), atol=0.01)


def test_an_empatica_export_is_timed_by_its_first_two_rows(tmp_path):
    time_s = np.arange(320) / 32
    counts = "".join("{},{},{}\n".format(*row) for row in np.rint(64 * wave(time_s)).astype(int))
    saved(
        tmp_path, "1560279825.0, 1560279825.0, 1560279825.0\n32.0, 32.0, 32.0\n" + counts, "ACC.csv"
    )
    saved(
        tmp_path, "1560279825.0\n4.0\n" + "".join(f"{30 + i / 4}\n" for i in range(41)), "TEMP.csv"
    )
    (segment,) = read(tmp_path, wearlet.Recipe("e4", 32, 2, 1, {**RECIPE.channels, "temp": "°C"}))
    assert segment.start_s == 1560279825
    np.testing.assert_allclose(
        segment.values, np.column_stack([wave(time_s), 30 + time_s]), atol=0.04
    )


@pytest.fixture
def wfdb_segment(tmp_path):
    signal = np.column_stack([np.zeros(3600), np.sin(np.arange(3600) / 36)])
    write_wfdb(tmp_path / "r", {"V5": signal[:, 0], "MLII": signal[:, 1]}, [360, 500, 720], "N+V")
    (segment,) = read(tmp_path / "r", wearlet.load_recipe("heartbeats"))
    return segment


def test_a_wfdb_record_gives_the_lead_that_the_recipe_names(wfdb_segment):
    expected = np.sin(np.arange(1300) / 13)
    np.testing.assert_allclose(wfdb_segment.values[9:-9, 0], expected[9:-9], atol=0.01)


def test_a_wfdb_records_beats_become_labels(wfdb_segment):
    assert wfdb_segment.runs() == [(130, 131, "normal"), (260, 261, "ventricular")]


@pytest.fixture
def edf_file(tmp_path):
    signals = [
        edfio.EdfSignal(
            1e3 * wave(np.arange(6 * rate) / rate)[:, i],
            rate,
            label=f"Acc {axis}",
            physical_dimension="mg",
        )
        for i, (axis, rate) in enumerate(zip("XYZ", (50, 100, 100), strict=True))
    ]
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(1, 2, "walk")]).write(tmp_path / "r.edf")
    return tmp_path / "r.edf"


def test_edf_signals_at_two_rates_are_joined(edf_file):
    (segment,) = read(edf_file)
    np.testing.assert_allclose(segment.values, VALUES, atol=0.002)


def test_edf_annotations_become_labels(edf_file):
    (segment,) = read(edf_file)
    assert segment.runs() == [(50, 150, "walk")]


def test_an_edf_file_that_was_cut_short_is_refused(edf_file, tmp_path):
    (tmp_path / "cut.edf").write_bytes(edf_file.read_bytes()[:-700])
    with pytest.raises(wearlet.WearletError, match="cannot read"):
        read(tmp_path / "cut.edf")


@pytest.mark.parametrize(
    "intervals",
    [
        "start,end,label\n1,2.5,Walk\n3,4,sit\n",
        "Label;Onset (ms);Duration (ms)\nsit;3000;1000\nWalk;1000;1500\n",
        "2026-03-14 13:05:01,2026-03-14 13:05:02.5,Walk\n2026-03-14 13:05:03,2026-03-14 13:05:04,sit\n",
    ],
)
def test_labels_are_read_from_a_file_of_intervals_beside_the_recording(tmp_path, intervals):
    saved(tmp_path, intervals, "recording.labels.csv")
    (segment,) = read(saved(tmp_path, dated("%F %T.%f")))
    assert segment.runs() == [(50, 125, "Walk"), (150, 200, "sit")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,3,a\n2,4,b", "overlap"), ("3,1,a", "too early"), ("50,60,a", "no labelled interval")],
)
def test_doubtful_intervals_are_refused(tmp_path, rows, message):
    with pytest.raises(wearlet.WearletError, match=message):
        read(saved(tmp_path, CLEAN), labels=saved(tmp_path, f"start,end,label\n{rows}\n", "l.csv"))


def test_labels_follow_their_rows_through_spelling_and_a_jump_of_the_clock(tmp_path):
    labels = ["walk"] * 50 + [" WALK"] * 50 + ["NaN"] * 50 + ["3.0"] * 150
    time_s = np.r_[TIME_S[:150], TIME_S[:150]]
    first, second = read(
        write_csv(tmp_path / "a.csv", VALUES, names=RECIPE.channels, time_s=time_s, label=labels)
    )
    assert (first.runs(), second.runs()) == ([(0, 100, "walk")], [(0, 150, "3")])


def test_clipping_is_counted(tmp_path):
    values = np.clip(wave(TIME_S), -0.15, 2)
    recording = wearlet.Source(
        write_csv(tmp_path / "a.csv", values, names=RECIPE.channels)
    ).recording(RECIPE)
    recording.segments()
    assert recording.report.clipped == np.count_nonzero(values == -0.15)


def test_memory_does_not_grow_with_a_files_length(model, exercises, tmp_path):
    peaks = []
    for copies in (15, 150):
        path = write_csv(tmp_path / "a.csv", np.tile(exercises["pendulum"][:1200], (copies, 1)))
        tracemalloc.start()
        assert sum(1 for _ in model.run(path)) == 75 * copies - 7
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("unit", ["uS", "°C", "ms"])
def test_a_slow_sensor_joins_a_fast_one(tmp_path, unit):
    recipe = wearlet.Recipe("slow", 32, 4, 1, {"ppg": "count", "skin": unit})
    write_csv(tmp_path / "ppg.csv", np.sin(np.arange(640))[:, None], names=["ppg"], rate_hz=32)
    write_csv(tmp_path / "skin.csv", np.arange(80)[:, None] / 4, names=["skin"], rate_hz=4)
    (segment,) = open_recording(tmp_path, recipe).segments()
    np.testing.assert_allclose(segment.values[:600, 1], np.arange(600) / 32, atol=1e-3)


@pytest.mark.parametrize("first_time", ["inf", "#N/A", "#DIV/0!"])
def test_a_bad_first_time_changes_neither_the_header_nor_the_unit(
    tmp_path, model, exercises, first_time
):
    path = write_csv(tmp_path / "a.csv", exercises["pendulum"][:200])
    path.write_text(path.read_text().replace("\n0.000000,", f"\n{first_time},"))
    try:
        found = [decision.time for decision in model.run(path)][:1]
    except wearlet.WearletError as error:
        found = str(error)
    assert found == pytest.approx([2.58]) or f"line 2: '{first_time}' is not" in found


@pytest.mark.parametrize(
    ("length_s", "rows", "runs"),
    [
        (40, "0:00,0:20,a\n0:20,0:35,b", [(0, 1000, "a"), (1000, 1750, "b")]),
        (40, "0:00,0:20.5,a", [(0, 1025, "a")]),
    ],
)
def test_label_times_of_two_parts_are_minutes_and_seconds_where_only_that_fits(
    tmp_path, length_s, rows, runs
):
    text = table(LINES[0].strip(), "{t},{x},{y},{z}".format, np.arange(50 * length_s) / 50)
    (segment,) = read(saved(tmp_path, text), labels=saved(tmp_path, rows, "l.csv"))
    assert segment.runs() == runs


def test_label_times_of_two_parts_are_hours_and_minutes_beside_times_of_day(tmp_path):
    text = table(LINES[0].strip(), "{when:%T.%f},{x},{y},{z}".format, np.arange(7000) / 50)
    (segment,) = read(saved(tmp_path, text), labels=saved(tmp_path, "13:06,13:07,a", "l.csv"))
    assert segment.runs() == [(3000, 6000, "a")]


def test_label_times_of_two_parts_that_fit_both_ways_are_refused(tmp_path):
    text = table(LINES[0].strip(), "{t},{x},{y},{z}".format, np.arange(7000) / 50)
    with pytest.raises(wearlet.WearletError, match="hours and minutes, or minutes and seconds"):
        read(saved(tmp_path, text), labels=saved(tmp_path, "0:00,0:02,a", "l.csv"))


def test_a_sensor_at_rest_is_not_called_clipped(tmp_path):
    values = np.random.default_rng(0).choice([0, 0, 0, 0, 1], (400, 3)) / 64 + [0, 0, 1]
    recording = open_recording(write_csv(tmp_path / "a.csv", values, names=RECIPE.channels), RECIPE)
    recording.segments()
    assert recording.report.clipped == 0


def test_a_mapping_that_names_no_column_of_the_file_is_refused(tmp_path):
    with pytest.raises(wearlet.WearletError, match="no column 'clock'"):
        read(saved(tmp_path, CLEAN), columns={"epoch": "clock"})
