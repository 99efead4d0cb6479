"""Train one encoder and fit its heads."""

import functools
from collections.abc import Callable, Sequence

from wearlet_calibrate.population import Population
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
    ) -> None:
        self.strategy = strategy
        self.samplers = [Sampler(corpus, seed) for corpus in corpora]
        self._backgrounds = [Sampler(corpus, seed) for corpus in backgrounds]
        self.encoder = start.new_encoder(self.samplers[0], strategy)
        self.shape = self.encoder.shape(corpora[0].recipe)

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
        return [
            fit_population(self.encoder.embed, samplers, self._backgrounds)
            for samplers in samplers_by_output
        ]

    def validate(
        self, steps: int, after_step: Callable[[], None], held_out: Dataset, profile: SignalProfile
    ) -> HeldOutByOutput:
        """Fit, and then embed wearers who were not in the corpora."""
        populations = self.fit(steps, after_step)
        embed = functools.partial(self.encoder.embed_signal, shape=self.shape)
        return [
            hold_out(view, population, embed, profile)
            for view, population in zip(held_out.views(), populations, strict=True)
        ]
