"""A window of heartbeat intervals at every hop, which the encoder gets as one row of features."""

import functools

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_intervals import HEART_INTERVALS_S, seconds_per_unit
from wearlet_edge.signal.faults import Faults
from wearlet_edge.signal.interval_features import FEWEST_BEATS, NightContext, interval_features
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.targets import window_targets
from wearlet_edge.signal.windows import WindowBatch, WindowCutter, Windower, Windows

# A window is bad unless intervals that a heart can have fill this share of it.
LEAST_FILLED_SHARE = 0.6
# Slow waves need more signal than a stage of sleep is scored on.
OVERNIGHT_WINDOWS = 2
WINDOWS_AT_ONCE = 128


@functools.cache
def _input_names(overnight: bool) -> tuple[str, ...]:
    names = list(interval_features(np.ones((1, FEWEST_BEATS))))
    views = NightContext.VIEWS if overnight else ("",)
    return tuple(f"{name}: {view}" if view else name for view in views for name in names)


class IntervalCutter(WindowCutter):
    """Keeps the beats that the next window looks back on."""

    def __init__(self, recipe: Recipe, start_s: float) -> None:
        self._recipe, self._start_s = recipe, start_s
        self._reach = recipe.window * (OVERNIGHT_WINDOWS if recipe.overnight else 1)
        self._night = NightContext() if recipe.overnight else None
        self._places = np.empty(0, np.int64)
        self._intervals_s = np.empty(0)
        self._received, self._next_end = 0, recipe.window

    def push(self, values: Signal) -> WindowBatch | None:
        recipe = self._recipe
        self._keep(values[:, 0].astype(np.float64) * seconds_per_unit(recipe))
        ends = np.arange(self._next_end, self._received + 1, recipe.hop)
        if not len(ends):
            return None
        self._next_end = int(ends[-1]) + recipe.hop
        firsts, window_firsts, lasts = (
            np.searchsorted(self._places, ends - back) for back in (self._reach, recipe.window, 0)
        )
        sums_s = np.append(0, self._intervals_s.cumsum())
        is_filled = sums_s[lasts] - sums_s[window_firsts] >= LEAST_FILLED_SHARE * recipe.window_s
        is_valid = is_filled & (lasts - firsts >= FEWEST_BEATS)
        rows = np.zeros((len(ends), len(_input_names(recipe.overnight))), np.float32)
        if is_valid.any():
            rows[is_valid] = self._described(firsts[is_valid], lasts[is_valid])
        kept = self._places >= self._next_end - self._reach
        self._places, self._intervals_s = self._places[kept], self._intervals_s[kept]
        return WindowBatch(rows, self._start_s + ends / recipe.rate_hz, Faults(~is_valid, {}))

    def _keep(self, samples_s: NDArray[np.float64]) -> None:
        shortest_s, longest_s = HEART_INTERVALS_S
        places = np.flatnonzero((samples_s >= shortest_s) & (samples_s <= longest_s))
        self._places = np.append(self._places, self._received + places)
        self._intervals_s = np.append(self._intervals_s, samples_s[places])
        self._received += len(samples_s)

    def _described(self, firsts: NDArray[np.intp], lasts: NDArray[np.intp]) -> np.ndarray:
        """Return [window, input]. Windows with as many beats are computed together."""
        counts = lasts - firsts
        features = np.empty((len(firsts), len(_input_names(False))))
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for chosen in np.array_split(alike, len(alike) // WINDOWS_AT_ONCE + 1):
                named = interval_features(
                    self._intervals_s[firsts[chosen, None] + np.arange(count)]
                )
                features[chosen] = np.column_stack(list(named.values()))
        return np.array([self._night.push(row) for row in features]) if self._night else features

    def missing_s(self) -> float:
        return (self._next_end - self._received) / self._recipe.rate_hz


class IntervalWindower(Windower):
    """Each window is a single step of the encoder's input, with a channel for each feature."""

    is_periodic = True
    checks_scale = False
    share_before_time = 1.0
    keeps_units = False
    takes_channels = False
    step = length = 1

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.input_names = _input_names(recipe.overnight)
        self.input_rate_hz = recipe.rate_hz / recipe.hop
        self.pace = f"every {recipe.hop / recipe.rate_hz:g} s"
        self.stands_alone = not recipe.overnight

    def cutter(self, start_s: float, spread: Signal) -> WindowCutter:
        return IntervalCutter(self.recipe, start_s)

    def cut(
        self,
        segment: Segment,
        spread: Signal,
        *,
        step: int | None = None,
        labelled_beats: bool = False,
    ) -> Windows:
        recipe = self.recipe
        ends = np.arange(recipe.window, len(segment.values) + 1, recipe.hop)
        targets = window_targets(recipe, segment, ends)
        if batch := IntervalCutter(recipe, segment.start_s).push(segment.values):
            return Windows(batch.signal, 1, batch.time_s, batch.faults.bad, targets)
        no_rows = np.empty((0, len(self.input_names)), np.float32)
        return Windows(no_rows, 1, np.empty(0), np.empty(0, bool), targets)
