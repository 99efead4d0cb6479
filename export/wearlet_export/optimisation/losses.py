"""The parts of the training loss. Each draws its own windows; the encoder sees them all at once."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wearlet_export.data.sampler import Sampler
from wearlet_export.encoders.contract import TrainableEncoder

BATCH = 64
LABEL_SMOOTHING = 0.1
VALUE_WEIGHT = 13.0
MAX_CORRELATED_CHANNELS = 12
SCALING_WINDOWS = 1024


class Step(NamedTuple):
    """What a loss is given.

    Attributes:
        frames: [window, embedding, 1, frame], of the windows that it drew.
        embeddings: [window, embedding], of those windows.
        labelled: [window, embedding], of the windows that the first task drew.
        progress: The share of training that is done.
    """

    frames: Tensor
    embeddings: Tensor
    labelled: Tensor
    progress: float


class Linear(NamedTuple):
    """A layer that belongs to a loss."""

    weight: Tensor
    bias: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weight, self.bias)


class Loss(ABC):
    """One part of the loss, on an encoder whose embeddings have `size` numbers.

    Attributes:
        parameters: Its own, such as a head. They are trained with the encoder, and then dropped.
    """

    def __init__(self, encoder: TrainableEncoder, size: int) -> None:
        self.encoder = encoder
        self.size = size
        self.parameters: list[Tensor] = []

    @abstractmethod
    def draw(self, progress: float) -> Tensor:
        """Return this step's [window, time, channel], which may hold no window."""

    @abstractmethod
    def __call__(self, step: Step) -> Tensor:
        """Return the loss for the windows last drawn."""

    def tensor(self, array: np.ndarray) -> Tensor:
        """Return an array as float32 on the encoder's device."""
        return torch.from_numpy(np.ascontiguousarray(array, np.float32)).to(self.encoder.device)

    def new_linear(self, inputs: int, outputs: int, seed: int | None = None) -> Linear:
        """Return a layer whose weights are zero, or random if a seed is given."""
        if seed is None:
            weight = np.zeros((outputs, inputs))
        else:
            weight = np.random.default_rng(seed).normal(0, inputs**-0.5, (outputs, inputs))
        bias = np.zeros(outputs)
        return Linear(self.tensor(weight).requires_grad_(), self.tensor(bias).requires_grad_())

    def add_head(self, outputs: int, seed: int | None = None) -> Linear:
        """Return a new layer on the embedding, and add it to `parameters`."""
        head = self.new_linear(self.size, outputs, seed)
        self.parameters += head
        return head


def window_statistics(windows: Tensor) -> Tensor:
    """Return [window, statistic]: each channel's level, spread and roughness, and correlations."""
    level = windows.mean(dim=1)
    if windows.shape[1] == 1:
        return level
    centred = windows - level[:, None]
    spread = centred.square().mean(dim=1).sqrt() + 0.02
    roughness = windows.diff(dim=1).abs().mean(dim=1) + 0.005
    unit = (centred / spread[:, None])[:, :, :MAX_CORRELATED_CHANNELS]
    rows, columns = torch.triu_indices(unit.shape[2], unit.shape[2], 1)
    correlations = (unit.transpose(1, 2) @ unit)[:, rows, columns] / windows.shape[1]
    return torch.cat([level, spread.log(), roughness.log(), correlations], dim=1)


class Task(Loss):
    """Predict one output, and the window's statistics.

    Left to the task alone, the embedding forgets how wearers differ, and that is what calibration
    and the test for unfamiliar input go by. Among several tasks, each learns its own uncertainty
    and is weighted by it (Kendall, Gal and Cipolla 2018).
    """

    def __init__(
        self, encoder: TrainableEncoder, size: int, sampler: Sampler, *, among_several: bool
    ) -> None:
        super().__init__(encoder, size)
        self.sampler = sampler
        self._classes = sampler.corpus.classes
        self._draw(SCALING_WINDOWS)
        self._value_mean = self._targets.float().mean()
        self._value_spread = self._targets.float().std() + 1e-12
        self._statistics_mean = self._statistics.mean(dim=0)
        self._statistics_spread = self._statistics.std(dim=0) + 0.01
        self.head = self.add_head(len(self._classes) or 1)
        self._statistics_head = self.add_head(len(self._statistics_mean))
        self._log_variance: Tensor | None = None
        if among_several:
            self._log_variance = self.tensor(np.zeros(1)).requires_grad_()
            self.parameters.append(self._log_variance)

    def _draw(self, count: int) -> Tensor:
        windows, targets = self.sampler.draw(count)
        batch = self.tensor(windows)
        if self._classes:
            self._targets = torch.from_numpy(targets).to(batch.device)
        else:
            self._targets = self.tensor(targets)
        self._statistics = window_statistics(self.encoder.standardised(batch))
        return batch

    def draw(self, progress: float) -> Tensor:
        return self._draw(BATCH)

    def __call__(self, step: Step) -> Tensor:
        loss = self._prediction_loss(self.head(step.embeddings))
        if self._log_variance is not None:
            loss = (loss * torch.exp(-self._log_variance) + self._log_variance).sum()
        statistics = (self._statistics - self._statistics_mean) / self._statistics_spread
        statistics_loss = functional.mse_loss(self._statistics_head(step.embeddings), statistics)
        return loss + self.sampler.corpus.recipe.training.statistics_weight * statistics_loss

    def _prediction_loss(self, outputs: Tensor) -> Tensor:
        if self._classes:
            return functional.cross_entropy(outputs, self._targets, label_smoothing=LABEL_SMOOTHING)
        values = (self._targets - self._value_mean) / self._value_spread
        return VALUE_WEIGHT * functional.smooth_l1_loss(outputs[:, 0], values, beta=0.05)
