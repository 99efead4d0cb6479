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
KAISER_BETA = 5
# A cubic piece needs two samples on each side.
NEIGHBOURS = 4


class Resampler:
    """Cubic interpolation by timestamp, with an anti-aliasing filter where the rate falls.

    To lower the rate, the samples are first put on a fine grid, at a whole multiple of the wanted
    rate. That is then low-passed and decimated. Each output depends only on its neighbours in
    time, so how the input is cut into pieces changes nothing.

    Args:
        rate_hz: The rate of the output.
        source_rate_hz: The approximate rate of the input.
        origin_s: The time of grid point zero.
        start_s: The time of the first sample. The output begins at the next grid point.
        picks: Whether each point just takes the nearest sample, which keeps all of its power.
    """

    def __init__(
        self,
        rate_hz: float,
        source_rate_hz: float,
        origin_s: float,
        start_s: float,
        *,
        picks: bool = False,
    ) -> None:
        ratio = source_rate_hz / rate_hz
        # A measured ratio of 2.004 is meant to be 2.
        self._decimation = math.ceil(ratio - 0.01) if ratio > UNFILTERED_RATIO and not picks else 1
        self._values_at = _nearest if picks else _cubic_hermite
        self._fine_hz = rate_hz * self._decimation
        self._origin_s = origin_s
        # The next point that is due on the output grid, and on the fine grid.
        self._next = math.ceil((start_s - origin_s) * rate_hz - SNAP_PERIODS)
        self._next_fine = self._next * self._decimation
        self._fresh = True
        # The latest input samples: their positions on the fine grid, and their values.
        self._held: tuple[Times, Signal] | None = None
        # The fine samples that the filter still needs.
        self._filter_input: Signal | None = None
        if self._decimation > 1:
            self._taps = _low_pass_taps(self._decimation)

    def push(self, time_s: Times, values: Signal, *, last: bool = False) -> Block | None:
        """Take more samples, and return the grid points that they complete, or None.

        Args:
            time_s: [time], rising.
            values: [time, channel].
            last: The run ends here, so also return the points that waited for later samples.
        """
        position = (time_s - self._origin_s) * self._fine_hz
        regular = self._interpolate(position, values, last)
        self._next_fine += len(regular)
        if self._decimation > 1:
            regular = self._decimate(regular, last)
        if not len(regular):
            return None
        block = Block(self._origin_s, self._next, regular, self._fresh)
        self._next += len(regular)
        self._fresh = False
        return block

    def pass_through(self, time_s: list[float], values: Signal, clock_row: int) -> Block | None:
        """Return the samples unchanged if they lie on the next grid points, and otherwise None.

        This is a shortcut for `push`. Call `remember` before `push` is used again.
        """
        if self._decimation > 1 or self._fresh:
            return None
        # Stricter than the snapping, so that both ways agree on every sample.
        slack = SNAP_PERIODS / 2
        for position, stamp_s in enumerate(time_s, self._next):
            if not -slack < (stamp_s - self._origin_s) * self._fine_hz - position < slack:
                return None
        block = Block(self._origin_s, self._next, values, False, clock_row)
        self._next += len(values)
        self._next_fine = self._next
        return block

    def remember(self, values: Signal) -> None:
        """Take the last [time, channel] that passed through, as neighbours for later samples."""
        assert self._held is not None
        position = np.arange(self._next - len(values), self._next, dtype=np.float64)
        self._join_with_held(position, values)

    def _join_with_held(self, position: Times, values: Signal) -> tuple[Times, Signal]:
        """Return the held samples followed by these, and hold the last few for next time."""
        if self._held is not None:
            held_position, held_values = self._held
            position = np.concatenate([held_position, position])
            values = np.concatenate([held_values, values])
        self._held = (position[-NEIGHBOURS:].copy(), values[-NEIGHBOURS:].copy())
        return position, values

    def _interpolate(self, new_position: Times, new_values: Signal, last: bool) -> Signal:
        """Return the values at the next points of the fine grid."""
        nearest = np.rint(new_position)
        is_close = np.abs(new_position - nearest) < SNAP_PERIODS
        new_position = np.where(is_close, nearest, new_position)
        position, values = self._join_with_held(new_position, new_values)
        next_points = np.arange(len(new_position)) + self._next_fine
        if len(new_values) and np.array_equal(new_position, next_points):
            return new_values

        grid = np.arange(self._next_fine, math.floor(position[-1]) + 1)
        if not last:
            # A point between the last two samples needs one more; a point on the last does not.
            second_last = position[max(len(position) - 2, 0)]
            waiting = np.flatnonzero((grid > second_last) & (grid < position[-1]))
            if len(waiting):
                grid = grid[: waiting[0]]
        return self._values_at(position, values, grid)

    def _decimate(self, fine: Signal, last: bool) -> Signal:
        """Low-pass the fine samples, and return those that fall on the output grid."""
        reach = len(self._taps) // 2
        # At each end of the run, the filter sees the outermost sample repeated.
        if self._filter_input is None:
            if not len(fine):
                return fine
            self._filter_input = np.repeat(fine[:1], reach, axis=0)
        fine = np.concatenate([self._filter_input, fine])
        if last:
            fine = np.concatenate([fine, np.repeat(fine[-1:], reach, axis=0)])

        step = self._decimation
        count = max((len(fine) - len(self._taps)) // step + 1, 0)
        self._filter_input = fine[count * step :].copy()
        if not count:
            return fine[:0]
        by_channel = fine.T.astype(np.float64, order="C")
        spans = sliding_window_view(by_channel, len(self._taps), axis=1)
        filtered = np.einsum("ctk,k->tc", spans[:, ::step], self._taps)

        # A level stretch stays exactly level: ringing would hide a saturated sensor.
        changed = np.diff(fine, axis=0, prepend=fine[:1]) != 0
        changes_so_far = np.cumsum(changed, axis=0, dtype=np.int32)
        changes_before = changes_so_far[reach - step :: step][:count]
        changes_after = changes_so_far[reach + step :: step][:count]
        unfiltered = fine[reach::step][:count]
        return np.where(changes_before == changes_after, unfiltered, filtered).astype(np.float32)


def _low_pass_taps(decimation: int) -> Times:
    """Return a Kaiser-windowed sinc filter with a gain of one."""
    offsets = np.arange(-FILTER_REACH * decimation, FILTER_REACH * decimation + 1)
    taps = np.sinc(CUTOFF_OF_NYQUIST * offsets / decimation) * np.kaiser(len(offsets), KAISER_BETA)
    return np.asarray(taps / taps.sum())


def _nearest(position: Times, values: Signal, grid: np.ndarray) -> Signal:
    """Return the sample that is nearest to each grid point."""
    picked: Signal = values[np.searchsorted((position[1:] + position[:-1]) / 2, grid)]
    return picked


def _cubic_hermite(position: Times, values: Signal, grid: np.ndarray) -> Signal:
    """Interpolate [sample, channel] at uneven `position`s, and return [grid point, channel]."""
    last_index = len(position) - 1
    left = np.maximum(np.searchsorted(position, grid, "right") - 1, 0)
    right = np.minimum(left + 1, last_index)
    step = position[right] - position[left]
    rise = values[right] - values[left]

    def bend(earlier: np.ndarray, later: np.ndarray) -> Signal:
        """Return how far the slope at one end departs from the straight line, per step.

        `earlier` and `later` are the samples of the neighbouring step at that end. The slope is
        that of the parabola through all three samples, at their real spacing.
        """
        outer_step = np.abs(position[later] - position[earlier])
        outer_rise = values[later] - values[earlier]
        # The floor keeps samples that arrived in a burst from making the slope steep.
        spacing = np.maximum(outer_step, step / 4) + 1e-9
        share = np.where(outer_step > 0, step / (step + spacing), 0)
        outer_rise_per_step = outer_rise * _as_column(step / spacing)
        departure: Signal = _as_column(share) * (outer_rise_per_step - rise)
        return departure

    left_bend = bend(np.maximum(left - 1, 0), left)
    right_bend = bend(right, np.minimum(right + 1, last_index))
    fraction = _as_column(np.clip((grid - position[left]) / np.maximum(step, 1e-9), 0, 1))
    curve = (1 - fraction) * ((1 - fraction) * left_bend - fraction * right_bend)
    # Between equal samples the signal stays level, so that clipping is still seen as such.
    curve[rise == 0] = 0
    result: Signal = values[left] + fraction * (rise + curve)
    return result


def _as_column(numbers: np.ndarray) -> Signal:
    """Return [n] as float32 [n, 1], to scale every channel alike."""
    return numbers.astype(np.float32)[:, None]
