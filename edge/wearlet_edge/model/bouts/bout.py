"""A bout: what the wearer did from one time to another."""

from typing import Any, NamedTuple

# A wearer's history also has the time in which no class was done, under these labels.
UNSURE, BAD_SIGNAL, VALUE = "unsure", "bad_signal", "value"


class Bout(NamedTuple):
    """One set, gesture or stretch of a class.

    Attributes:
        start: When it began, in seconds on the same clock as the decisions.
        end: When it ended.
        label: The class that most of its `ok` decisions named.
        confidence: The mean of their confidence in that class, from 0 to 1.
        repetitions: How often the movement was repeated; None if it does not repeat.
        pace: The repetitions per minute.
        decisions: How many decisions it spans.
        value: In the history of a model that estimates a value, the mean.
        is_class: False for the stretches of a history that have no class.
        recognised: The time of the decision by which it had begun; None once it is stored.
        reported: The same for its end.
    """

    start: float
    end: float
    label: str
    confidence: float
    repetitions: int | None = None
    pace: float | None = None
    decisions: int = 0
    value: float | None = None
    is_class: bool = True
    recognised: float | None = None
    reported: float | None = None

    @property
    def seconds(self) -> float:
        """Its length."""
        return self.end - self.start

    def shifted(self, offset_s: float) -> "Bout":
        """Return it on a clock that is so far ahead."""
        return self._replace(
            start=self.start + offset_s,
            end=self.end + offset_s,
            recognised=self.recognised and self.recognised + offset_s,
            reported=self.reported and self.reported + offset_s,
        )

    def as_dict(self) -> dict[str, Any]:
        """Return it as `run --bouts`, MQTT and the HTTP API give it."""
        return {
            "start": round(self.start, 3),
            "end": round(self.end, 3),
            "label": self.label,
            "repetitions": self.repetitions,
            "pace": None if self.pace is None else round(self.pace, 1),
            "confidence": round(self.confidence, 4),
        }
