"""How a window of [time, channel] becomes the input of a model from elsewhere."""

import math
from typing import Literal, NamedTuple

import numpy as np

from wearlet_edge.errors import BundleError
from wearlet_edge.signal.samples import Signal

Order = Literal["channels-last", "channels-first"]


class Layout(NamedTuple):
    """The window is transposed if `order` has the channels first, and then given the `shape`."""

    order: Order
    shape: list[int]

    def arranged(self, window: Signal) -> Signal:
        """Return the model's input for one [time, channel]."""
        in_order = window.T if self.order == "channels-first" else window
        return np.ascontiguousarray(in_order).reshape(self.shape)


def find_layout(shape: list[int | None], window: int, channels: int, order: Order | None) -> Layout:
    """Fit a window to a model's input shape, in which None is a length that is left open.

    Where the shape does not show the order, as when it is flat, that is `order` or else channels-last.

    Raises:
        BundleError: No arrangement of the window has that shape.
    """
    has_open_batch = len(shape) > 1 and shape[0] is None
    lengths = [1, *shape[1:]] if has_open_batch else shape
    known = math.prod(length for length in lengths if length is not None)
    filled = [length or window * channels // max(known, 1) for length in lengths]
    if lengths.count(None) == 2 and order:
        both = iter([window, channels] if order == "channels-last" else [channels, window])
        filled = [length or next(both) for length in lengths]

    def without_ones(*lengths: int) -> list[int]:
        return [length for length in lengths if length != 1]

    shown = without_ones(*filled)
    fitting: list[Order] = []
    if shown in (without_ones(window, channels), [window * channels]):
        fitting.append("channels-last")
    if shown in (without_ones(channels, window), [window * channels]):
        fitting.append("channels-first")
    if not fitting or (order and order not in fitting):
        taken = ", ".join("any" if length is None else str(length) for length in shape)
        raise BundleError(
            f"the model takes [{taken}], but the recipe's window has {window} samples of {channels} "
            f"channels{f', and is to be {order}' if order else ''}. Make the recipe's rate_hz, "
            "window_s and channels those that the model was trained on"
        )
    return Layout(order or fitting[0], filled)
