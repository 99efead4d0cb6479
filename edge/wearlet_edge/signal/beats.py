"""A streaming heartbeat detector for one ECG lead."""

from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

QRS_BAND_HZ = (6.0, 22.0)
FILTER_S = 0.25
SMOOTHING_S = 0.12
# No two beats are closer than twice this; a peak must top everything within it.
PEAK_REACH_S = 0.2
# A peak is judged once this much later signal is in, so that its followers can be weighed.
LOOK_AHEAD_S = 0.6
# With no beats to compare with, look far enough ahead to see one.
FIRST_LOOK_AHEAD_S = 1.6
T_WAVE_S = 0.38
# A T wave may be taller than its beat, but bends far less sharply, as measured over this span.
BEND_S = 0.008
T_WAVE_BEND_SHARE = 0.45
# The heights that a peak needs, as shares of the median recent beat.
THRESHOLD = 0.3
OVERDUE_THRESHOLD = 0.14
T_WAVE_SHARE = 0.55
CERTAIN_SHARE = 0.75
# With no recent beat, a peak needs this share of the tallest one that follows it.
FIRST_BEAT_SHARE = 0.45
# The interval that is assumed until one has been measured.
DEFAULT_INTERVAL_S = 0.8
# In usual intervals: a beat is due after the first, and an interval is ordinary up to the second.
DUE_INTERVALS = 0.8
ORDINARY_INTERVALS = 1.25
# A later peak this many times taller takes the place of a small one, or of an overdue one.
TALLER_RATIO = 1.3
FAR_TALLER_RATIO = 2
# A level set by artefacts would hide all later beats; after this long without one, start anew.
FORGET_S = 3.0
REMEMBERED_BEATS = 9


class _Peak(NamedTuple):
    """A local maximum of the envelope. `sample` is counted from the first sample pushed."""

    sample: int
    height: float
    bend: float


def _nearest_odd(samples: float) -> int:
    return 2 * round(samples / 2) + 1


