"""Which source suits a dataset? Two scores that need no training."""

from typing import NamedTuple

import numpy as np

from wearlet_calibrate.geometry import Floats
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.dataset import Dataset
from wearlet_export.data.sampler import Sampler
from wearlet_export.transfer.source import Pretrained

RANKED_WINDOWS = 3000
VALUE_BINS = 8
SHRINKAGE = 0.05


class Ranked(NamedTuple):
    """Higher is better for both. LEEP needs a source that has classes."""

    source: str
    h_score: float
    leep: float | None


def leep(source_chances: Floats, one_hot: Floats) -> float:
    """Return the labels' mean log likelihood, given only the source's classes (Nguyen et al. 2020).

    `source_chances` is [window, source class], and `one_hot` is [window, class].
    """
    joint = source_chances.T @ one_hot
    given_source_class = joint / (joint.sum(axis=1, keepdims=True) + 1e-12)
    chances = source_chances @ given_source_class
    chance_of_label = (chances * one_hot).sum(axis=1)
    return float(np.log(chance_of_label + 1e-12).mean())


def h_score(embeddings: Floats, one_hot: Floats) -> float:
    """Return the share of variance that lies between classes, summed over axes (Bao et al. 2019).

    `embeddings` is [window, embedding], and `one_hot` is [window, class].
    """
    standardised = (embeddings - embeddings.mean(axis=0)) / (embeddings.std(axis=0) + 1e-9)
    count, size = standardised.shape
    class_sizes = np.maximum(one_hot.sum(axis=0), 1)
    class_means = one_hot.T @ standardised / class_sizes[:, None]
    mean_by_window = one_hot @ class_means
    between = mean_by_window.T @ mean_by_window
    total = standardised.T @ standardised + SHRINKAGE * count * np.eye(size)
    return float(np.trace(np.linalg.solve(total, between)))


def rank(dataset: Dataset, sources: list[Pretrained]) -> list[Ranked]:
    """Score each source on the same windows, best H-score first. Values are binned into classes."""
    sampler = Sampler(Corpus.of(dataset, dataset.profile()), seed=0)
    windows, targets = sampler.draw(RANKED_WINDOWS)
    if not sampler.corpus.classes:
        edges = np.quantile(targets, np.linspace(0, 1, VALUE_BINS + 1)[1:-1])
        targets = np.searchsorted(edges, targets)
    one_hot = np.eye(targets.max() + 1)[targets]
    ranked = []
    for source in sources:
        embeddings = source.new_encoder(sampler).embed(windows)
        leep_score = None
        if source.population and source.population.classes:
            # Fixed features are of the source's own channels, so they are left at their means.
            whole = np.tile(source.population.centre, (len(embeddings), 1))
            whole[:, : embeddings.shape[1]] = embeddings
            leep_score = leep(source.population.head().apply(whole).scores, one_hot)
        ranked.append(Ranked(source.name, h_score(embeddings, one_hot), leep_score))
    return sorted(ranked, key=lambda row: -row.h_score)
