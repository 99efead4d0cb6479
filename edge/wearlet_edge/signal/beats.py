"""A streaming heartbeat detector for one ECG lead."""

from collections import deque
from statistics import median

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
# Heights are shares of the median recent beat.
THRESHOLD = 0.3
OVERDUE_THRESHOLD = 0.14
T_WAVE_SHARE = 0.55
# A level set by artefacts would hide all later beats; after this long without one, start anew.
FORGET_S = 3.0
REMEMBERED_BEATS = 9


def _odd(samples: float) -> int:
    return 2 * round(samples / 2) + 1


class BeatDetector:
    """Finds QRS complexes as peaks of band-passed energy. It needs no unit, offset or polarity."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        taps = _odd(FILTER_S * rate_hz)
        time_s = (np.arange(taps) - taps // 2) / rate_hz
        low, high = (2 * hz * np.sinc(2 * hz * time_s) for hz in QRS_BAND_HZ)
        window = np.hamming(taps)
        band = (high - low) * window
        self._band = band - window * band.sum() / window.sum()
        self._smoothing = np.hanning(_odd(SMOOTHING_S * rate_hz) + 2)[1:-1]
        self._reach = round(PEAK_REACH_S * rate_hz)
        self._margin = taps // 2 + len(self._smoothing) // 2 + self._reach
        self._held: NDArray[np.float64] | None = None
        self._scanned = 0
        self._peaks: deque[tuple[int, float]] = deque()
        self._heights: deque[float] = deque(maxlen=REMEMBERED_BEATS)
        self._intervals: deque[int] = deque(maxlen=REMEMBERED_BEATS)
        self._last: tuple[int, float] | None = None

    @property
    def delay(self) -> int:
        """The most samples that pass between a beat and its report."""
        return self._margin + round(FIRST_LOOK_AHEAD_S * self._rate_hz) + 1

    def push(self, ecg: NDArray[np.float32], *, last: bool = False) -> list[int]:
        """Take samples; return the beats that are now certain, counted from the first sample."""
        if self._held is None:
            if not len(ecg):
                return []
            self._held = np.full(self._margin, ecg[0], np.float64)
        signal = np.concatenate([self._held, ecg])
        if last:
            signal = np.pad(signal, (0, self._margin), "edge")
        count = max(len(signal) - 2 * self._margin, 0)
        self._held = signal[count:]
        if count:
            band = np.convolve(signal, self._band, "valid")
            energy = np.sqrt(np.convolve(band**2, self._smoothing, "valid"))
            centre = energy[self._reach : -self._reach]
            rising = np.flatnonzero(centre > energy[self._reach - 1 : -self._reach - 1])
            crests = rising[centre[rising] >= energy[rising + self._reach + 1]]
            around = sliding_window_view(energy, 2 * self._reach + 1)[crests]
            # On a flat line, the filter's rounding noise has peaks too.
            floor = 1e-6 * np.abs(signal[crests + self._margin]) * self._rate_hz
            for crest in crests[(around.argmax(axis=1) == self._reach) & (centre[crests] > floor)]:
                self._peaks.append((self._scanned + int(crest), float(centre[crest])))
            self._scanned += count
        beats = []
        while self._peaks:
            at, height = self._peaks[0]
            ahead = self._rate_hz * (FIRST_LOOK_AHEAD_S if self._is_lost(at) else LOOK_AHEAD_S)
            if not last and at + ahead >= self._scanned:
                break
            self._peaks.popleft()
            followers = []
            for later, later_height in self._peaks:
                if later > at + ahead:
                    break
                followers.append((later - at, later_height))
            if self._is_beat(at, height, followers):
                if self._last:
                    self._intervals.append(at - self._last[0])
                self._heights.append(height)
                self._last = at, height
                beats.append(at)
        return beats

    def _is_lost(self, at: int) -> bool:
        return self._last is None or at - self._last[0] > FORGET_S * self._rate_hz

    def _is_beat(self, at: int, height: float, followers: list[tuple[int, float]]) -> bool:
        tallest_next = max((later_height for _, later_height in followers), default=0.0)
        if self._last is None or self._is_lost(at):
            self._heights.clear()
            return height > 0.45 * tallest_next
        since = at - self._last[0]
        usual = median(self._intervals) if self._intervals else 0.8 * self._rate_hz
        level = median(self._heights)
        if since < T_WAVE_S * self._rate_hz and height < T_WAVE_SHARE * min(level, self._last[1]):
            return False
        if height > 0.75 * level:
            return True
        # A small peak in the middle of an ordinary interval is noise, a P wave or a T wave.
        for wait, later_height in followers:
            if since + wait < 1.25 * usual and later_height > 1.3 * height:
                return False
        if since > 0.8 * usual and tallest_next < 2 * height:
            return height > OVERDUE_THRESHOLD * level
        return height > THRESHOLD * level
