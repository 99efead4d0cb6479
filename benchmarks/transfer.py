"""What transfer gains: python -m benchmarks.transfer PART --data DIR

Every figure is the exported int8 population model's, on wearers whom neither it nor its source
has seen, labelled or not. All arms of a part train for the same number of steps.
"""

import time
from dataclasses import replace
from unittest import mock

import msgspec
import numpy as np
from scipy.stats import spearmanr

import wearlet
from benchmarks.protocols import CLASS_TASKS, FOLDS, Bench, accuracy, population_results
from wearlet_edge.bench.workload import endless_hops
from wearlet_export.data.dataset import assign_folds
from wearlet_export.evaluation.figures import figures
from wearlet_export.training import supervised
from wearlet_export.transfer.strategies import STRATEGIES

STEPS = 600
ADAPTATIONS = (
    ["coral"],
    ["mmd"],
    ["adversarial"],
    ["self-training"],
    ["axes"],
    ["axes", "self-training"],
)


def with_steps(dataset, steps=STEPS):
    """Return a dataset whose recipe trains for this many steps."""
    training = msgspec.structs.replace(dataset.recipe.training, steps=steps)
    return replace(dataset, recipe=msgspec.structs.replace(dataset.recipe, training=training))


def named_apart(dataset):
    """Person 1 of one study is not person 1 of another."""
    return replace(
        dataset,
        wearers={f"{dataset.recipe.name} {name}": own for name, own in dataset.wearers.items()},
    )


def splits(bench, dataset):
    """Give a seed, the wearers to learn from, and those to score: another third for each seed."""
    for seed in bench.seeds:
        fold = assign_folds(dataset.wearers, FOLDS)[seed % FOLDS]
        yield seed, with_steps(dataset.without(fold)), dataset.only(fold)


def first(dataset, count):
    """Return a dataset's first wearers."""
    return dataset.only(list(dataset.wearers)[:count])


def score(bench, name, training, seed, tested, **start):
    """Train from `start`, and return the mean accuracy over the `tested` wearers."""
    model = bench.model(name, training, seed, start=wearlet.StartFrom(**start))
    return np.mean([accuracy(result) for result in population_results(model, tested).values()])


def show(rows, base, ceiling=None):
    """Print each method's accuracy by seed, and its share of the way from `base` to `ceiling`."""
    means = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
    top = means[ceiling] if ceiling else 100
    whole = "gap" if ceiling else "errors"
    for name, mean in means.items():
        seeds = ", ".join(f"{row[name]:.1f}" for row in rows)
        share = (mean - means[base]) / (top - means[base])
        print(f"{name}: {mean:.1f} ({seeds}); {share:.0%} of the {whole}", flush=True)


def source_run(bench, task, steps, pretext=None):
    """Return the folder of a run on all of a task's wearers, training it if need be."""
    path = bench.models / f"source-{task}-{steps}-{pretext}"
    if not path.exists():
        dataset = with_steps(named_apart(bench.dataset(task)), steps)
        if pretext:
            wearlet.pretrain(dataset.recipe, dataset, path, method=pretext, progress=False)
        else:
            wearlet.train(dataset.recipe, dataset, path, progress=False)
    return path


def strategies(bench):
    """Two wearers of shoulder, starting from the activity model with each strategy."""
    source = source_run(bench, "activity", 1500)
    rows = []
    for seed, training, tested in splits(bench, bench.dataset("shoulder")):
        two, row = first(training, 2), {}
        for strategy in [*STRATEGIES, None]:
            name = strategy or "chosen"
            start = {"source": source, "strategy": strategy}
            row[name] = score(bench, f"two-{name}", two, seed, tested, **start)
        rows.append(row)
    show(rows, "scratch")


def scarce(bench):
    """Two wearers of each task: the learnt encoder alone, then the default, then from `motion`."""
    for task in CLASS_TASKS:
        rows = []
        for seed, training, tested in splits(bench, bench.dataset(task)):
            two, name = first(training, 2), f"scarce-{task}"
            with mock.patch.object(supervised, "MOST_WEARERS_WITH_FEATURES", 0):
                row = {"learnt alone": score(bench, f"{name}-alone", two, seed, tested)}
            row["with fixed features"] = score(bench, name, two, seed, tested)
            if task == "activity":  # the packaged model has seen the wearers of shoulder
                row["from motion"] = score(
                    bench, f"{name}-from", two, seed, tested, source="motion"
                )
            rows.append(row)
        print(f"## {task}")
        show(rows, "learnt alone")


def unlabelled(bench):
    """Three labelled wearers of gestures, helped in each way by the others' unlabelled signal."""
    rows = []
    for seed, training, tested in splits(bench, bench.dataset("gestures")):
        labelled = first(training, 3)
        others = training.without(labelled.wearers)
        row = {"scratch": score(bench, "three", labelled, seed, tested)}
        for method in ("denoise", "contrast"):
            source = wearlet.pretrain(
                training.recipe, others, method=method, seed=seed, progress=False
            )
            row[method] = score(
                bench, f"three-{method}", labelled, seed, tested, source=source, strategy="by-depth"
            )
        row["self-training"] = score(bench, "three-self", labelled, seed, tested, unlabelled=others)
        rows.append(row)
    show(rows, "scratch")


