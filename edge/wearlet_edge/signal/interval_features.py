"""Describe the heartbeat intervals of a window. Each feature is near 0 and varies by about 1."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Named = dict[str, Floats]

FEWEST_BEATS = 10
# Every pair of beats is compared, so of a long window only so many of the last are.
MOST_PAIRED_BEATS = 128
# An interval this far from its neighbours', in logarithm, comes of a missed, doubled or early beat.
ODD_CHANGE, NEIGHBOURS = 0.25, 3
LIKE_CHANGE = 0.03
SPECTRUM_POINTS = 128
BANDS_HZ = {
    "slow": (0.02, 0.08),
    "medium": (0.08, 0.15),
    "fast": (0.15, 0.25),
    "fastest": (0.25, 0.5),
}
BREATHING_HZ = (0.15, 0.5)
# The logarithm of the interval varies so little that it is scaled up.
LEVEL_SCALE = 5.0


def _size(change: Floats, floor: float = 0.01) -> Floats:
    """Return the logarithm of a change, where those under `floor` are as good as none."""
    return np.asarray(np.log((change + floor) / (5 * floor)))


def _quantile(sorted_rows: Floats, share: float) -> Floats:
    return sorted_rows[:, int(share * sorted_rows.shape[1])]


def _variability(intervals_s: Floats) -> Named:
    """The heart's ordinary variation, without the odd beats."""
    logs = np.log(intervals_s)
    padded = np.pad(logs, ((0, 0), (NEIGHBOURS, NEIGHBOURS)), "reflect")
    usual = np.median(sliding_window_view(padded, 2 * NEIGHBOURS + 1, axis=1), axis=2)
    is_odd = np.abs(logs - usual) > ODD_CHANGE
    clean = np.where(is_odd, usual, logs)
    mean, least, spread = clean.mean(axis=1), clean.min(axis=1), clean.std(axis=1)
    return {
        "mean interval": LEVEL_SCALE * mean,
        "shortest interval": LEVEL_SCALE * least,
        "longest interval": LEVEL_SCALE * clean.max(axis=1),
        "spread": _size(spread, 0.003),
        "mean change": _size(np.abs(np.diff(clean)).mean(axis=1), 0.003),
        "odd beats": 4 * np.sqrt(is_odd.mean(axis=1)),
        "sharpest speeding up": (mean - least) / (spread + 0.003) - 2,
    } | _spectrum(intervals_s, clean)


def _spectrum(intervals_s: Floats, clean: Floats) -> Named:
    beats_s = intervals_s.cumsum(axis=1)
    grids_s = np.linspace(beats_s[:, 0], beats_s[:, -1], SPECTRUM_POINTS, axis=1)
    even = np.array([np.interp(*row) for row in zip(grids_s, beats_s, clean, strict=True)])
    tapered = (even - even.mean(axis=1, keepdims=True)) * np.hanning(SPECTRUM_POINTS)
    power = np.abs(np.fft.rfft(tapered) / SPECTRUM_POINTS) ** 2
    frequency_hz = np.arange(power.shape[1]) / (beats_s[:, -1:] - beats_s[:, :1])

    def within(low_hz: float, high_hz: float) -> Floats:
        return np.asarray(power * ((frequency_hz >= low_hz) & (frequency_hz < high_hz)))

    features = {
        f"{name} waves": _size(np.sqrt(within(*band).sum(axis=1)), 0.0002) - 1
        for name, band in BANDS_HZ.items()
    }
    breathing = within(*BREATHING_HZ) + 1e-15 * within(0, np.inf).sum(axis=1, keepdims=True) + 1e-30
    shares = breathing / breathing.sum(axis=1, keepdims=True)
    features["irregular breathing"] = -2 * (shares * np.log(shares)).sum(axis=1) - 4
    features["breathing rate"] = 20 * (shares * frequency_hz).sum(axis=1) - 5
    return features


