"""Score bouts against the labelled stretches of whole recordings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.labels import Segment

# A bout is a stretch's if it covers this share of the stretch, and that share of it lies there.
LEAST_COVERED, LEAST_INSIDE = 0.5, 1 / 3


class TrueSet(NamedTuple):
    """A labelled stretch, with its repetitions if they were counted."""

    start_s: float
    end_s: float
    label: str
    repetitions: int | None = None


def _overlap_s(bout: Bout, true: TrueSet) -> float:
    return min(bout.end, true.end_s) - max(bout.start, true.start_s)


def _matches(bout: Bout, true: TrueSet) -> bool:
    wanted_s = max(LEAST_COVERED * (true.end_s - true.start_s), LEAST_INSIDE * bout.seconds)
    return _overlap_s(bout, true) > wanted_s


@dataclass
class BoutScore:
    """Sums over recordings. A count that is missing, as of a set that was not found, is zero."""

    seconds: float = 0.0
    sets: int = 0
    bouts: int = 0
    found: int = 0
    named: int = 0
    start_delays_s: list[float] = field(default_factory=list)
    end_delays_s: list[float] = field(default_factory=list)
    count_errors: list[int] = field(default_factory=list)

    def add(self, bouts: Sequence[Bout], true_sets: Sequence[TrueSet], seconds: float) -> None:
        """Add one recording's bouts, which are in order of time. Each can be only one set's."""
        self.seconds += seconds
        self.sets += len(true_sets)
        self.bouts += len(bouts)
        ends_s, used = np.array([bout.end for bout in bouts]), set()
        for true in true_sets:
            # Only the bout at a stretch's middle can cover over half of it.
            index = int(np.searchsorted(ends_s, (true.start_s + true.end_s) / 2))
            is_found = index < len(bouts) and index not in used and _matches(bouts[index], true)
            if is_found:
                used.add(index)
                self._add_found(bouts[index], true)
            if true.repetitions:
                counted = bouts[index].repetitions if is_found else None
                self.count_errors.append((counted or 0) - true.repetitions)

    def _add_found(self, bout: Bout, true: TrueSet) -> None:
        self.found += 1
        self.named += bout.label == true.label
        if bout.recognised is not None and bout.reported is not None:
            self.start_delays_s.append(bout.recognised - true.start_s)
            self.end_delays_s.append(bout.reported - true.end_s)

    def __add__(self, other: "BoutScore") -> "BoutScore":
        return BoutScore(**{name: own + vars(other)[name] for name, own in vars(self).items()})

    def figures(self) -> dict[str, float | None]:
        """Return the figures of report.json; None for those with nothing to go by."""
        errors = np.abs(self.count_errors)

        def ratio(part: float, whole: float) -> float | None:
            return float(part / whole) if whole else None

        def median(values: list[float]) -> float | None:
            return float(np.median(values)) if values else None

        return {
            "sets": self.sets,
            "found": ratio(self.found, self.sets),
            "found_with_right_class": ratio(self.named, self.sets),
            "precision": ratio(self.found, self.bouts),
            "false_per_hour": ratio(self.bouts - self.found, self.seconds / 3600),
            "start_delay_s": median(self.start_delays_s),
            "end_delay_s": median(self.end_delays_s),
            "counted_sets": len(errors),
            "count_exact": ratio(int(np.sum(errors == 0)), len(errors)),
            "count_within_one": ratio(int(np.sum(errors <= 1)), len(errors)),
            "count_mean_error": ratio(errors.sum(), len(errors)),
        }


def _true_sets(segments: Sequence[Segment], rate_hz: float) -> list[TrueSet]:
    """A counted set stays whole across a gap, and apart from the next one of its class."""
    counted: dict[TrueSet, None] = {}
    others = []
    for segment in segments:
        for start, end, label in segment.runs():
            start_s, end_s = segment.start_s + start / rate_hz, segment.start_s + end / rate_hz
            # An edge is known only to a sample.
            inside = [
                TrueSet(own.start_s, own.end_s, label, own.repetitions)
                for own in segment.counted
                if min(own.end_s, end_s) - max(own.start_s, start_s) > 2 / rate_hz
            ]
            counted |= dict.fromkeys(inside)
            if not inside:
                others.append(TrueSet(start_s, end_s, label))
    return sorted([*counted, *others])


def score_bouts(runtime: Runtime, head: Head, recordings: Iterable[Sequence[Segment]]) -> BoutScore:
    """Make each recording's bouts as the gateway would, and compare them with its labels."""
    score, rate_hz = BoutScore(), runtime.recipe.rate_hz
    for segments in recordings:
        if not any(segment.names for segment in segments):
            continue
        stage = runtime.bout_stage()
        for part in map(runtime.embed, segments):
            if decisions := list(part.decide(head, runtime.manifest)):
                stage.push(decisions, part.windows.time_s.tolist(), part.windows.signal)
        stage.finish()
        bouts = [bout for bout in stage.take_ended() if bout.is_class]
        seconds = sum(len(segment.values) for segment in segments) / rate_hz
        score.add(bouts, _true_sets(segments, rate_hz), seconds)
    return score
