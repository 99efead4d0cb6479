"""The decisions that speak for one bout, or for a rival that may become one."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from wearlet_edge.model.bouts.counter import Tally
from wearlet_edge.model.decisions import Decision


class Vote(NamedTuple):
    """What a decision speaks for. A class may have the name of a status, so it says which it is."""

    label: str
    is_class: bool


@dataclass
class Stretch:
    """Times are those of the signal, which the decisions follow with a delay.

    Attributes:
        vote: What most of its decisions speak for.
        decisions_before: How many decisions the stream had before its first.
        decisions_until_end: The same, up to and with its last.
        lead: As a rival, by how many decisions it is ahead.
        recognised_s: The time of the decision that made it a bout.
        largest_extent: The most that any of its windows moved.
        tally: What has been counted of a long bout, which is all before `counted_s`.
        checked_s: When it was last seen whether its repetitions go on.
    """

    vote: Vote
    start_s: float
    decisions_before: int
    end_s: float = 0.0
    decisions_until_end: int = 0
    lead: float = 0.0
    recognised_s: float | None = None
    largest_extent: float = 0.0
    tally: Tally | None = None
    counted_s: float = -math.inf
    checked_s: float = -math.inf
    _counts: Counter[Vote] = field(default_factory=Counter)
    _confidences: dict[Vote, float] = field(default_factory=dict)
    _total_value: float = 0.0

    def add(self, decision: Decision, extent: float) -> None:
        """Take a decision that speaks for it."""
        self._add(self.vote, 1, decision.confidence)
        self._total_value += decision.value or 0.0
        self.largest_extent = max(self.largest_extent, extent)

    def absorb(self, rival: "Stretch") -> None:
        """Take over a rival's decisions, and its class too if those are now the most."""
        self._add(rival.vote, rival._counts[rival.vote], rival._confidences[rival.vote])
        if self._counts[rival.vote] > self._counts[self.vote]:
            self.vote = rival.vote

    def _add(self, vote: Vote, count: int, confidence: float) -> None:
        self._counts[vote] += count
        self._confidences[vote] = self._confidences.get(vote, 0.0) + confidence

    @property
    def confidence(self) -> float:
        """The mean over its decisions, in which those for another class have none."""
        return self._confidences[self.vote] / self._counts.total()

    @property
    def mean_value(self) -> float:
        """The mean of its decisions' values."""
        return self._total_value / self._counts.total()

    @property
    def uncounted_from_s(self) -> float:
        """Where the part begins that is not in `tally`."""
        return max(self.start_s, self.counted_s)