def _irregularity(logs: Floats) -> Named:
    """Quantiles, so that a few missed, doubled or early beats change little."""
    changes = {lag: np.sort(np.abs(logs[:, lag:] - logs[:, :-lag])) for lag in (1, 2, 3, 4)}
    features = {
        f"change after {lag}, {share:.0%} quantile": _size(_quantile(changes[lag], share))
        for lag, shares in ((1, (0.25, 0.5, 0.75, 0.9)), (2, (0.25, 0.5)), (3, (0.25, 0.5)))
        for share in shares
    }
    least_change = np.min([_quantile(own, 0.4) for own in changes.values()], axis=0)
    ordered, third = np.sort(logs), logs.shape[1] // 3
    middle = _quantile(ordered, 0.5)
    features |= {
        "change at the best lag": _size(least_change),
        "middle half": _size(_quantile(ordered, 0.75) - _quantile(ordered, 0.25)),
        "densest third": _size((ordered[:, third:] - ordered[:, :-third]).min(axis=1)),
        "long intervals": _size(_quantile(ordered, 0.9) - middle),
        "short intervals": _size(middle - _quantile(ordered, 0.1)),
    }
    clipped = logs.clip(_quantile(ordered, 0.05)[:, None], _quantile(ordered, 0.95)[:, None])
    centred = clipped - clipped.mean(axis=1, keepdims=True)
    energy = (centred**2 + 1e-4).sum(axis=1)
    for lag in (1, 2, 3):
        correlation = 3 * (centred[:, lag:] * centred[:, :-lag]).sum(axis=1) / energy
        features[f"correlation after {lag}"] = correlation
        features[f"size of the correlation after {lag}"] = np.abs(correlation)
    return features


def _recurrence(logs: Floats) -> Named:
    """Early beats repeat their patterns, and fibrillation does not."""
    count = logs.shape[1]
    apart = {1: np.abs(logs[:, :, None] - logs[:, None, :]).astype(np.float32)}
    apart[1][:, np.arange(count), np.arange(count)] = np.inf
    features = {}
    for length in (2, 3):
        apart[length] = np.maximum(apart[length - 1][:, 1:, 1:], apart[length - 1][:, :-1, :-1])
        nearest = np.sort(apart[length].min(axis=2)).astype(np.float64)
        for share in (0.25, 0.5, 0.8):
            name = f"nearest pattern of {length}, {share:.0%} quantile"
            features[name] = _size(_quantile(nearest, share))
    singles, pairs = (1 + (apart[length] < LIKE_CHANGE).sum(axis=(1, 2)) for length in (1, 2))
    return features | {"sample entropy": np.log(singles / pairs) - 1}


def interval_features(intervals_s: Floats) -> Named:
    """Return each feature as [window], for [window, beat] with at least FEWEST_BEATS beats."""
    logs = np.log(intervals_s)
    recurrence = _recurrence(logs[:, -MOST_PAIRED_BEATS:])
    return _variability(intervals_s) | _irregularity(logs) | recurrence


class NightContext:
    """Describes each window by the last minutes, and against the wearer's own night so far."""

    # In hops: the averages that are taken, and the one that stands for the night.
    BRIEF, LONG, NIGHT = 2.0, 10.0, 1000.0
    RESTLESS_BRIEF, RESTLESS_LONG, SETTLED = 4.0, 16.0, 3.0
    # Early in the night nothing has varied yet, so each feature is taken to vary by at least this.
    LEAST_SPREAD, LEAST_RESTLESSNESS = 0.15, 0.025
    VIEWS = ("", "for this night", "of late, for this night", "unrest", "unrest of late")

    def __init__(self) -> None:
        self._averages: dict[str, Floats] = {}
        self._count = 0

    def _average(self, name: str, latest: Floats, hops: float) -> Floats:
        """An exponential average, which at first is the plain mean."""
        earlier = self._averages.get(name, latest)
        self._averages[name] = earlier + (latest - earlier) / min(self._count, hops)
        return self._averages[name]

    def push(self, features: Floats) -> Floats:
        """Return the next window's features in each of the VIEWS, end to end."""
        self._count += 1
        deviation = features - self._average("night", features, self.NIGHT)
        variance = self._average("variance", deviation**2, self.NIGHT)
        relative = deviation / np.sqrt(variance + self.LEAST_SPREAD**2)
        unrest = np.abs(features - self._average("settled", features, self.SETTLED))
        views = [
            self._average("plain", features, self.BRIEF),
            self._average("brief", relative, self.BRIEF),
            self._average("long", relative, self.LONG),
            _size(self._average("unrest", unrest, self.RESTLESS_BRIEF), self.LEAST_RESTLESSNESS),
            _size(self._average("lately", unrest, self.RESTLESS_LONG), self.LEAST_RESTLESSNESS),
        ]
        return np.concatenate(views)
