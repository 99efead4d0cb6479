"""A model that is taught from nothing, beside two peers: python -m benchmarks.teaching TASK --data DIR

All three get the wearer's own takes alone, and the same smoothing. The LDA's shrinkage is the one of
two that does better on the task. Figures are for all wearers, and for the first fold alone, on which
no design was compared.
"""

import tempfile
import warnings
from itertools import chain

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wearlet
from benchmarks.other_movement import everyday_signal, passing
from benchmarks.protocols import (
    CLASS_TASKS,
    FOLDS,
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
from wearlet_edge.model.decider import smoothed
from wearlet_edge.signal.samples import spans
from wearlet_export.data import everyday
from wearlet_export.data.dataset import assign_folds
from wearlet_export.evaluation.forest import TREES, features
from wearlet_export.untrained.blank import blank_bundle

SHRINKAGES = ("auto", 0.5)


def peer_accuracies(model, takes, parts):
    """Return each peer's percentage of right windows."""
    recipe, smoothing = model.recipe, model.runtime.manifest.smoothing
    by_take = [features(spans(take.values, recipe.window, recipe.hop)) for take in takes]
    labels = np.repeat([label_of(take) for take in takes], [len(own) for own in by_take])
    peers = {"forest": RandomForestClassifier(TREES, random_state=0)}
    for shrinkage in SHRINKAGES:
        lda = LinearDiscriminantAnalysis("lsqr", shrinkage)
        peers[f"LDA {shrinkage}"] = make_pipeline(StandardScaler(), lda)
    windows = [part.windows for part in parts if len(part.embeddings)]
    inputs = [features(spans(own.signal, recipe.window, own.hop)) for own in windows]
    accuracies = {}
    for name, peer in peers.items():
        with warnings.catch_warnings(action="ignore"):
            peer.fit(np.concatenate(by_take), labels)
        is_right = []
        for own, own_inputs in zip(windows, inputs, strict=True):
            chances = smoothed(
                peer.predict_proba(own_inputs).astype(np.float32), own.bad, smoothing
            )
            guesses = np.where(own.bad, "", peer.classes_[chances.argmax(axis=1)])
            is_right.append((guesses == own.targets)[own.labelled])
        accuracies[name] = 100 * np.concatenate(is_right).mean()
    return accuracies


def wearer_figures(model, name, takes, later, other):
    """Teach a wearer, and return the percentages for them."""
    rate_hz, embed = model.recipe.rate_hz, model.runtime.embed
    takes = [take for take in takes if len(take.values) >= model.recipe.window]
    result = model.calibrate(as_arrays(takes, rate_hz), name)
    parts = [embed(segment) for segment in later]
    figures = dict(
        zip(("delivered", "misled", "best guess"), shares(scored(model, parts, name)), strict=True)
    )
    figures |= peer_accuracies(model, takes, parts)
    figures["right takes questioned"] = 100 * len(result.set_aside) / len(takes)
    if other:
        figures["other movement ok"] = passing(model, other, name)

    again, _ = stretch_for_take(later, label_of(takes[0]), len(takes[0].values), rate_hz)
    with_twin = as_arrays([*takes, renamed(again, "twin")], rate_hz)
    twinned = model.calibrate(with_twin, f"{name} twin")
    is_named = any("twin" in pair for pair in twinned.confused)
    is_set_aside = any("twin" in (take.label + take.reason) for take in twinned.set_aside)
    figures["one movement under two names set aside"] = 100 * is_set_aside
    figures["or named"] = 100 * (is_set_aside or is_named)
    figures["right classes named as confused"] = (
        100 * len({*chain(*result.confused)}) / len({*map(label_of, takes)})
    )

    heard, rest = first_halves(later, rate_hz)
    parts = [embed(segment) for segment in rest]
    figures["second halves"] = shares(scored(model, parts, name))[0]
    model.adapt(as_arrays(heard, rate_hz), name)
    figures["after learning on"] = shares(scored(model, parts, name))[0]
    return figures


def show(title, rows):
    """Print the means over wearers, and the share of the forest's errors that the model avoids."""
    means = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    fewer = (means["best guess"] - means["forest"]) / (100 - means["forest"])
    figures = ", ".join(f"{key} {mean:.1f}" for key, mean in means.items())
    print(f"{title}, {len(rows)} wearers: {figures}; {fewer:.0%} fewer errors than the forest")


def measure(bench, task, home):
    """Score each fold's wearers with a model whose everyday movement has none of them."""
    dataset, clips = bench.dataset(task), everyday.read_clips()
    with np.load(everyday.CLIPS) as file:
        clip_people, activities = file["person"], set(file["activity"])
    rows_by_fold = []
    for fold in assign_folds(dataset.wearers, FOLDS):
        own_clips = clips[~np.isin(clip_people, fold)] if task == "everyday" else clips
        model = wearlet.Model(blank_bundle(dataset.recipe, own_clips), home=home)
        other = []
        if task == "shoulder":
            people = sorted(set(bench.dataset("everyday").wearers) - set(clip_people))
            other = [
                *map(model.runtime.embed, everyday_signal(bench, model.recipe, people, activities))
            ]
        splits = {name: split(task, dataset.wearers[name], model.recipe.rate_hz) for name in fold}
        rows = [wearer_figures(model, name, *own, other) for name, own in splits.items() if own]
        rows_by_fold.append(rows)
    show(task, [row for rows in rows_by_fold for row in rows])
    show("  first fold", rows_by_fold[0])


if __name__ == "__main__":
    bench = Bench(__doc__, [*CLASS_TASKS, "all"])
    for task in CLASS_TASKS if bench.task == "all" else [bench.task]:
        with tempfile.TemporaryDirectory() as home:
            measure(bench, task, home)
