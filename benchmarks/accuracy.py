"""A row of the accuracy table: python -m benchmarks.accuracy TASK --data DIR"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score

from benchmarks.protocols import Bench, accuracy, population_results, scored
from wearlet_edge.signal.beat_windows import SHAPE_INPUTS
from wearlet_edge.signal.beats import BeatDetector
from wearlet_edge.signal.samples import spans
from wearlet_export.evaluation.figures import class_rates, figures
from wearlet_export.evaluation.scoring import Scored, pooled

PUBLISHERS_TEST_PEOPLE = [str(person) for person in (2, 4, 9, 10, 12, 13, 18, 20, 24)]
# de Chazal et al. 2004. Every other record without a pacemaker is in DS2.
DS1 = {101, 106, 108, 109, 112, 114, 115, 116, 118, 119, 122, 124,
       201, 203, 205, 207, 208, 209, 215, 220, 223, 230}  # fmt: skip
CALIBRATION_S = 300
MATCH_S = 0.15
ECTOPIC_CLASSES = ["supraventricular", "ventricular"]
SPECTRUM_POINTS = 4096


class RecordResult(NamedTuple):
    """One ECG record after its first five minutes: two heads' decisions, and every reference label."""

    population: Scored
    calibrated: Scored
    labels: list[str]


def shares(results):
    """Say how many of the decisions were not `ok`."""
    status = pooled(results).status
    unsure, bad = np.mean(status == "unsure"), np.mean(status == "bad_signal")
    return f"unsure {unsure:.1%}, bad signal {bad:.1%}"


def activity_publisher(bench):
    """Score on the publisher's own test people."""
    dataset = bench.dataset("activity")
    results = []
    for seed in bench.seeds:
        model = bench.model("activity-publisher", dataset.without(PUBLISHERS_TEST_PEOPLE), seed)
        results += population_results(model, dataset.only(PUBLISHERS_TEST_PEOPLE)).values()
    mean = np.mean([accuracy(result) for result in results])
    print(f"population accuracy {mean:.1f}; {shares(results)}")


def freezing(bench):
    """Leave out, in turn, each patient who froze."""
    dataset = bench.dataset("freezing")
    results = {}
    for wearer in dataset.wearers:
        held_out = dataset.only([wearer])
        if not any("freeze" in segment.names for segment in held_out.segments()):
            continue
        results[wearer] = []
        for seed in bench.seeds:
            model = bench.model(f"freezing-{wearer}", dataset.without([wearer]), seed)
            results[wearer].append(population_results(model, held_out)[wearer])
    for key in ("auc", "sensitivity", "specificity"):
        means = {}
        for wearer, by_seed in results.items():
            means[wearer] = np.mean([class_rates(result, "freeze")[key] for result in by_seed])
        each = " ".join(f"{wearer} {mean:.3f}" for wearer, mean in means.items())
        print(f"{key} {np.mean(list(means.values())):.3f}: {each}")
    print(shares([result for by_seed in results.values() for result in by_seed]))


def pulse(bench):
    """Compare the model with the highest peak of the spectrum."""
    results, peak_errors = [], []
    for model, held_out in bench.folds("pulse"):
        results += population_results(model, held_out).values()
        for wearer in held_out.wearers:
            segments = held_out.only([wearer]).segments()
            errors = [spectral_peak_errors(model, segment) for segment in segments]
            peak_errors.append(np.nanmean(np.concatenate(errors)))
    error = np.mean([figures(result)["mae"] for result in results])
    peak_error = np.mean(peak_errors)
    print(f"mean error {error:.2f} bpm; spectral peak {peak_error:.2f}; {shares(results)}")


