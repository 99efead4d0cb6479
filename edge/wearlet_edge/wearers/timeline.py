"""Sum up bouts for the page: as a timeline, and by day."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from wearlet_edge.model.bouts.bout import Bout

TIMELINE_SLOTS = 720


def day_totals(bouts: Sequence[Bout], days: Sequence[date], zone: tzinfo) -> list[dict[str, Any]]:
    """Return each day's `date`, and for its `classes` the `bouts`, `repetitions` and `seconds`.

    A bout counts on the day on which it began.
    """
    by_day: dict[date, dict[str, dict[str, float]]] = {day: {} for day in days}
    for bout in bouts:
        classes = by_day.get(datetime.fromtimestamp(bout.start, zone).date())
        if classes is None or not bout.is_class:
            continue
        total = classes.setdefault(bout.label, {"bouts": 0, "repetitions": 0, "seconds": 0.0})
        total["bouts"] += 1
        total["repetitions"] += bout.repetitions or 0
        total["seconds"] += bout.seconds
    return [{"date": day.isoformat(), "classes": classes} for day, classes in by_day.items()]


def midnight_s(day: date, zone: tzinfo, days_later: int = 0) -> float:
    """Return the Unix time at which a day begins."""
    return datetime.combine(day + timedelta(days_later), time(), zone).timestamp()


def timeline(bouts: Sequence[Bout]) -> dict[str, Any]:
    """Sum up some bouts for a chart.

    Returns:
        The `start` and `end`, the `seconds` per label, the `timeline` of the label that has most of
        each slot, and each label's `spans`.
    """
    if not bouts:
        return {"start": 0, "end": 0, "seconds": {}, "timeline": [], "spans": {}}
    start_s = min(bout.start for bout in bouts)
    end_s = max(bout.end for bout in bouts)
    slot_s = max(end_s - start_s, 1e-3) / TIMELINE_SLOTS
    seconds: dict[str, float] = {}
    slots: list[Counter[str]] = [Counter() for _ in range(TIMELINE_SLOTS)]
    for bout in bouts:
        seconds[bout.label] = seconds.get(bout.label, 0) + bout.end - bout.start
        first = (bout.start - start_s) / slot_s
        last = (bout.end - start_s) / slot_s
        for slot in range(int(first), min(math.ceil(last), TIMELINE_SLOTS)):
            share = min(last, slot + 1) - max(first, slot)
            slots[slot][bout.label] += math.ceil(1000 * share)
    labels = [slot.most_common(1)[0][0] if slot else None for slot in slots]
    spans = _spans(bouts, slot_s)
    return {"start": start_s, "end": end_s, "seconds": seconds, "timeline": labels, "spans": spans}


def _spans(bouts: Sequence[Bout], slot_s: float) -> dict[str, list[list[float]]]:
    """Return each label's [start, end] times, however short. Those within a slot are joined."""
    spans: dict[str, list[list[float]]] = {}
    for bout in sorted(bouts, key=lambda bout: bout.start):
        own = spans.setdefault(bout.label, [])
        if own and bout.start - own[-1][1] < slot_s:
            own[-1][1] = max(own[-1][1], bout.end)
        else:
            own.append([bout.start, bout.end])
    return spans
