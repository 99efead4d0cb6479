"""Self-training: label unlabelled signal with the model so far, and learn the surest labels."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wearlet_calibrate.geometry import softmax, with_one
from wearlet_calibrate.population import Population
from wearlet_edge.model.bundle import EncoderShape
from wearlet_edge.signal.samples import Signal, spans
from wearlet_export.data.corpus import Corpus, Indices
from wearlet_export.data.sampler import Sampler
from wearlet_export.heads.held_out import MAX_SCORED_WINDOWS
from wearlet_export.heads.population import fit_population
from wearlet_export.heads.smoothing import overlapping_windows
from wearlet_export.optimisation.losses import BATCH, LABEL_SMOOTHING, Loss, Step, Task
from wearlet_export.transfer.pseudo_labels import adapted_weights

# The shares of training at which the signal is labelled afresh.
RELABEL_AT = (0.25, 0.45, 0.65)
# Of each class of each wearer, this share of the windows is kept: the surest.
KEPT_SHARE = 0.7
INTERIM_POPULATION_WINDOWS = 2000
# A head's scores lie near 0 and 1. This factor makes logits of them.
SCORE_TO_LOGIT = 6


class SelfTraining(Loss):
    """Now and then adapts the head to each unlabelled wearer, and trains on its surest labels.

    Attributes:
        pseudo_labelled: Draws the windows that were labelled last; None before the first time.
    """

    def __init__(self, task: Task, shape: EncoderShape, unlabelled: Corpus) -> None:
        super().__init__(task.encoder, task.size)
        self.pseudo_labelled: Sampler | None = None
        self._task = task
        self._shape = shape
        self._corpus = unlabelled
        self._rounds = 0

    def draw(self, progress: float) -> Tensor:
        if self._rounds < len(RELABEL_AT) and progress >= RELABEL_AT[self._rounds]:
            self._rounds += 1
            self.pseudo_labelled = Sampler(self._relabelled(), seed=self._rounds)
        if self.pseudo_labelled is None:
            return self.tensor(np.empty((0, self._shape.window, self._corpus.signal.shape[1])))
        windows, targets = self.pseudo_labelled.draw(BATCH)
        self._targets = torch.from_numpy(targets).to(self.encoder.device)
        return self.tensor(windows)

    def __call__(self, step: Step) -> Tensor:
        outputs = self._task.head(step.embeddings)
        return functional.cross_entropy(outputs, self._targets, label_smoothing=LABEL_SMOOTHING)

    def _relabelled(self) -> Corpus:
        """Return the surest windows of each class of each wearer, with those classes as targets."""
        corpus = self._corpus
        population = self._interim_population()
        kept_starts: list[int] = []
        labels: list[int] = []
        for wearer in np.unique(corpus.wearers):
            starts, embeddings = self._embed_wearer(wearer)
            chances = _adapted_chances(population, embeddings)
            best = chances.argmax(axis=1)
            confidence = chances.max(axis=1)
            for label in np.unique(best):
                own = np.flatnonzero(best == label)
                kept = own[confidence[own] >= np.quantile(confidence[own], 1 - KEPT_SHARE)]
                kept_starts += starts[kept].tolist()
                labels += [label] * len(kept)
        nearest = np.searchsorted(corpus.starts, kept_starts).clip(max=len(corpus.starts) - 1)
        return replace(corpus.part(nearest), classes=population.classes, targets=np.array(labels))

    def _interim_population(self) -> Population:
        samplers = [self._task.sampler]
        if self.pseudo_labelled is not None:
            samplers.append(self.pseudo_labelled)
        population = fit_population(self.encoder.embed, samplers, count=INTERIM_POPULATION_WINDOWS)
        tuning = replace(population.tuning, overlap=overlapping_windows(self._corpus.recipe))
        return replace(population, tuning=tuning)

    def _embed_wearer(self, wearer: str) -> tuple[Indices, list[Signal]]:
        """Return where each of a wearer's windows starts, and each segment's embeddings."""
        corpus, hop = self._corpus, self._shape.hop
        starts, embeddings = [], []
        for first, last in np.unique(corpus.bounds[corpus.wearers == wearer], axis=0):
            end = min(last + 1, first + MAX_SCORED_WINDOWS * hop)
            own = self.encoder.embed_signal(corpus.signal[first:end], self._shape)
            embeddings.append(own)
            starts.append(first + hop * np.arange(len(own)))
        return np.concatenate(starts), embeddings


def _adapted_chances(population: Population, segments: list[Signal]) -> np.ndarray:
    """Return [window, class] for one wearer, averaging each window with all that overlap it."""
    weights = adapted_weights(population, segments)
    overlap = population.tuning.overlap
    averaged = []
    for embeddings in segments:
        padded = np.pad(embeddings, ((overlap, overlap), (0, 0)), "edge")
        averaged.append(spans(padded, 2 * overlap + 1, 1).mean(axis=1))
    inputs = with_one(population.whiten(np.concatenate(averaged)))
    return softmax(SCORE_TO_LOGIT * inputs @ weights)