def arms(bench):
    """Labels from left arms, unlabelled signal from right arms, and scores on right arms."""

    def arm(dataset, side):
        wearers = {
            name: [r for r in own if r.name.startswith(side)]
            for name, own in dataset.wearers.items()
        }
        return replace(dataset, wearers=wearers)

    rows = []
    for seed, training, tested in splits(bench, bench.dataset("shoulder")):
        left, right, tested = arm(training, "left"), arm(training, "right"), arm(tested, "right")
        row = {"none": score(bench, "left", left, seed, tested)}
        for adapt in ADAPTATIONS:
            name = "+".join(adapt)
            row[name] = score(
                bench, f"left-{name}", left, seed, tested, unlabelled=right, adapt=adapt
            )
        rows.append(row | {"right arm's labels": score(bench, "right", right, seed, tested)})
    show(rows, "none", "right arm's labels")


def hop_us(model):
    """Return the time that a stream takes for a hop, in microseconds."""
    stream, hops, rounds = model.stream(), endless_hops(model.runtime), []
    for _ in range(9):
        started_s = time.perf_counter()
        for _ in range(300):
            stream.push(next(hops))
        rounds.append((time.perf_counter() - started_s) / 300 * 1e6)
    return np.median(rounds)


def mean_error(model, dataset):
    """Return the mean absolute error, averaged over the wearers who have labels."""
    results = population_results(model, dataset).values()
    return np.mean([figures(result)["mae"] for result in results if len(result.truth)])


def tasks(bench):
    """Pulse and breathing rate on one encoder, against a model for each."""
    errors, costs = {}, []
    for seed, training, tested in splits(bench, bench.dataset("vitals")):
        shared = bench.model("vitals", training, seed)
        separate = []
        for view, held_out in zip(training.views(), tested.views(), strict=True):
            name = view.recipe.label_column
            recipe = msgspec.structs.replace(view.recipe, outputs={name: "value"})
            own = bench.model(name, replace(view, recipe=recipe), seed)
            pair = mean_error(own, held_out), mean_error(shared.output(name), held_out)
            errors.setdefault(name, []).append(pair)
            separate.append(own)
        costs.append(hop_us(shared) / sum(hop_us(model) for model in separate))
    pulse = np.mean(errors["pulse_rate"], axis=0)
    breathing = np.mean(errors["breathing_rate"], axis=0)
    print(
        f"mean error, own model / shared: pulse {pulse[0]:.2f} / {pulse[1]:.2f}, "
        f"breathing {breathing[0]:.2f} / {breathing[1]:.2f}"
    )
    print(f"one encoder costs {np.mean(costs):.0%} of two models")


def ranking(bench):
    """How well the two scores predict the accuracy that each of six sources leads to."""
    sources = [
        source_run(bench, "activity", 1500),
        source_run(bench, "activity", 30),
        source_run(bench, "activity", 300, "denoise"),
        source_run(bench, "freezing", 300),
        source_run(bench, "gestures", 300),
        source_run(bench, "pulse", 300),
    ]
    correlations = {}
    for seed, training, tested in splits(bench, bench.dataset("shoulder")):
        two = first(training, 2)
        ranked = {row.source: row for row in wearlet.rank(two.recipe, two, sources)}
        for strategy in ("head", "by-depth"):
            accuracies = []
            for source in sources:
                name = f"two-{source.name}-{strategy}"
                start = {"source": source, "strategy": strategy}
                accuracies.append(score(bench, name, with_steps(two, 200), seed, tested, **start))
            for key in ("h_score", "leep"):
                # As a float, the LEEP of a source without classes is NaN.
                scores = np.array([getattr(ranked[source.name], key) for source in sources], float)
                correlation = spearmanr(scores, accuracies, nan_policy="omit").statistic
                correlations.setdefault((key, strategy), []).append(correlation)
    mean = {key: np.mean(by_seed) for key, by_seed in correlations.items()}
    print(
        "rank correlation with accuracy, head only / by depth: "
        f"H-score {mean['h_score', 'head']:.2f} / {mean['h_score', 'by-depth']:.2f}, "
        f"LEEP {mean['leep', 'head']:.2f} / {mean['leep', 'by-depth']:.2f}"
    )


PARTS = {part.__name__: part for part in (strategies, scarce, unlabelled, arms, tasks, ranking)}

if __name__ == "__main__":
    bench = Bench(__doc__, [*PARTS, "all"])
    for name in PARTS if bench.task == "all" else [bench.task]:
        print(f"# {name}", flush=True)
        PARTS[name](bench)
