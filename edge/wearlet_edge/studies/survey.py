"""What a recording or a study holds, as wearlet reads it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.folders import recordings_in
from wearlet_edge.files.intervals import placed
from wearlet_edge.files.opening import RecordingFiles, refuse_idle_mapping
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.signal.labels import Intervals, clean_label
from wearlet_edge.studies.finding import described_recordings, recordings_by_folder
from wearlet_edge.studies.scan import Scan, scans_of

MOST_NUMBERED_CLASSES = 30


@dataclass(frozen=True)
class SurveyedRecording:
    """One recording.

    Attributes:
        wearer: Whose it is, if its study says so.
        name: What tells it from the wearer's others.
        scans: Its tables, or their parts that have clocks of their own.
        labels: Its labelled intervals, on the clock of `labelled`.
        labelled: The scan that the labels belong to.
        skip_reasons: Why files of its folder were not read.
    """

    wearer: str
    name: str
    scans: list[Scan]
    labels: Intervals
    labelled: Scan
    skip_reasons: list[str]

    def seconds_by_label(self) -> dict[str, float]:
        """Return the seconds of signal for each label, and under "" those that have none."""
        seconds: dict[str, float] = {}
        within_s = self.labelled.signal_s_within(self.labels).tolist()
        for label, own_s in zip(self.labels.labels, within_s, strict=True):
            seconds[label] = seconds.get(label, 0.0) + own_s
        return seconds | {"": max(self.labelled.signal_s - sum(seconds.values()), 0.0)}


@dataclass(frozen=True)
class Survey:
    """What `wearlet.inspect` found at `path`. Labels that differ only in case are one."""

    path: Path
    recordings: list[SurveyedRecording]

    def seconds(self) -> dict[str, dict[str, float]]:
        """Return the seconds of signal by wearer and label. "" stands for no wearer, or no label."""
        spellings: dict[str, str] = {}
        by_wearer: dict[str, dict[str, float]] = {}
        for recording in self.recordings:
            own = by_wearer.setdefault(recording.wearer, {})
            for label, seconds in recording.seconds_by_label().items():
                spelling = spellings.setdefault(label.casefold(), label)
                own[spelling] = round(own.get(spelling, 0.0) + seconds, 3)
        return by_wearer

    def label_counts(self) -> Counter[str]:
        """Return how many intervals have each label."""
        return Counter(label for own in self.recordings for label in own.labels.labels)

    def labels_are_values(self) -> bool:
        """Tell whether the labels are measurements, and not classes that have numbers for names."""
        labels = list(self.label_counts())
        try:
            values = [float(label) for label in labels]
        except ValueError:
            return False
        return len(values) > MOST_NUMBERED_CLASSES or not all(map(float.is_integer, values))

    def as_dict(self) -> dict[str, Any]:
        """Return it as plain data, which `wearlet inspect --json` prints."""
        recordings = [
            {
                "wearer": own.wearer,
                "name": own.name,
                "tables": [_scan_as_dict(scan) for scan in own.scans],
                "seconds": own.seconds_by_label(),
                "skipped": own.skip_reasons,
            }
            for own in self.recordings
        ]
        return {"recordings": recordings, "seconds": self.seconds()}


def _scan_as_dict(scan: Scan) -> dict[str, Any]:
    lowest, highest = np.fmin.reduce(scan.outline.low), np.fmax.reduce(scan.outline.high)
    columns = [
        {
            "name": column.name,
            "unit": column.unit,
            "lowest": None if np.isnan(low) else float(f"{low:.7g}"),
            "highest": None if np.isnan(high) else float(f"{high:.7g}"),
            "missing": int(missing),
        }
        for column, low, high, missing in zip(
            scan.columns, lowest, highest, scan.missing, strict=True
        )
    ]
    return {
        "file": scan.table.name,
        "columns": columns,
        "clock": scan.table.clock,
        "rate_hz": scan.rate_hz,
        "start_s": scan.start_s,
        "signal_s": scan.signal_s,
        "rows": scan.rows,
        "gaps": len(scan.stretches) - 1,
        "missing_s": max(scan.end_s - scan.start_s - scan.signal_s, 0.0),
        "clock_jumps": scan.clock_jumps,
    }


def _labels(
    files: RecordingFiles, scans: list[Scan], options: ReadOptions
) -> tuple[Scan, Intervals]:
    """Find the labels as a `Recording` does: those given, then annotations, then a column."""
    longest = max(scans, key=lambda scan: scan.signal_s)
    annotations = (scan.table.annotations() for scan in scans)
    if readings := files.label_readings(options) or [own for own in annotations if own][:1]:
        return longest, placed(readings, longest.table.name, longest.start_s, longest.end_s)
    scan = next((scan for scan in scans if scan.label_runs), longest)
    start_s, end_s = (np.array([run[edge] for run in scan.label_runs]) for edge in (0, 1))
    return scan, Intervals(start_s, end_s, [label for _, _, label in scan.label_runs])


def _surveyed(files: RecordingFiles, options: ReadOptions) -> SurveyedRecording:
    tables, skip_reasons = files.tables(options)
    refuse_idle_mapping(options, [table for _, table in tables])
    scans = []
    for sensor, table in tables:
        try:
            scans += scans_of(table, sensor)
        except RecordingError as error:
            skip_reasons.append(str(error))
    if not scans:
        raise RecordingError(skip_reasons[-1])
    labelled, (start_s, end_s, texts, _) = _labels(files, scans, options)
    names = [clean_label(text) for text in texts]
    kept = [index for index, name in enumerate(names) if name]
    labels = Intervals(start_s[kept], end_s[kept], [names[index] for index in kept])
    return SurveyedRecording(files.wearer, files.name, scans, labels, labelled, skip_reasons)


def _in_folder(folder: Path, options: ReadOptions) -> list[RecordingFiles]:
    """A folder is a study if it has wearers, and holds takes if its files have the same channels."""
    if study := recordings_by_folder(folder):
        return study
    whole = RecordingFiles([("", folder)], name=folder.name)
    tables = [table for _, table in whole.tables(options).tables]
    headings = {
        tuple(table.columns[own].name for own in table.signal_columns()) for table in tables
    }
    # Files of bare axes, or of one value, are told apart by their names.
    names_channels = any(len(name) > 1 and name != "value" for own in headings for name in own)
    if len(tables) > 1 and len(headings) == 1 and names_channels:
        return [RecordingFiles([("", path)], name=path.name) for path in recordings_in(folder)]
    return [whole]


def survey(path: Path, options: ReadOptions) -> Survey:
    """Read a recording, a folder of takes or a study. Raises RecordingError if that fails."""
    found = _in_folder(path, options) if path.is_dir() else described_recordings(path, options)
    found = found or [RecordingFiles([("", path)], name=path.name)]
    return Survey(path, [_surveyed(files, options) for files in found])
