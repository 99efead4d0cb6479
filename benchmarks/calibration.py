"""Calibration as people really do it: python -m benchmarks.calibration TASK --data DIR

Every class, two classes, and one take of the wrong movement, beside four peers; then learning on.
"""

from collections import defaultdict

import numpy as np
import torch
from sklearn.metrics import accuracy_score

from benchmarks.peer_heads import peer_weights
from benchmarks.protocols import (
    CLASS_TASKS,
    Bench,
    as_arrays,
    first_halves,
    label_of,
    renamed,
    scored,
    shares,
    split,
    stretch_for_take,
)
from wearlet_calibrate.geometry import with_one
from wearlet_edge.model.embedded import labelled_windows

HARM_POINTS = 2


def peer_accuracies(model, takes, parts):
    """Return accuracy by (peer, setting). As for wearlet, a window with bad signal counts as wrong."""
    runtime, classes = model.runtime, list(model.classes)
    embeddings, targets = [], []
    for take in takes:
        embeddings.append(runtime.embed(take).embeddings)
        targets += [classes.index(label_of(take))] * len(embeddings[-1])
    inputs, truth = labelled_windows(parts, runtime.manifest.smoothing)
    labelled_count = sum(part.windows.labelled.sum() for part in parts)
    peers = peer_weights(runtime, np.concatenate(embeddings), np.array(targets))
    accuracies = {}
    for peer, weights in peers.items():
        guess = np.array(classes)[(with_one(inputs) @ weights).argmax(axis=1)]
        right_count = accuracy_score(truth.astype(str), guess, normalize=False)
        accuracies[peer] = 100 * right_count / labelled_count
    return accuracies


def ways_to_calibrate(takes, later, classes, rate_hz, random):
    """Return the takes that are given and the signal that is scored, for each way."""
    two_classes = list(random.choice(classes, 2, replace=False))
    wrong = random.integers(len(takes))
    label = label_of(takes[wrong])
    done_instead = random.choice([name for name in classes if name != label])
    movement, rest = stretch_for_take(later, done_instead, len(takes[wrong].values), rate_hz)
    with_wrong = [*takes[:wrong], renamed(movement, label), *takes[wrong + 1 :]]
    return {
        "every class": (takes, later),
        "two classes": ([take for take in takes if label_of(take) in two_classes], later),
        "one wrong take": (with_wrong, rest),
    }


def score_calibrations(model, name, takes, later, random, peers):
    """Return, for each way, `shares` before and after, and the peers' accuracies."""
    rate_hz = model.recipe.rate_hz
    results = {}
    ways = ways_to_calibrate(takes, later, list(model.classes), rate_hz, random)
    for way, (given, segments) in ways.items():
        parts = [model.runtime.embed(segment) for segment in segments]
        wearer = f"{name} {way}"
        model.calibrate(as_arrays(given, rate_hz), wearer)
        results[way] = {
            "before": shares(scored(model, parts)),
            "after": shares(scored(model, parts, wearer)),
        }
        if peers:
            results[way] |= peer_accuracies(model, given, parts)
    return results


def score_learning(model, name, takes, later, random):
    """Hear the first half of each class's later signal; score the second before and after that."""
    rate_hz = model.recipe.rate_hz
    heard, rest = first_halves(later, rate_hz)
    parts = [model.runtime.embed(segment) for segment in rest]
    one_class = random.choice(model.classes)
    of_one_class = [stretch for stretch in heard if label_of(stretch) == one_class]
    ways = {
        "learning on": (takes, heard),
        "learning on, no takes": ([], heard),
        "hearing one class": (takes, of_one_class),
        "hearing one class, no takes": ([], of_one_class),
    }
    results = {}
    for way, (given, stretches) in ways.items():
        wearer = f"{name} {way}"
        if given:
            model.calibrate(as_arrays(given, rate_hz), wearer)
        before = shares(scored(model, parts, wearer if given else None))
        model.adapt(as_arrays(stretches, rate_hz), wearer)
        results[way] = {"before": before, "after": shares(scored(model, parts, wearer))}
    return results


def show_way(title, by_wearer):
    """Print one way's line, from each wearer's results for each seed. A peer gets its best setting."""
    means = {}
    for key in next(iter(by_wearer.values()))[0]:
        means[key] = np.array(
            [np.mean([run[key] for run in runs], 0) for runs in by_wearer.values()]
        )
    before, after = means.pop("before"), means.pop("after")
    best = defaultdict(float)
    for (peer, _setting), accuracies in means.items():
        best[peer] = max(best[peer], accuracies.mean())
    changes = zip(("delivered", "misled", "best guess"), before.mean(0), after.mean(0), strict=True)
    gains = after[:, 0] - before[:, 0]
    print(
        f"{title}:",
        ", ".join(f"{name} {old:.1f} to {new:.1f}" for name, old, new in changes) + ";",
        f"{(gains < -HARM_POINTS).sum()} of {len(gains)} wearers over {HARM_POINTS} points worse,",
        f"worst {gains.min():+.1f}",
        *(f"; {peer} {value:.1f}" for peer, value in best.items()),
    )


def compare(task, folds, peers=True):
    """Calibrate each held-out wearer in each way, and print the results."""
    results = defaultdict(lambda: defaultdict(list))  # by way and wearer, one for each seed
    first_fold = set(folds[0][1].wearers)
    random = np.random.default_rng(0)
    for model, held_out in folds:
        for name, recordings in held_out.wearers.items():
            if protocol := split(task, recordings, model.recipe.rate_hz):
                by_way = score_calibrations(model, name, *protocol, random, peers)
                by_way |= score_learning(model, name, *protocol, random)
                for way, result in by_way.items():
                    results[way][name].append(result)
    for way, by_wearer in results.items():
        show_way(f"{task}, {way}", by_wearer)
    for way in ("every class", "learning on"):
        by_wearer = {name: own for name, own in results[way].items() if name in first_fold}
        show_way(f"{task}, {way}, first fold alone", by_wearer)
    by_itself = sum(model.runtime.learns_by_itself for model, _ in folds)
    print(f"{task}: `serve` would learn by itself with {by_itself} of {len(folds)} models")


if __name__ == "__main__":
    bench = Bench(__doc__, CLASS_TASKS)
    folds = list(bench.folds(bench.task))
    torch.set_num_threads(1)
    compare(bench.task, folds)
