"""Weigh the steadiness of a long average against how slowly it follows a change of class."""

import math

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.model.decider import Decider, NamedHead
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Flags, Signal
from wearlet_edge.signal.windowers import windower_for

# Averaging more windows than fit in this span would make the model slow to follow a change.
LONGEST_SMOOTHING_S = 12.0
# A person takes at least this long to go from one movement to the next.
CHANGE_S = 0.3


def overlapping_windows(recipe: Recipe) -> int:
    """Return how many later windows share samples with a window."""
    return math.ceil(recipe.window / recipe.hop) - 1 if windower_for(recipe).is_periodic else 0


def smoothing_choices(recipe: Recipe) -> list[int]:
    """Return the numbers of windows that a decision may average, from the smallest up.

    The longest follows a change of class within a window and a hop, give or take half a hop.
    """
    if not windower_for(recipe).is_periodic:
        return [1]  # each beat has a class of its own
    if recipe.smoothing_s is not None:
        return [1 + round(recipe.smoothing_s / recipe.hop_s)]
    longest = min(recipe.window // recipe.hop + 2, 1 + int(LONGEST_SMOOTHING_S / recipe.hop_s))
    return sorted({max(round(longest * share), 1) for share in (0, 0.25, 0.5, 0.75, 1)})


def undelivered_share(head: Head, parts: list[Embedded], recipe: Recipe, smoothing: int) -> float:
    """Return the share of windows that are wrong or unsure when the parts are done in a row.

    A study with one set to a file has no change of class in it, whereas a wearer's day is full of
    them. Played in a row, it shows what a long average costs.
    """
    overlap = overlapping_windows(recipe)
    embeddings, bad, targets = _in_a_row(parts, overlap + round(CHANGE_S / recipe.hop_s))
    decider = Decider([NamedHead("", head)], smoothing, max((overlap + 1) // 2, 1))
    decisions = decider.decide(np.zeros(len(bad)), embeddings, bad)
    is_delivered = (decisions.label == targets) & (decisions.status == "ok")
    is_scored = np.isin(targets, head.classes) & ~bad
    return float(np.mean(~is_delivered[is_scored])) if is_scored.any() else 0.0


def _in_a_row(parts: list[Embedded], between: int) -> tuple[Signal, Flags, np.ndarray]:
    """So many windows between two parts are stood in for by a fade, and have no target."""
    embeddings: list[Signal] = []
    bad, targets = [], []
    for part in parts:
        if not len(part.embeddings):
            continue
        if embeddings:
            fade = np.linspace(embeddings[-1][-1], part.embeddings[0], between + 2)[1:-1]
            embeddings.append(fade.astype(np.float32))
            bad.append(np.zeros(between, bool))
            targets.append(np.full(between, "", object))
        embeddings.append(part.embeddings)
        bad.append(part.windows.bad)
        targets.append(part.windows.targets)
    return np.concatenate(embeddings), np.concatenate(bad), np.concatenate(targets)
