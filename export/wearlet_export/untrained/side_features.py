"""What a windower has already worked out, passed straight to the head as a TFLite graph."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_windows import SHAPE_INPUTS
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.graphs.tflite_graph import FloatGraph

# A beat's own shape is given as the means of so many stretches.
SHAPE_POINTS = 48


@dataclass(frozen=True)
class SideFeatures:
    """`weights` is [feature, time, channel], by which each feature is a sum over the window."""

    weights: np.ndarray

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        """Pass on each input that is one number, and of a beat also its shape."""
        windower = windower_for(recipe)
        length, channels = windower.length, len(windower.input_names)
        numbers = np.zeros((channels, length, channels))
        numbers[:, 0] = np.eye(channels)
        if length == 1:
            return cls(numbers)
        stretches = np.array_split(np.arange(length), min(SHAPE_POINTS, length))
        shape = np.zeros((len(stretches), length, channels))
        for feature, stretch in zip(shape, stretches, strict=True):
            feature[stretch, 0] = 1 / len(stretch)
        return cls(np.concatenate([numbers[SHAPE_INPUTS:], shape]))

    @property
    def size(self) -> int:
        """The length of an embedding."""
        return len(self.weights)

    def graph(self) -> bytes:
        """Return the graph, from [1, 1, time, channel] to [1, size]."""
        graph = FloatGraph()
        samples = graph.input([1, 1, *self.weights.shape[1:]])
        features = graph.dense(graph.flattened(samples), self.weights.reshape(self.size, -1))
        return graph.serialised([samples], [features])
