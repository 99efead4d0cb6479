"""Split a wearer's recordings into what they would calibrate on and what is scored afterwards."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import UNLABELLED, Segment
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.dataset import Recorded

CLASS_SECONDS = 10.0
VALUE_SECONDS = 60.0
BEAT_SECONDS = 300.0


class CalibrationSplit(NamedTuple):
    """One wearer's signal. No sample is on both sides.

    Attributes:
        calibration: What they calibrate on.
        scored: What is scored.
        calibrated_on: The recordings that the calibration is cut from.
        scored_on: The recordings that are scored.
        same_recording: The classes that are scored on the very recording that calibrates them,
            since there is no other. For values and beats, that is the one empty name.
    """

    calibration: list[Segment]
    scored: list[Segment]
    calibrated_on: list[str]
    scored_on: list[str]
    same_recording: list[str]


def calibration_seconds(recipe: Recipe) -> float:
    """Return how long a wearer would calibrate: per class, or in all for values and beats."""
    if not windower_for(recipe).is_periodic:
        return BEAT_SECONDS
    usual_s = VALUE_SECONDS if recipe.output == "value" else CLASS_SECONDS
    return max(usual_s, 2 * recipe.window_s)


def split_wearer(
    recipe: Recipe, recordings: Sequence[Recorded], seconds: float
) -> CalibrationSplit:
    """Calibrate on `seconds` of the first recording, and score the later ones.

    That is decided for each class by itself, from the recordings that have it. Where only one does,
    at most its first half calibrates, and the rest is scored.
    """
    budget = round(seconds * recipe.rate_hz)
    recordings = [recorded for recorded in recordings if recorded.segments]
    if not recordings:
        return CalibrationSplit([], [], [], [], [])
    if not windower_for(recipe).stands_alone:
        whole = [segment for recorded in recordings for segment in recorded.segments]
        return CalibrationSplit([], whole, [], _names(recordings), [])
    if windower_for(recipe).has_lasting_classes:
        return _split_by_class(recipe, recordings, budget)
    first, *later = recordings
    opening, *rest = first.segments
    length = len(opening.values)
    end = min(budget, length if later or rest else length // 2)
    calibration = [opening.cut(0, end, recipe.rate_hz)]
    if later:
        scored = [segment for recorded in later for segment in recorded.segments]
        return CalibrationSplit(calibration, scored, [first.name], _names(later), [])
    scored = [opening.cut(end, length, recipe.rate_hz), *rest]
    return CalibrationSplit(calibration, scored, [first.name], [first.name], [""])


def _names(recordings: Sequence[Recorded]) -> list[str]:
    return [recorded.name for recorded in recordings]


def _samples_by_class(recipe: Recipe, recorded: Recorded) -> Counter[str]:
    """Count the samples of the stretches that are as long as a window."""
    samples: Counter[str] = Counter()
    for segment in recorded.segments:
        for start, end, label in segment.runs():
            if end - start >= recipe.window:
                samples[label] += end - start
    return samples


def _split_by_class(
    recipe: Recipe, recordings: Sequence[Recorded], budget: int
) -> CalibrationSplit:
    available = [_samples_by_class(recipe, recorded) for recorded in recordings]
    recording_counts = Counter(label for samples in available for label in samples)
    split = CalibrationSplit([], [], [], [], [])
    seen: set[str] = set()
    for recorded, samples in zip(recordings, available, strict=True):
        first_here = [label for label in samples if label not in seen]
        seen.update(first_here)
        only_here = [label for label in first_here if recording_counts[label] == 1]
        wanted = dict.fromkeys(first_here, budget)
        wanted |= {label: min(budget, samples[label] // 2) for label in only_here}
        takes, rest = _cut_out_takes(recipe, recorded, wanted)
        scored = [segment.without_labels(set(first_here) - set(only_here)) for segment in rest]
        scored = [segment for segment in scored if _has_labelled_window(recipe, segment)]
        split.calibration.extend(takes)
        split.scored.extend(scored)
        split.same_recording.extend(only_here)
        if takes:
            split.calibrated_on.append(recorded.name)
        if scored:
            split.scored_on.append(recorded.name)
    return split


def _cut_out_takes(
    recipe: Recipe, recorded: Recorded, wanted: dict[str, int]
) -> tuple[list[Segment], list[Segment]]:
    """Return the first `wanted` samples of each class, and all that is left around them."""
    left = Counter(wanted)
    takes, rest = [], []
    for segment in recorded.segments:
        used_until = 0
        for start, run_end, label in segment.runs():
            end = min(run_end, start + left[label])
            if end - start >= recipe.window:
                left[label] -= end - start
                takes.append(segment.cut(start, end, recipe.rate_hz))
                rest.append(segment.cut(used_until, start, recipe.rate_hz))
                used_until = end
        rest.append(segment.cut(used_until, len(segment.values), recipe.rate_hz))
    return takes, rest


def _has_labelled_window(recipe: Recipe, segment: Segment) -> bool:
    labelled_samples = int(np.count_nonzero(segment.codes != UNLABELLED))
    is_long_enough = len(segment.values) >= recipe.window
    return is_long_enough and labelled_samples >= recipe.label_share * recipe.window
