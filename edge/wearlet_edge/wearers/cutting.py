"""Cut a calibration recording into takes of a size worth keeping."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import UNLABELLED, Segment
from wearlet_edge.wearers.store import TAKES_PER_CLASS
from wearlet_edge.wearers.stored_take import Role, StoredTake

# With TAKES_PER_CLASS, these bound what a head is fitted on.
TAKE_HOPS = 64
MIXED_TAKE_S = 600.0


def labelled_as(segment: Segment, label: str) -> Segment:
    """Give a whole segment one label; "" removes its labels."""
    codes = np.full(len(segment.values), 0 if label else UNLABELLED, np.int32)
    return replace(segment, codes=codes, names=[label] if label else [])


def cut_takes(recipe: Recipe, segments: Sequence[Segment], role: Role) -> list[StoredTake]:
    """Return a take per labelled stretch. Of more than a head can use, some from all over.

    Beats, values and unlabelled signal stay mixed, since their labels change within a window.
    """
    mixed = role == "unlabelled" or recipe.trigger == "beat" or recipe.output == "value"
    longest = recipe.window + (
        round(MIXED_TAKE_S * recipe.rate_hz) if mixed else TAKE_HOPS * recipe.hop
    )
    pieces: dict[str, list[Segment]] = {}
    for segment in segments:
        for start, end, label in [(0, len(segment.values), "")] if mixed else segment.runs():
            edges = np.linspace(start, end, -((start - end) // longest) + 1).astype(int)
            for first, last in itertools.pairwise(edges):
                piece = segment.cut(first, last, recipe.rate_hz)
                wanted = role == "unlabelled" or (piece.codes != UNLABELLED).any()
                if wanted and last - first >= recipe.window:
                    pieces.setdefault(label, []).append(piece)
    return [
        StoredTake.of(own[index], recipe, role)
        for own in pieces.values()
        for index in np.linspace(0, len(own) - 1, min(len(own), TAKES_PER_CLASS))
        .round()
        .astype(int)
    ]
