"""The windowers, by the recipe's `trigger`."""

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_windows import BeatWindower
from wearlet_edge.signal.hop_windows import HopWindower
from wearlet_edge.signal.interval_windows import IntervalWindower
from wearlet_edge.signal.windows import Windower

WINDOWERS: dict[str, type[Windower]] = {
    "hop": HopWindower,
    "beat": BeatWindower,
    "intervals": IntervalWindower,
}


def windower_for(recipe: Recipe) -> Windower:
    """Return what cuts a recipe's signal into windows."""
    return WINDOWERS[recipe.trigger](recipe)
