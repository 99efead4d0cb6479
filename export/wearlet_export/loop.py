"""The one training loop."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wearlet_export.network import Standardised, StreamingEncoder
from wearlet_export.optimiser import Optimiser
from wearlet_export.sampler import Sampler

BATCH = 64
LABEL_SMOOTHING = 0.1
DESCRIBE_WEIGHT = 0.6
MAX_CORRELATED_CHANNELS = 12
SCALING_WINDOWS = 1024


def describe(windows: Tensor) -> Tensor:
    """Return each channel's level, spread and roughness, and the channels' correlations."""
    level = windows.mean(dim=1)
    centred = windows - level[:, None]
    spread = centred.square().mean(dim=1).sqrt() + 0.02
    roughness = windows.diff(dim=1).abs().mean(dim=1) + 0.005
    unit = (centred / spread[:, None])[:, :, :MAX_CORRELATED_CHANNELS]
    rows, columns = torch.triu_indices(unit.shape[2], unit.shape[2], 1)
    correlations = (unit.transpose(1, 2) @ unit)[:, rows, columns] / windows.shape[1]
    return torch.cat([level, spread.log(), roughness.log(), correlations], dim=1)


def _zero_linear(inputs: int, outputs: int, like: Tensor) -> list[Tensor]:
    return [like.new_zeros(shape).requires_grad_() for shape in ((outputs, inputs), (outputs,))]


def fit_encoder(
    encoder: Standardised, size: int, sampler: Sampler, steps: int, tick: Callable[[], object]
) -> None:
    """Train an encoder of `size` outputs in place, calling `tick` after each step.

    Besides the task, the embedding must describe the window. Left to the task alone it forgets
    how wearers differ, and that is what calibration and the test for unfamiliar input go by.
    """
    device, classes = encoder.mean.device, sampler.corpus.classes

    def draw(count: int) -> tuple[Tensor, Tensor, Tensor]:
        windows, targets = sampler.draw(count)
        batch = torch.from_numpy(np.ascontiguousarray(windows, np.float32)).to(device)
        wanted = torch.from_numpy(targets if classes else targets.astype(np.float32)).to(device)
        return batch, wanted, describe((batch - encoder.mean) / encoder.spread)

    _, values, descriptions = draw(SCALING_WINDOWS)
    value_mean, value_spread = values.float().mean(), values.float().std() + 1e-12
    usual, spread = descriptions.mean(dim=0), descriptions.std(dim=0) + 0.01
    head = _zero_linear(size, len(classes) or 1, usual)
    describer = _zero_linear(size, len(usual), usual)
    trainable = [weight for weight in encoder.parameters() if weight.requires_grad]
    # Muon suits our own layers; a user's module may hold anything, so it gets AdamW throughout.
    ours = isinstance(encoder, StreamingEncoder)
    optimiser = Optimiser(
        [weight for weight in trainable if ours and weight.ndim > 1],
        [weight for weight in trainable if not ours or weight.ndim <= 1] + head + describer,
        steps,
    )
    encoder.train()
    for _ in range(steps):
        windows, targets, descriptions = draw(BATCH)
        embeddings = encoder(windows)
        outputs = functional.linear(embeddings, *head)
        if classes:
            loss = functional.cross_entropy(outputs, targets, label_smoothing=LABEL_SMOOTHING)
        else:
            wanted = (targets - value_mean) / value_spread
            loss = 4 * functional.smooth_l1_loss(outputs[:, 0], wanted, beta=0.05)
        described = functional.linear(embeddings, *describer)
        loss = loss + DESCRIBE_WEIGHT * functional.mse_loss(
            described, (descriptions - usual) / spread
        )
        loss.backward()  # type: ignore[no-untyped-call]
        if not ours:
            nn.utils.clip_grad_norm_(trainable, 1.0)
        optimiser.step()
        tick()
    encoder.eval()
