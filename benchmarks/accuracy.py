"""A row of the accuracy table: python -m benchmarks.accuracy TASK --data DIR"""

from dataclasses import replace

import numpy as np

from benchmarks import calibration
from benchmarks.protocols import Bench, accuracy, scored
from wearlet_edge.signal.beats import BeatDetector
from wearlet_edge.signal.samples import spans
from wearlet_export.evaluation.scoring import class_rates, figures, pooled

PUBLISHERS_TEST_PEOPLE = [str(person) for person in (2, 4, 9, 10, 12, 13, 18, 20, 24)]
# de Chazal et al. 2004. Every other record without a pacemaker is in DS2.
DS1 = {101, 106, 108, 109, 112, 114, 115, 116, 118, 119, 122, 124,
       201, 203, 205, 207, 208, 209, 215, 220, 223, 230}  # fmt: skip
CALIBRATION_S = 300
MATCH_S = 0.15


def population_results(model, dataset):
    return {
        wearer: scored(model, [model.runtime.embed(s) for s in dataset.only([wearer]).segments()])
        for wearer in dataset.wearers
    }


def shares(results):
    status = pooled(results).status
    return f"unsure {np.mean(status == 'unsure'):.1%}, bad signal {np.mean(status == 'bad_signal'):.1%}"


def activity_publisher(bench):
    dataset, results = bench.dataset("activity"), []
    for seed in bench.seeds:
        model = bench.model("activity-publisher", dataset.without(PUBLISHERS_TEST_PEOPLE), seed)
        results += population_results(model, dataset.only(PUBLISHERS_TEST_PEOPLE)).values()
    print(f"population accuracy {np.mean([*map(accuracy, results)]):.1f}; {shares(results)}")


def freezing(bench):
    dataset, results = bench.dataset("freezing"), {}
    for wearer in dataset.wearers:
        if any("freeze" in segment.names for segment in dataset.only([wearer]).segments()):
            models = (
                bench.model(f"freezing-{wearer}", dataset.without([wearer]), s) for s in bench.seeds
            )
            results[wearer] = [
                population_results(m, dataset.only([wearer]))[wearer] for m in models
            ]
    for key in ("auc", "sensitivity", "specificity"):
        means = {
            w: np.mean([class_rates(r, "freeze")[key] for r in own]) for w, own in results.items()
        }
        print(
            f"{key} {np.mean([*means.values()]):.3f}:", *(f"{w} {v:.3f}" for w, v in means.items())
        )
    print(shares([result for own in results.values() for result in own]))


def pulse(bench):
    results, peaks = [], []
    for model, held_out in bench.folds("pulse"):
        results += population_results(model, held_out).values()
        for wearer in held_out.wearers:
            errors = [spectral_peak_errors(model, s) for s in held_out.only([wearer]).segments()]
            peaks.append(np.nanmean(np.concatenate(errors)))
    error = np.mean([figures(result)["mae"] for result in results])
    print(f"mean error {error:.2f} bpm; spectral peak {np.mean(peaks):.2f}; {shares(results)}")


def spectral_peak_errors(model, segment):
    """The peer is given the same smoothing, as a median, which suits it better."""
    windows, recipe = model.runtime.embed(segment).windows, model.recipe
    series = spans(windows.signal, recipe.window, recipe.hop)[:, :, 0] * np.hanning(recipe.window)
    bpm = 60 * np.fft.rfftfreq(4096, 1 / recipe.rate_hz)
    peaks = bpm[(np.abs(np.fft.rfft(series, 4096)) * ((bpm > 40) & (bpm < 200))).argmax(axis=1)]
    count = model.runtime.manifest.smoothing
    return np.abs(
        [np.median(peaks[max(i + 1 - count, 0) : i + 1]) for i in range(len(peaks))]
        - windows.targets
    )


def unmatched(these, those, rate_hz):
    after = np.searchsorted(those, these)
    nearest = np.minimum(
        *(np.abs(these - those.take(after - back, mode="clip")) for back in (0, 1))
    )
    return nearest > MATCH_S * rate_hz


def score_record(model, name, segment, reference_beats):
    """Return the population's and the wearer's decisions, and the reference labels, after five minutes."""
    rate_hz = model.recipe.rate_hz
    end = round(CALIBRATION_S * rate_hz)
    personaliser = model.personaliser(f"{name} {reference_beats}")
    personaliser.labelled_beats = reference_beats
    personaliser.calibrate([segment.cut(0, end, rate_hz)])
    later = segment.cut(end, len(segment.values), rate_hz)
    part = model.runtime.embed(later, labelled_beats=reference_beats)
    # A beat that the detector made up has no label; it still counts against what it was called.
    targets = np.where(part.windows.labelled | part.windows.bad, part.windows.targets, "no beat")
    parts = [replace(part, windows=replace(part.windows, targets=targets))]
    labels = [label for _, _, label in later.runs()]
    return scored(model, parts), scored(model, parts, personaliser.wearer), labels


def beat_f1(rows, column):
    result, labels = pooled([row[column] for row in rows]), np.concatenate([row[2] for row in rows])
    return [
        200
        * np.sum((result.guess == name) & (result.truth == name))
        / (np.sum(result.guess == name) + np.sum(labels == name))
        for name in ("supraventricular", "ventricular")
    ]


def heartbeats(bench):
    dataset = bench.dataset("heartbeats")
    rate_hz = dataset.recipe.rate_hz
    records = {recorded.name: recorded for own in dataset.wearers.values() for recorded in own}
    training = replace(
        dataset, wearers={name: [r] for name, r in records.items() if int(name) in DS1}
    )
    tested = {name: r.segments[0] for name, r in records.items() if int(name) not in DS1}
    missed, invented = [], []
    for segment in tested.values():
        reference = np.array([start for start, _, _ in segment.runs()])
        found = np.array(BeatDetector(rate_hz).push(segment.values[:, 0], last=True))
        missed += unmatched(reference, found, rate_hz).tolist()
        invented += unmatched(found, reference, rate_hz).tolist()
    print(
        f"detector on DS2: sensitivity {1 - np.mean(missed):.2%}, precision {1 - np.mean(invented):.2%}"
    )
    models = [bench.model("heartbeats", training, seed) for seed in bench.seeds]
    for reference_beats in (True, False):
        runs = [
            {name: score_record(m, name, s, reference_beats) for name, s in tested.items()}
            for m in models
        ]
        for left_out in ("", "232", "202") if reference_beats else ("",):
            f1 = [
                [beat_f1([r for n, r in run.items() if n != left_out], c) for c in (0, 1)]
                for run in runs
            ]
            print(
                "reference beats" if reference_beats else "own detector",
                f"without {left_out}" * bool(left_out),
                "F1 of S / V: population {:.1f} / {:.1f}, calibrated {:.1f} / {:.1f};".format(
                    *np.mean(f1, axis=0).flat
                ),
                shares([row[1] for run in runs for row in run.values()]),
            )


def calibrated(bench):
    calibration.compare(bench.task, bench.folds(bench.task), peers=False)


ROWS = {
    **dict.fromkeys(calibration.TASKS, calibrated),
    "activity-publisher": activity_publisher,
    "heartbeats": heartbeats,
    "freezing": freezing,
    "pulse": pulse,
}

if __name__ == "__main__":
    bench = Bench(__doc__, ROWS)
    ROWS[bench.task](bench)
