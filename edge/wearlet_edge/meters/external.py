"""The CSV log of a meter outside the board."""

from pathlib import Path

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.delimited import DelimitedTable
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.meters.meter import PowerLog
from wearlet_edge.names import canonical

_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "μ": 1e-6}
_NAMES = {
    "W": ("power", "watts"),
    "V": ("voltage", "volts", "vbus"),
    "A": ("current", "amps", "ibus"),
}


def read_power_log(path: Path, options: ReadOptions | None = None) -> PowerLog:
    """Read a time column, and either power or voltage and current. Units default to W, V and A."""
    table = DelimitedTable(path, options or ReadOptions())
    found: dict[str, tuple[int, float]] = {}
    for index, (name, unit) in enumerate(table.columns):
        for base, names in _NAMES.items():
            for prefix, factor in _PREFIXES.items():
                stated = (prefix + base).casefold()
                plain = canonical(name) in names and (unit or base).casefold() == stated
                if plain or canonical(name) in (known + stated for known in names):
                    found.setdefault(base, (index, factor))
    used = [found["W"]] if "W" in found else [found[base] for base in "VA" if base in found]
    if "W" not in found and len(used) < 2:
        raise RecordingError(
            f"{path} needs a column 'power (W)', or 'voltage (V)' and 'current (A)'"
        )
    pieces = [piece.samples for piece in table.read([index for index, _ in used], False)]
    time_s = np.concatenate([piece.time_s for piece in pieces])
    watts = np.abs(
        np.prod(np.concatenate([piece.values for piece in pieces]) * [f for _, f in used], axis=1)
    )
    order = np.argsort(time_s, kind="stable")
    order = order[np.isfinite(time_s + watts)[order]]
    return PowerLog(path.name, "whatever is not powered through it", time_s[order], watts[order])
