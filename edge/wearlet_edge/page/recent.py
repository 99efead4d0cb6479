"""A wearer's latest decisions, each with the signal and the head that it was made from."""

from collections.abc import Sequence
from typing import NamedTuple

from wearlet_calibrate.head import Head
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.decisions import Decision
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.model.explain import Explanation, explain
from wearlet_edge.model.moments import NEAR_ENOUGH_S, MomentPicker
from wearlet_edge.model.pipeline import RECENT_S
from wearlet_edge.service.session import WearerSession
from wearlet_edge.signal.samples import Signal

# A correction covers up to the usual length, but always enough windows to learn from.
USUAL_CORRECTION_S = 10.0
SHORTEST_CORRECTION_WINDOWS = 1.5
# While the answer stays the same, a decision is offered for explaining this often.
OFFERED_EVERY_S = 5.0
# A decision's time is rounded on its way to the page.
SAME_TIME_S = 1e-3


class _Made(NamedTuple):
    """`source_s` is the decision's time on the source's own clock, which no one can set."""

    decision: Decision
    source_s: float
    head: Head


class Snapshot:
    """It is taken on the event loop, and then stays as it is while the session goes on."""

    def __init__(self, session: WearerSession) -> None:
        self._runtime = session.model.runtime
        self._signal = session.pipeline.recent()
        self._made = [
            _Made(decision, decision.time - batch.clock_offset_s, batch.head)
            for batch in session.latest_batches
            for decision in batch.decisions
            if decision.time - batch.clock_offset_s > self._signal.start_s
        ]

    def _nearest(self, time_s: float, among: Sequence[_Made]) -> _Made:
        nearest = min(among, key=lambda made: abs(made.decision.time - time_s), default=None)
        within_s = max(self._runtime.recipe.hop_s, NEAR_ENOUGH_S)
        if nearest is None or abs(nearest.decision.time - time_s) > within_s:
            raise RecordingError("the gateway no longer has the signal of that moment")
        return nearest

    def signal_to_correct(self, time_s: float, seconds: float | None) -> Signal:
        """Return [time, channel] up to the decision at `time_s`. Raises RecordingError."""
        made, recipe = self._nearest(time_s, self._made), self._runtime.recipe
        if seconds is None:
            # Before this answer came, the wearer did something else.
            seconds = min(self._seconds_unchanged(made), USUAL_CORRECTION_S)
            seconds = max(seconds, SHORTEST_CORRECTION_WINDOWS * recipe.window_s)
        end = round((made.source_s - self._signal.start_s) * recipe.rate_hz)
        return self._signal.values[max(end - round(seconds * recipe.rate_hz), 0) : end]

    def _seconds_unchanged(self, made: _Made) -> float:
        since_s = self._signal.start_s
        for earlier in self._made:
            if earlier.source_s < made.source_s and earlier.decision.label != made.decision.label:
                since_s = earlier.source_s
        return made.source_s - since_s

    def _explainable(self) -> list[_Made]:
        """Leave out bad signal, and decisions that rest on more signal than is still kept."""
        if not self._made:
            return []
        recipe = self._runtime.recipe
        reach_s = recipe.window_s + (self._runtime.manifest.smoothing + 1) * recipe.hop_s
        end_s = self._signal.start_s + len(self._signal.values) / recipe.rate_hz
        oldest_s = min(end_s - RECENT_S + reach_s, self._made[-1].source_s)
        return [
            made
            for made in self._made
            if made.source_s >= oldest_s and made.decision.status != "bad_signal"
        ]

    def offered(self) -> list[Decision]:
        """Return some decisions that can be explained, newest first: each answer, now and then."""
        offered: list[Decision] = []
        for decision, _, _ in reversed(self._explainable()):
            later = offered[-1] if offered else None
            if (
                later is None
                or (decision.label, decision.status) != (later.label, later.status)
                or later.time - decision.time >= OFFERED_EVERY_S
            ):
                offered.append(decision)
        return offered

    def can_explain(self, time_s: float) -> bool:
        """Tell whether a decision with just that time can be explained."""
        return any(abs(made.decision.time - time_s) < SAME_TIME_S for made in self._explainable())

    def explain(self, time_s: float | None, examples: Sequence[Embedded]) -> Explanation:
        """Explain the decision nearest to `time_s`, or else the last. Raises RecordingError."""
        self._check_that_it_is_enough()
        explainable = self._explainable()
        if not explainable:
            raise RecordingError("there is no recent decision to explain")
        made = explainable[-1] if time_s is None else self._nearest(time_s, explainable)
        picker = MomentPicker.of(self._runtime, made.head, [self.embedded()], made.source_s)
        moment = picker.nearest()._replace(decision=made.decision)
        return explain(self._runtime, made.head, moment, examples)

    def embedded(self) -> Embedded:
        """Return the signal's windows. Raises RecordingError."""
        self._check_that_it_is_enough()
        return self._runtime.embed(self._signal)

    def _check_that_it_is_enough(self) -> None:
        if not self._runtime.windower.stands_alone:
            raise RecordingError("each decision rests on the whole night, which is not kept")
