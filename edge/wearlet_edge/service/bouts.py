"""A served wearer's bouts: noted as they end, shown while they last, and mended afterwards."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.model.pipeline import Pipeline
from wearlet_edge.signal.samples import Signal
from wearlet_edge.wearers.bout_rows import BoutRow
from wearlet_edge.wearers.journal import Journal

# So much of the end of so many bouts is kept in memory, to teach the head if one is mended.
EXCERPT_S, KEPT_EXCERPTS = 20.0, 32
# Counting costs more than deciding, so a page is shown a new count no more often than this.
RECOUNT_S = 0.6


class _Excerpt(NamedTuple):
    bout_id: int
    values: Signal


class BoutLog:
    """Takes the bouts from a wearer's pipeline to their journal. It runs on the event loop.

    Attributes:
        listeners: Each is given every bout of a class when it has ended.
        latest: The last of those in this run.
    """

    def __init__(self, journal: Journal) -> None:
        self.listeners: list[Callable[[Bout], None]] = []
        self.latest: BoutRow | None = None
        self._journal = journal
        self._excerpts: deque[_Excerpt] = deque(maxlen=KEPT_EXCERPTS)
        self._current: Bout | None = None
        self._counted_at_s = -math.inf

    def collect(self, pipeline: Pipeline, stage: BoutStage) -> None:
        """Note what has ended since the last call, and how far the rest has got."""
        if not stage.has_news:
            return
        for bout in stage.take_ended():
            row = self._journal.add_bout(bout)
            self._counted_at_s = -math.inf
            if bout.is_class:
                values = pipeline.recent_between(max(bout.start, bout.end - EXCERPT_S), bout.end)
                self._excerpts.append(_Excerpt(row.id, values))
                self.latest = row
                for listener in self.listeners:
                    listener(bout)
        self._journal.set_unfinished(stage.unfinished())

    def current(self, stage: BoutStage, time_s: float) -> Bout | None:
        """Return the bout under way. `time_s` is that of the latest decision."""
        if not 0 <= time_s - self._counted_at_s < RECOUNT_S:
            self._current, self._counted_at_s = stage.current(), time_s
        return self._current

    def excerpt(self, bout_id: int) -> Signal | None:
        """Return a bout's last [time, channel], if it is still in memory."""
        return next((own.values for own in self._excerpts if own.bout_id == bout_id), None)

    def mend(self, row: BoutRow) -> None:
        """Put a bout in place of the one with its id."""
        self._journal.replace_bout(row)
        if self.latest and self.latest.id == row.id:
            self.latest = row if row.bout.is_class else None

    def forget_signal(self) -> None:
        """Let go of the excerpts, as when they no longer suit the model."""
        self._excerpts.clear()