def spectral_peak_errors(model, segment):
    """Return each window's error in bpm. The smoothing is the model's, but as a median, which suits it."""
    recipe = model.recipe
    windows = model.runtime.embed(segment).windows
    series = spans(windows.signal, recipe.window, recipe.hop)[:, :, 0] * np.hanning(recipe.window)
    spectra = np.abs(np.fft.rfft(series, SPECTRUM_POINTS))
    bpm = 60 * np.fft.rfftfreq(SPECTRUM_POINTS, 1 / recipe.rate_hz)
    plausible = (bpm > 40) & (bpm < 200)
    peaks = bpm[np.where(plausible, spectra, 0).argmax(axis=1)]
    count = model.runtime.manifest.smoothing
    medians = [np.median(peaks[max(end - count, 0) : end]) for end in range(1, len(peaks) + 1)]
    return np.abs(np.array(medians) - windows.targets)


def unmatched(beats, others, rate_hz):
    """Mark each of `beats` that has none of `others` near it. Both are sorted sample numbers."""
    following = np.searchsorted(others, beats)
    to_next = np.abs(beats - others.take(following, mode="clip"))
    to_previous = np.abs(beats - others.take(following - 1, mode="clip"))
    return np.minimum(to_next, to_previous) > MATCH_S * rate_hz


def score_record(model, name, segment, reference_beats):
    """Calibrate on a record's first five minutes, and decide the rest."""
    rate_hz = model.recipe.rate_hz
    end = round(CALIBRATION_S * rate_hz)
    personaliser = model.personaliser(f"{name} {reference_beats}")
    personaliser.evidence.labelled_beats = reference_beats
    personaliser.calibrate([segment.cut(0, end, rate_hz)])
    later = segment.cut(end, len(segment.values), rate_hz)
    part = model.runtime.embed(later, labelled_beats=reference_beats)
    # A beat that the detector made up has no label; it still counts against what it was called.
    targets = np.where(part.windows.labelled | part.windows.bad, part.windows.targets, "no beat")
    parts = [replace(part, windows=replace(part.windows, targets=targets))]
    labels = [label for _, _, label in later.runs()]
    return RecordResult(scored(model, parts), scored(model, parts, personaliser.wearer), labels)


def beat_f1(results, labels):
    """Return the F1 of each ectopic class in percent, over all of the reference `labels`.

    A beat that the detector missed is in no result, so each class gets one more row for those.
    """
    result = pooled(results)
    missed = [labels.count(name) - np.sum(result.truth == name) for name in ECTOPIC_CLASSES]
    truth = [*result.truth, *ECTOPIC_CLASSES]
    guess = [*result.guess, *["missed"] * len(ECTOPIC_CLASSES)]
    weights = np.append(np.ones(len(result.truth)), missed)
    return 100 * f1_score(truth, guess, labels=ECTOPIC_CLASSES, average=None, sample_weight=weights)


def show_detector(segments, rate_hz):
    """Compare the beat detector with the reference beats."""
    missed, invented = [], []
    for segment in segments:
        reference = np.array([start for start, _, _ in segment.runs()])
        found = np.array(BeatDetector(rate_hz).push(segment.values[:, 0], last=True))
        missed += unmatched(reference, found, rate_hz).tolist()
        invented += unmatched(found, reference, rate_hz).tolist()
    sensitivity, precision = 1 - np.mean(missed), 1 - np.mean(invented)
    print(f"detector on DS2: sensitivity {sensitivity:.2%}, precision {precision:.2%}")


def show_f1(title, runs, left_out=None):
    """Print the mean over seeds. Each run has a `RecordResult` by record."""
    population, calibrated, all_calibrated = [], [], []
    for run in runs:
        records = [record for name, record in run.items() if name != left_out]
        labels = [label for record in records for label in record.labels]
        population.append(beat_f1([record.population for record in records], labels))
        calibrated.append(beat_f1([record.calibrated for record in records], labels))
        all_calibrated += [record.calibrated for record in run.values()]
    uncalibrated = [own.population for run in runs for name, own in run.items() if name != left_out]
    personal = [own.calibrated for run in runs for name, own in run.items() if name != left_out]
    before, after = np.mean(population, axis=0), np.mean(calibrated, axis=0)
    print(
        f"{title} F1 of S / V: population {before[0]:.1f} / {before[1]:.1f}, "
        f"calibrated {after[0]:.1f} / {after[1]:.1f}; {shares(all_calibrated)}"
    )
    for stage, results in (("population", uncalibrated), ("calibrated", personal)):
        print(f"  {stage}, `ok` alone: {trusted(pooled(results))}")


