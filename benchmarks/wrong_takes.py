"""Does the guard catch wrong takes? python -m benchmarks.wrong_takes TASK --data DIR

Each held-out wearer gives a take of every class, and one of them is wrong in one of several ways.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.protocols import (
    CLASS_TASKS,
    Bench,
    as_arrays,
    label_of,
    renamed,
    split,
    stretch_for_take,
)
from wearlet import demo_data
from wearlet_edge import units
from wearlet_export.data.everyday import read_clips, resampled

TAKES_TRIED = 4
NEW_NAME = "a new class"
# In g and rad/s, as the two recipes have them for which other movement is made up.
STILL_NOISE = 0.01
WAVE_HZ, WAVE_SIZES = 2.0, [0.2, 0.8, 0.2, 0.5, 0.5, 4.0]


def other_movements(take, rate_hz, random):
    """Return signals as long as a take: its opening pose held still, waving, and everyday movement."""
    length = len(take.values)
    gravity = take.values[: round(rate_hz / 2), :3].mean(axis=0)
    pose = np.append(gravity / np.linalg.norm(gravity), [0, 0, 0])
    still = pose + random.normal(0, STILL_NOISE, (length, 6))
    phases = 2 * np.pi * WAVE_HZ * np.arange(length)[:, None] / rate_hz + random.uniform(0, 6, 6)
    everyday = resampled(random.choice(read_clips(demo_data.PAUSES)), rate_hz, 0, length)
    everyday[:, :3] /= units.GRAVITY_M_S2
    return {
        "holding still": still,
        "waving": still + np.sin(phases) * WAVE_SIZES,
        "everyday movement": everyday,
    }


def wrong_cases(task, takes, later, rate_hz, random):
    """Give the kind of each mistake, the takes with it, and the labels that should be set aside."""
    labels = [label_of(take) for take in takes]
    for index in random.permutation(len(takes))[:TAKES_TRIED]:
        take, label = takes[index], labels[index]
        others = [*takes[:index], *takes[index + 1 :]]
        done_instead = random.choice(sorted(set(labels) - {label}))
        movement, _ = stretch_for_take(later, done_instead, len(take.values), rate_hz)
        yield "another class", [*others, renamed(movement, label)], [label]
        yield "another class, given alone", [renamed(movement, label)], [label]
        yield "a known class under a new name", [*takes, renamed(movement, NEW_NAME)], [NEW_NAME]
        yield "the same, given alone", [renamed(movement, NEW_NAME)], [NEW_NAME]
        if task == "shoulder":
            for kind, values in other_movements(take, rate_hz, random).items():
                yield kind, [*others, replace(take, values=values.astype(np.float32))], [label]
    late = [renamed(takes[index - 1], label) for index, label in enumerate(labels)]
    yield "one prompt late", late, labels
    reordered = [renamed(takes[index - 2], label) for index, label in enumerate(labels)]
    yield "two prompts late", reordered, labels
    yield "one movement throughout", *_one_throughout(takes[0], later, labels, rate_hz)


def _one_throughout(take, later, labels, rate_hz):
    """Return takes of one class under every label, and the labels that are wrong."""
    length = len(take.values)
    movement, _ = stretch_for_take(later, labels[0], len(labels) * length, rate_hz)
    starts = np.linspace(0, max(len(movement.values) - length, 0), len(labels) - 1).astype(int)
    wrong = [
        renamed(movement.cut(start, start + length, rate_hz), label)
        for start, label in zip(starts, labels[1:], strict=True)
    ]
    return [take, *wrong], labels[1:]


def one_per_class(takes):
    """Return each class's longest take, as a guided calibration would have one."""
    by_class = {}
    for take in takes:
        by_class[label_of(take)] = max(by_class.get(label_of(take), take), take, key=_length)
    return list(by_class.values())


def _length(take):
    return len(take.values)


def score_wearer(task, model, name, takes, later, random):
    """Give (kind, whether the take was questioned), for each right and each wrong take."""
    rate_hz = model.recipe.rate_hz

    def questioned(given, wearer):
        result = model.calibrate(as_arrays(given, rate_hz), f"{name} {wearer}")
        doubted = {take.label for take in result.set_aside}
        return {label_of(take): label_of(take) in doubted or not result.adopted for take in given}

    for is_questioned in questioned(takes, "right").values():
        yield "right takes", is_questioned
    for number, (kind, given, wrong) in enumerate(wrong_cases(task, takes, later, rate_hz, random)):
        for label, is_questioned in questioned(given, number).items():
            if label in wrong:
                yield kind, is_questioned
            else:
                yield "right takes beside a wrong one", is_questioned


if __name__ == "__main__":
    bench = Bench(__doc__, CLASS_TASKS)
    random = np.random.default_rng(0)
    outcomes = defaultdict(list)
    for model, held_out in bench.folds(bench.task):
        for name, recordings in held_out.wearers.items():
            if protocol := split(bench.task, recordings, model.recipe.rate_hz):
                takes, later = one_per_class(protocol[0]), protocol[1]
                for kind, questioned in score_wearer(bench.task, model, name, takes, later, random):
                    outcomes[kind].append(questioned)
    for kind, own in outcomes.items():
        print(f"{bench.task}, {kind}: {np.mean(own):.1%} of {len(own)} questioned")
