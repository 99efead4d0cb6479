"""Every way to lay a study out gives the same dataset."""

import itertools
import json

import numpy as np
import pytest

import wearlet
from tests.edge.tables import MOTION, RECIPE, saved, wave
from tests.helpers import write_csv
from wearlet_export.data.loading import load_dataset

WEARERS, LABELS = ("ann", "bo"), ("sit_down", "walk")
TAKES = list(itertools.product(WEARERS, LABELS, (1, 2)))


def signal(wearer, label, take):
    acc = wave(np.arange(200) / 50 + TAKES.index((wearer, label, take))).round(4)
    return np.hstack([acc, 2 * acc])


def contents(path, recipe=MOTION, **options):
    """Return each segment's wearer, label, length and first value."""
    dataset = load_dataset(path, recipe, wearlet.ReadOptions(**options))
    return sorted(
        (wearer, label, end - start, round(float(segment.values[start, 0]), 4))
        for wearer, recordings in dataset.wearers.items()
        for recorded in recordings
        for segment in recorded.segments
        for start, end, label in segment.runs()
    )


EXPECTED = sorted((*take[:2], 200, signal(*take)[0, 0]) for take in TAKES)


def write_files(folder, name):
    """`name` may have a {sensor}, for a file each, and its {rate}."""
    for wearer, label, take in TAKES:
        values = signal(wearer, label, take)
        fields = {"wearer": wearer, "label": label, "take": take}
        if "{sensor}" not in name:
            write_csv(folder / name.format(**fields), values)
            continue
        for sensor, rate, own in [
            ("Accelerometer", 12, values[:, :3]),
            ("Gyroscope", 25, values[:, 3:]),
        ]:
            path = folder / name.format(sensor=sensor, rate=rate, **fields)
            write_csv(path, own, names=["x-axis", "y-axis", "z-axis"])


PATTERNS = {
    "{wearer}-{label}-{take}.CSV": "{wearer}-{label}-*.csv",
    "{wearer}_{label}_{take}.csv": "{subject}_{activity}_{number}.csv",
    "{label}/{wearer}/{take}.csv": "{label}/{wearer}/*",
    "{wearer}/{label}.{take}/{sensor}.csv": "{wearer}/{label}.*",
    "{wearer}-{label}-{take}_Meta_2019-01_{sensor}_{rate}Hz_1.4.csv": "{wearer}-{label}-*_{sensor}_*.csv",
    "{wearer}-{label}-{sensor}-{take}.csv": "{wearer}-{label}-{sensor}-*.csv",
    "{wearer}-{label}-{rate}-{sensor}-{take}.csv": "{wearer}-{label}-*-{sensor}-{take}.csv",
}


@pytest.mark.parametrize(("name", "pattern"), PATTERNS.items(), ids=PATTERNS.values())
def test_a_pattern_says_who_and_what_each_file_is(tmp_path, name, pattern):
    write_files(tmp_path, name)
    assert contents(tmp_path / pattern) == EXPECTED


def test_edge_impulse_files_are_labelled_by_a_pattern(tmp_path):
    sensors = [{"name": f"acc{axis}", "units": "g"} for axis in "XYZ"]
    for take in TAKES:
        payload = {"interval_ms": 20, "sensors": sensors, "values": signal(*take)[:, :3].tolist()}
        saved(tmp_path, json.dumps({"payload": payload}), "{1}.{0}{2}.json".format(*take))
    assert contents(tmp_path / "{label}.{wearer}{number}.json", RECIPE) == EXPECTED


def test_files_that_do_not_fit_a_pattern_are_named(tmp_path, caplog):
    write_files(tmp_path, "{wearer}-{label}-{take}.csv")
    saved(tmp_path, "", "ann walk 3.csv")
    contents(tmp_path / "{wearer}-{label}-*.csv")
    assert "such as ann walk 3.csv" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("{wearer}+*.csv", "names such as ann-sit_down-1.csv"), ("*-{label}-*", "whose each file is")],
)
def test_a_pattern_that_cannot_be_followed_is_refused(tmp_path, pattern, message):
    write_files(tmp_path, "{wearer}-{label}-{take}.csv")
    with pytest.raises(wearlet.WearletError, match=message):
        contents(tmp_path / pattern)


