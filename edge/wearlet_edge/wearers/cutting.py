"""Cut a calibration recording into takes of a size worth keeping."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.labels import UNLABELLED, Segment, clean_label
from wearlet_edge.signal.windows import Windower
from wearlet_edge.sources.contract import NamedSegments
from wearlet_edge.studies.takes import classes_by_name
from wearlet_edge.wearers.spellings import Spellings
from wearlet_edge.wearers.store import most_takes
from wearlet_edge.wearers.stored_take import LABELLED_ROLES, Role, StoredTake

MAX_NEW_CLASSES = 64
# With `most_takes`, these bound what a head is fitted on.
TAKE_HOPS = 64
MIXED_TAKE_S = 600.0


def labelled_as(segment: Segment, label: str) -> Segment:
    """Give a whole segment one label; "" removes its labels."""
    codes = np.full(len(segment.values), 0 if label else UNLABELLED, np.int32)
    return replace(segment, codes=codes, names=[label] if label else [])


def labelled_by_file_name(takes: Sequence[NamedSegments], known: Sequence[str]) -> list[Segment]:
    """Return the segments of a folder's takes. If none has labels, their files name their classes.

    Raises:
        RecordingError: Only some takes have labels, or the names do not look like classes.
    """
    unlabelled = [take for take in takes if not any(own.names for own in take.segments)]
    if not any(take.file_name for take in unlabelled):
        return [segment for take in takes for segment in take.segments]
    if len(unlabelled) < len(takes):
        raise RecordingError(f"{unlabelled[0].file_name} has no labels, unlike the takes beside it")
    classes = classes_by_name([take.file_name for take in takes], known)
    return [
        labelled_as(segment, clean_label(name))
        for take, name in zip(takes, classes, strict=True)
        for segment in take.segments
    ]


def cut_takes(windower: Windower, segments: Sequence[Segment], role: Role) -> list[StoredTake]:
    """Return a take per labelled stretch. Of more than a head can use, it keeps some from all over.

    Beats and values stay mixed, since their labels change within a window.
    """
    if not windower.stands_alone:
        raise RecordingError(
            "this model fits itself to each night as that goes on, and cannot be calibrated"
        )
    recipe = windower.recipe
    has_labels = role in LABELLED_ROLES
    is_mixed = has_labels and not windower.has_lasting_classes
    beyond_window = round(MIXED_TAKE_S * recipe.rate_hz) if is_mixed else TAKE_HOPS * recipe.hop
    pieces_by_label: dict[str, list[Segment]] = {}
    for segment in segments:
        is_whole = is_mixed or not has_labels
        stretches = [(0, len(segment.values), "")] if is_whole else segment.runs()
        for start, end, label in stretches:
            count = math.ceil((end - start) / (recipe.window + beyond_window))
            for first, last in itertools.pairwise(np.linspace(start, end, count + 1).astype(int)):
                piece = segment.cut(first, last, recipe.rate_hz)
                is_wanted = not has_labels or (piece.codes != UNLABELLED).any()
                if is_wanted and last - first >= recipe.window:
                    pieces_by_label.setdefault(label, []).append(piece)
    takes = []
    for pieces in pieces_by_label.values():
        chosen = np.linspace(0, len(pieces) - 1, min(len(pieces), most_takes(role))).round()
        takes += [StoredTake.of(pieces[int(index)], recipe, role) for index in chosen]
    return takes


def cut_labelled(
    runtime: Runtime, segments: Sequence[Segment], own_classes: Sequence[str], role: Role
) -> tuple[list[StoredTake], list[str]]:
    """Return the takes, spelt as the known classes are, and the classes that are too short.

    Raises:
        RecordingError: There is nothing to learn from, or there are too many new classes.
    """
    recipe, model_classes = runtime.recipe, runtime.population.classes
    offered = [name for segment in segments for name in segment.names]
    if not offered:
        raise RecordingError(
            "the recording has no labels. Add a 'label' column, give --labels or "
            "--label, or learn without labels with --unlabelled"
        )
    known = [*model_classes, *own_classes]
    known_spellings = Spellings(known)
    spellings = {name.casefold(): known_spellings.of(name) for name in offered}
    respelt = [segment.relabelled(spellings) for segment in segments]
    takes = [
        replace(take, model_classes=[name for name in take.names if name in model_classes])
        for take in cut_takes(runtime.windower, respelt, role)
    ]
    if not takes:
        raise RecordingError(
            f"no labelled stretch is as long as the model's window of {recipe.window_s:g} s"
        )
    if recipe.output == "value":
        return takes, []
    shown = {name for take in takes for name in take.names}
    if len({*known, *shown}) > len(model_classes) + MAX_NEW_CLASSES:
        raise RecordingError(f"a wearer can add at most {MAX_NEW_CLASSES} classes")
    return takes, sorted({spellings[name.casefold()] for name in offered} - shown)
