"""Size the built-in streaming encoder from a recipe."""

import logging
import math
from typing import NamedTuple

import msgspec

from wearlet_edge.model.bundle import EncoderShape
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.windowers import windower_for

WIDTHS = (32, 48, 64, 96, 128)
STRIDED_LAYERS = 3
# A frame sees about this many strides of signal: half of a short window.
FIELD_STRIDES = 8
# A frame never sees more than this share of the window.
LARGEST_FIELD_SHARE = 0.75
LONGEST_DILATED_KERNEL = 4
# A stride this far under the ideal makes the encoder slow enough to be worth moving the hop.
AWKWARD_STRIDE_SHARE = 0.25
LARGEST_HOP_MOVE = 2

log = logging.getLogger("wearlet")


class LayerPlan(NamedTuple):
    """One convolution: its output channels, and its geometry in steps of its input."""

    channels: int
    kernel: int
    stride: int
    dilation: int = 1


def _ideal_stride(window: int) -> float:
    """Aim at 16 strides a window, and at more where the window is over 128 samples."""
    return max(min(window / 16, 8 * math.sqrt(window / 128)), 1)


def _best_stride(window: int, hop: int) -> int:
    """Return the divisor of the hop that is nearest in ratio to the ideal stride."""
    ideal = _ideal_stride(window)
    divisors = [stride for stride in range(1, int(1.6 * ideal) + 1) if hop % stride == 0]
    return min(divisors, key=lambda stride: abs(math.log(stride / ideal)))


def with_workable_hop(recipe: Recipe) -> Recipe:
    """Move a hop that no useful stride divides by a sample or two, and log a warning."""
    if not windower_for(recipe).takes_channels or recipe.hop <= 4 * LARGEST_HOP_MOVE:
        return recipe
    least_stride = AWKWARD_STRIDE_SHARE * _ideal_stride(recipe.window)

    def is_workable(hop: int) -> bool:
        return hop <= recipe.window and _best_stride(recipe.window, hop) >= least_stride

    nearby = range(recipe.hop - LARGEST_HOP_MOVE, recipe.hop + LARGEST_HOP_MOVE + 1)
    workable = [hop for hop in nearby if is_workable(hop)]
    if recipe.hop in workable or not workable:
        return recipe
    nearest = min(workable, key=lambda hop: abs(hop - recipe.hop))
    hop_s = nearest / recipe.rate_hz
    message = "The hop of %d samples suits no stride; it is now %d (%.4g s)"
    log.warning(message, recipe.hop, nearest, hop_s)
    return msgspec.structs.replace(recipe, hop_s=hop_s)


def receptive_field(layers: list[LayerPlan]) -> int:
    """Return how many samples one frame sees."""
    samples = 1
    for layer in reversed(layers):
        samples = (samples - 1) * layer.stride + (layer.kernel - 1) * layer.dilation + 1
    return samples


def plan_layers(recipe: Recipe) -> list[LayerPlan]:
    """Return layers whose total stride divides the hop and whose frames tile the window exactly.

    Three strided layers lower the rate, a dilated one widens the view, and the last mixes channels.
    """
    window = windower_for(recipe).length
    total_stride = _best_stride(window, windower_for(recipe).step)
    widths = [8 * max(round(width * recipe.training.width / 8), 1) for width in WIDTHS]
    layers = []
    for index, stride in enumerate(_layer_strides(total_stride)):
        kernel = max(2 * stride, 3)
        if index == 0:
            kernel += 2
        layers.append(LayerPlan(widths[index], kernel, stride))
    wanted_field = FIELD_STRIDES * _ideal_stride(window)
    missing_strides = (wanted_field - receptive_field(layers)) / total_stride
    kernel = min(max(round(missing_strides) + 1, 1), LONGEST_DILATED_KERNEL)
    dilation = max(round(missing_strides / (LONGEST_DILATED_KERNEL - 1)), 1)
    layers.append(LayerPlan(widths[3], kernel, stride=1, dilation=dilation))
    layers.append(LayerPlan(widths[4], kernel=1, stride=1))
    _shorten_kernels(layers, LARGEST_FIELD_SHARE * window)
    _lengthen_kernels(layers, (window - receptive_field(layers)) % total_stride)
    return layers


def _layer_strides(total: int) -> list[int]:
    """Share out the prime factors of a stride evenly among the strided layers, largest first."""
    primes = []
    rest = total
    for candidate in range(2, total + 1):
        while rest % candidate == 0:
            primes.append(candidate)
            rest //= candidate
    strides = [1] * STRIDED_LAYERS
    for prime in reversed(primes):
        smallest = strides.index(min(strides))
        strides[smallest] *= prime
    return sorted(strides, reverse=True)


def _shorten_kernels(layers: list[LayerPlan], largest_field: float) -> None:
    """Shorten kernels in place, the last layer's first, until a frame sees few enough samples."""
    for index in reversed(range(len(layers))):
        while receptive_field(layers) > largest_field:
            layer = layers[index]
            if layer.kernel <= layer.stride:
                break  # any shorter, and it would skip samples
            layers[index] = layer._replace(kernel=layer.kernel - 1)


def _lengthen_kernels(layers: list[LayerPlan], samples: int) -> None:
    """Lengthen the strided kernels in place, so that a frame sees this many samples more."""
    steps = samples  # in steps of the current layer's input
    for index, layer in enumerate(layers[:STRIDED_LAYERS]):
        steps, extra = divmod(steps, layer.stride)
        layers[index] = layer._replace(kernel=layer.kernel + extra)


def streaming_shape(recipe: Recipe, layers: list[LayerPlan]) -> EncoderShape:
    """Return how the gateway feeds these layers."""
    stride = math.prod(layer.stride for layer in layers)
    return EncoderShape(
        streaming=True,
        window=windower_for(recipe).length,
        hop=windower_for(recipe).step,
        context=layers[0].kernel - layers[0].stride,
        stride=stride,
        frames_per_window=(windower_for(recipe).length - receptive_field(layers)) // stride + 1,
        size=layers[-1].channels,
    )
