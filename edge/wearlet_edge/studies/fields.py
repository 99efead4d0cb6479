"""What a study says of each file, and the recordings that follow from that."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from wearlet_edge.files.delimited import RECORDING_NAMES, WEARER_NAMES
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.names import canonical

WEARER, RECORDING, SENSOR, LABEL = "wearer", "recording", "sensor", "label"
_FIELD_OF = {
    **dict.fromkeys(WEARER_NAMES, WEARER),
    **dict.fromkeys(RECORDING_NAMES, RECORDING),
    **dict.fromkeys(["class", "activity", "exercise", "gesture"], LABEL),
}


class DescribedFile(NamedTuple):
    """A file of a study.

    Attributes:
        path: The file, or the folder of a recording.
        fields: What the study says of it, by canonical name.
        recording: A value that is equal just for the files of one recording.
    """

    path: Path
    fields: Mapping[str, str]
    recording: object


def with_usual_names(fields: Mapping[str, str]) -> dict[str, str]:
    """Return fields by their canonical names, with `subject` also as `wearer`, and so on."""
    given = {canonical(name): text for name, text in fields.items()}
    usual = {_FIELD_OF[name]: text for name, text in given.items() if name in _FIELD_OF}
    return usual | given


def recordings_of(files: Iterable[DescribedFile], folder: Path) -> list[RecordingFiles]:
    """Put the sensors' files together. A recording is named by its first file within `folder`."""
    grouped: dict[object, list[DescribedFile]] = {}
    for file in files:
        grouped.setdefault(file.recording, []).append(file)
    recordings = []
    for group in grouped.values():
        path, fields, _ = group[0]
        name = path.relative_to(folder) if path.is_relative_to(folder) else path
        by_sensor = [(file.fields.get(SENSOR, ""), file.path) for file in group]
        recordings.append(RecordingFiles(by_sensor, fields.get(WEARER, ""), str(name), fields))
    return recordings
