"""What makes and ends a bout of each class, as its labelled signal shows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from wearlet_edge.model.bouts.counter import LEAST_SIZE
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.cycles import find_cycles
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.motion import Motion
from wearlet_edge.signal.samples import Signal, equal_runs
from wearlet_edge.signal.windowers import windower_for

# A bout needs this share of its class's usual length, but no more than so many windows. A change
# of class can pass through another class for about one.
USUAL_LENGTH_SHARE = 1 / 3
MOST_WINDOWS = 2.0
# A class that is taught, or that repeats, may be done far more briefly than it was shown.
MOST_BRIEF_WINDOWS = 1.0
# A doubt may last this many times as long as it takes to make a bout.
PAUSE_FACTOR = 1.5
# From this extent on, in g, a class is a movement, and a window with that share of it is rest.
MOVING_EXTENT, REST_SHARE = 0.75, 0.25
# A class repeats if this share of its stretches do.
REPEATING_SHARE = 0.5
# Where it does, a bout with no count must have this share of its usual length.
UNCOUNTED_LENGTH_SHARE = 0.5
# No one does a trained class so many times faster than is usual.
FASTEST_PACE = 2.75
# A single gesture is decided for this share of a window, and has that share of the usual extent.
GESTURE_WINDOWS, GESTURE_EXTENT_SHARE = 0.5, 0.8
# So many stretches of a class say enough about it, and so many windows of each.
MOST_STRETCHES, MOST_WINDOWS_OF_STRETCH = 40, 200


class BoutSettings(Struct, frozen=True):
    """One class's settings.

    Attributes:
        shortest_s: So long must the class be decided before it is a bout.
        longest_pause_s: A bout ends when its class has not been decided for so long.
        least_extent: A window that moves less than this is rest, whatever was decided for it.
        repeats: Whether the class is usually done in repetitions.
        shortest_uncounted_s: So long must a bout be if nothing repeats in it.
        shortest_period_s: Quicker repetitions than this are some other movement.
        gesture_extent: If set, a shorter one that moves this much can still be a single gesture.
    """

    shortest_s: float
    longest_pause_s: float
    least_extent: float = 0.0
    repeats: bool = False
    shortest_uncounted_s: float = 0.0
    shortest_period_s: float = 0.0
    gesture_extent: float | None = None


class ClassSettings(NamedTuple):
    """The settings of each class. What the recipe's `[bouts]` sets holds for all of them."""

    recipe: Recipe
    measured: Mapping[str, BoutSettings]

    def of(self, label: str) -> BoutSettings:
        """Return a class's settings. One of which no signal was seen goes by the window alone."""
        window_s = self.recipe.window_s if windower_for(self.recipe).is_periodic else 0.0
        own = self.measured.get(label) or BoutSettings(window_s, PAUSE_FACTOR * window_s)
        given = self.recipe.bouts
        if given.shortest_s is not None:
            own = replace(own, shortest_s=given.shortest_s, shortest_uncounted_s=0.0)
        if given.longest_pause_s is not None:
            own = replace(own, longest_pause_s=given.longest_pause_s)
        return own


def measure_settings(
    recipe: Recipe, segments: Iterable[Segment], *, are_takes: bool = False
) -> dict[str, BoutSettings]:
    """Return the settings for each class in some labelled signal.

    A take lasts as long as the wearer was asked to keep it up, so its length lengthens nothing.
    """
    if not windower_for(recipe).has_lasting_classes:
        return {}
    stretches: dict[str, list[Signal]] = defaultdict(list)
    for segment in segments:
        for start, end, label in segment.runs():
            stretches[label].append(segment.values[start:end])
    return {label: _measure(recipe, own, are_takes) for label, own in sorted(stretches.items())}


def _measure(recipe: Recipe, stretches: list[Signal], are_takes: bool) -> BoutSettings:
    window_s = recipe.window_s
    usual_s = float(np.median([len(own) for own in stretches])) / recipe.rate_hz
    most_samples = recipe.window + MOST_WINDOWS_OF_STRETCH * recipe.hop
    some = [own[:most_samples] for own in stretches[:: len(stretches) // MOST_STRETCHES + 1]]
    period_s = _period_s(recipe, some)
    usual_extent, rest_s = _movement(recipe, some, repeats=period_s is not None)
    least_extent = REST_SHARE * usual_extent

    most_windows = MOST_BRIEF_WINDOWS if are_takes or period_s else MOST_WINDOWS
    shortest_s = min(USUAL_LENGTH_SHARE * usual_s, most_windows * window_s)
    pause_s = PAUSE_FACTOR * max(shortest_s, window_s, period_s or 0.0) + rest_s
    if period_s is None:
        return BoutSettings(shortest_s, pause_s, least_extent)
    settings = BoutSettings(shortest_s, pause_s, least_extent, repeats=True)
    if not are_takes:
        return replace(
            settings,
            shortest_uncounted_s=UNCOUNTED_LENGTH_SHARE * usual_s,
            shortest_period_s=period_s / FASTEST_PACE,
        )
    # A gesture is taught by repeating it, and may then be made just once.
    return replace(
        settings,
        shortest_s=min(shortest_s, GESTURE_WINDOWS * window_s),
        shortest_uncounted_s=max(period_s, window_s),
        gesture_extent=GESTURE_EXTENT_SHARE * usual_extent,
    )


def _period_s(recipe: Recipe, stretches: list[Signal]) -> float | None:
    """Return the usual length of a repetition, if the class repeats."""
    motion = Motion(recipe)
    if not motion.is_present:
        return None
    least_size = LEAST_SIZE * motion.has_scale
    found = [
        find_cycles(motion.weighted(own), recipe.rate_hz, slice(0, len(own)), least_size)
        for own in stretches
    ]
    periods_s = [cycles.period_s for cycles in found if cycles]
    return float(np.median(periods_s)) if len(periods_s) >= REPEATING_SHARE * len(found) else None


def _movement(recipe: Recipe, stretches: list[Signal], *, repeats: bool) -> tuple[float, float]:
    """Return the usual extent of a class that is a movement, and how long it rests between moves."""
    motion = Motion(recipe)
    extents = [motion.extents(own) for own in stretches if len(own) >= recipe.window]
    if not extents:
        return 0.0, 0.0
    usual = float(np.median(np.concatenate(extents)))
    if not (repeats or (motion.has_scale and usual >= MOVING_EXTENT)):
        return 0.0, 0.0
    rests = [0]
    for own in extents:
        is_rest = own < REST_SHARE * usual
        rests += [run.stop - run.start for run in equal_runs(is_rest)[1:-1] if is_rest[run.start]]
    return usual, float(np.median(rests)) * recipe.hop_s
