"""Does each constant of the head earn its place? python -m benchmarks.ablation all --data DIR

One part at a time is switched off, and every held-out wearer is calibrated again in many ways. The
signal is embedded once. Each line gives the measures that moved, as means over the tasks.
"""

import multiprocessing
from collections import defaultdict
from dataclasses import replace
from math import inf
from typing import NamedTuple
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.calibration import HARM_POINTS
from benchmarks.new_class import TASKS as NEW_CLASS_TASKS
from benchmarks.new_class import left_out_models
from benchmarks.protocols import CLASS_TASKS, Bench, first_halves, split
from benchmarks.wrong_takes import one_per_class, wrong_cases
from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.guard import judge
from wearlet_calibrate.learning import Heard
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import stretch_means
from wearlet_edge.model.embedded import labelled_windows

# The value of each constant at which its part does nothing.
SWITCHED_OFF = {
    "mixture.OWN_MEAN_SHARE": 1,
    "mixture.OWN_COVARIANCE_SHARE": 0,
    "mixture.INFLUENCE_NEIGHBOURS": 1e-6,
    "mixture.OFFSET_NOISE": 0,
    "mixture.LEARNT_ON_OWN_SHARE": 0,
    "mixture.NEW_CLASS_LEAD": 0,
    "mixture.LEARNT_SHARE": 0,
    "mixture.LEARNT_LEAD": 0,
    "familiarity.LEAST_OWN_SHARE": 1e-6,
    "background.CENTRES_PER_WINDOW": 0,
    "learning.ROUNDS": 1,
    "learning.ASSIGNMENT_SHARPNESS": 1e4,
    "learning.POPULATION_SHARE": 0,
    "learning.PRIOR_WEIGHT": 1e-6,
    "learning.HEARD_CLASS_SHARE": 0,
    "learning.LEAST_SHARE_OF_EVEN": 0,
    "screening.MIXED_UP_SHARE": inf,
    "screening.DOUBTED_LEAD": inf,
    "screening.UNCOMPARED_LEAD": 0.55,
    "screening.CLEARLY_UNFAMILIAR": inf,
    "screening.TWIN_SHARE": 0,
    "screening.TYPICAL_SHARE": 0,
    "screening.TYPICAL_DISTANCE": inf,
    "guard.TOLERATED_WINDOWS": 0,
}
# Smaller changes than this are not shown.
NOTABLE_POINTS = 0.15
# Each sensor's axes, as if it were worn another way round.
TURNED = [1, 2, 0, 4, 5, 3]


class Wearer(NamedTuple):
    """One held-out wearer, embedded. `later` and `second_halves` are (embeddings, labels)."""

    task: str
    population: Population
    takes: list
    later: tuple
    first_halves: list
    second_halves: tuple
    wrong_cases: list
    turned: tuple | None
    left_out: str | None


def embedded_wearers(task, model, held_out, random, left_out=None):
    """Give each held-out wearer who has something to score."""
    runtime, rate_hz = model.runtime, model.recipe.rate_hz

    def as_takes(segments):
        return [take for segment in segments for take in runtime.embed(segment).takes()]

    def as_windows(segments):
        parts = [runtime.embed(segment) for segment in segments]
        return labelled_windows(parts, runtime.manifest.smoothing)

    def turned(segments):
        return [replace(segment, values=segment.values[:, TURNED]) for segment in segments]

    for recordings in held_out.wearers.values():
        if not (protocol := split(task, recordings, rate_hz)):
            continue
        takes, later = protocol
        heard, rest = first_halves(later, rate_hz)
        cases = []
        if left_out is None:
            for kind, given, _ in wrong_cases(task, one_per_class(takes), later, rate_hz, random):
                cases.append((kind, as_takes(given)))
        yield Wearer(
            task,
            runtime.population,
            as_takes(takes),
            as_windows(later),
            as_takes(heard),
            as_windows(rest),
            cases,
            (as_takes(turned(takes)), as_windows(turned(later))) if task == "shoulder" else None,
            left_out,
        )


def delivered(head, windows):
    """Return the share of (embeddings, labels) that are right and sure."""
    embeddings, labels = windows
    outcome = head.apply(embeddings)
    return np.mean((np.array(head.classes)[outcome.best] == labels) & outcome.sure)


def accepted(population, new, old=()):
    """Return the indices of the new takes that the guard lets through."""
    verdict = judge(population, old, new)
    return [i for i in range(len(new)) if verdict.adopted and i not in verdict.set_aside]


def guarded(population, new, old=()):
    """Return the takes that the head is fitted on after a calibration."""
    return [*old, *(new[index] for index in accepted(population, new, old))]


