"""All of a dataset's training windows, indexed so that batches can be drawn quickly."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.dataset import Dataset, segments_of

MAX_CLASSES = 256
# Training windows may start this many times per window length.
STARTS_PER_WINDOW = 32

Indices = NDArray[np.int64]


def training_step(recipe: Recipe) -> int:
    """Return the samples from the start of one training window to the next."""
    return max(recipe.window // STARTS_PER_WINDOW, 1)


@dataclass(frozen=True)
class Corpus:
    """The windows of one output that are free of faults, as positions in one long signal.

    Attributes:
        recipe: The recipe of that output.
        classes: The class names in sorted order; empty for a value, and without labels.
        signal: [time, channel], all segments end to end in the form that the encoder takes.
        starts: [window], each window's first sample in `signal`.
        targets: [window], an index into `classes`, or a value.
        edges: [segment + 1], where each segment begins in `signal`, and where the last one ends.
        owners: [segment], whose it is.
    """

    recipe: Recipe
    classes: tuple[str, ...]
    signal: Signal
    starts: Indices
    targets: np.ndarray
    edges: Indices
    owners: NDArray[np.str_]

    @classmethod
    def of(cls, dataset: Dataset, profile: SignalProfile, *, labelled: bool = True) -> Self:
        """Index a dataset's labelled windows, or else all of them, with zero for each target.

        Raises:
            RecordingError: There is no such window, or the classes do not suit the recipe.
        """
        recipe = dataset.recipe
        windower = windower_for(recipe)
        spread = np.array(profile.spread, np.float32)
        step = training_step(recipe)
        signals, starts, labels, edges, owners = [], [], [], [0], []
        for wearer, recordings in dataset.wearers.items():
            for segment in segments_of(recordings):
                windows = windower.cut(segment, spread, step=step)
                usable = (windows.labelled & ~windows.bad) if labelled else ~windows.bad
                kept = np.flatnonzero(usable)
                signals.append(windows.signal)
                starts.append(edges[-1] + kept * windows.hop)
                labels.append(windows.targets[kept])
                edges.append(edges[-1] + len(windows.signal))
                owners.append(wearer)
        count = sum(map(len, starts))
        if not count:
            raise RecordingError(
                f"no window of {recipe.window_s:g} s has one label throughout. "
                f"Add a '{recipe.label_column}' column or a file of intervals, or shorten window_s"
            )
        classes: tuple[str, ...] = ()
        targets = np.concatenate(labels) if labelled else np.zeros(count)
        if labelled and recipe.output == "class":
            classes = tuple(sorted(map(str, set(targets))))
            _check_classes(recipe, classes)
            code_of = {name: code for code, name in enumerate(classes)}
            targets = np.array([code_of[str(label)] for label in targets])
        return cls(
            recipe=recipe,
            classes=classes,
            # In any other order, each `take` from it would copy all of it.
            signal=np.ascontiguousarray(np.concatenate(signals)),
            starts=np.concatenate(starts),
            targets=targets,
            edges=np.array(edges),
            owners=np.array(owners),
        )

    @property
    def length(self) -> int:
        """The samples of `signal` in one window."""
        return windower_for(self.recipe).length

    def part(self, chosen: np.ndarray) -> "Corpus":
        """Return the windows at some indices, or where a mask is true. The signal is shared."""
        return replace(self, starts=self.starts[chosen], targets=self.targets[chosen])

    def segment_numbers(self) -> Indices:
        """Return [window], the segment that each lies in."""
        return np.searchsorted(self.edges, self.starts, "right") - 1

    @property
    def bounds(self) -> Indices:
        """[window, 2], the first and last sample of the segment that each window lies in."""
        numbers = self.segment_numbers()
        return np.column_stack([self.edges[numbers], self.edges[numbers + 1] - 1])

    @property
    def wearers(self) -> NDArray[np.str_]:
        """[window], whose window it is."""
        return self.owners[self.segment_numbers()]

    def without(self, wearers: Collection[str]) -> "Corpus":
        """Return the windows of all other wearers."""
        return self.part(~np.isin(self.owners, list(wearers))[self.segment_numbers()])

    def windows(self) -> Signal:
        """Return a copy of the windows, as [window, time, channel]."""
        return self.signal.take(self.starts[:, None] + np.arange(self.length), axis=0)


def _check_classes(recipe: Recipe, classes: tuple[str, ...]) -> None:
    if len(classes) < 2:
        raise RecordingError(f"training needs two classes or more, but found only '{classes[0]}'")
    if len(classes) > MAX_CLASSES:
        raise RecordingError(
            f"the labels hold {len(classes)} classes; the limit is {MAX_CLASSES}. "
            'If they are numbers to estimate, set output = "value" in the recipe'
        )
    if unknown := set(recipe.sensitivity) - set(classes):
        raise RecordingError(
            f"the recipe asks for a sensitivity for '{min(unknown)}', "
            f"but the classes are {', '.join(classes)}"
        )
