"""The binary files of Axivity, ActiGraph and GENEActiv loggers."""

from pathlib import Path

import numpy as np

from wearlet_edge.errors import RecordingError, import_extra
from wearlet_edge.files.table import (
    PIECE_ROWS,
    ArrayTable,
    Column,
    ReadOptions,
    library_errors,
    refuse_above,
    refuse_rate,
    rename_columns,
)
from wearlet_edge.signal.samples import Times

# actfast reads a file whole. An Axivity AX6 holds 1 GB.
MAX_LOGGER_BYTES = 1100 << 20
# For each of actfast's signals, our name and its unit.
_SENSORS = {"acceleration": ("acc", "g"), "gyroscope": ("gyro", "deg/s")}
# A block that comes later than this many samples after the last follows a gap.
LATE_BLOCK_SAMPLES = 8


def _evenly_spaced(time_s: Times) -> Times:
    """Spread each block's samples up to the next block.

    actfast spaces them at the nominal rate, from which an Axivity's own is off by up to 2%.
    """
    steps_s = np.diff(time_s)
    if not len(steps_s):
        return time_s
    period_s = np.median(steps_s[:PIECE_ROWS])
    block_ends = np.flatnonzero(~np.isclose(steps_s, period_s, rtol=0.01, atol=0))
    before_gaps = block_ends[np.abs(steps_s[block_ends]) > LATE_BLOCK_SAMPLES * period_s]
    fixed = np.unique([0, *before_gaps, *(block_ends + 1), len(steps_s)])
    return np.asarray(np.interp(np.arange(len(time_s)), fixed, time_s[fixed]))


def logger_table(path: Path, options: ReadOptions) -> ArrayTable:
    """Return a logger's motion. Its clock has no zone, and so counts as UTC.

    Raises:
        RecordingError: The file cannot be read, or has no samples in a form that is read.
        WearletError: The `loggers` extra is not installed.
    """
    actfast = import_extra("actfast", "loggers")
    refuse_rate(path, options)
    refuse_above(path, MAX_LOGGER_BYTES)
    with library_errors(path, "Export its raw signal as CSV with its maker's program"):
        tables = actfast.read(path)["timeseries"].values()
    motion = next((table for table in tables if len(table.get("acceleration", ()))), None)
    if motion is None:
        raise RecordingError(
            f"{path} has no acceleration in a form that wearlet reads; newer ActiGraph loggers "
            "write another. Export its raw signal as CSV with its maker's program"
        )
    signals = [signal for signal in _SENSORS if signal in motion]
    sensors = [_SENSORS[signal] for signal in signals]
    columns = [Column(f"{sensor}_{axis}", unit) for sensor, unit in sensors for axis in "xyz"]
    return ArrayTable(
        str(path),
        rename_columns(columns, options, str(path)),
        _evenly_spaced(motion["datetime"] / 1e9),
        np.hstack([motion[signal] for signal in signals]),
        clock="the logger's own",
    )
