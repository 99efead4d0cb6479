"""Flat and saturated channels, judged window by window."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.signal.samples import Flags, Signal, span_count, spans

VALID, FLAT, SATURATED = 0, 1, 2
FAULT_NAMES = {FLAT: "flat", SATURATED: "saturated"}
# A channel that repeats its last value this often may be faulty; one that does not cannot be.
STUCK_SHARE = 0.4
# A rail lies at the edge of the window's range, but resampling may overshoot it a little.
RAIL_MARGIN = 0.15
WINDOWS_AT_ONCE = 128
# A sensor at rest moves among fewer levels than this, so its extremes are no rails.
FEWEST_CLIPPED_LEVELS = 8


class Faults(NamedTuple):
    """What is wrong with some windows.

    Attributes:
        bad: For each window, whether most of its channels are faulty, so that it gives no decision.
        channels: The first fault of each channel that has one, by the channel's index.
    """

    bad: Flags
    channels: dict[int, str]

    @classmethod
    def of(cls, codes: NDArray[np.int8]) -> "Faults":
        """Sum up the [window, channel] codes of `channel_faults`."""
        channels = {}
        for channel in np.flatnonzero(codes.any(axis=0)).tolist():
            own = codes[:, channel]
            channels[channel] = FAULT_NAMES[own[own != VALID][0]]
        return cls(2 * np.count_nonzero(codes, axis=1) > codes.shape[1], channels)


def channel_faults(windows: Signal, spread: Signal) -> NDArray[np.int8]:
    """Return VALID, FLAT or SATURATED as [window, channel], for [window, time, channel].

    `spread` is each channel's usual standard deviation: a quiet channel that toggles between two
    counts also sits at its extremes, but is not saturated.
    """
    later = windows[:, 1:]
    stuck = later == windows[:, :-1]
    top = windows.max(axis=1, keepdims=True)
    bottom = windows.min(axis=1, keepdims=True)
    margin = RAIL_MARGIN * (top - bottom)
    high_rail = np.where(stuck & (later >= top - margin), later, -np.inf).max(axis=1, keepdims=True)
    low_rail = np.where(stuck & (later <= bottom + margin), later, np.inf).min(1, keepdims=True)
    samples_at_rail = (stuck & ((later == high_rail) | (later == low_rail))).sum(axis=1)

    extent = (top - bottom)[:, 0]
    codes = np.full(extent.shape, VALID, np.int8)
    codes[(samples_at_rail >= STUCK_SHARE * windows.shape[1]) & (extent > spread)] = SATURATED
    codes[extent == 0] = FLAT
    return codes


def sliding_faults(signal: Signal, window: int, hop: int, spread: Signal) -> Faults:
    """Judge every window of a signal, looking closely only at those with enough repeats."""
    count = span_count(len(signal), window, hop)
    stuck = signal[1:] == signal[:-1]
    fewest_repeats = STUCK_SHARE * window
    if not count or np.count_nonzero(stuck) < fewest_repeats:
        return Faults(np.zeros(count, bool), {})

    # Repeats are rare in most signals, so first count those of all channels from a list of places.
    starts = np.arange(count) * hop
    ends = starts + window - 1
    repeat_rows = np.flatnonzero(stuck) // signal.shape[1]
    repeats = np.searchsorted(repeat_rows, ends) - np.searchsorted(repeat_rows, starts)
    suspects = np.flatnonzero(repeats >= fewest_repeats)
    if len(suspects):
        repeats_so_far = np.zeros(signal.shape, np.int32)
        np.cumsum(stuck, axis=0, out=repeats_so_far[1:])
        by_channel = repeats_so_far[ends[suspects]] - repeats_so_far[starts[suspects]]
        suspects = suspects[by_channel.max(axis=1) >= fewest_repeats]
    if not len(suspects):
        return Faults(np.zeros(count, bool), {})

    windows = spans(signal, window, hop)
    codes = np.full((count, signal.shape[1]), VALID, np.int8)
    for first in range(0, len(suspects), WINDOWS_AT_ONCE):
        chosen = suspects[first : first + WINDOWS_AT_ONCE]
        codes[chosen] = channel_faults(windows[chosen], spread)
    return Faults.of(codes)


def count_clipped(values: Signal) -> int:
    """Count the values at a channel's extreme, where it stays there for three samples in a row."""
    clipped = 0
    for channel in np.ascontiguousarray(values.T):
        for rail in {channel.max(), channel.min()}:
            at_rail = channel == rail
            is_held = (at_rail[2:] & at_rail[1:-1] & at_rail[:-2]).any()
            if not is_held or at_rail.all():
                continue
            if len(np.unique(channel)) < FEWEST_CLIPPED_LEVELS:
                continue
            # A quiet or held signal repeats values everywhere, not mainly at its extremes.
            repeats = channel[1:] == channel[:-1]
            if 4 * np.count_nonzero(repeats & at_rail[1:]) > np.count_nonzero(repeats):
                clipped += int(np.count_nonzero(at_rail))
    return clipped
