"""Decide whether new takes may change a wearer's head, and say why in plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wearlet_calibrate.fit import blend_for, fit_head, missing_classes
from wearlet_calibrate.head import Head
from wearlet_calibrate.population import Population
from wearlet_calibrate.screening import screen
from wearlet_calibrate.takes import Take

# A few held-out windows are a noisy judge, so a new head may trail by this much.
ACCURACY_TOLERANCE = 0.02
ERROR_TOLERANCE = 0.05
CONFUSED_SHARE = 0.2


@dataclass(frozen=True)
class Verdict:
    """`before` and `after` are on held-out data: accuracy, or for values the mean error.

    `set_aside` gives the reason by index of the new take. `confused` pairs a class with the one
    it is still taken for.
    """

    adopted: bool
    reason: str
    verified: bool = False
    before: float | None = None
    after: float | None = None
    set_aside: dict[int, str] = field(default_factory=dict)
    confused: list[tuple[str, str]] = field(default_factory=list)
    record_next: list[str] = field(default_factory=list)


def _mistakes(head: Head, judged: Sequence[Take]) -> dict[tuple[str, str], float]:
    """Return the share of each class's windows that is taken for each other class."""
    totals: Counter[str] = Counter()
    wrong: Counter[tuple[str, str]] = Counter()
    for take in judged:
        guesses = [head.classes[best] for best in head.apply(take.embeddings).best]
        totals[take.label] += len(guesses)
        wrong.update((take.label, guess) for guess in guesses if guess != take.label)
    return {pair: count / totals[pair[0]] for pair, count in wrong.items()}


def score_on(head: Head, judged: Sequence[Take]) -> float:
    """Return the mean recall over classes or, for a value, the mean error."""
    if head.classes:
        return 1 - sum(_mistakes(head, judged).values()) / len({take.label for take in judged})
    errors = [head.apply(take.embeddings).scores[:, 0] - np.asarray(take.values) for take in judged]
    return float(np.abs(np.concatenate(errors)).mean())


def _no_worse(population: Population, before: float, after: float) -> bool:
    if population.classes:
        return after >= before - ACCURACY_TOLERANCE
    return after <= before + ERROR_TOLERANCE * max(before, population.tuning.value_noise)


def suits(old: Population, new: Population, takes: Sequence[Take]) -> bool:
    """Tell whether a wearer is no worse off with a new population: on it alone, and personalised."""
    parts = [take.split_in_time(old.tuning.overlap) for take in takes]
    early = [part[0] if part else take for take, part in zip(takes, parts, strict=True)]
    trials = [([], takes), (early, [part[1] for part in parts if part])]
    return all(
        _no_worse(old, *(score_on(fit_head(each, taught), judged) for each in (old, new)))
        for taught, judged in trials
        if judged
    )


def judge(
    population: Population, old: Sequence[Take], new: Sequence[Take], *, screened: bool = True
) -> Verdict:
    """Screen the new takes, then compare the heads with and without them on data held out in time."""
    set_aside = screen(population, old, new) if screened and new else {}
    kept = [take for index, take in enumerate(new) if index not in set_aside]
    takes = [*old, *kept]
    redo = [new[index].label for index in set_aside]
    record_next = list(dict.fromkeys([*filter(None, redo), *missing_classes(population, takes)]))
    if not kept:
        reason = "every take was set aside, so the head is unchanged"
        return Verdict(False, reason, set_aside=set_aside, record_next=record_next)
    parts = [take.split_in_time(population.tuning.overlap) for take in takes]
    if not any(parts[len(old) :]):
        reason = "the takes are too short to hold any part out, so the gain is unverified"
        return Verdict(True, reason, set_aside=set_aside, record_next=record_next)

    early = [part[0] if part else take for take, part in zip(takes, parts, strict=True)]
    judged = [part[1] for part in parts if part]
    old_head = fit_head(population, early[: len(old)], blend_for(population, old))
    new_head = fit_head(population, early, blend_for(population, takes))
    before, after = score_on(old_head, judged), score_on(new_head, judged)
    adopted = _no_worse(population, before, after)
    if population.classes:
        change = f"accuracy went from {before:.0%} to {after:.0%}"
    else:
        change = f"the mean error went from {before:.3g} to {after:.3g}"
    adopted = adopted or all(take.insisted for take in kept)
    reason = f"on the end of each take, held out, {change}"
    mistakes = _mistakes(new_head if adopted else old_head, judged) if population.classes else {}
    confused = sorted(pair for pair, share in mistakes.items() if share >= CONFUSED_SHARE)
    return Verdict(
        adopted,
        reason if adopted else f"{reason}, so the old head stays",
        verified=True,
        before=before,
        after=after,
        set_aside=set_aside,
        confused=confused,
        record_next=list(
            dict.fromkeys([*(name for pair in confused for name in pair), *record_next])
        ),
    )