def trusted(result):
    """Say how many of each ectopic class's `ok` decisions are right, and how many beats they find."""
    texts = []
    for name in ECTOPIC_CLASSES:
        called = (result.guess == name) & (result.status == "ok")
        right = np.sum(result.truth[called] == name)
        texts.append(
            f"{name} {right} of {called.sum()} right, of {np.sum(result.truth == name)} beats"
        )
    return "; ".join(texts)


def standard_beat_features(windows):
    """Return the beat's shape at half its rate, and its intervals."""
    beats = windows.signal.reshape(len(windows.bad), windows.hop, -1)
    return np.hstack([beats[:, ::2, 0], beats[:, 0, SHAPE_INPUTS:]])


def show_forest(model, ds1, ds2):
    """The peer learns from DS1 and, with as much weight, from each record's first five minutes."""

    def rows(segment):
        windows = model.runtime.embed(segment, labelled_beats=True).windows
        return standard_beat_features(windows)[windows.labelled], windows.targets[
            windows.labelled
        ].astype(str)

    inputs, targets = map(np.concatenate, zip(*map(rows, ds1), strict=True))
    # Most normal beats say the same, so a tenth of them is kept.
    kept = (targets != "normal") | (np.arange(len(targets)) % 10 == 0)
    inputs, targets, end = inputs[kept], targets[kept], round(CALIBRATION_S * model.recipe.rate_hz)
    weights = np.where(targets == "normal", 10.0, 1.0)
    forest = RandomForestClassifier(100, n_jobs=-1, random_state=0)
    shared, guesses = clone(forest).fit(inputs, targets, weights), {}
    for name, segment in ds2.items():
        own_inputs, own_targets = rows(segment.cut(0, end, model.recipe.rate_hz))
        later, truth = rows(segment.cut(end, len(segment.values), model.recipe.rate_hz))
        own_weights = np.full(len(own_targets), weights.sum() / len(own_targets))
        forest.fit(
            np.vstack([inputs, own_inputs]),
            np.append(targets, own_targets),
            np.append(weights, own_weights),
        )
        guesses[name] = truth, shared.predict(later), forest.predict(later)
    for left_out in (None, "232", "202"):
        parts = [own for name, own in guesses.items() if name != left_out]
        truth, *sides = map(np.concatenate, zip(*parts, strict=True))
        before, after = (
            100 * f1_score(truth, own, labels=ECTOPIC_CLASSES, average=None) for own in sides
        )
        print(
            f"forest without {left_out}: population {before.round(1)}, calibrated {after.round(1)}"
        )


def heartbeats(bench):
    """Train on the records of DS1, and score those of DS2."""
    dataset = bench.dataset("heartbeats")
    records = {recorded.name: recorded for own in dataset.wearers.values() for recorded in own}
    ds1 = {name: [recorded] for name, recorded in records.items() if int(name) in DS1}
    ds2 = {name: recorded.segments[0] for name, recorded in records.items() if name not in ds1}
    show_detector(ds2.values(), dataset.recipe.rate_hz)
    training = replace(dataset, wearers=ds1)
    models = [bench.model("heartbeats", training, seed) for seed in bench.seeds]

    def score_ds2(model, reference_beats):
        return {name: score_record(model, name, ds2[name], reference_beats) for name in ds2}

    runs = [score_ds2(model, reference_beats=True) for model in models]
    show_f1("reference beats", runs)
    for left_out in ("232", "202"):
        show_f1(f"reference beats without {left_out}", runs, left_out)
    show_f1("own detector", [score_ds2(model, reference_beats=False) for model in models])
    show_forest(models[0], training.segments(), ds2)


ROWS = {
    "activity-publisher": activity_publisher,
    "heartbeats": heartbeats,
    "freezing": freezing,
    "pulse": pulse,
}

if __name__ == "__main__":
    bench = Bench(__doc__, ROWS)
    ROWS[bench.task](bench)
