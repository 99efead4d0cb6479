"""Embed wearers whom a head was not fitted on, to learn how it will meet new people."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wearlet_calibrate.population import Population
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.calibration_split import calibration_seconds, split_wearer
from wearlet_export.data.dataset import Dataset

# Half an hour of a wearer says enough about them; more would only slow training.
MAX_SCORED_WINDOWS = 6000

# From [time, channel] to [window, embedding], with a window at each of the windower's steps.
EmbedSignal = Callable[[Signal], Signal]


@dataclass(frozen=True)
class HeldOutWearer:
    """One wearer's embedded signal, with a population that was fitted without them."""

    population: Population
    calibration: list[Embedded]
    scored: list[Embedded]


def hold_out(
    dataset: Dataset, population: Population, embed: EmbedSignal, profile: SignalProfile
) -> list[HeldOutWearer]:
    """Embed each wearer of a one-output dataset, split as their calibration would split them.

    A wearer who has no valid, labelled window to score is left out.
    """
    recipe = dataset.recipe
    windower = windower_for(recipe)
    spread = np.array(profile.spread, np.float32)
    most_samples = (
        MAX_SCORED_WINDOWS * (recipe.hop if windower.is_periodic else recipe.window) + recipe.window
    )

    def embed_segment(segment: Segment) -> Embedded:
        end = min(most_samples, len(segment.values))
        windows = windower.cut(segment.cut(0, end, recipe.rate_hz), spread)
        return Embedded(windows, embed(windows.signal))

    wearers = []
    for recordings in dataset.wearers.values():
        split = split_wearer(recipe, recordings, calibration_seconds(recipe))
        scored: list[Embedded] = []
        labelled_count = 0
        for segment in split.scored:
            if labelled_count >= MAX_SCORED_WINDOWS:
                break
            scored.append(embed_segment(segment))
            labelled_count += int(scored[-1].windows.labelled.sum())
        if any((part.windows.labelled & ~part.windows.bad).any() for part in scored):
            calibration = [embed_segment(segment) for segment in split.calibration]
            wearers.append(HeldOutWearer(population, calibration, scored))
    return wearers
