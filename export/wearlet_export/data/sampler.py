"""Draw augmented training batches from a corpus."""

import numpy as np

from wearlet_edge.signal.samples import Signal
from wearlet_export.data.augmenter import augmenter_for, motion_sensors
from wearlet_export.data.corpus import Corpus, Indices

# This many windows give each channel's mean, spread and baseline.
STATISTICS_WINDOWS = 1024


class Sampler:
    """A seeded source of batches. Rare classes and wearers with little data get extra weight.

    Attributes:
        corpus: What is drawn from.
        random: The generator behind every draw.
        mean: [channel], in the recipe's units.
        spread: [channel], the standard deviation; the axes of a motion triad share one.
        axes_change: A [channel, channel] matrix for another way of wearing the sensor. If set, it
            is applied to half of the windows.
    """

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self.corpus = corpus
        self.random = np.random.default_rng(seed)
        self.axes_change: Signal | None = None
        self._cumulative_chances = np.cumsum(_chances(corpus))
        windows = corpus.part(self._pick(STATISTICS_WINDOWS)).windows()
        self.mean: Signal = windows.mean(axis=(0, 1))
        spread = windows.std(axis=(0, 1))
        varies = spread > 1e-6 * np.abs(self.mean)
        self.spread: Signal = np.where(varies, spread, np.float32(1))
        for triads in motion_sensors(corpus.recipe):
            for triad in triads:
                self.spread[triad] = np.sqrt(np.mean(self.spread[triad] ** 2))
        baseline = np.median(windows, axis=(0, 1))
        self._augmenter = augmenter_for(corpus.recipe, baseline, self.spread, self.random)

    def _pick(self, count: int) -> Indices:
        return np.searchsorted(self._cumulative_chances[:-1], self.random.random(count))

    def draw(self, count: int, strength: float = 1.0) -> tuple[Signal, np.ndarray]:
        """Return `count` augmented windows as [window, time, channel], and their targets."""
        return self.augmented(self._pick(count), strength)

    def draw_neighbours(self, count: int) -> Signal:
        """Return `count` augmented windows, and then for each another that lies near it in time."""
        starts, window = self.corpus.starts, self.corpus.length
        first = self._pick(count)
        shifts = self.random.integers(-window, window, count)
        second = np.searchsorted(starts, starts[first] + shifts).clip(max=len(starts) - 1)
        windows, _ = self.augmented(np.concatenate([first, second]))
        return windows

    def augmented(self, chosen: Indices, strength: float = 1.0) -> tuple[Signal, np.ndarray]:
        """Return these windows of the corpus, augmented, and their targets."""
        windows, targets = self._augmenter.vary_speed(self.corpus.part(chosen), strength)
        if self.axes_change is not None:
            windows[::2] = windows[::2] @ self.axes_change
        return self._augmenter.vary_values(windows, strength), targets


def _chances(corpus: Corpus) -> np.ndarray:
    """Weight each class of each wearer by the square root of its number of windows."""
    _, owners = np.unique(corpus.owners, return_inverse=True)
    groups = owners[corpus.segment_numbers()]
    if corpus.classes:
        groups = groups * len(corpus.classes) + corpus.targets
    weights = np.bincount(groups)[groups] ** -0.5
    return np.asarray(weights / weights.sum())
