"""Copy trained layers into an encoder that has other channels, units or kernel lengths."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from wearlet_edge import units
from wearlet_edge.names import canonical
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.encoders.streaming import NORM_EPSILON, StreamingEncoder
from wearlet_export.graphs.layers import Conv

# A channel that the source never had starts this much weaker than those that it had.
NEW_CHANNEL_SHARE = 0.3


def for_new_channels(
    layer: Conv, old: Recipe, old_spread: Signal, new: Recipe, new_spread: Signal
) -> Conv:
    """Return a first layer that takes the `new` recipe's channels, in their units.

    A channel takes the weights of its namesake. Without one it borrows those of any channel.
    """
    if windower_for(old).takes_channels and windower_for(new).takes_channels:
        namesakes = [_namesake(name, old) for name in new.channels]
    else:
        namesakes = [None] * len(new_spread)  # a beat's channels are not the recipe's
    has_namesakes = any(namesake is not None for namesake in namesakes)
    old_units, new_units = list(old.channels.values()), list(new.channels.values())
    units_apply = not (old.normalise_s or new.normalise_s)
    columns = []
    for index, namesake in enumerate(namesakes):
        source = index % layer.in_channels if namesake is None else namesake
        factor = None
        if namesake is not None and units_apply:
            factor = units.factor(new_units[index], old_units[source])
        column = layer.weight[:, :, source] * (factor or old_spread[source] / new_spread[index])
        if namesake is None and has_namesakes:
            column = column * NEW_CHANNEL_SHARE
        columns.append(column)
    return replace(layer, weight=np.stack(columns, axis=2))


def _namesake(channel: str, recipe: Recipe) -> int | None:
    """Find a channel in a recipe. `wrist_acc_x` matches `acc_x`, and the other way round."""
    name = canonical(channel)
    known_names = [canonical(known) for known in recipe.channels]
    if name in known_names:
        return known_names.index(name)
    for index, known in enumerate(known_names):
        if name.endswith(known) or known.endswith(name):
            return index
    return None


@torch.no_grad()
def copy_layers(layers: Sequence[Conv], encoder: StreamingEncoder, windows: Signal) -> None:
    """Put layers into an encoder of the same widths, stretching kernels whose length differs.

    Each batch normalisation is set to undo itself on `windows` ([window, time, channel]), so the
    encoder computes what the layers did, in training mode too.
    """
    mean, spread = encoder.mean.cpu().numpy(), encoder.spread.cpu().numpy()
    activations = encoder.first_input(torch.tensor(windows, device=encoder.device))
    for index, (layer, plan) in enumerate(zip(layers, encoder.plan, strict=True)):
        weight = _stretched_kernel(layer.weight, plan.kernel)
        bias = layer.bias
        if index == 0:  # the layers take raw signal, but the encoder standardises it first
            bias = bias + (weight * mean).sum(axis=(1, 2))
            weight = weight * spread

        # The convolution gets filters of length one, and the normalisation their real lengths.
        conv, norm = encoder.convs[index], encoder.norms[index]
        lengths = np.linalg.norm(weight, axis=(1, 2)) + 1e-9
        unit_weight = (weight / lengths[:, None, None]).transpose(0, 2, 1)[:, :, None]
        conv.load_state_dict({"weight": torch.tensor(unit_weight)})
        convolved = conv(activations)
        variance, level = torch.var_mean(convolved, dim=(0, 2, 3))
        state = {
            "running_mean": level,
            "running_var": variance,
            "weight": torch.tensor(lengths) * (variance.cpu() + NORM_EPSILON).sqrt(),
            "bias": torch.tensor(lengths) * level.cpu() + torch.tensor(bias),
        }
        norm.load_state_dict(state, strict=False)
        activations = norm.eval()(convolved).relu()


def _stretched_kernel(weight: Signal, length: int) -> np.ndarray:
    """Interpolate [out, kernel, in] linearly to another kernel length, keeping each kernel's sum."""
    old_taps = np.linspace(0, 1, weight.shape[1])
    new_taps = np.linspace(0, 1, length)
    coarser_intervals = max(min(len(old_taps), len(new_taps)) - 1, 1e-3)
    distances = np.abs(old_taps[:, None] - new_taps) * coarser_intervals
    shares = np.maximum(1 - distances, 0)
    shares /= shares.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("oki,kn->oni", weight, shares))
