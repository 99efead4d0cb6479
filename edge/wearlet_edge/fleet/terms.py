"""What the coordinator and the gateways agree on."""

import functools
from typing import Annotated

from msgspec import Meta, Struct

from wearlet_calibrate.merging import Method

FEWEST_PARTICIPANTS, USUAL_MINIMUM = 3, 5
DELTA = 1e-5
# Updates lie within +-1 and are rounded to this many steps. The modulus holds 16,383 of them.
CLIPPING_RANGE, QUANTISATION_RANGE, MODULUS_RANGE = 1.0, 2**30, 2**44
NOISE_DEVIATIONS = 8
# In a large fleet each gateway masks with this many neighbours, so its cost stays the same.
NEIGHBOURHOOD = 13
RECORD = "wearlet"


class Terms(Struct, frozen=True):
    """What a coordinator asks for. `epsilon` covers all the rounds together."""

    encoder_id: str
    method: Method
    rounds: Annotated[int, Meta(ge=1, le=100)]
    epsilon: Annotated[float, Meta(ge=0.1, le=1000)] | None

    def __post_init__(self) -> None:
        if self.method == "statistics" and (self.rounds > 1 or self.epsilon):
            raise ValueError("for several rounds or an epsilon, use fedavg or fedprox")

    def noise(self, threshold: int) -> float:
        """Return each gateway's standard deviation, given that a sum holds at least `threshold`."""
        if self.epsilon is None:
            return 0.0
        return float(_noise_multiplier(self.epsilon, self.rounds) / threshold**0.5)

    def scale(self, threshold: int) -> float:
        """Return what an update is divided by, so that its noise is not clipped."""
        return 1 + NOISE_DEVIATIONS * self.noise(threshold)


@functools.cache
def _noise_multiplier(epsilon: float, rounds: int) -> float:
    import dp_accounting

    # Gaussian rounds compose exactly: together they are one with less noise.
    return float(dp_accounting.get_sigma_gaussian(epsilon, DELTA) * rounds**0.5)


def sharing(gateways: int, minimum: int) -> tuple[int, int]:
    """Return among how many gateways each shares its secrets, and how many of them must finish."""
    shares = min(gateways, max(NEIGHBOURHOOD, 2 * minimum - 1))
    return shares, max(minimum, shares // 2 + 1)
