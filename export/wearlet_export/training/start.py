"""What training starts from, and what helps it along."""

import copy
from dataclasses import dataclass

import numpy as np
from torch import nn

from wearlet_edge.errors import WearletError
from wearlet_export.data.dataset import Dataset
from wearlet_export.data.sampler import Sampler
from wearlet_export.encoders.architecture import plan_layers
from wearlet_export.encoders.contract import TrainableEncoder, training_device
from wearlet_export.encoders.own import OwnEncoder
from wearlet_export.encoders.streaming import StreamingEncoder
from wearlet_export.runs.lineage import Lineage
from wearlet_export.training.choices import check_choice
from wearlet_export.transfer.adaptation import DEFAULT_METHODS, METHODS
from wearlet_export.transfer.source import Pretrained
from wearlet_export.transfer.strategies import HEAD, SCRATCH, STRATEGIES


@dataclass(frozen=True)
class Start:
    """`wearlet.StartFrom` with its files read. By default, a fresh built-in encoder.

    Attributes:
        module: A user's own encoder, of which a copy is used.
        frozen: Whether `module` is taken as it is, and only the heads are fitted.
        source: Another run to start from.
        strategy: How to train from `source`. Without one, all are tried.
        unlabelled: Further recordings, whose labels are ignored.
        adapt: The methods by which `unlabelled` is used.
        background: Recordings that are none of the classes.

    Raises:
        WearletError: The attributes contradict each other, or a name is unknown.
    """

    module: nn.Module | None = None
    frozen: bool = False
    source: Pretrained | None = None
    strategy: str | None = None
    unlabelled: Dataset | None = None
    adapt: tuple[str, ...] = DEFAULT_METHODS
    background: Dataset | None = None

    def __post_init__(self) -> None:
        if self.source and self.module is not None:
            raise WearletError("start from another run or from an encoder of your own, not both")
        if self.strategy and not self.source:
            raise WearletError("a strategy needs a run to start from")
        if self.frozen and self.module is None:
            raise WearletError(
                "only an encoder of your own can be frozen; for a run, use the strategy 'head'"
            )
        if self.strategy:
            check_choice(self.strategy, STRATEGIES, "strategy")
        for method in self.adapt:
            check_choice(method, METHODS, "adaptation")

    @property
    def strategies(self) -> list[str]:
        """The strategies to try."""
        if self.strategy:
            return [self.strategy]
        if self.source:
            return list(STRATEGIES)
        return [HEAD] if self.frozen else [SCRATCH]

    @property
    def lineage(self) -> Lineage:
        """Whom the source has seen."""
        return self.source.lineage if self.source else Lineage()

    def new_encoder(self, sampler: Sampler, strategy: str) -> TrainableEncoder:
        """Return an encoder for the sampler's windows, on the training device."""
        mean, spread = sampler.mean, sampler.spread
        if self.module is not None:
            if self.frozen:  # it was trained elsewhere, on signal in the recipe's units
                mean, spread = np.zeros_like(mean), np.ones_like(spread)
            return OwnEncoder(copy.deepcopy(self.module), mean, spread).to(training_device())
        if self.source and strategy != SCRATCH:
            return self.source.new_encoder(sampler)
        return StreamingEncoder.for_training(plan_layers(sampler.corpus.recipe), mean, spread)
