"""Put one unbroken run of timed samples on a regular grid, piece by piece."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wearlet_edge.signal.samples import Block, Signal, Times

# A sample this close to a grid point, in periods, is taken as it is: stamps are often rounded.
SNAP_PERIODS = 0.03
# Up to this ratio of rates, too little can alias to be worth a filter's delay.
UNFILTERED_RATIO = 1.1
# The anti-aliasing filter reaches this many output samples each way, which is also its delay.
FILTER_REACH = 8
CUTOFF_OF_NYQUIST = 0.85


class Resampler:
    """Cubic interpolation by timestamp, through a finer grid and a low-pass where rates fall.

    Each output depends only on its neighbours in time, so the cut into pieces changes nothing.
    """

    def __init__(self, rate_hz: float, source_rate_hz: float, origin_s: float, start_s: float):
        ratio = source_rate_hz / rate_hz
        self._factor = math.ceil(ratio - 0.01) if ratio > UNFILTERED_RATIO else 1
        self._fine_hz = rate_hz * self._factor
        self._origin_s = origin_s
        self._next = math.ceil((start_s - origin_s) * rate_hz - SNAP_PERIODS)
        self._next_fine = self._next * self._factor
        self._fresh = True
        self._held: tuple[Times, Signal] | None = None
        self._fine: Signal | None = None
        if self._factor > 1:
            offsets = np.arange(-FILTER_REACH * self._factor, FILTER_REACH * self._factor + 1)
            taps = np.sinc(CUTOFF_OF_NYQUIST * offsets / self._factor) * np.kaiser(len(offsets), 5)
            self._taps = taps / taps.sum()

    def push(self, time_s: Times, values: Signal, *, last: bool = False) -> Block | None:
        """Take rising times and their values; `last` also gives what waited for later samples."""
        regular = self._interpolate((time_s - self._origin_s) * self._fine_hz, values, last)
        self._next_fine += len(regular)
        if self._factor > 1:
            regular = self._decimate(regular, last)
        if not len(regular):
            return None
        block = Block(self._origin_s, self._next, regular, self._fresh)
        self._next += len(regular)
        self._fresh = False
        return block

    def pass_through(self, time_s: list[float], values: Signal, clock_row: int) -> Block | None:
        """Return samples as they are if they are just the next on the grid; then call `remember`."""
        if self._factor > 1 or self._fresh:
            return None
        # Stricter than the snapping, so that both ways agree on every sample.
        origin_s, rate_hz, slack = self._origin_s, self._fine_hz, SNAP_PERIODS / 2
        for position, stamp_s in enumerate(time_s, self._next):
            if not -slack < (stamp_s - origin_s) * rate_hz - position < slack:
                return None
        block = Block(origin_s, self._next, values, False, clock_row)
        self._next = self._next_fine = self._next + len(values)
        return block

    def remember(self, values: Signal) -> None:
        """Take the last samples that passed through, as neighbours for those to come."""
        assert self._held is not None
        position = np.arange(self._next - len(values), self._next, dtype=np.float64)
        self._held = (
            np.append(self._held[0], position)[-4:],
            np.concatenate([self._held[1], values])[-4:],
        )

    def _interpolate(self, position: Times, values: Signal, last: bool) -> Signal:
        nearest = np.rint(position)
        position = np.where(np.abs(position - nearest) < SNAP_PERIODS, nearest, position)
        on_grid = np.array_equal(position, np.arange(len(position)) + self._next_fine)
        new = values
        if self._held is not None:
            position = np.concatenate([self._held[0], position])
            values = np.concatenate([self._held[1], values])
        self._held = position[-4:].copy(), values[-4:].copy()
        if on_grid and len(new):
            return new

        grid = np.arange(self._next_fine, math.floor(position[-1]) + 1)
        if not last:
            # A point between the last two samples needs one more; a point on the last does not.
            between = np.flatnonzero(
                (grid > position[max(len(position) - 2, 0)]) & (grid < position[-1])
            )
            grid = grid[: between[0]] if len(between) else grid
        top = len(position) - 1
        left = np.maximum(np.searchsorted(position, grid, "right") - 1, 0)
        right = np.minimum(left + 1, top)
        step = position[right] - position[left]
        part = np.clip((grid - position[left]) / np.maximum(step, 1e-9), 0, 1)
        weight = part.astype(np.float32)[:, None]
        start = values[left]
        rise = values[right] - start
        bends = []
        for outer, inner, sign in ((np.maximum(left - 1, 0), left, 1), (right + 1, right, -1)):
            outer = np.minimum(outer, top)
            # The slope at each end is that of the parabola through three samples, at their real
            # spacing. The floor keeps samples that arrived in a burst from making it steep.
            reach = np.abs(position[inner] - position[outer])
            outer_rise = sign * (values[inner] - values[outer])
            spacing = np.maximum(reach, step / 4) + 1e-9
            share = np.where(reach > 0, step / (step + spacing), 0).astype(np.float32)[:, None]
            bends.append(share * (outer_rise * (step / spacing).astype(np.float32)[:, None] - rise))
        curve = (1 - weight) * ((1 - weight) * bends[0] - weight * bends[1])
        # Between equal samples the signal stays level, so that clipping is still seen as such.
        result: Signal = start + weight * (rise + curve * (rise != 0))
        return result

    def _decimate(self, fine: Signal, last: bool) -> Signal:
        reach = len(self._taps) // 2
        if self._fine is None:
            if not len(fine):
                return fine
            self._fine = np.repeat(fine[:1], reach, axis=0)
        fine = np.concatenate([self._fine, fine])
        if last:
            fine = np.concatenate([fine, np.repeat(fine[-1:], reach, axis=0)])
        count = max((len(fine) - len(self._taps)) // self._factor + 1, 0)
        self._fine = fine[count * self._factor :].copy()
        if not count:
            return fine[:0]
        spans = sliding_window_view(fine.T.astype(np.float64, order="C"), len(self._taps), axis=1)
        filtered = np.einsum("ctk,k->tc", spans[:, :: self._factor], self._taps)
        # A level stretch stays exactly level: ringing would hide a saturated sensor.
        moves = np.cumsum(np.diff(fine, axis=0, prepend=fine[:1]) != 0, axis=0, dtype=np.int32)
        before, after = (moves[reach + way * self._factor :: self._factor] for way in (-1, 1))
        level, centre = before[:count] == after[:count], fine[reach :: self._factor][:count]
        return np.where(level, centre, filtered).astype(np.float32)
