"""A wearer's labelled data, as calibration sees it."""

from typing import NamedTuple

from wearlet_calibrate.head import Floats

# The share of a take that is held out to judge a head on.
JUDGED_SHARE = 0.4


class Take(NamedTuple):
    """The consecutive windows of one labelled stretch; for a value head, with a value each.

    `insisted` marks a correction, or a take that the wearer stands by: it must be learnt.
    """

    label: str
    embeddings: Floats
    values: Floats | None = None
    insisted: bool = False

    def part(self, windows: slice) -> "Take":
        """Return some of the windows."""
        values = None if self.values is None else self.values[windows]
        return self._replace(embeddings=self.embeddings[windows], values=values)

    def split_in_time(self, overlap: int) -> tuple["Take", "Take"] | None:
        """Return an early and a late part that share no sample, if the take is long enough.

        A window shares samples with the next `overlap` windows.
        """
        independent = len(self.embeddings) - overlap
        if independent < 4:
            return None
        judged = round(JUDGED_SHARE * independent)
        return self.part(slice(independent - judged)), self.part(slice(-judged, None))
