"""The windows of a whole labelled segment, as training, calibration and scoring need them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_windows import BEAT_CHANNELS, BeatCutter, Beats
from wearlet_edge.signal.faults import channel_faults, is_bad, sliding_faults
from wearlet_edge.signal.labels import UNLABELLED, Codes, Segment
from wearlet_edge.signal.level import Leveller
from wearlet_edge.signal.samples import Signal, Times

# A label this near a detected beat belongs to it, as in ANSI/AAMI EC57.
BEAT_MATCH_S = 0.15


@dataclass(frozen=True)
class Windows:
    """Window `i` is `signal[i * hop :][:window]`, in the form that the encoder takes.

    `targets` has a label per window ("" for none), or for a value recipe a number (NaN for none).
    """

    signal: Signal
    hop: int
    time_s: Times
    bad: NDArray[np.bool_]
    targets: np.ndarray

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Which windows have a target."""
        return has_target(self.targets)


def has_target(targets: np.ndarray) -> NDArray[np.bool_]:
    """Tell labels and numbers from their absence."""
    return np.asarray(np.isfinite(targets) if targets.dtype.kind == "f" else targets != "")


def encoder_channels(recipe: Recipe) -> int:
    """Return how many channels the encoder takes."""
    return BEAT_CHANNELS if recipe.trigger == "beat" else len(recipe.channels)


def encoder_hop(recipe: Recipe) -> int:
    """Return the step between windows in the encoder's signal, where beats lie end to end."""
    return recipe.window if recipe.trigger == "beat" else recipe.hop


def leveller_for(recipe: Recipe) -> Leveller | None:
    """Return a fresh leveller, if the recipe asks for one."""
    if recipe.normalise_s is None:
        return None
    return Leveller(round(recipe.normalise_s * recipe.rate_hz), len(recipe.channels))


def bad_beats(beats: Beats, spread: Signal) -> NDArray[np.bool_]:
    """Return which events are silences, or beats in a faulty signal."""
    return ~beats.found | is_bad(channel_faults(beats.raw, spread))


def cut_windows(
    recipe: Recipe,
    segment: Segment,
    spread: Signal,
    *,
    hop: int | None = None,
    labelled_beats: bool = False,
) -> Windows:
    """Cut a segment as a stream would. `labelled_beats` takes beats from labels, not detection."""
    if recipe.trigger == "beat":
        known = [(start + end) // 2 for start, end, _ in segment.runs()] if labelled_beats else None
        beats = BeatCutter(recipe, known).push(segment.values, last=True)
        reach = round(BEAT_MATCH_S * recipe.rate_hz)
        nearest_first = sorted(range(-reach, reach + 1), key=abs)
        near = segment.codes.take(beats.at[:, None] + nearest_first, mode="clip")
        codes = near[np.arange(len(near)), (near != UNLABELLED).argmax(axis=1)]
        return Windows(
            beats.windows.reshape(-1, BEAT_CHANNELS),
            recipe.window,
            segment.start_s + beats.at / recipe.rate_hz,
            bad_beats(beats, spread),
            _named(np.where(beats.found, codes, UNLABELLED), segment),
        )
    hop = hop or recipe.hop
    ends = np.arange(recipe.window, len(segment.values) + 1, hop)
    leveller = leveller_for(recipe)
    return Windows(
        leveller.push(segment.values) if leveller else segment.values,
        hop,
        segment.start_s + ends / recipe.rate_hz,
        is_bad(sliding_faults(segment.values, recipe.window, hop, spread)),
        _targets(recipe, segment, ends),
    )


def _named(codes: Codes, segment: Segment) -> np.ndarray:
    return np.array([*segment.names, ""], object)[codes]


def _targets(recipe: Recipe, segment: Segment, ends: NDArray[np.int64]) -> np.ndarray:
    if not segment.names:
        return (
            np.full(len(ends), np.nan)
            if recipe.output == "value"
            else np.full(len(ends), "", object)
        )

    def window_sums(per_sample: np.ndarray) -> np.ndarray:
        totals = np.append(0, np.cumsum(per_sample))
        return np.asarray(totals[ends] - totals[ends - recipe.window])

    needed = max(recipe.label_share * recipe.window, recipe.window // 2 + 1)
    if recipe.output == "value":
        try:
            numbers = np.array([float(name.replace(",", ".")) for name in segment.names] + [np.nan])
        except ValueError as error:
            raise RecordingError(f"this recipe needs numbers as labels: {error}") from None
        values = numbers[segment.codes]
        known = np.isfinite(values)
        count = window_sums(known)
        mean = window_sums(np.where(known, values, 0)) / np.maximum(count, 1)
        return np.where(count >= needed, mean, np.nan)
    codes = np.full(len(ends), UNLABELLED, np.int32)
    for code in range(len(segment.names)):
        codes[window_sums(segment.codes == code) >= needed] = code
    return _named(codes, segment)
