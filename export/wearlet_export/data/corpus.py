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
        bounds: [window, 2], the first and last sample of the segment that each window lies in.
        targets: [window], an index into `classes`, or a value.
        wearers: [window], whose window it is.
    """

    recipe: Recipe
    classes: tuple[str, ...]
    signal: Signal
    starts: Indices
    bounds: Indices
    targets: np.ndarray
    wearers: NDArray[np.str_]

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
        signals, starts, bounds, labels = [], [], [], []
        wearers: list[str] = []
        offset = 0
        for wearer, recordings in dataset.wearers.items():
            for segment in segments_of(recordings):
                windows = windower.cut(segment, spread, step=step)
                usable = (windows.labelled & ~windows.bad) if labelled else ~windows.bad
                kept = np.flatnonzero(usable)
                end = offset + len(windows.signal)
                signals.append(windows.signal)
                starts.append(offset + kept * windows.hop)
                bounds.append(np.tile([offset, end - 1], (len(kept), 1)))
                labels.append(windows.targets[kept])
                wearers += [wearer] * len(kept)
                offset = end
        if not wearers:
            raise RecordingError(
                f"no window of {recipe.window_s:g} s has one label throughout. "
                f"Add a '{recipe.label_column}' column or a file of intervals, or shorten window_s"
            )
        classes: tuple[str, ...] = ()
        targets = np.concatenate(labels) if labelled else np.zeros(len(wearers))
        if labelled and recipe.output == "class":
            names, targets = np.unique(targets.astype(str), return_inverse=True)
            classes = tuple(names.tolist())
            _check_classes(recipe, classes)
        return cls(
            recipe=recipe,
            classes=classes,
            signal=np.concatenate(signals),
            starts=np.concatenate(starts),
            bounds=np.concatenate(bounds),
            targets=targets,
            wearers=np.array(wearers),
        )

    @property
    def length(self) -> int:
        """The samples of `signal` in one window."""
        return windower_for(self.recipe).length

    def part(self, chosen: np.ndarray) -> "Corpus":
        """Return the windows at some indices, or where a mask is true. The signal is shared."""
        return replace(
            self,
            starts=self.starts[chosen],
            bounds=self.bounds[chosen],
            targets=self.targets[chosen],
            wearers=self.wearers[chosen],
        )

    def without(self, wearers: Collection[str]) -> "Corpus":
        """Return the windows of all other wearers."""
        return self.part(~np.isin(self.wearers, list(wearers)))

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