def calibration_measures(wearer, random):
    """Give (measure, share) for the ways in which a wearer calibrates with right takes."""
    population, takes = wearer.population, wearer.takes
    before = delivered(population.head(), wearer.later)
    kept = guarded(population, takes)
    after = delivered(fit_head(population, kept), wearer.later)
    yield "every class", after
    yield "wearers harmed", after < before - HARM_POINTS / 100
    yield "right takes questioned", 1 - len(kept) / len(takes)
    for _ in range(3):
        two = random.choice(population.classes, 2, replace=False)
        given = guarded(population, [take for take in takes if take.label in two])
        after = delivered(fit_head(population, given), wearer.later)
        yield "two classes", after
        yield "wearers harmed by two", after < before - HARM_POINTS / 100
    nobody = Population.empty(len(population.centre), population.tuning.overlap)
    yield "no population", delivered(fit_head(nobody, takes), wearer.later)
    if wearer.turned:
        given, later = wearer.turned
        yield "turned sensor", delivered(fit_head(population, guarded(population, given)), later)

    correction = wearer.first_halves[random.integers(len(wearer.first_halves))]
    label = random.choice([name for name in population.classes if name != correction.label])
    corrected = fit_head(population, [*kept, correction._replace(label=label, insisted=True)])
    yield "a correction is learnt", delivered(corrected, (correction.embeddings, label))
    yield from learning_measures(wearer, kept, random.choice(population.classes))


def learning_measures(wearer, takes, one_class):
    """Give (measure, share) after hearing every class, or mostly or only one of them."""
    population = wearer.population

    def means_of(parts):
        return stretch_means([take.embeddings for take in parts], population.tuning.overlap)

    def delivered_after(given, means):
        heard = Heard.nothing(means.shape[1]).then(fit_head(population, given), means)
        return delivered(fit_head(population, given, heard=heard), wearer.second_halves)

    every_class = means_of(wearer.first_halves)
    yield "learning on", delivered_after(takes, every_class)
    yield "learning on without takes", delivered_after([], every_class)
    if of_one := [take for take in wearer.first_halves if take.label == one_class]:
        yield "hearing one class", delivered_after(takes, means_of(of_one))
        lopsided = np.concatenate([every_class[::8], *[means_of(of_one)] * 40])
        yield "hearing mostly one", delivered_after(takes, lopsided)


def wrong_take_measures(wearer):
    """Give (measure, whether it was questioned) for each wrong take, which is given last."""
    for kind, given in wearer.wrong_cases:
        yield f"caught: {kind}", len(given) - 1 not in accepted(wearer.population, given)


def new_class_measures(wearer):
    """Give (measure, share) for a class that the model was not trained on."""
    population, (embeddings, labels) = wearer.population, wearer.later
    known = guarded(population, [take for take in wearer.takes if take.label != wearer.left_out])
    new = [take for take in wearer.takes if take.label == wearer.left_out]
    is_new = labels == wearer.left_out
    for way, old in (("alone", []), ("after calibration", known)):
        head = fit_head(population, guarded(population, new, old))
        yield f"new class {way}", delivered(head, (embeddings[is_new], labels[is_new]))
        yield f"known beside it, {way}", delivered(head, (embeddings[~is_new], labels[~is_new]))


def measure_all():
    """Return each measure in percent, as the mean over tasks of the mean over wearers."""
    random = np.random.default_rng(0)
    shares = defaultdict(lambda: defaultdict(list))
    for wearer in WEARERS:
        if wearer.left_out:
            measures = [*new_class_measures(wearer)]
        else:
            measures = [*calibration_measures(wearer, random), *wrong_take_measures(wearer)]
        for measure, share in measures:
            shares[measure][wearer.task].append(share)
    return {
        measure: 100 * np.mean([np.mean(own) for own in by_task.values()])
        for measure, by_task in shares.items()
    }


def measure_without(constant):
    """Return the measures while one part is switched off."""
    with mock.patch(f"wearlet_calibrate.{constant}", SWITCHED_OFF[constant]):
        return measure_all()


if __name__ == "__main__":
    bench = Bench(__doc__, ("all", *CLASS_TASKS))
    generator = np.random.default_rng(0)
    WEARERS = []
    for task in CLASS_TASKS if bench.task == "all" else [bench.task]:
        for model, held_out in bench.folds(task):
            WEARERS += embedded_wearers(task, model, held_out, generator)
        if task in NEW_CLASS_TASKS:
            for left_out, model, held_out in left_out_models(bench, task):
                WEARERS += embedded_wearers(task, model, held_out, generator, left_out)
    with threadpool_limits(1), multiprocessing.get_context("fork").Pool() as pool:
        whole = pool.apply(measure_all)
        print("As it is:", "; ".join(f"{name} {value:.1f}" for name, value in whole.items()))
        results = pool.imap(measure_without, SWITCHED_OFF)
        for constant, result in zip(SWITCHED_OFF, results, strict=True):
            changes = {name: value - whole[name] for name, value in result.items()}
            notable = [f"{n} {c:+.1f}" for n, c in changes.items() if abs(c) >= NOTABLE_POINTS]
            print(f"Without {constant}:", "; ".join(notable) or "no change", flush=True)
