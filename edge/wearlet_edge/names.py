"""Column names as apps write them, reduced to a form that can be compared."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_SYNONYMS = {
    "accel": "acc",
    "acceleration": "acc",
    "accelerometer": "acc",
    "gyr": "gyro",
    "gyroscope": "gyro",
    "magn": "mag",
    "magnetometer": "mag",
    "mlii": "ecg",
    "bvp": "ppg",
    "pleth": "ppg",
    "axis": "",
}
# How files of one kind of sensor are named.
SENSOR_WORDS = [*filter(_SYNONYMS.get, _SYNONYMS), "acc", "gyro", "mag", "ecg", "emg", "eeg", "ppg"]
# What apps call the interval between heartbeats, in canonical form.
INTERVAL_NAMES = (
    "rr",
    "rri",
    "rrinterval",
    "rrintervals",
    "rrms",
    "ibi",
    "ibims",
    "ppi",
    "ppinterval",
)
_WORD = re.compile(r"[^\W_]+")
# The place before the last letter of "accX".
_BEFORE_AXIS = re.compile(r"(?<=[a-z])(?=[XYZ]$)")
_NAME_WITH_UNIT = re.compile(r"(?P<name>.*?)\s*[(\[](?P<unit>[^()\[\]]*)[)\]]")


def canonical(name: str) -> str:
    """Return the same text, here "accx", for `acc_x`, `ACC X` and `Accelerometer x-axis`."""
    spaced = _BEFORE_AXIS.sub(" ", name.strip())
    words = _WORD.findall(spaced.casefold())
    return "".join(_SYNONYMS.get(word, word) for word in words)


def split_unit(header: str) -> tuple[str, str | None]:
    """Split `acc_x (g)` or `X [mg]` into its name and its unit, which is None if unstated."""
    header = unicodedata.normalize("NFKC", header).strip()
    stated = _NAME_WITH_UNIT.fullmatch(header)
    if not stated:
        return header, None
    return stated["name"], stated["unit"].strip() or None


def find_first(names: Sequence[str], wanted: Iterable[str]) -> int | None:
    """Return the index in `names` of the first of `wanted` that is there, or None."""
    for name in wanted:
        if name in names:
            return names.index(name)
    return None


def natural_order(names: Iterable[str]) -> list[str]:
    """Sort names as people count: p2 before p10."""

    def with_padded_numbers(name: str) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), name)

    return sorted(names, key=with_padded_numbers)
