"""The usual baseline: a random forest on standard features of each window."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from wearlet_edge.model.decider import smoothed
from wearlet_edge.signal.samples import Signal, spans
from wearlet_edge.signal.windows import Windows
from wearlet_export.data.corpus import Corpus
from wearlet_export.evaluation.scoring import NO_LABEL, Scored, pooled

TRAINING_WINDOWS = 12_000
# Training windows overlap, so a tree loses nothing by drawing only so many. On four public studies,
# twice the trees on three times the windows took five times as long, and were no more accurate.
TREES, WINDOWS_PER_TREE = 100, 4000
BANDS = 8
QUANTILES = 5
# The spectrum is padded to this many times the window's length, for a finer peak.
SPECTRUM_PADDING = 4
WINDOWS_AT_ONCE = 1024
CORRELATED_CHANNELS = 12


def _features(windows: Signal) -> Signal:
    series = np.ascontiguousarray(windows.transpose(0, 2, 1))
    count, channels, length = series.shape
    mean = series.mean(axis=2, keepdims=True)
    spread = series.std(axis=2, keepdims=True)
    unit = (series - mean) / (spread + 1e-9)
    squared = unit * unit
    tapered = unit * np.hanning(length).astype(np.float32)
    power = np.abs(np.fft.rfft(tapered, SPECTRUM_PADDING * length)) ** 2
    band_edges = np.unique(np.geomspace(SPECTRUM_PADDING, power.shape[2] - 1, BANDS).astype(int))
    rows, columns = np.triu_indices(min(channels, CORRELATED_CHANNELS), 1)
    named = {
        "mean": mean,
        "spread": spread,
        "quantiles": np.sort(series)[:, :, np.linspace(0, length - 1, QUANTILES).astype(int)],
        "skewness": (squared * unit).mean(axis=2),
        "kurtosis": (squared * squared).mean(axis=2),
        "roughness": np.abs(np.diff(series)).mean(axis=2),
        "mean crossings": np.diff(unit > 0).mean(axis=2),
        "peak frequency": power.argmax(axis=2),
        "band power": np.add.reduceat(power, band_edges, axis=2),
        "correlations": (unit @ unit.transpose(0, 2, 1))[:, rows, columns],
    }
    return np.hstack([feature.reshape(count, -1) for feature in named.values()]).astype(np.float32)


def features(windows: Signal) -> Signal:
    """Turn [window, time, channel] into [window, feature]. One step is features already."""
    if windows.shape[1] == 1:
        return windows[:, 0]
    starts = range(0, len(windows), WINDOWS_AT_ONCE)
    return np.concatenate([_features(windows[start : start + WINDOWS_AT_ONCE]) for start in starts])


def _training_windows(corpus: Corpus, seed: int) -> Corpus:
    """Choose windows at random, favouring rare classes as the model's training does."""
    available = len(corpus.targets)
    weights = np.ones(available)
    if corpus.classes:
        weights = np.bincount(corpus.targets)[corpus.targets] ** -0.5
    random = np.random.default_rng(seed)
    count = min(TRAINING_WINDOWS, available)
    return corpus.part(random.choice(available, count, replace=False, p=weights / weights.sum()))


class Forest:
    """Trained on the same wearers as the model, and smoothed over as many windows."""

    def __init__(self, corpus: Corpus, seed: int, smoothing: int) -> None:
        self._window = corpus.length
        self._smoothing = smoothing
        training = _training_windows(corpus, seed)
        kind = RandomForestClassifier if corpus.classes else RandomForestRegressor
        drawn = min(WINDOWS_PER_TREE, len(training.targets))
        self._forest = kind(
            TREES, max_features="sqrt", max_samples=drawn, n_jobs=-1, random_state=seed
        )
        self._forest.fit(features(training.windows()), training.targets)
        self._classes: tuple[str, ...] = ()
        if corpus.classes:
            self._classes = tuple(corpus.classes[index] for index in self._forest.classes_)

    def score(self, segments: Sequence[Windows]) -> Scored:
        """Decide the labelled windows of some segments."""
        segments = [windows for windows in segments if len(windows.bad)]
        inputs = [features(spans(own.signal, self._window, own.hop)) for own in segments]
        # All in one call, since each costs as much as some thousands of windows.
        predict = self._forest.predict_proba if self._classes else self._forest.predict
        ends = np.cumsum([len(own) for own in inputs])
        outputs = predict(np.concatenate(inputs)).reshape(ends[-1], -1)
        pairs = zip(segments, np.split(outputs, ends[:-1]), strict=True)
        return pooled([self._score(windows, own) for windows, own in pairs])

    def _score(self, windows: Windows, outputs: np.ndarray) -> Scored:
        outputs = smoothed(outputs.astype(np.float32), windows.bad, self._smoothing)
        if self._classes:
            labels = np.array(self._classes, object)[outputs.argmax(axis=1)]
            guess = np.where(windows.bad, NO_LABEL, labels)
        else:
            guess = np.where(windows.bad, np.nan, outputs[:, 0])
        scored = Scored(
            truth=windows.targets,
            guess=guess,
            confidence=np.where(windows.bad, 0, outputs.max(axis=1)),
            status=np.where(windows.bad, "bad_signal", "ok"),
            chances=outputs[:, : len(self._classes)],
            classes=self._classes,
        )
        return scored.part(windows.labelled)
