"""The little linear algebra that heads are made of. Rows are windows throughout."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Floats32 = NDArray[np.float32]
Indices = NDArray[np.intp]


def with_one(embeddings: Floats) -> Floats:
    """Return [window, size + 1]: the embeddings, and the constant that a bias multiplies."""
    return np.concatenate([embeddings, np.ones((len(embeddings), 1), embeddings.dtype)], axis=1)


def softmax(logits: Floats) -> Floats:
    """Return probabilities along the last axis."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=-1, keepdims=True)
    return probabilities


def squared_distances(points: Floats, centres: Floats) -> Floats:
    """Return [point, centre], for [point, size] and [centre, size]."""
    point_lengths = np.einsum("ij,ij->i", points, points)
    centre_lengths = np.einsum("ij,ij->i", centres, centres)
    distances: Floats = point_lengths[:, None] - 2 * points.dot(centres.T) + centre_lengths
    return np.maximum(distances, 0)


def within_covariance(groups: Sequence[Floats]) -> Floats:
    """Return [size, size], how the points of each [point, size] vary around their own mean."""
    residuals = np.concatenate([points - points.mean(axis=0) for points in groups])
    return np.asarray(residuals.T @ residuals / len(residuals))
