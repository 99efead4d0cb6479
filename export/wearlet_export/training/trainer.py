"""Train one encoder and fit its heads."""

from collections.abc import Callable, Sequence

import numpy as np

from wearlet_calibrate.population import Population
from wearlet_edge.model.joined_encoder import open_features
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.scale import SignalProfile
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.dataset import Dataset
from wearlet_export.data.sampler import Sampler
from wearlet_export.heads.held_out import HeldOutWearer, hold_out
from wearlet_export.heads.population import fit_population
from wearlet_export.optimisation.loop import fit_encoder
from wearlet_export.optimisation.losses import Task
from wearlet_export.training.start import Start
from wearlet_export.transfer.adaptation import DomainAdaptation
from wearlet_export.transfer.strategies import HEAD, STRATEGIES
from wearlet_export.untrained.features import FixedFeatures

# For each output, its held-out wearers.
HeldOutByOutput = list[list[HeldOutWearer]]


class Trainer:
    """One encoder, with a corpus for each output, and any number for the background.

    Building one draws on torch's shared random state, so build all of them on one thread, in a
    fixed order. `fit` and `validate` may then run on any thread.
    """

    def __init__(
        self,
        start: Start,
        strategy: str,
        corpora: Sequence[Corpus],
        backgrounds: Sequence[Corpus],
        seed: int,
        features: FixedFeatures | None = None,
    ) -> None:
        self.strategy = strategy
        self.samplers = [Sampler(corpus, seed) for corpus in corpora]
        self._backgrounds = [Sampler(corpus, seed) for corpus in backgrounds]
        self.encoder = start.new_encoder(self.samplers[0], strategy)
        self.shape = self.encoder.shape(corpora[0].recipe)
        self._fixed = features and open_features(features.graph(), self.shape, features.size)

    def embed(self, windows: Signal) -> Signal:
        """Turn [window, time, channel] into [window, embedding], with any fixed features last."""
        learnt = self.encoder.embed(windows)
        return np.hstack([learnt, self._fixed.embed_each(windows)]) if self._fixed else learnt

    def _embed_signal(self, signal: Signal) -> Signal:
        learnt = self.encoder.embed_signal(signal, self.shape)
        return np.hstack([learnt, self._fixed.embed(signal)]) if self._fixed else learnt

    def fit(
        self,
        steps: int,
        after_step: Callable[[], None],
        adaptation: DomainAdaptation | None = None,
    ) -> list[Population]:
        """Train the encoder as far as the strategy allows, and return a population per output."""
        if adaptation:
            adaptation.match_axes(self.samplers)
        if self.strategy != HEAD:
            several = len(self.samplers) > 1
            tasks = [
                Task(self.encoder, self.shape.size, sampler, among_several=several)
                for sampler in self.samplers
            ]
            further_losses = adaptation.losses(tasks[0], self.shape) if adaptation else []
            pace = STRATEGIES[self.strategy]
            fit_encoder(self.encoder, [*tasks, *further_losses], steps, pace, after_step)
        samplers_by_output = [[sampler] for sampler in self.samplers]
        if adaptation:
            samplers_by_output[0] += adaptation.pseudo_labelled()
        features_size = self._fixed.shape.size if self._fixed else 0
        return [
            fit_population(self.embed, samplers, self._backgrounds, features_size=features_size)
            for samplers in samplers_by_output
        ]

    def validate(
        self, steps: int, after_step: Callable[[], None], held_out: Dataset, profile: SignalProfile
    ) -> HeldOutByOutput:
        """Fit, and then embed wearers who were not in the corpora."""
        populations = self.fit(steps, after_step)
        return [
            hold_out(view, population, self._embed_signal, profile)
            for view, population in zip(held_out.views(), populations, strict=True)
        ]
