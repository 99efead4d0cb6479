"""Read five public datasets from their publishers' own files, wherever those are nested."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import signal_files
from wearlet_edge.files.formats import open_table
from wearlet_edge.files.opening import open_recording
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ArrayTable, Column, ReadOptions
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Intervals

# (wearer, the recording's name, the recording)
Found = Iterator[tuple[str, str, Recording]]

HAPT_RATE_HZ = 50
DAPHNET_RATE_HZ = 64
EMG_RATE_HZ = 100
BIDMC_RATE_HZ = 125
ACTIVITIES = ("walking", "upstairs", "downstairs", "sitting", "standing", "lying")
GESTURES = ("rest", "fist", "flexion", "extension", "radial_deviation", "ulnar_deviation")
# The EMG files hold the armband's 8-bit counts times this.
EMG_COUNT = 1e-5
# Records 201 and 202 are one person; the four paced records are left out, as EC57 advises.
MITDB_SAME_PERSON = {"202": "201"}
MITDB_PACED = {"102", "104", "107", "217"}


def _read_numbers(
    path: Path, columns: int, header_lines: int = 0, separator: str | None = None
) -> np.ndarray:
    try:
        lines = path.read_text().splitlines()[header_lines:]
        # One of the EMG files ends in mid-line.
        if len(lines[-1].split(separator)) < columns:
            lines.pop()
        return np.loadtxt(lines, delimiter=separator, usecols=range(columns), ndmin=2)
    except (OSError, ValueError, IndexError) as error:
        raise RecordingError(f"cannot read {path} as its publisher wrote it: {error}") from error


def _columns(unit: str, *names: str) -> list[Column]:
    return [Column(name, unit) for name in names]


def _intervals_from_codes(
    time_s: np.ndarray, codes: np.ndarray, names: tuple[str, ...]
) -> Intervals:
    """Codes count from 1; any other is no label."""
    known = np.where(codes <= len(names), codes, 0).astype(int)
    return Intervals.from_rows(time_s, np.array(["", *names], object)[known])


def _hapt(files: list[Path], recipe: Recipe) -> Found:
    """A row of labels.txt is an experiment, a user, an activity, and its first and last sample."""
    label_rows = _read_numbers(files[0].with_name("labels.txt"), 5).astype(int)
    experiments, _, codes, firsts, lasts = label_rows.T
    columns = _columns("g", "acc_x", "acc_y", "acc_z")
    columns += _columns("rad/s", "gyro_x", "gyro_y", "gyro_z")
    for path in files:
        experiment, user = map(int, re.findall(r"\d+", path.name))
        gyro = path.with_name(path.name.replace("acc", "gyro"))
        values = np.hstack([_read_numbers(path, 3), _read_numbers(gyro, 3)])
        # Higher codes are transitions between postures.
        own = (experiments == experiment) & (codes <= len(ACTIVITIES))
        names = [ACTIVITIES[code - 1] for code in codes[own]]
        intervals = Intervals((firsts[own] - 1) / HAPT_RATE_HZ, lasts[own] / HAPT_RATE_HZ, names)
        table = ArrayTable(str(path), columns, np.arange(len(values)) / HAPT_RATE_HZ, values)
        yield str(user), f"exp{experiment:02}", Recording(recipe, [("", table)], intervals)


def _emg(files: list[Path], recipe: Recipe) -> Found:
    """A row is the time in milliseconds, eight channels and a gesture.

    Rows repeat the latest sample, and are stamped in bursts. The distinct ones are evenly spaced.
    """
    columns = _columns("count", *(f"emg_{number}" for number in range(1, 9)))
    for path in files:
        rows = _read_numbers(path, 10, header_lines=1)
        rows = rows[np.diff(rows[:, 1:9], axis=0, prepend=np.nan).any(axis=1)]
        time_s = np.arange(len(rows)) / EMG_RATE_HZ
        table = ArrayTable(str(path), columns, time_s, np.rint(rows[:, 1:9] / EMG_COUNT))
        labels = _intervals_from_codes(time_s, rows[:, 9], GESTURES)
        yield path.parent.name, path.name[0], Recording(recipe, [("", table)], labels)


def _mitdb(files: list[Path], recipe: Recipe) -> Found:
    for path in files:
        if path.stem not in MITDB_PACED:
            wearer = MITDB_SAME_PERSON.get(path.stem, path.stem)
            yield wearer, path.stem, open_recording(path, recipe)


def _daphnet(files: list[Path], recipe: Recipe) -> Found:
    """A row is the time in milliseconds, nine channels and a label."""
    names = (f"{place}_acc_{axis}" for place in ("ankle", "thigh", "trunk") for axis in "xyz")
    columns = _columns("mg", *names)
    for path in files:
        rows = _read_numbers(path, 11)
        # The stamps are a regular 64 Hz cut to whole milliseconds.
        time_s = np.rint(rows[:, 0] / 1000 * DAPHNET_RATE_HZ) / DAPHNET_RATE_HZ
        table = ArrayTable(str(path), columns, time_s, rows[:, 1:10])
        labels = _intervals_from_codes(time_s, rows[:, 10], ("no_freeze", "freeze"))
        yield path.stem[:3], path.stem, Recording(recipe, [("", table)], labels)


def _bidmc(files: list[Path], recipe: Recipe) -> Found:
    """A row of the numerics is a second, and its heart, pulse and breathing rates."""
    rate_column = 3 if recipe.label_column == "breathing_rate" else 1
    for path in files:
        name = path.name.removesuffix("_Signals.csv")
        person = re.search(r"wdb ID: (\S+)", path.with_name(f"{name}_Fix.txt").read_text())
        rows = _read_numbers(
            path.with_name(f"{name}_Numerics.csv"), 4, header_lines=1, separator=","
        )
        rates = [f"{rate:g}" if rate > 0 else "" for rate in rows[:, rate_column]]
        # Later rows have their time cut to five digits, so go by the stated rate.
        table = open_table(path, ReadOptions(rate_hz=BIDMC_RATE_HZ))
        labels = Intervals(rows[:, 0], rows[:, 0] + 1, rates)
        wearer = person[1] if person else name
        yield wearer, name, Recording(recipe, [("", table)], labels)


class Publisher(NamedTuple):
    """A dataset: the name of its files, how to read them, where it is from and on what terms."""

    pattern: str
    read: Callable[[list[Path], Recipe], Found]
    url: str
    credit: str


PUBLISHERS = {
    "activity": Publisher(
        "acc_exp*_user*.txt",
        _hapt,
        "https://archive.ics.uci.edu/static/public/341/"
        "smartphone+based+recognition+of+human+activities+and+postural+transitions.zip",
        "Reyes-Ortiz et al. 2015. Listed as CC BY 4.0, but its README forbids commercial use.",
    ),
    "gestures": Publisher(
        "?_raw_data_*.txt",
        _emg,
        "https://archive.ics.uci.edu/static/public/481/emg+data+for+gestures.zip",
        "Krilova et al. 2018, CC BY 4.0.",
    ),
    "heartbeats": Publisher(
        "[12][0-9][0-9].hea",
        _mitdb,
        "https://physionet.org/static/published-projects/mitdb/mit-bih-arrhythmia-database-1.0.0.zip",
        "Moody and Mark 2001, MIT-BIH Arrhythmia Database, ODC-By 1.0.",
    ),
    "freezing": Publisher(
        "S[0-9][0-9]R[0-9][0-9].txt",
        _daphnet,
        "https://archive.ics.uci.edu/static/public/245/daphnet+freezing+of+gait.zip",
        "Bächlin et al. 2010, CC BY 4.0.",
    ),
    "pulse": Publisher(
        "bidmc_*_Signals.csv",
        _bidmc,
        "https://physionet.org/static/published-projects/bidmc/"
        "bidmc-ppg-and-respiration-dataset-1.0.0.zip",
        "Pimentel et al. 2017, BIDMC PPG and Respiration Dataset, ODC-By 1.0.",
    ),
}


# These built-in recipes are for the same dataset as another.
SAME_DATASET = {"vitals": "pulse"}
# These publishers have one folder, of files whose names a user's own might have too.
IN_ONE_FOLDER = ("heartbeats", "freezing")


def _is_one_wearer_among_others(files: list[Path], study: Path) -> bool:
    own = files[0].parent
    if any(path.parent != own for path in files):
        return True
    beside = [] if own == study else [path for path in own.parent.iterdir() if path != own]
    return any(path.is_dir() and signal_files(path) for path in beside)


def published_recordings(folder: Path, recipe: Recipe, options: ReadOptions) -> Found | None:
    """Return the recordings of a built-in recipe's own dataset, if that lies under `folder`.

    Raises:
        RecordingError: It does, and `options` would go unheeded.
    """
    name = SAME_DATASET.get(recipe.name, recipe.name)
    if name not in PUBLISHERS:
        return None
    files = sorted(folder.rglob(PUBLISHERS[name].pattern))
    files = [path for path in files if "__MACOSX" not in path.parts]
    if not files or (name in IN_ONE_FOLDER and _is_one_wearer_among_others(files, folder)):
        return None
    if options.describes_files:
        raise RecordingError(
            f"{folder} is read as its publisher wrote it, so leave out --columns, --rate and "
            "--date-order"
        )
    return PUBLISHERS[name].read(files, recipe)
