"""The units of wearable sensors, as people spell them.

A general units library reads `g` as gram and `mg` as milligram, and takes longer to import than
the gateway takes to start.
"""

import math
import unicodedata
from typing import NamedTuple

GRAVITY_M_S2 = 9.80665
ACCELERATION = "acceleration"
ROTATION = "rotation"
TIME = "time"

# Per quantity: the size of each unit in the first one, then its spellings.
_SPELLINGS: dict[str, list[tuple[float, str]]] = {
    ACCELERATION: [
        (1, "m/s2 m/s/s ms-2 m/sec2 mps2 meters/second2"),
        (GRAVITY_M_S2, "g gs g's"),
        (GRAVITY_M_S2 / 1000, "mg milli-g millig"),
        (GRAVITY_M_S2 / 64, "g/64 1/64g"),
        (0.01, "cm/s2"),
        (0.3048, "ft/s2"),
    ],
    ROTATION: [
        (1, "rad/s rad/sec rads-1 radians/s radian/s radians/second"),
        (math.pi / 180, "deg/s deg/sec dps °/s °/sec degrees/s degree/s degs-1 degrees/second"),
        (math.pi / 180_000, "mdps mdeg/s"),
        (math.pi / 30, "rpm"),
    ],
    "voltage": [
        (1, "v volt volts"),
        (1e-3, "mv millivolt millivolts"),
        (1e-6, "uv microvolt microvolts"),
        (1e-9, "nv"),
    ],
    "magnetic field": [(1, "ut"), (1e-3, "nt"), (1e3, "mt"), (100, "gauss")],
    "pressure": [(1, "pa"), (100, "hpa mbar"), (1e3, "kpa"), (133.322, "mmhg")],
    "temperature": [(1, "°c degc c celsius")],
    "count": [(1, "count counts raw lsb adu au a.u. nu")],
    TIME: [
        (1, "s sec secs second seconds"),
        (1e-3, "ms msec millis milliseconds"),
        (1e-6, "us microseconds"),
        (1e-9, "ns nanoseconds"),
        (60, "min minutes"),
        (3600, "h hours"),
    ],
}


class _Unit(NamedTuple):
    quantity: str
    size: float


def _units_by_spelling() -> dict[str, _Unit]:
    found = {}
    for measured, rows in _SPELLINGS.items():
        for size, spellings in rows:
            for spelling in spellings.split():
                found[spelling] = _Unit(measured, size)
    return found


_UNITS = _units_by_spelling()
_TO_PLAIN = str.maketrans({"μ": "u", "−": "-", " ": None, "^": None, "*": None, "·": None})


def _plain(unit: str) -> str:
    """Return a unit as `_SPELLINGS` has it, so that `m/s²` and `M/S^2` are both "m/s2"."""
    return unicodedata.normalize("NFKC", unit).casefold().translate(_TO_PLAIN)


def quantity(unit: str) -> str | None:
    """Return what a unit measures, or None for one that wearlet does not know."""
    known = _UNITS.get(_plain(unit))
    return known.quantity if known else None


def factor(source: str, target: str) -> float | None:
    """Return what values in the unit `source` are multiplied by to be in the unit `target`.

    It is None if they measure different quantities, or if they differ and either is unknown.
    """
    if _plain(source) == _plain(target):
        return 1.0
    source_unit = _UNITS.get(_plain(source))
    target_unit = _UNITS.get(_plain(target))
    if source_unit is None or target_unit is None or source_unit.quantity != target_unit.quantity:
        return None
    return source_unit.size / target_unit.size
