"""A take as it is kept: the signal itself, so that any later model can learn from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import msgspec
import numpy as np

from wearlet_edge.digests import digest
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ArrayTable, Column
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Codes, Intervals, Segment
from wearlet_edge.signal.path import recipe_takes
from wearlet_edge.signal.samples import Signal

# "other" is signal that the wearer has marked as none of the classes.
Role = Literal["labelled", "insisted", "unlabelled", "other"]
LABELLED_ROLES = ("labelled", "insisted")


def take_key(take_digest: str, role: str) -> str:
    """Return what tells one take of a wearer from all others."""
    return f"{take_digest}:{role}"


@dataclass(frozen=True)
class StoredTake:
    """A take's signal, as the database holds it.

    `values` is [time, channel] at `rate_hz`, `channels` gives each one's name and unit, and `codes`
    says for each sample which of the `names` is its label. `model_classes` are those of the names
    that the model knew at the time. Takes that release 0.1.0 stored have None there.
    """

    role: Role
    rate_hz: float
    channels: dict[str, str]
    values: Signal
    codes: Codes
    names: list[str]
    model_classes: list[str] | None = None

    @classmethod
    def of(cls, segment: Segment, recipe: Recipe, role: Role) -> Self:
        """Keep a segment that was conditioned for `recipe`."""
        tidy = segment.relabelled({})
        values = np.array(tidy.values, np.float32, order="C")
        return cls(
            role, recipe.rate_hz, dict(recipe.channels), values, tidy.codes, list(tidy.names)
        )

    @property
    def label(self) -> str:
        """The label, if there is just one."""
        return self.names[0] if len(self.names) == 1 else ""

    @property
    def seconds(self) -> float:
        """The length."""
        return len(self.values) / self.rate_hz

    @cached_property
    def digest(self) -> str:
        """Equal for the same signal under the same labels."""
        description = msgspec.json.encode([self.rate_hz, self.channels, self.names])
        return digest(description + self.values.tobytes() + self.codes.tobytes())

    @property
    def key(self) -> str:
        """Equal for the same take in the same role."""
        return take_key(self.digest, self.role)

    def segments(self, recipe: Recipe) -> list[Segment]:
        """Return the signal for a recipe, which may have another rate, units or fewer channels."""
        if recipe_takes(recipe, self.rate_hz, self.channels):
            return [Segment(0.0, self.values, self.codes, self.names)]
        time_s = np.arange(len(self.values)) / self.rate_hz
        labels = Intervals.from_rows(time_s, np.array([*self.names, ""], object)[self.codes])
        columns = [Column(*channel) for channel in self.channels.items()]
        table = ArrayTable("the stored calibration", columns, time_s, self.values, labels)
        return Recording(recipe, [("", table)]).segments()