def listing(separator=",", row="{0}-{1}-{2}.csv,{0},{1}", header="file,wearer,label"):
    return "\n".join([header, *(row.format(*take) for take in TAKES)]).replace(",", separator)


@pytest.mark.parametrize(
    "text",
    [
        listing(),
        "Study 4;;\n;;\n"
        + listing(";", "{1},.\\{0}-{1}-{2}.csv,{0}", "Class,File name,Subject ID"),
        listing("\t").replace("2.csv\tann", "2.csv\tANN"),
    ],
)
def test_a_table_says_who_and_what_each_file_is(tmp_path, text):
    write_files(tmp_path, "{wearer}-{label}-{take}.csv")
    assert contents(saved(tmp_path, text, "files.csv")) == EXPECTED


def test_a_table_joins_the_sensors_of_a_recording(tmp_path):
    write_files(tmp_path, "{wearer}-{label}-{take}-{sensor}.csv")
    rows = (
        "{0}-{1}-{2}-Accelerometer.csv,{0},{1},acc,{2}\n{0}-{1}-{2}-Gyroscope.csv,{0},{1},gyro,{2}"
    )
    text = listing(",", rows, "file,wearer,label,sensor,recording")
    assert contents(saved(tmp_path, text, "files.csv")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (listing() + "\nnone.csv,ann,walk", "line 10: there is no file 'none.csv'"),
        (listing() + "\nann-walk-1.csv,bo,walk", "listed twice"),
        (listing().replace(",bo,walk", ",,walk"), "line 8: the wearer is missing"),
        (listing(header="file,wearer,label,start,end"), "stands for a whole file"),
        (listing(",", "{0}-{1}-{2}.csv,{0},imu", "file,wearer,sensor"), "a sensor twice"),
    ],
)
def test_a_table_of_files_that_cannot_be_followed_is_refused(tmp_path, text, message):
    write_files(tmp_path, "{wearer}-{label}-{take}.csv")
    with pytest.raises(wearlet.WearletError, match=message):
        contents(saved(tmp_path, text, "files.csv"))


def long_rows():
    return [
        (row / 50, *take, *values)
        for take in TAKES
        for row, values in enumerate(signal(*take).tolist())
    ]


def as_text(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("taking_turns", [False, True])
def test_a_long_table_is_split_by_wearer(tmp_path, taking_turns):
    rows = long_rows()
    if taking_turns:
        rows.sort(key=lambda row: (row[2:4], row[0]))
    header = ["time", "Subject", "label", "set", *MOTION.channels]
    assert contents(saved(tmp_path, as_text([header, *rows]))) == EXPECTED


def test_a_long_table_without_a_header_is_described_by_columns(tmp_path):
    path = saved(tmp_path, as_text(long_rows()).replace("\n", ";\n"))
    assert (
        contents(path, columns=["time", "wearer", "label", "trial", *MOTION.channels]) == EXPECTED
    )


def test_copies_and_metadata_beside_a_wearers_recordings_are_left_out(tmp_path):
    for wearer, label, take in TAKES:
        write_csv(
            tmp_path / wearer / f"{label}{take}.csv", signal(wearer, label, take), label=label
        )
    saved(tmp_path / "ann", "{}", "device.json")
    saved(tmp_path / "ann", "", "walk1.xlsx")
    assert contents(tmp_path) == EXPECTED


def test_a_users_file_is_not_taken_for_a_publishers_by_its_name(tmp_path):
    for number, take in enumerate(TAKES):
        write_csv(tmp_path / take[0] / f"S0{number}R01.txt", signal(*take), label=take[1])
    assert contents(tmp_path) == EXPECTED
