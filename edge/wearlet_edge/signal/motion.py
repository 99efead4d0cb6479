"""The channels of a recipe that show movement, on one scale."""

import numpy as np

from wearlet_edge import units
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal, spans

# What a unit of each quantity counts for. A limb that turns at 2 rad/s tilts by about 1 g.
WEIGHT_BY_UNIT = {"g": 1.0, "rad/s": 0.5}
# A window's extent is judged from about so many of its samples.
EXTENT_SAMPLES = 16


class Motion:
    """Picks a recipe's acceleration and rotation, or else whatever motion it has in raw units.

    Attributes:
        weights: [channel], zero for those that are left out.
        has_scale: Whether the weighted channels are in g, so that rest can be told from movement.
    """

    def __init__(self, recipe: Recipe) -> None:
        self.rate_hz = recipe.rate_hz
        self._window, self._hop = recipe.window, recipe.hop
        is_motion = np.array(recipe.signal_kinds()) == "motion"
        weights = is_motion * [_weight(unit) for unit in recipe.channels.values()]
        self.has_scale = bool(weights.any()) and recipe.normalise_s is None
        self.weights: Signal = (weights if self.has_scale else is_motion).astype(np.float32)

    @property
    def is_present(self) -> bool:
        """Whether the recipe has any motion."""
        return bool(self.weights.any())

    def weighted(self, signal: Signal) -> Signal:
        """Return the motion channels of [time, channel]."""
        return np.asarray((signal * self.weights)[:, self.weights > 0])

    def extents(self, signal: Signal) -> Signal:
        """Return, for each window of [time, channel], the sum of its weighted channels' ranges."""
        step = max(self._window // EXTENT_SAMPLES, 1)
        windows = spans(signal, self._window, self._hop)[:, ::step]
        return np.asarray((windows.max(axis=1) - windows.min(axis=1)).dot(self.weights))


def _weight(unit: str) -> float:
    factors = [weight * (units.factor(unit, own) or 0) for own, weight in WEIGHT_BY_UNIT.items()]
    return max(factors)
