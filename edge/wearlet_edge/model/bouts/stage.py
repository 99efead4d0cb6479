"""The stage of the pipeline that follows the decisions."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.bouts.counter import RepetitionCounter
from wearlet_edge.model.bouts.settings import BoutSettings, ClassSettings
from wearlet_edge.model.bouts.tracker import BoutTracker, Pace
from wearlet_edge.model.decisions import Decision
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.motion import Motion
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.windowers import windower_for

# Live, decisions wait for this share of a window, since several at once cost little more than one.
WAITING_WINDOWS = 0.5


class _Batch(NamedTuple):
    decisions: Sequence[Decision]
    source_s: Sequence[float]
    signal: Signal
    clock_offset_s: float


def pace_of(recipe: Recipe, smoothing: int) -> Pace:
    """Return how the decisions of a model follow its signal."""
    hop_s, window_s = recipe.hop / recipe.rate_hz, recipe.window / recipe.rate_hz
    if not windower_for(recipe).is_periodic:
        return Pace(hop_s, hop_s, delay_s=0.0)
    return Pace(hop_s, window_s, delay_s=(window_s + (smoothing - 2) * hop_s) / 2)


class BoutStage:
    """Makes the bouts of one stream. The size of the batches never changes one.

    Args:
        recipe: The model's recipe.
        smoothing: How many windows each decision averages.
        measured: The settings of the classes of which there was labelled signal.

    Attributes:
        has_news: Whether it has got any further since `take_ended` was last called.
    """

    def __init__(
        self, recipe: Recipe, smoothing: int, measured: Mapping[str, BoutSettings]
    ) -> None:
        self._recipe, self._motion = recipe, Motion(recipe)
        self._pace = pace_of(recipe, smoothing)
        is_counted = self._motion.is_present and windower_for(recipe).has_lasting_classes
        self._counter = RepetitionCounter(self._motion) if is_counted else None
        self._tracker = BoutTracker(self._pace, ClassSettings(recipe, measured).of, self._counter)
        self.has_news = False
        self._clock_offset_s = 0.0
        self._waiting: list[_Batch] = []
        self._ended: list[Bout] = []

    def use(self, measured: Mapping[str, BoutSettings]) -> None:
        """Go by other settings from now on."""
        self._catch_up()
        self._tracker.use(ClassSettings(self._recipe, measured).of)

    def push(
        self,
        decisions: Sequence[Decision],
        source_s: Sequence[float],
        signal: Signal,
        clock_offset_s: float = 0.0,
    ) -> None:
        """Take the decisions on one or more consecutive windows.

        Args:
            decisions: The decisions.
            source_s: Their times on the source's own clock, which no one can set.
            signal: The [time, channel] that their windows span.
            clock_offset_s: How far the times that users see are ahead of the source's.
        """
        self._waiting.append(_Batch(decisions, source_s, signal.copy(), clock_offset_s))
        waited_s = source_s[-1] - self._waiting[0].source_s[0] + self._pace.hop_s
        if not 0 < waited_s < WAITING_WINDOWS * self._pace.window_s:
            self._catch_up()

    def _catch_up(self) -> None:
        waiting, self._waiting = self._waiting, []
        for batch in waiting:
            self._follow(*batch)

    def _follow(
        self,
        decisions: Sequence[Decision],
        source_s: Sequence[float],
        signal: Signal,
        clock_offset_s: float,
    ) -> None:
        is_fresh = not self._tracker.follows_on(source_s[0])
        if is_fresh:
            self._ended += self._shown(self._tracker.finish())
        self._clock_offset_s, self.has_news = clock_offset_s, True
        extents = [math.inf] * len(decisions)
        if self._counter:
            start_s = source_s[0] - self._pace.window_s
            if is_fresh:
                self._counter.restart(start_s)
            self._counter.add(start_s, signal)
            extents = self._motion.extents(signal).tolist()
        for time_s, decision, extent in zip(source_s, decisions, extents, strict=True):
            self._ended += self._shown(self._tracker.push(time_s, decision, extent))
        if self._counter:
            self._counter.forget_before(self._tracker.needed_from_s())

    def take_ended(self) -> list[Bout]:
        """Return the bouts that have ended since the last call, and the time between them."""
        ended, self._ended, self.has_news = self._ended, [], False
        return ended

    def current(self) -> Bout | None:
        """Return the bout of a class that is under way, with its repetitions so far."""
        self._catch_up()
        bout = self._tracker.current()
        return bout and bout.shifted(self._clock_offset_s)

    def unfinished(self) -> list[Bout]:
        """Return the time since the last bout that ended, without counts."""
        return self._shown(self._tracker.unfinished())

    def finish(self) -> None:
        """End what is under way. More decisions may follow."""
        self._catch_up()
        self._ended += self._shown(self._tracker.finish())
        self.has_news = True

    def _shown(self, bouts: list[Bout]) -> list[Bout]:
        return [bout.shifted(self._clock_offset_s) for bout in bouts]
