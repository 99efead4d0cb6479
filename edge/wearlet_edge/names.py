"""Column names as apps write them, reduced to a form that can be compared."""

import re
import unicodedata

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
_WITH_UNIT = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*)[)\]]")


def canonical(name: str) -> str:
    """Return the same text for `acc_x`, `ACC X` and `Accelerometer x-axis`."""
    spaced = re.sub(r"(?<=[a-z])(?=[XYZ]$)", " ", name.strip())
    return "".join(_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", spaced.casefold()))


def split_unit(header: str) -> tuple[str, str | None]:
    """Split `acc_x (g)` or `X [mg]` into its name and its unit."""
    header = unicodedata.normalize("NFKC", header)
    stated = _WITH_UNIT.fullmatch(header.strip())
    return (stated[1], stated[2].strip() or None) if stated else (header.strip(), None)
