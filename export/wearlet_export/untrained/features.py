"""Fixed statistics of a window, as a TFLite graph. docs/formats.md lists them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wearlet_edge import units
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.graphs.tflite_graph import FloatGraph
from wearlet_export.untrained.side_features import SideFeatures

MOST_BANDS = 6
# With many channels there are fewer bands and no pairs, so that the head stays small.
MOST_BAND_FEATURES = 400
MOST_PAIRED_CHANNELS = 12
# A long window's bands are estimated from so many of their frequencies each.
MOST_FREQUENCIES_PER_BAND = 32
# Pairs are also compared at a delay of this share of the window, which shows which one leads.
LAG_SHARE = 1 / 32
# Below a motion sensor's noise, in these units, spreads do not differ. Other scales are unknown.
NOISE_FLOORS = {"g": 0.002, "rad/s": 0.002}
UNKNOWN_FLOOR = 1e-9
# Each channel has its mean, its two extremes, and then the features that are logarithms.
_FIRST_LOGARITHM = 3

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Features:
    """The features for one recipe.

    Attributes:
        window: The length of a window in samples.
        floors: For each channel, the spread that is as good as none.
        bands: For each band, its frequencies in cycles per window.
    """

    window: int
    floors: NDArray[np.float32]
    bands: list[Indices]

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """Choose the bands and floors that suit what the recipe's windower gives."""
        windower = windower_for(recipe)
        floors = np.full(len(windower.input_names), UNKNOWN_FLOOR, np.float32)
        if windower.keeps_units:
            for channel, unit in enumerate(recipe.channels.values()):
                for floor_unit, floor in NOISE_FLOORS.items():
                    if factor := units.factor(floor_unit, unit):
                        floors[channel] = floor * factor
        count = min(MOST_BANDS, max(MOST_BAND_FEATURES // len(floors), 1))
        edges = np.unique(np.geomspace(1, recipe.window // 2 + 1, count + 1).round().astype(int))
        bands = [
            np.arange(low, high, int(np.ceil((high - low) / MOST_FREQUENCIES_PER_BAND)))
            for low, high in pairwise(edges)
        ]
        return cls(recipe.window, floors, bands)

    @property
    def channels(self) -> int:
        """How many channels a window has."""
        return len(self.floors)

    @property
    def size(self) -> int:
        """The length of an embedding."""
        return len(self.reordered(np.arange(self.channels)))

    def _places(self) -> Indices:
        """Return [channel, feature], the places of the features of single channels."""
        per_channel = _FIRST_LOGARITHM + 2 + len(self.bands)
        return np.arange(self.channels * per_channel).reshape(self.channels, per_channel)

    def gain_directions(self) -> NDArray[np.float64]:
        """Return [channel, size]: how the logarithms move when a channel grows by a factor of e."""
        directions = np.zeros((self.channels, self.size))
        np.put_along_axis(directions, self._places()[:, _FIRST_LOGARITHM:], 1, axis=1)
        return directions

    def reordered(self, order: Indices) -> Indices:
        """Return the indices that turn an embedding into that of the channels `signal[:, order]`."""
        singles = self._places()
        if self.channels > MOST_PAIRED_CHANNELS:
            return singles[order].ravel()
        upper = np.triu_indices(self.channels, 1)
        pairs = np.zeros((self.channels, self.channels), np.intp)
        pairs[upper] = pairs.T[upper] = singles.size + np.arange(len(upper[0]))
        lagged = singles.size + len(upper[0]) + np.arange(self.channels**2).reshape(pairs.shape)
        both = np.ix_(order, order)
        return np.concatenate([singles[order].ravel(), pairs[both][upper], lagged[both].ravel()])

    def graph(self) -> bytes:
        """Return the graph, from [1, 1, time, channel] to [1, size]."""
        graph, window, channels = FloatGraph(), self.window, self.channels
        samples = graph.input([1, 1, window, channels])
        series = graph.transposed(graph.reshaped(samples, [window, channels]))
        mean = graph.over_rows("MEAN", series)
        centred = graph.elementwise("SUB", series, mean)
        floors = self.floors[:, None]
        squares = graph.over_rows("MEAN", graph.elementwise("SQUARE", centred))
        spread = graph.elementwise("SQRT", graph.elementwise("ADD", squares, floors**2))
        standard = graph.elementwise("DIV", centred, spread)

        steps = graph.elementwise(
            "SUB", graph.columns(centred, 1, window), graph.columns(centred, 0, window - 1)
        )
        roughness = graph.over_rows("MEAN", graph.elementwise("ABS", steps))
        waves, band_sums = self._spectrum_matrices()
        powers = graph.dense(graph.elementwise("SQUARE", graph.dense(centred, waves)), band_sums)
        amplitudes = graph.elementwise(
            "SQRT", graph.elementwise("ADD", powers, floors**2 / MOST_BANDS)
        )
        sizes = graph.joined([spread, graph.elementwise("ADD", roughness, floors), amplitudes])
        extremes = [graph.over_rows(name, standard) for name in ("REDUCE_MAX", "REDUCE_MIN")]
        singles = graph.joined([mean, *extremes, graph.elementwise("LOG", sizes)])
        parts = [graph.flattened(singles)]
        if channels <= MOST_PAIRED_CHANNELS:
            parts += self._pair_features(graph, standard)
        return graph.serialised([samples], [graph.joined(parts)])

    def _pair_features(self, graph: FloatGraph, standard: int) -> list[int]:
        """Return each pair's correlation, and each ordered pair's at a delay."""
        window, channels = self.window, self.channels
        lag = max(int(LAG_SHARE * window), 1)
        later, earlier = (
            graph.columns(standard, lag, window),
            graph.columns(standard, 0, window - lag),
        )
        lagged = graph.flattened(graph.row_products(later, earlier))
        features = [graph.elementwise("MUL", lagged, np.array([1 / window]))]
        if channels > 1:
            upper = np.ravel_multi_index(np.triu_indices(channels, 1), (channels, channels))
            products = graph.flattened(graph.row_products(standard, standard))
            features.insert(0, graph.dense(products, np.eye(channels**2)[upper] / window))
        return features

    def _spectrum_matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """Return tapered waves as [wave, time], and what sums their squares as [band, wave]."""
        frequencies = np.concatenate(self.bands)
        phases = 2 * np.pi * np.outer(frequencies, np.arange(self.window)) / self.window
        taper = np.hanning(self.window + 2)[1:-1] / self.window
        waves = np.vstack([np.cos(phases), np.sin(phases)]) * taper
        return waves, np.array([np.isin(np.tile(frequencies, 2), band) for band in self.bands])


FixedFeatures = Features | SideFeatures
