"""A wearer's history as lines of CSV."""

import functools
import math
from datetime import datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.files.writing import csv_text
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.wearers.decision_rows import DecisionTable, outputs_from_column

DECISIONS_HEADER = "time,label,confidence,status,value,outputs\n"
BOUTS_HEADER = "start,end,seconds,label,decisions,confidence,value,repetitions,pace\n"
EVENTS_HEADER = "time,subject,state,detail\n"
CONFIDENCE_STEPS = 10_000


def iso_time(time_s: float, zone: tzinfo) -> str:
    """Return a Unix time to the millisecond, with the zone's offset."""
    return datetime.fromtimestamp(time_s, zone).isoformat(timespec="milliseconds")


def _iso_times(time_s: NDArray[np.float64], zone: tzinfo) -> list[str]:
    """As `iso_time` for each. The date is worked out once a minute, since a month has millions."""
    fraction, whole_s = np.modf(time_s)
    microseconds = whole_s.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    minutes, milliseconds = np.divmod(microseconds // 1000, 60_000)
    distinct, places = np.unique(minutes, return_inverse=True)
    # The parts of 2027-01-04T17:30:00.000+01:00 before and after its seconds.
    starts = [iso_time(60.0 * minute, zone) for minute in distinct.tolist()]
    if any(start[17:19] != "00" for start in starts):  # a zone that is seconds off the minute
        return [iso_time(own_s, zone) for own_s in time_s.tolist()]
    before = np.array([start[:17] for start in starts], object)
    after = np.array([start[23:] for start in starts], object)
    texts: list[str] = (before[places] + _seconds_texts()[milliseconds] + after[places]).tolist()
    return texts


@functools.cache
def _seconds_texts() -> NDArray[np.object_]:
    return np.array([f"{milliseconds / 1000:06.3f}" for milliseconds in range(60_000)], object)


@functools.cache
def _confidence_texts() -> NDArray[np.object_]:
    return np.array([str(step / CONFIDENCE_STEPS) for step in range(CONFIDENCE_STEPS + 1)], object)


def _cell(text: str | None) -> str:
    return csv_text([[text]]).removesuffix("\n") if text else ""


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")


def _outputs_cell(column: str | None) -> str:
    others = [
        f"{name}: {other.label or _rounded(other.value)} ({other.status})"
        for name, other in (outputs_from_column(column) or {}).items()
    ]
    return _cell("; ".join(others))


def decision_lines(table: DecisionTable, zone: tzinfo) -> str:
    """Return the lines that follow DECISIONS_HEADER."""
    steps = np.rint(table.confidence * CONFIDENCE_STEPS).astype(int).clip(0, CONFIDENCE_STEPS)
    columns = [
        _iso_times(table.time_s, zone),
        map(functools.cache(_cell), table.label.tolist()),
        _confidence_texts()[steps].tolist(),
        table.status.tolist(),
        ["" if math.isnan(value) else str(_rounded(value)) for value in table.value.tolist()],
        map(functools.cache(_outputs_cell), table.outputs.tolist()),
    ]
    return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def bout_cells(bout: Bout, zone: tzinfo) -> tuple[object, ...]:
    """Return a row under BOUTS_HEADER."""
    return (
        iso_time(bout.start, zone),
        iso_time(bout.end, zone),
        round(bout.seconds, 3),
        bout.label,
        bout.decisions,
        round(bout.confidence, 4),
        _rounded(bout.value),
        bout.repetitions,
        bout.pace and round(bout.pace, 1),
    )
