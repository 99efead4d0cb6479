"""Prompt for one class after another, and record a take of each."""

from collections.abc import Sequence

from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Block
from wearlet_edge.wearers.guided import COUNTDOWN_S, TakeRecorder

# Between two takes the wearer has to read the next class, and get into position.
CHANGE_OVER_S = 5.0


class Prompts:
    """One run through some classes. `delay_s` is how late the signal may arrive."""

    def __init__(
        self, labels: Sequence[str], seconds: float, rate_hz: float, delay_s: float
    ) -> None:
        self.labels, self.seconds = list(labels), seconds
        countdowns_s = [COUNTDOWN_S] + [CHANGE_OVER_S] * (len(labels) - 1)
        self._recorders = [
            TakeRecorder(label, seconds, rate_hz, delay_s, countdown_s)
            for label, countdown_s in zip(labels, countdowns_s, strict=True)
        ]

    @property
    def label(self) -> str | None:
        """The class that is being prompted for; None once all are recorded."""
        return self._recorders[0].label if self._recorders else None

    def push(self, blocks: Sequence[Block]) -> Segment | None:
        """Take signal. Return a take once it is complete, and go on to the next class."""
        take = self._recorders[0].push(blocks)
        if take:
            del self._recorders[0]
        return take

    def start_take_over(self) -> None:
        """Count down to the current take again."""
        self._recorders[0].start_over()

    def progress(self) -> dict[str, object]:
        """Return how far the current take is, and its number among all."""
        recorder = self._recorders[0]
        phase, left_s = recorder.progress
        return {
            "label": recorder.label,
            "phase": phase,
            "left_s": left_s,
            "restarted": recorder.was_restarted,
            "number": len(self.labels) - len(self._recorders) + 1,
            "count": len(self.labels),
        }
