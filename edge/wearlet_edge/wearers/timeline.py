"""Sum up bouts for the page: as a timeline, and by day."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np

from wearlet_edge.wearers.bout_rows import BoutTable

TIMELINE_SLOTS = 720
# Less of a slot than this is an error of rounding.
LEAST_SLOT_SHARE = 1e-6


def day_totals(bouts: BoutTable, days: Sequence[date], zone: tzinfo) -> list[dict[str, Any]]:
    """Return each day's `date`, and for its `classes` the `bouts`, `repetitions` and `seconds`.

    The days follow each other. A bout counts on the day on which it began.
    """
    midnights_s = [midnight_s(days[0], zone, later) for later in range(len(days) + 1)]
    by_day: list[dict[str, dict[str, float]]] = [{} for _ in days]
    for label, own in bouts.only(bouts.is_class).by_label().items():
        # The bins at either end take what lies outside those days.
        bins = np.searchsorted(midnights_s, own.start_s, side="right")
        counts, repetitions, seconds = (
            np.bincount(bins, weights, len(days) + 2)[1:-1]
            for weights in (None, own.repetitions, own.end_s - own.start_s)
        )
        for day in np.flatnonzero(counts):
            by_day[day][label] = {
                "bouts": int(counts[day]),
                "repetitions": int(repetitions[day]),
                "seconds": float(seconds[day]),
            }
    return [
        {"date": day.isoformat(), "classes": own} for day, own in zip(days, by_day, strict=True)
    ]


def midnight_s(day: date, zone: tzinfo, days_later: int = 0) -> float:
    """Return the Unix time at which a day begins."""
    return datetime.combine(day + timedelta(days_later), time(), zone).timestamp()


def timeline(bouts: BoutTable) -> dict[str, Any]:
    """Sum up some bouts for a chart.

    Returns:
        The `start` and `end`, the `seconds` per label, the `timeline` of the label that has most of
        each slot, and each label's `spans`.
    """
    if not len(bouts.id):
        return {"start": 0, "end": 0, "seconds": {}, "timeline": [], "spans": {}}
    start_s, end_s = float(bouts.start_s.min()), float(bouts.end_s.max())
    slot_s = max(end_s - start_s, 1e-3) / TIMELINE_SLOTS
    edges_s = np.linspace(0, slot_s * TIMELINE_SLOTS, TIMELINE_SLOTS + 1)
    seconds, spans = {}, {}
    labels = np.full(TIMELINE_SLOTS, None)
    most_s = np.full(TIMELINE_SLOTS, LEAST_SLOT_SHARE * slot_s)
    for label, own in bouts.by_label().items():
        seconds[label] = float((own.end_s - own.start_s).sum())
        spans[label] = _spans(own, slot_s)
        since_starts_s = _total_since(own.start_s - start_s, edges_s)
        since_ends_s = _total_since(own.end_s - start_s, edges_s)
        covered_s = np.diff(since_starts_s) - np.diff(since_ends_s)
        labels[covered_s > most_s] = label
        most_s = np.maximum(most_s, covered_s)
    slots = labels.tolist()
    return {"start": start_s, "end": end_s, "seconds": seconds, "timeline": slots, "spans": spans}


def _total_since(moments_s: np.ndarray, edges_s: np.ndarray) -> np.ndarray:
    """Return, for each edge, the sum of the times since all the moments before it."""
    moments_s = np.sort(moments_s)
    passed = np.searchsorted(moments_s, edges_s)
    return np.asarray(passed * edges_s - np.append(0, np.cumsum(moments_s))[passed])


def _spans(bouts: BoutTable, slot_s: float) -> list[list[float]]:
    """Return the bouts' [start, end] times, however short. Those within a slot are joined."""
    order = np.argsort(bouts.start_s)
    starts_s, ends_s = bouts.start_s[order], np.maximum.accumulate(bouts.end_s[order])
    is_apart = starts_s[1:] - ends_s[:-1] >= slot_s
    joined = [starts_s[np.append(True, is_apart)], ends_s[np.append(is_apart, True)]]
    spans: list[list[float]] = np.column_stack(joined).tolist()
    return spans
