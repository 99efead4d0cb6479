"""A wearer's labelled data, as calibration sees it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.geometry import Floats, Indices

# The share of a take that is held out to judge a head on.
HELD_OUT_SHARE = 0.4
# With fewer windows than this left after the gap, a take is not split.
FEWEST_SPLIT_WINDOWS = 4


class Take(NamedTuple):
    """The consecutive windows of one labelled stretch of a wearer's signal.

    Attributes:
        label: The class, or "" for a value head.
        embeddings: [window, embedding], in order of time.
        values: For a value head, the true value of each window; otherwise None.
        insisted: It is a correction, or the wearer stands by it, so it must be learnt.
    """

    label: str
    embeddings: Floats
    values: Floats | None = None
    insisted: bool = False

    @property
    def mean(self) -> Floats:
        """The mean embedding."""
        return np.asarray(self.embeddings.mean(axis=0))

    def part(self, windows: slice | Indices) -> "Take":
        """Return a take of only these windows."""
        values = None if self.values is None else self.values[windows]
        return self._replace(embeddings=self.embeddings[windows], values=values)

    def split_in_time(self, overlap: int) -> tuple["Take", "Take"] | None:
        """Return an early and a late part that share no sample, or None if it is too short.

        Args:
            overlap: How many later windows share samples with a window. That many are left out
                between the two parts.
        """
        usable = len(self.embeddings) - overlap
        if usable < FEWEST_SPLIT_WINDOWS:
            return None
        late_count = round(HELD_OUT_SHARE * usable)
        early_count = usable - late_count
        return self.part(slice(early_count)), self.part(slice(-late_count, None))


def stretch_means(stretches: Sequence[Floats], overlap: int) -> Floats:
    """Return [mean, size]: the mean of each window's length of one or more [window, size]."""
    means = []
    for stretch in filter(len, stretches):
        count = max(len(stretch) // (overlap + 1), 1)
        starts = np.arange(count) * len(stretch) // count
        lengths = np.diff(starts, append=len(stretch))
        means.append(np.add.reduceat(stretch, starts) / lengths[:, None])
    return np.concatenate([stretches[0][:0], *means])