def _band_pass_taps(rate_hz: float) -> NDArray[np.float64]:
    """Return a Hamming-windowed sinc filter for the QRS band."""
    count = _nearest_odd(FILTER_S * rate_hz)
    time_s = (np.arange(count) - count // 2) / rate_hz
    below_low, below_high = (2 * hz * np.sinc(2 * hz * time_s) for hz in QRS_BAND_HZ)
    window = np.hamming(count)
    taps = (below_high - below_low) * window
    # Make the taps sum to zero, so that no offset gets through.
    return np.asarray(taps - window * taps.sum() / window.sum())


class BeatDetector:
    """Finds QRS complexes as peaks of band-passed energy. It needs no unit, offset or polarity.

    Args:
        rate_hz: The sampling rate of the ECG.
    """

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self._band_pass = _band_pass_taps(rate_hz)
        # The ends of a Hann window are zero, so they are cut off.
        self._smoothing = np.hanning(_nearest_odd(SMOOTHING_S * rate_hz) + 2)[1:-1]
        self._peak_reach = round(PEAK_REACH_S * rate_hz)
        # How many samples on each side it takes to tell whether a sample is a peak.
        self._margin = len(self._band_pass) // 2 + len(self._smoothing) // 2 + self._peak_reach
        self._held: NDArray[np.float64] | None = None
        self._scanned = 0
        self._unjudged: deque[_Peak] = deque()
        self._heights: deque[float] = deque(maxlen=REMEMBERED_BEATS)
        self._intervals: deque[int] = deque(maxlen=REMEMBERED_BEATS)
        self._last_beat: _Peak | None = None

    @property
    def delay(self) -> int:
        """The most samples that pass between a beat and its report."""
        return self._margin + round(FIRST_LOOK_AHEAD_S * self._rate_hz) + 1

    def push(self, ecg: NDArray[np.float32], *, last: bool = False) -> list[int]:
        """Take more samples, and return the beats that are now certain.

        Args:
            ecg: [time], in any unit.
            last: The signal ends here, so also judge the peaks that waited for later samples.

        Returns:
            The index of each beat's sample, counted from the first sample ever pushed.
        """
        if self._held is None:
            if not len(ecg):
                return []
            self._held = np.full(self._margin, ecg[0], np.float64)
        signal = np.concatenate([self._held, ecg])
        if last:
            signal = np.pad(signal, (0, self._margin), "edge")
        scannable = max(len(signal) - 2 * self._margin, 0)
        self._held = signal[scannable:]
        if scannable:
            self._unjudged.extend(self._find_peaks(signal))
            self._scanned += scannable
        return self._judge_peaks(last)

    def _find_peaks(self, signal: NDArray[np.float64]) -> list[_Peak]:
        """Return the peaks in the signal, leaving out a margin at each end."""
        reach = self._peak_reach
        band = np.convolve(signal, self._band_pass, "valid")
        envelope = np.sqrt(np.convolve(band**2, self._smoothing, "valid"))
        heights = envelope[reach:-reach]
        previous = envelope[reach - 1 : -reach - 1]
        following = envelope[reach + 1 :]
        rising = np.flatnonzero(heights > previous)
        maxima = rising[heights[rising] >= following[rising]]
        surroundings = sliding_window_view(envelope, 2 * reach + 1)[maxima]
        is_tallest = surroundings.argmax(axis=1) == reach
        # On a flat line, the filter's rounding noise has peaks too.
        noise_floor = 1e-6 * np.abs(signal[maxima + self._margin]) * self._rate_hz
        peaks = maxima[is_tallest & (heights[maxima] > noise_floor)]
        return [
            _Peak(self._scanned + index, float(heights[index]), self._bend(signal, index))
            for index in peaks.tolist()
        ]

    def _bend(self, signal: NDArray[np.float64], index: int) -> float:
        """Return the largest second difference around a peak."""
        centre, reach = index + self._margin, len(self._smoothing) // 2
        around, lag = (
            signal[centre - reach : centre + reach + 1],
            max(round(BEND_S * self._rate_hz), 1),
        )
        return float(np.abs(around[2 * lag :] - 2 * around[lag:-lag] + around[: -2 * lag]).max())

    def _judge_peaks(self, last: bool) -> list[int]:
        """Judge each peak that has enough signal after it, and return those that are beats."""
        beats = []
        while self._unjudged:
            peak = self._unjudged[0]
            look_ahead_s = LOOK_AHEAD_S if self._recent_beat(peak) else FIRST_LOOK_AHEAD_S
            horizon = peak.sample + self._rate_hz * look_ahead_s
            if not last and horizon >= self._scanned:
                break
            self._unjudged.popleft()
            followers = []
            for later in self._unjudged:
                if later.sample > horizon:
                    break
                followers.append(later)
            if self._is_beat(peak, followers):
                if self._last_beat:
                    self._intervals.append(peak.sample - self._last_beat.sample)
                self._heights.append(peak.height)
                self._last_beat = peak
                beats.append(peak.sample)
        return beats

    def _recent_beat(self, peak: _Peak) -> _Peak | None:
        """Return the last beat, unless it is too long before `peak` to compare with."""
        beat = self._last_beat
        if beat is None or peak.sample - beat.sample > FORGET_S * self._rate_hz:
            return None
        return beat

    def _is_beat(self, peak: _Peak, followers: list[_Peak]) -> bool:
        tallest_follower = max((later.height for later in followers), default=0.0)
        last_beat = self._recent_beat(peak)
        if last_beat is None:
            self._heights.clear()
            return peak.height > FIRST_BEAT_SHARE * tallest_follower

        interval = peak.sample - last_beat.sample
        usual_height = median(self._heights)
        usual_interval = DEFAULT_INTERVAL_S * self._rate_hz
        if self._intervals:
            usual_interval = median(self._intervals)

        t_wave_height = T_WAVE_SHARE * min(usual_height, last_beat.height)
        is_blunt = peak.bend < T_WAVE_BEND_SHARE * last_beat.bend
        if interval < T_WAVE_S * self._rate_hz and (peak.height < t_wave_height or is_blunt):
            return False
        if peak.height > CERTAIN_SHARE * usual_height:
            return True
        # A small peak in the middle of an ordinary interval is noise, a P wave or a T wave.
        for later in followers:
            is_on_time = later.sample - last_beat.sample < ORDINARY_INTERVALS * usual_interval
            if is_on_time and later.height > TALLER_RATIO * peak.height:
                return False
        is_due = interval > DUE_INTERVALS * usual_interval
        if is_due and tallest_follower < FAR_TALLER_RATIO * peak.height:
            return peak.height > OVERDUE_THRESHOLD * usual_height
        return peak.height > THRESHOLD * usual_height
