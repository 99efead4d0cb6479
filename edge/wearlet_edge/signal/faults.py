"""Flat and saturated channels, judged window by window."""

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.signal.samples import Signal, spans

SOUND, FLAT, SATURATED = 0, 1, 2
FAULT_NAMES = {FLAT: "flat", SATURATED: "saturated"}
# A channel that repeats its last value this often may be faulty; one that does not cannot be.
STUCK_SHARE = 0.4
# A rail lies at the edge of the window's range, but resampling may overshoot it a little.
RAIL_MARGIN = 0.15
WINDOWS_AT_ONCE = 128


def channel_faults(windows: Signal, spread: Signal) -> NDArray[np.int8]:
    """Return SOUND, FLAT or SATURATED per [window, channel].

    `spread` is each channel's usual standard deviation: a quiet channel that toggles between two
    counts also sits at its extremes, but is not saturated.
    """
    stuck = windows[:, 1:] == windows[:, :-1]
    top, bottom = windows.max(axis=1, keepdims=True), windows.min(axis=1, keepdims=True)
    margin = RAIL_MARGIN * (top - bottom)
    later = windows[:, 1:]
    high_rail = np.where(stuck & (later >= top - margin), later, -np.inf).max(axis=1, keepdims=True)
    low_rail = np.where(stuck & (later <= bottom + margin), later, np.inf).min(1, keepdims=True)
    railed = (stuck & ((later == high_rail) | (later == low_rail))).sum(axis=1)
    saturated = (railed >= STUCK_SHARE * windows.shape[1]) & ((top - bottom)[:, 0] > spread)
    return np.where((top == bottom)[:, 0], FLAT, saturated * SATURATED).astype(np.int8)


def is_bad(faults: NDArray[np.int8]) -> NDArray[np.bool_]:
    """A window gives no decision when most of its channels are faulty."""
    bad: NDArray[np.bool_] = 2 * np.count_nonzero(faults, axis=1) > faults.shape[1]
    return bad


def sliding_faults(signal: Signal, window: int, hop: int, spread: Signal) -> NDArray[np.int8]:
    """Return `channel_faults` for every window of a signal, looking closely only where needed."""
    windows = spans(signal, window, hop)
    faults = np.zeros((len(windows), signal.shape[1]), np.int8)
    stuck = signal[1:] == signal[:-1]
    starts = np.arange(len(windows)) * hop
    # Repeats are rare in most signals, so their places are a short list.
    places = np.flatnonzero(stuck)
    counts = np.diff(np.searchsorted(places, np.add.outer(starts, [0, window - 1]) * len(spread)))
    suspects = np.flatnonzero(counts[:, 0] >= STUCK_SHARE * window)
    if len(suspects):
        totals = np.zeros(signal.shape, np.int32)
        np.cumsum(stuck, axis=0, out=totals[1:])
        most = (totals[starts[suspects] + window - 1] - totals[starts[suspects]]).max(axis=1)
        suspects = suspects[most >= STUCK_SHARE * window]
    for first in range(0, len(suspects), WINDOWS_AT_ONCE):
        chosen = suspects[first : first + WINDOWS_AT_ONCE]
        faults[chosen] = channel_faults(windows[chosen], spread)
    return faults


def count_clipped(values: Signal) -> int:
    """Count the values at a channel's extreme, where it stays for three samples in a row."""
    clipped = 0
    for channel in np.ascontiguousarray(values.T):
        for rail in {channel.max(), channel.min()}:
            at_rail = channel == rail
            held = (at_rail[2:] & at_rail[1:-1] & at_rail[:-2]).any()
            # A quiet or held signal repeats values everywhere, not mainly at its extremes.
            if held and not at_rail.all():
                repeats = channel[1:] == channel[:-1]
                if 4 * np.count_nonzero(repeats & at_rail[1:]) > np.count_nonzero(repeats):
                    clipped += int(np.count_nonzero(at_rail))
    return clipped
