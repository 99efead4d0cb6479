"""Merge stored decisions into bouts, and bouts into a timeline."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from wearlet_edge.model.decisions import Decision

# Decisions further apart than this are in separate bouts, unless that is their steady pace.
BOUT_GAP_S = 3.0
TIMELINE_SLOTS = 720
VALUE_LABEL = "value"


@dataclass
class Bout:
    """Decisions in a row with one label. `label` is the status where there is no sure one."""

    start_s: float
    end_s: float
    label: str
    decisions: int = 0
    total_confidence: float = 0.0
    total_value: float | None = None

    def add(self, decision: Decision) -> None:
        """Extend the bout by the next decision."""
        self.end_s = decision.time
        self.decisions += 1
        self.total_confidence += decision.confidence
        if self.label == VALUE_LABEL and decision.value is not None:
            self.total_value = (self.total_value or 0.0) + decision.value

    @property
    def confidence(self) -> float:
        """The mean confidence."""
        return self.total_confidence / self.decisions

    @property
    def value(self) -> float | None:
        """The mean value, if the decisions are sure values."""
        return None if self.total_value is None else self.total_value / self.decisions


def bouts(decisions: Iterable[Decision]) -> Iterator[Bout]:
    """Merge decisions into bouts. A bout lasts from the decision before its first to its last."""
    bout: Bout | None = None
    last_step_s = math.inf
    for decision in decisions:
        label = (decision.label or VALUE_LABEL) if decision.status == "ok" else decision.status
        step_s = decision.time - bout.end_s if bout else math.inf
        keeps_pace = abs(step_s - last_step_s) < 0.01 * step_s
        follows_on = 0 <= step_s <= BOUT_GAP_S or keeps_pace
        last_step_s = step_s
        if bout is None or label != bout.label or not follows_on:
            start_s = bout.end_s if bout and follows_on else decision.time
            if bout:
                yield bout
            bout = Bout(start_s, decision.time, label)
        bout.add(decision)
    if bout:
        yield bout


def timeline(merged: Sequence[Bout]) -> dict[str, Any]:
    """Sum up some bouts for a chart.

    Returns:
        The `start` and `end`, the `seconds` per label, the `timeline` of the label that has most of
        each slot, and each label's `spans`.
    """
    if not merged:
        return {"start": 0, "end": 0, "seconds": {}, "timeline": [], "spans": {}}
    start_s = min(bout.start_s for bout in merged)
    end_s = max(bout.end_s for bout in merged)
    slot_s = max(end_s - start_s, 1e-3) / TIMELINE_SLOTS
    seconds: dict[str, float] = {}
    slots: list[Counter[str]] = [Counter() for _ in range(TIMELINE_SLOTS)]
    for bout in merged:
        seconds[bout.label] = seconds.get(bout.label, 0) + bout.end_s - bout.start_s
        first = (bout.start_s - start_s) / slot_s
        last = (bout.end_s - start_s) / slot_s
        for slot in range(int(first), min(math.ceil(last), TIMELINE_SLOTS)):
            share = min(last, slot + 1) - max(first, slot)
            slots[slot][bout.label] += math.ceil(1000 * share)
    labels = [slot.most_common(1)[0][0] if slot else None for slot in slots]
    spans = _spans(merged, slot_s)
    return {"start": start_s, "end": end_s, "seconds": seconds, "timeline": labels, "spans": spans}


def _spans(merged: Sequence[Bout], slot_s: float) -> dict[str, list[list[float]]]:
    """Return each label's [start, end] times, however short. Those within a slot are joined."""
    spans: dict[str, list[list[float]]] = {}
    for bout in sorted(merged, key=lambda bout: bout.start_s):
        own = spans.setdefault(bout.label, [])
        if own and bout.start_s - own[-1][1] < slot_s:
            own[-1][1] = max(own[-1][1], bout.end_s)
        else:
            own.append([bout.start_s, bout.end_s])
    return spans
