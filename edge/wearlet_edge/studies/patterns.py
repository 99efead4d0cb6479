"""A study whose file names say who and what each file is, as `{wearer}-{label}-*.csv` does."""

import logging
import re
from collections import Counter
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import is_ignored, is_signal_file
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.names import SENSOR_WORDS, natural_order
from wearlet_edge.studies.fields import (
    RECORDING,
    SENSOR,
    DescribedFile,
    recordings_of,
    with_usual_names,
)

# Matching tries each way to cut a name, which takes long with more parts than this in one name.
MAX_PARTS_PER_NAME = 8
NUMBER = "number"
_PART = re.compile(r"(\{[A-Za-z]\w*\}|\*+)")
_ANY_TEXT = "[^/]+?"

log = logging.getLogger("wearlet")


def is_pattern(path: Path) -> bool:
    """Tell whether a path has fields or wildcards, and is not just a file with an odd name."""
    return bool(_PART.search(str(path))) and not path.exists()


def _expression(pattern: str, sensor_text: str) -> re.Pattern[str]:
    """Each field becomes a named group, and each wildcard an unnamed one."""
    expression, seen = "", set()
    for index, part in enumerate(_PART.split(pattern)):
        name = part.strip("{}").casefold()
        if index % 2 == 0:
            expression += re.escape(part)
        elif part.startswith("*"):
            expression += "([^/]*?)"
        elif name in seen:
            expression += f"(?P={name})"
        else:
            seen.add(name)
            text = {NUMBER: "[0-9]+", SENSOR: sensor_text}.get(name, _ANY_TEXT)
            expression += f"(?P<{name}>{text})"
    return re.compile(expression, re.IGNORECASE)


def _recording_keys(matches: list[re.Match[str]]) -> list[object]:
    """Return a value for each file that is equal for the sensors of one recording.

    What follows the sensor, such as its rate, is ignored unless a sensor would then come twice.
    """
    groups = matches[0].re.groupindex
    if SENSOR not in groups:
        return [match.string for match in matches]
    others = [group for group in range(1, matches[0].re.groups + 1) if group != groups[SENSOR]]
    has_recording = RECORDING in with_usual_names(matches[0].groupdict())
    telling = [
        group
        for group in others
        if group in groups.values() or (group < groups[SENSOR] and not has_recording)
    ]

    def texts(match: re.Match[str], wanted: list[int]) -> tuple[str, ...]:
        return tuple(match[group].casefold() for group in wanted)

    counts = Counter((texts(match, telling), match[SENSOR].casefold()) for match in matches)
    repeated = {key for (key, _), count in counts.items() if count > 1}
    return [
        texts(match, others if texts(match, telling) in repeated else telling) for match in matches
    ]


def recordings_by_pattern(path: Path) -> list[RecordingFiles]:
    """Return the recordings whose paths fit a pattern, and log the files beside them that do not.

    Raises:
        RecordingError: Nothing fits, or the pattern has too many parts.
    """
    first_free = next(index for index, part in enumerate(path.parts) if _PART.search(part))
    folder, free_parts = Path(*path.parts[:first_free]), path.parts[first_free:]
    if max(len(_PART.findall(part)) for part in free_parts) > MAX_PARTS_PER_NAME:
        raise RecordingError(f"{path}: a name may have {MAX_PARTS_PER_NAME} fields and wildcards")
    pattern = "/".join(free_parts)
    # Between wildcards any word could be the sensor, so the name of a known one goes first.
    by_known_sensor = _expression(pattern, "|".join(SENSOR_WORDS))
    by_any_sensor = _expression(pattern, _ANY_TEXT)

    found = [own.relative_to(folder) for own in folder.glob("/".join("*" * len(free_parts)))]
    names = [own.as_posix() for own in found if not any(map(is_ignored, [own, *own.parents]))]
    tried = {
        name: by_known_sensor.fullmatch(name) or by_any_sensor.fullmatch(name)
        for name in natural_order(names)
    }
    matches = [match for match in tried.values() if match]
    unmatched = [name for name, match in tried.items() if not match]
    if not matches:
        example = f", which has names such as {unmatched[0]}" if unmatched else ""
        raise RecordingError(f"nothing fits {pattern} in {folder}{example}")
    if left_out := [name for name in unmatched if is_signal_file(folder / name)]:
        log.warning("Left out: %d file(s) that do not fit, such as %s", len(left_out), left_out[0])
    files = [
        DescribedFile(folder / match.string, with_usual_names(match.groupdict()), key)
        for match, key in zip(matches, _recording_keys(matches), strict=True)
    ]
    return recordings_of(files, folder)
