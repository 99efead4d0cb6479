"""Join decisions into bouts as they come, looking only backwards."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from wearlet_edge.model.bouts.bout import BAD_SIGNAL, UNSURE, VALUE, Bout
from wearlet_edge.model.bouts.counter import LOOK_BACK_S, PART_S, RepetitionCounter, Tally
from wearlet_edge.model.bouts.settings import BoutSettings
from wearlet_edge.model.bouts.stretch import Stretch, Vote
from wearlet_edge.model.decisions import Decision

# A bout outlasts a break in the signal of this length, or of its class's longest pause.
LONGEST_BREAK_S = 3.0
# What a decision that is for neither takes from a rival of the bout. One for the bout takes 1.
DOUBT_COST = 0.25
# While a set moves less than this share of its most, it is seen so often whether it still repeats.
QUIET_SHARE, CHECK_EVERY_S = 0.5, 8.0
# Too short a bout of a taught movement is a single gesture, if it is this sure and of full size.
GESTURE_CONFIDENCE = 0.8
# A bout has a count if repetitions fill this share of it.
LEAST_REPEATING_SHARE = 0.5


class Pace(NamedTuple):
    """How decisions follow the signal, in seconds.

    Attributes:
        hop_s: The time from one decision to the next.
        window_s: The signal that the first decision needs.
        delay_s: How long after a change of class the decisions change.
    """

    hop_s: float
    window_s: float
    delay_s: float


class BoutTracker:
    """Divides a stream's time among bouts, bad signal, values, and `unsure` for the rest.

    A class becomes a bout once it has led for its shortest time. That ends when another class has
    done so, or after its longest pause, unless the same repetitions are still going on.

    Args:
        pace: How the decisions follow the signal.
        settings: Gives a class's settings.
        counter: Has the signal up to the latest decision; without it, nothing is counted.
    """

    def __init__(
        self,
        pace: Pace,
        settings: Callable[[str], BoutSettings],
        counter: RepetitionCounter | None = None,
    ) -> None:
        self._pace, self._counter = pace, counter
        self.use(settings)
        self._bout: Stretch | None = None
        self._rivals: dict[Vote, Stretch] = {}
        self._latest_s: float | None = None
        self._decisions = 0
        # Up to this time and this decision, all has been given out.
        self._given_s, self._given_decisions = 0.0, 0

    def use(self, settings: Callable[[str], BoutSettings]) -> None:
        """Go by other settings from now on."""
        self._settings = functools.cache(settings)

    def follows_on(self, time_s: float) -> bool:
        """Tell whether a decision at that time can belong to the same bout as the latest."""
        if self._latest_s is None:
            return False
        pause_s = self._settings(self._bout.vote.label).longest_pause_s if self._bout else 0.0
        break_s = time_s - self._latest_s - self._pace.window_s
        return time_s >= self._latest_s and break_s <= max(pause_s, LONGEST_BREAK_S)

    def needed_from_s(self) -> float:
        """Return the time of the earliest signal that may still be counted."""
        starts_s = [rival.start_s for rival in self._rivals.values()]
        if self._bout:
            starts_s.append(self._bout.uncounted_from_s)
        return min([*starts_s, (self._latest_s or 0.0) - self._pace.delay_s]) - LOOK_BACK_S

    def push(self, time_s: float, decision: Decision, extent: float = math.inf) -> list[Bout]:
        """Take the next decision, whose window moved by `extent`, and return what has now ended.

        `time_s` is the decision's time on the clock that the bouts are to have.
        """
        ended = [] if self.follows_on(time_s) else self.finish()
        if self._latest_s is None:
            since_s = self._given_s = time_s - self._pace.window_s
        else:
            since_s = self._latest_s - self._pace.delay_s
        self._latest_s = time_s
        self._decisions += 1
        vote, bout = self._vote(decision, extent), self._bout
        supported = None
        if vote:
            supported = bout if bout and vote == bout.vote else self._rival(vote, since_s)
            supported.add(decision, extent)
            self._extend(supported)
        if self._rivals:
            self._weigh_rivals(supported)
        if supported and supported is not bout and self._has_led_long_enough(supported):
            ended += self._hand_over(supported)
        elif bout and self._is_over(bout, extent):
            ended += self._end_bout(math.inf)
        if self._bout and self._counter:
            self._count_a_part_if_due(self._bout)
        return ended

    def _vote(self, decision: Decision, extent: float) -> Vote | None:
        if decision.status == "bad_signal":
            return Vote(BAD_SIGNAL, False)
        if decision.status != "ok":
            return None
        if decision.label is None:
            return Vote(VALUE, False)
        is_rest = extent < self._settings(decision.label).least_extent
        return None if is_rest else Vote(decision.label, True)

    def _rival(self, vote: Vote, since_s: float) -> Stretch:
        if vote not in self._rivals:
            self._rivals[vote] = Stretch(vote, since_s, self._decisions - 1)
        return self._rivals[vote]

    @property
    def _now_s(self) -> float:
        return (self._latest_s or 0.0) - self._pace.delay_s

    def _extend(self, stretch: Stretch) -> None:
        stretch.end_s, stretch.decisions_until_end = self._now_s, self._decisions

    def _weigh_rivals(self, supported: Stretch | None) -> None:
        cost = 1.0 if supported and supported is self._bout else DOUBT_COST
        for rival in list(self._rivals.values()):
            rival.lead += 1 if rival is supported else -cost
            if rival.lead <= 0 or self._has_paused(rival):
                self._drop(rival)

    def _drop(self, rival: Stretch) -> None:
        """Its decisions were for the bout after all, if that went on through them."""
        del self._rivals[rival.vote]
        bout = self._bout
        if bout and bout.end_s >= rival.end_s and bout.vote.is_class and rival.vote.is_class:
            bout.absorb(rival)

    def _has_paused(self, stretch: Stretch) -> bool:
        return self._now_s - stretch.end_s > self._settings(stretch.vote.label).longest_pause_s

    def _has_led_long_enough(self, rival: Stretch) -> bool:
        settings = self._settings(rival.vote.label)
        shortest_s = settings.shortest_s
        if self._bout and settings.repeats:  # a part of one movement can look like another
            shortest_s = max(shortest_s, self._pace.window_s)
        return rival.lead >= round(shortest_s / self._pace.hop_s)

    def _hand_over(self, rival: Stretch) -> list[Bout]:
        if self._bout and rival.vote.is_class and self._keep_if_going(self._bout):
            return []
        ended = self._end_bout(rival.start_s)
        self._bout, self._rivals, rival.recognised_s = rival, {}, self._latest_s
        return ended

    def _is_over(self, bout: Stretch, extent: float) -> bool:
        if self._has_paused(bout):
            return not self._keep_if_going(bout)
        is_quiet = extent < QUIET_SHARE * bout.largest_extent
        return is_quiet and self._has_stopped_repeating(bout)

    def _keep_if_going(self, bout: Stretch) -> bool:
        """Extend the bout over its rivals, if its own repetitions have gone on until now."""
        if not (self._counter and bout.vote.is_class):
            return False
        if not self._counter.goes_on((bout.uncounted_from_s, bout.end_s), self._latest_s or 0.0):
            return False
        self._extend(bout)
        for rival in list(self._rivals.values()):
            self._drop(rival)
        return True

    def _has_stopped_repeating(self, bout: Stretch) -> bool:
        """Fidgeting after a set may still be decided as its class. If so, take back the bout's end."""
        settings = self._settings(bout.vote.label)
        if not settings.repeats or self._now_s < bout.checked_s + CHECK_EVERY_S:
            return False
        bout.checked_s = self._now_s
        tally = self._count(bout, math.inf)
        if not tally or self._now_s - tally.end_s <= settings.longest_pause_s + tally.period_s:
            return False
        if tally.moving_s < LEAST_REPEATING_SHARE * (tally.end_s - bout.uncounted_from_s):
            return False
        bout.end_s = min(bout.end_s, tally.end_s)
        return True

    def _count(self, bout: Stretch, until_s: float, part_end_s: float = math.inf) -> Tally | None:
        """Count what has not been counted of a bout, with no look at the signal after `until_s`."""
        if not (self._counter and bout.vote.is_class):
            return None
        from_s = max(bout.uncounted_from_s - LOOK_BACK_S, self._given_s)
        return self._counter.count(
            known_s=(bout.uncounted_from_s, bout.end_s),
            within_s=(from_s, min(until_s, self._latest_s or 0.0)),
            tallied_s=(bout.counted_s, part_end_s),
        )

    def _count_a_part_if_due(self, bout: Stretch) -> None:
        """Half a part is always left, so that the bout's end can be counted too."""
        if bout.end_s - bout.uncounted_from_s > PART_S:
            part_end_s = bout.uncounted_from_s + PART_S / 2
            bout.tally, bout.counted_s = self._total(bout, math.inf, part_end_s), part_end_s

    def _total(self, bout: Stretch, until_s: float, part_end_s: float = math.inf) -> Tally | None:
        latest = self._count(bout, until_s, part_end_s)
        return bout.tally.then(latest) if bout.tally and latest else bout.tally or latest

    def _described(self, bout: Stretch, tally: Tally | None, until_s: float) -> list[Bout]:
        """Return the bout, after the unsure time before it, if there is any; or nothing, if it is none."""
        start_s, end_s, repetitions, pace = bout.start_s, min(bout.end_s, until_s), None, None
        if tally and tally.moving_s >= LEAST_REPEATING_SHARE * (end_s - start_s):
            if tally.period_s < self._settings(bout.vote.label).shortest_period_s:
                return []
            start_s, end_s = min(start_s, tally.start_s), max(end_s, tally.end_s)
            repetitions, pace = (tally.strokes + 1) // 2, 30 * tally.strokes / tally.moving_s
        elif not self._stands_without_count(bout, is_displaced=until_s < math.inf):
            return []
        start_s = max(start_s, self._given_s)
        end_s = max(min(end_s, until_s, self._latest_s or 0.0), start_s)
        before = self._unsure_until(start_s, bout.decisions_before)
        described = Bout(
            start_s,
            end_s,
            bout.vote.label,
            bout.confidence,
            repetitions,
            pace,
            bout.decisions_until_end - self._given_decisions - sum(own.decisions for own in before),
            bout.mean_value if bout.vote == (VALUE, False) else None,
            bout.vote.is_class,
            bout.recognised_s,
            self._latest_s,
        )
        return [*before, described]

    def _stands_without_count(self, bout: Stretch, *, is_displaced: bool) -> bool:
        settings = self._settings(bout.vote.label)
        if bout.end_s - bout.start_s >= settings.shortest_uncounted_s:
            return True
        if is_displaced or settings.gesture_extent is None:
            return False
        return (
            bout.largest_extent >= settings.gesture_extent and bout.confidence >= GESTURE_CONFIDENCE
        )

    def _unsure_until(self, time_s: float, decisions: int) -> list[Bout]:
        count = decisions - self._given_decisions
        if time_s <= self._given_s or count <= 0:
            return []
        return [Bout(self._given_s, time_s, UNSURE, 0.0, decisions=count, is_class=False)]

    def _end_bout(self, until_s: float) -> list[Bout]:
        bout, self._bout = self._bout, None
        if bout is None:
            return []
        until_s = max(until_s, bout.end_s)
        ended = self._described(bout, self._total(bout, until_s), until_s)
        if ended:
            self._given_s, self._given_decisions = ended[-1].end, bout.decisions_until_end
        return ended

    def current(self) -> Bout | None:
        """Return the bout of a class that is under way, counted so far. This takes a millisecond."""
        if not (self._bout and self._bout.vote.is_class):
            return None
        described = self._described(self._bout, self._total(self._bout, math.inf), math.inf)
        return described[-1] if described else None

    def unfinished(self) -> list[Bout]:
        """Return the time that has not been given out yet, without counting anything."""
        described = self._bout and self._described(self._bout, None, math.inf)
        return described or self._unsure_until(self._now_s, self._decisions)

    def finish(self) -> list[Bout]:
        """End the stream, and return all that was unfinished. Another stream may follow."""
        if self._latest_s is None:
            return []
        if self._bout and self._bout.decisions_until_end == self._decisions:
            self._bout.end_s = self._latest_s
        ended = self._end_bout(math.inf) + self._unsure_until(self._latest_s, self._decisions)
        self._rivals, self._latest_s, self._given_decisions = {}, None, self._decisions
        return ended
