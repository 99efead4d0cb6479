"""Leave each class out of training in turn: python -m benchmarks.new_class TASK --data DIR

Is it `unsure`, and is it learnt from ten seconds? Class number k is tried on fold k mod 3, seed 0.
"""

import numpy as np

from benchmarks.protocols import FOLDS, Bench, as_arrays, label_of, scored, split
from wearlet_export.data.dataset import assign_folds

TASKS = ("shoulder", "activity", "gestures")
TAUGHT_S = 10


def score_wearer(task, model, name, takes, later, left_out):
    """Return five pairs of shares, in `show`'s order."""
    rate_hz = model.recipe.rate_hz
    parts = [model.runtime.embed(segment) for segment in later]
    known_takes = [take for take in takes if label_of(take) != left_out]
    new_takes = [take for take in takes if label_of(take) == left_out]
    if task == "shoulder":  # it has a take for each arm, and they share the ten seconds
        length = round(TAUGHT_S * rate_hz / len(new_takes))
        new_takes = [take.cut(0, length, rate_hz) for take in new_takes]

    def new_and_known(wearer):
        result = scored(model, parts, wearer)
        is_new = result.truth == left_out
        return result.part(is_new), result.part(~is_new)

    model.calibrate(as_arrays(known_takes, rate_hz), name)
    row = []
    for wearer in (None, name):
        row += [np.mean(result.status == "unsure") for result in new_and_known(wearer)]
    questioned = []
    for wearer in (f"{name} alone", name):
        questioned.append(not model.calibrate(as_arrays(new_takes, rate_hz), wearer).adopted)
        row += [result.delivered for result in new_and_known(wearer)]
    return row + questioned


def score_class(task, model, held_out, left_out):
    """Return the mean of `score_wearer` over the held-out wearers."""
    rows = []
    for name, recordings in held_out.wearers.items():
        if protocol := split(task, recordings, model.recipe.rate_hz):
            takes, later = protocol
            rows.append(score_wearer(task, model, name, takes, later, left_out))
    return np.mean(rows, axis=0)


def show(name, row):
    """Print one class's line."""
    pairs = [f"{new:.0%} / {known:.0%}" for new, known in np.reshape(row, (5, 2))]
    population, calibrated, alone, after, questioned = pairs
    print(
        f"{name}: unsure, new / known: population {population}, calibrated {calibrated}; "
        f"delivered, new / known: taught alone {alone}, after calibration {after}; "
        f"its take questioned, alone / after calibration: {questioned}",
        flush=True,
    )


def left_out_models(bench, task):
    """Give (a class, a model that was trained without it, its held-out part of the dataset)."""
    dataset = bench.dataset(task)
    classes = sorted({name for segment in dataset.segments() for name in segment.names})
    folds = assign_folds(dataset.wearers, FOLDS)
    for number, left_out in enumerate(classes):
        fold = folds[number % FOLDS]
        training = dataset.without(fold).without_classes([left_out])
        yield left_out, bench.model(f"{task}-no-{left_out}", training, seed=0), dataset.only(fold)


if __name__ == "__main__":
    bench = Bench(__doc__, TASKS)
    rows = []
    for left_out, model, held_out in left_out_models(bench, bench.task):
        rows.append(score_class(bench.task, model, held_out, left_out))
        show(left_out, rows[-1])
    show("mean", np.mean(rows, axis=0))
