"""The CSV log of a meter outside the board."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.delimited import DelimitedTable
from wearlet_edge.files.formats import as_text
from wearlet_edge.files.table import Column, ReadOptions
from wearlet_edge.meters.meter import PowerLog
from wearlet_edge.names import canonical

_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6}
_NAMES = {
    "W": ("power", "watts"),
    "V": ("voltage", "volts", "vbus"),
    "A": ("current", "amps", "ibus"),
}


class _Found(NamedTuple):
    """A column, and what its values are multiplied by to be in W, V or A."""

    column: int
    factor: float


def _find_column(columns: list[Column], base_unit: str) -> _Found | None:
    """Return the first column that holds W, V or A, whether as `power (mW)` or as `power_mw`."""
    known_names = _NAMES[base_unit]
    for index, column in enumerate(columns):
        name = canonical(column.name)
        stated_unit = (column.unit or base_unit).casefold()
        for prefix, factor in _PREFIXES.items():
            unit = (prefix + base_unit).casefold()
            unit_is_stated = name in known_names and stated_unit == unit
            unit_is_in_name = any(name == known + unit for known in known_names)
            if unit_is_stated or unit_is_in_name:
                return _Found(index, factor)
    return None


def read_power_log(path: Path, options: ReadOptions | None = None) -> PowerLog:
    """Read a time column, and either power or voltage and current. Units default to W, V and A.

    Rows with a missing value are left out, and the sign of the current is ignored.

    Raises:
        RecordingError: The file cannot be read, or lacks those columns.
    """
    table = DelimitedTable(as_text(path), options or ReadOptions())
    power, voltage, current = (_find_column(table.columns, unit) for unit in "WVA")
    if power:
        used = [power]
    elif voltage and current:
        used = [voltage, current]
    else:
        raise RecordingError(
            f"{path} needs a column 'power (W)', or 'voltage (V)' and 'current (A)'"
        )
    pieces = list(table.read([found.column for found in used], with_labels=False))
    time_s = np.concatenate([piece.samples.time_s for piece in pieces])
    values = np.concatenate([piece.samples.values for piece in pieces])
    watts = np.abs(np.prod(values * [found.factor for found in used], axis=1))
    complete = np.flatnonzero(np.isfinite(time_s) & np.isfinite(watts))
    order = complete[np.argsort(time_s[complete], kind="stable")]
    return PowerLog(path.name, "whatever is not powered through it", time_s[order], watts[order])
