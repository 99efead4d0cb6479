"""What a meter offers, and how its readings become energy."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wearlet_edge.errors import WearletError
from wearlet_edge.signal.samples import Times

# With fewer readings than this in a phase, its mean is mostly its neighbours'.
FEWEST_READINGS = 2


class Meter(Protocol):
    """`blind_to` says what its figures leave out."""

    name: str
    blind_to: str

    def watts(self) -> float:
        """Return the power now or, for a counter, since the last call. Raises OSError."""


@dataclass(frozen=True)
class PowerLog:
    """Readings at rising Unix times."""

    name: str
    blind_to: str
    time_s: Times
    watts: Times

    def mean_watts(self, start_s: float, end_s: float) -> float:
        """Return the mean of a phase, from the readings within it."""
        inside = (self.time_s > start_s) & (self.time_s <= end_s)
        if np.count_nonzero(inside) < FEWEST_READINGS:
            span = (
                f"{self.time_s[0]:.0f} to {self.time_s[-1]:.0f}" if len(self.time_s) else "nothing"
            )
            raise WearletError(
                f"{self.name} has too few readings between Unix time {start_s:.0f} and {end_s:.0f} "
                f"(it covers {span}). Check its clock and time zone, or use longer phases"
            )
        time_s, watts = self.time_s[inside], self.watts[inside]
        covered_s = np.diff(np.concatenate([[start_s], (time_s[1:] + time_s[:-1]) / 2, [end_s]]))
        return float(np.average(watts, weights=covered_s))
