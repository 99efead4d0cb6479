"""Rhythm and sleep from beat intervals: python -m benchmarks.intervals TASK --data DIR

No wearer calibrates. The peer is a random forest on the standard measures of heart rate variability,
of the last 60 s for rhythm and the last 5 minutes for sleep. For rhythm it gets the same smoothing.
"""

import functools

import numpy as np
import wfdb
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import cohen_kappa_score

from benchmarks.accuracy import DS1
from benchmarks.protocols import Bench
from wearlet_edge.files.opening import open_recording
from wearlet_edge.model.decider import smoothed
from wearlet_edge.signal.targets import window_targets
from wearlet_export.data.publishers import MITDB_PACED
from wearlet_export.evaluation.forest import TREES

PEER_SPANS_S = {"rhythm": 60, "sleep": 300}
PEER_BANDS_HZ = ((0.003, 0.04), (0.04, 0.15), (0.15, 0.4))
POSITIVE = "fibrillation"


def standard_measures(intervals_ms):
    """Return the usual measures in time, in frequency and of the Poincaré plot."""
    if len(intervals_ms) < 5:
        return np.zeros(18)
    changes, mean, times_s = (
        np.diff(intervals_ms),
        intervals_ms.mean(),
        intervals_ms.cumsum() / 1000,
    )
    even = np.interp(np.arange(times_s[0], times_s[-1], 0.25), times_s, intervals_ms) - mean
    power = np.abs(np.fft.rfft(even * np.hanning(len(even)))) ** 2 / len(even)
    frequency_hz = np.fft.rfftfreq(len(even), 0.25)
    bands = [
        power[(frequency_hz >= low) & (frequency_hz < high)].sum() for low, high in PEER_BANDS_HZ
    ]
    counts, _ = np.histogram(intervals_ms, 16)
    shares = counts[counts > 0] / len(intervals_ms)
    rmssd = np.sqrt(np.mean(changes**2))
    return [
        *(mean, intervals_ms.std(), intervals_ms.std() / mean, rmssd, rmssd / mean),
        *np.quantile(intervals_ms, [0.1, 0.5, 0.9]),
        *(np.mean(np.abs(changes) > 50), np.mean(np.abs(changes) > 20)),
        *(np.median(np.abs(changes)) / mean, np.mean(changes[1:] * changes[:-1] < 0)),
        *(-shares @ np.log(shares), np.std(intervals_ms[1:] + intervals_ms[:-1])),
        *(*bands, bands[1] / (bands[2] + 1)),
    ]


def figures(task, truth, guess):
    """Return the task's figures. An empty guess is wrong."""
    if task == "sleep":
        return [
            cohen_kappa_score(truth, guess),
            cohen_kappa_score(truth == "wake", guess == "wake"),
        ]
    return [100 * np.mean((guess == truth)[(truth == POSITIVE) == side]) for side in (True, False)]


def on_other_recordings(bench, models):
    """Score `rhythm` on MIT-BIH's ECGs through our own detector. Their people are new to it."""
    halves = {True: [], False: []}
    for path in sorted((bench.data / "mitdb").rglob("[12]??.atr")):
        if path.stem in MITDB_PACED:
            continue
        marks = wfdb.rdann(str(path.with_suffix("")), "atr")
        changes = [
            (at / marks.fs, note)
            for at, note in zip(marks.sample, marks.aux_note, strict=True)
            if note.startswith("(")
        ]
        starts_s, rhythms = (
            np.array([at for at, _ in changes]),
            np.array([note[:5] for _, note in changes]),
        )
        recipe = models[0].recipe
        (segment,) = open_recording(path.with_suffix(".hea"), recipe).segments()
        for model in models:
            decided = model.runtime.embed(segment).decide(model.head(), model.runtime.manifest)
            first, last = (
                np.searchsorted(starts_s, decided.time - back_s, "right") - 1
                for back_s in (recipe.window_s, 0)
            )
            is_positive = [
                rhythms[max(a, 0) : b + 1] == "(AFIB" for a, b in zip(first, last, strict=True)
            ]
            is_clear = np.array([own.all() or not own.any() for own in is_positive])
            truth = np.where([own.any() for own in is_positive], POSITIVE, "other")
            halves[int(path.stem) in DS1].append(
                (truth[is_clear], decided.label.astype(str)[is_clear])
            )
    for title, pairs in (("DS1", halves[True]), ("DS2", halves[False])):
        pooled = figures("rhythm", *map(np.concatenate, zip(*pairs, strict=True)))
        print(f"best guess on the ECGs of MIT-BIH's {title}: {np.round(pooled, 1)}")


def measure(bench, task):
    """Print each side's figures over all windows, and as the mean over wearers."""
    dataset = bench.dataset(task)
    recipe, span = dataset.recipe, round(PEER_SPANS_S[task] * dataset.recipe.rate_hz)

    @functools.cache
    def peer_rows(wearer):
        rows, targets = [], []
        for segment in dataset.only([wearer]).segments():
            ends = np.arange(recipe.window, len(segment.values) + 1, recipe.hop)
            spans = (segment.values[max(end - span, 0) : end, 0] for end in ends)
            rows += [standard_measures(own[own > 0]) for own in spans]
            targets += window_targets(recipe, segment, ends).tolist()
        return np.array(rows), np.array(targets)

    results, models = {}, []
    for number, (model, held_out) in enumerate(bench.folds(task)):
        training = [peer_rows(name) for name in dataset.without(held_out.wearers).wearers]
        rows, targets = map(np.concatenate, zip(*training, strict=True))
        forest = RandomForestClassifier(
            TREES,
            min_samples_leaf=10,
            class_weight="balanced",
            max_samples=0.3,
            n_jobs=-1,
            random_state=number,
        ).fit(rows[targets != ""], targets[targets != ""])
        manifest = model.runtime.manifest
        models.append(model)
        for name in held_out.wearers:
            parts = map(model.runtime.embed, held_out.only([name]).segments())
            decided = [part.decide(model.head(), manifest) for part in parts]
            labels = np.concatenate([own.label for own in decided]).astype(str)
            statuses = np.concatenate([own.status for own in decided])
            rows, truth = peer_rows(name)
            chances = smoothed(
                forest.predict_proba(rows).astype("f"),
                np.zeros(len(rows), bool),
                manifest.smoothing,
            )
            guesses = {
                "wearlet, where all but `ok` is wrong": np.where(statuses == "ok", labels, ""),
                "wearlet's best guess": labels,
                "forest": forest.classes_[chances.argmax(axis=1)],
            }
            for side, guess in guesses.items():
                results.setdefault(side, []).append((truth[truth != ""], guess[truth != ""]))
    print("kappa of three stages / of wake" if task == "sleep" else "sensitivity / specificity")
    for side, pairs in results.items():
        pooled = figures(task, *map(np.concatenate, zip(*pairs, strict=True)))
        by_wearer = np.nanmean([figures(task, *pair) for pair in pairs], axis=0)
        print(f"{side}: pooled {np.round(pooled, 3)}, mean over wearers {np.round(by_wearer, 3)}")
    if task == "rhythm":
        on_other_recordings(bench, models)


if __name__ == "__main__":
    bench = Bench(__doc__, PEER_SPANS_S)
    with np.errstate(invalid="ignore"):
        measure(bench, bench.task)
