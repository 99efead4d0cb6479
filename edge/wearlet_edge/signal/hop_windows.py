"""A window at every hop."""

import numpy as np

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.faults import sliding_faults
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.normaliser import RunningNormaliser
from wearlet_edge.signal.samples import Signal, span_count
from wearlet_edge.signal.targets import window_targets
from wearlet_edge.signal.windows import WindowBatch, WindowCutter, Windower, Windows


class HopCutter(WindowCutter):
    """Keeps the samples from the start of the next window on."""

    def __init__(self, recipe: Recipe, start_s: float, spread: Signal) -> None:
        self._window, self._hop, self._rate_hz = recipe.window, recipe.hop, recipe.rate_hz
        self._start_s = start_s
        self._spread = spread
        self._next_end = recipe.window
        self._raw: Signal = np.empty((0, len(recipe.channels)), np.float32)
        self._normalised = self._raw
        self._normaliser = _normaliser_for(recipe)

    def push(self, values: Signal) -> WindowBatch | None:
        raw = signal = _appended(self._raw, values)
        count = span_count(len(raw), self._window, self._hop)
        passed = count * self._hop
        self._raw = raw[passed:].copy()
        if self._normaliser:
            signal = _appended(self._normalised, self._normaliser.push(values))
            self._normalised = signal[passed:].copy()
        if not count:
            return None
        ends = np.arange(self._next_end, self._next_end + passed, self._hop, dtype=np.float64)
        self._next_end += passed
        length = passed - self._hop + self._window
        faults = sliding_faults(raw[:length], self._window, self._hop, self._spread)
        return WindowBatch(signal[:length], self._start_s + ends / self._rate_hz, faults)

    def missing_s(self) -> float:
        return (self._window - len(self._raw)) / self._rate_hz


def _appended(earlier: Signal, later: Signal) -> Signal:
    """Spares a whole recording the copy."""
    return np.concatenate([earlier, later]) if len(earlier) else later


class HopWindower(Windower):
    """The encoder takes the recipe's channels, normalised if the recipe asks for that."""

    is_periodic = True
    checks_scale = True
    takes_channels = True
    share_before_time = 1.0

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.input_names = tuple(recipe.channels)
        self.step, self.length = recipe.hop, recipe.window
        self.keeps_units = recipe.normalise_s is None
        self.pace = f"every {recipe.hop / recipe.rate_hz:g} s"

    def cutter(self, start_s: float, spread: Signal) -> WindowCutter:
        return HopCutter(self.recipe, start_s, spread)

    def cut(
        self,
        segment: Segment,
        spread: Signal,
        *,
        step: int | None = None,
        labelled_beats: bool = False,
    ) -> Windows:
        recipe, hop = self.recipe, step or self.step
        # Training stretches windows in time, so it needs the samples after the last window too.
        signal = segment.values
        if normaliser := _normaliser_for(recipe):
            signal = normaliser.push(signal)
        ends = np.arange(recipe.window, len(signal) + 1, hop)
        faults = sliding_faults(segment.values, recipe.window, hop, spread)
        time_s = segment.start_s + ends / recipe.rate_hz
        return Windows(signal, hop, time_s, faults.bad, window_targets(recipe, segment, ends))


def _normaliser_for(recipe: Recipe) -> RunningNormaliser | None:
    if recipe.normalise_s is None:
        return None
    return RunningNormaliser(round(recipe.normalise_s * recipe.rate_hz), len(recipe.channels))
