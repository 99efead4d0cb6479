"""Decide whether new takes may change a wearer's head, and say why in plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.head import EventHead, Head
from wearlet_calibrate.mixture import missing_classes
from wearlet_calibrate.population import Population
from wearlet_calibrate.screening import look_alikes, screen
from wearlet_calibrate.takes import Take

# A few held-out windows are a noisy judge, so a new head may trail by this much, or by the share
# of this many windows. Neighbouring windows overlap, so one slip costs several.
ACCURACY_TOLERANCE = 0.02
TOLERATED_WINDOWS = 3
ERROR_TOLERANCE = 0.05
# A class is reported as confused when this share of it is taken for one other class.
CONFUSED_SHARE = 0.2


@dataclass(frozen=True)
class Verdict:
    """Whether new takes change a wearer's head, and why.

    Attributes:
        adopted: The takes that were not set aside are to be learnt.
        reason: Why, in words for the wearer.
        verified: The takes were long enough to hold a part out and compare the heads on it.
        before: The old head's `score_on` the held-out parts, if verified and there was one.
        after: The same for the new head.
        set_aside: Why each suspect take is left out, by its index among the new takes.
        replaced: Why each earlier take of a class that was redone is to go, by its index among
            the old takes.
        confused: Each class that is still often mistaken, with the class it is taken for.
        record_next: The classes that are most worth recording next, the most urgent first.
    """

    adopted: bool
    reason: str
    verified: bool = False
    before: float | None = None
    after: float | None = None
    set_aside: dict[int, str] = field(default_factory=dict)
    replaced: dict[int, str] = field(default_factory=dict)
    confused: list[tuple[str, str]] = field(default_factory=list)
    record_next: list[str] = field(default_factory=list)


def _confusion_shares(head: Head, takes: Sequence[Take]) -> dict[tuple[str, str], float]:
    """Return the share of each class's windows that is taken for each other class."""
    window_counts: Counter[str] = Counter()
    mistake_counts: Counter[tuple[str, str]] = Counter()
    for take in takes:
        guesses = [head.classes[best] for best in head.apply(take.embeddings).best]
        window_counts[take.label] += len(guesses)
        mistake_counts.update((take.label, guess) for guess in guesses if guess != take.label)
    return {
        (label, guess): count / window_counts[label]
        for (label, guess), count in mistake_counts.items()
    }


def score_on(head: Head, takes: Sequence[Take]) -> float:
    """Return the mean recall over the takes' classes or, for a value, the mean absolute error."""
    if isinstance(head, EventHead):  # a rare class's one or two examples must not decide
        guesses = [head.apply(take.embeddings).best for take in takes]
        is_right = [
            np.take(head.classes, own) == take.label
            for own, take in zip(guesses, takes, strict=True)
        ]
        return float(np.concatenate(is_right).mean())
    if head.classes:
        class_count = len({take.label for take in takes})
        return 1 - sum(_confusion_shares(head, takes).values()) / class_count
    errors = [head.apply(take.embeddings).scores[:, 0] - np.asarray(take.values) for take in takes]
    return float(np.abs(np.concatenate(errors)).mean())


def _within_tolerance(
    population: Population, held_out: Sequence[Take], before: float, after: float
) -> bool:
    if population.output == "class":
        windows = sum(len(take.embeddings) for take in held_out)
        return after >= before - max(ACCURACY_TOLERANCE, TOLERATED_WINDOWS / windows)
    return after <= before + ERROR_TOLERANCE * max(before, population.tuning.value_noise)


def _hold_out_ends(takes: Sequence[Take], overlap: int) -> tuple[list[Take], list[Take]]:
    """Return a part of every take to fit on, and the ends of those long enough to spare one."""
    fitted = []
    held_out = []
    for take in takes:
        if parts := take.split_in_time(overlap):
            early, late = parts
            fitted.append(early)
            held_out.append(late)
        else:
            fitted.append(take)
    return fitted, held_out


def is_no_worse_for_wearer(old: Population, new: Population, takes: Sequence[Take]) -> bool:
    """Tell whether a new population serves the wearer of `takes` as well as the old one.

    It must do so both as it comes, and personalised on the start of each take.
    """

    def is_no_worse(fitted: Sequence[Take], held_out: Sequence[Take]) -> bool:
        if not held_out:
            return True
        before = score_on(fit_head(old, fitted), held_out)
        after = score_on(fit_head(new, fitted), held_out)
        return _within_tolerance(old, held_out, before, after)

    starts, ends = _hold_out_ends(takes, old.tuning.overlap)
    return is_no_worse([], takes) and is_no_worse(starts, ends)


def judge(
    population: Population, old: Sequence[Take], new: Sequence[Take], *, screened: bool = True
) -> Verdict:
    """Screen new takes, then compare the heads with and without them on the end of each take.

    Args:
        population: What is known of the training wearers.
        old: The takes that the wearer's head has learnt so far.
        new: The takes on offer.
        screened: Whether to set suspect takes aside first.
    """
    overlap = population.tuning.overlap
    set_aside = _suspect(population, old, new) if screened and new else {}
    kept = [take for index, take in enumerate(new) if index not in set_aside]
    replaced = _disproved(population, old, kept) if screened else {}
    staying = [take for index, take in enumerate(old) if index not in replaced]
    takes = [*staying, *kept]
    to_redo = [new[index].label for index in set_aside if new[index].label]
    record_next = _without_repeats(to_redo + missing_classes(population, takes))
    if not kept:
        reason = "every take was set aside, so the head is unchanged"
        return Verdict(False, reason, set_aside=set_aside, record_next=record_next)
    if not any(take.split_in_time(overlap) for take in kept):
        reason = "the takes are too short to hold any part out, so the gain is unverified"
        return Verdict(
            True, reason, set_aside=set_aside, replaced=replaced, record_next=record_next
        )

    fitted, held_out = _hold_out_ends(takes, overlap)
    old_head = fit_head(population, _hold_out_ends(old, overlap)[0])
    new_head = fit_head(population, fitted)
    before = score_on(old_head, held_out) if old_head.is_taught else None
    after = score_on(new_head, held_out)
    insisted = all(take.insisted for take in kept)
    adopted = before is None or insisted or _within_tolerance(population, held_out, before, after)

    reason = f"on the end of each take, held out, {_change_in_words(population, before, after)}"
    confused = []
    if population.output == "class":
        shares = _confusion_shares(new_head if adopted else old_head, held_out)
        confused = sorted(pair for pair, share in shares.items() if share >= CONFUSED_SHARE)
        if population.is_blank and screened:
            confused += [pair for pair in look_alikes(population, takes) if pair not in confused]
    if not adopted:
        reason += ", so the old head stays"
    confused_classes = [name for pair in confused for name in pair]
    return Verdict(
        adopted,
        reason,
        verified=True,
        before=before,
        after=after,
        set_aside=set_aside,
        replaced=replaced if adopted else {},
        confused=confused,
        record_next=_without_repeats(confused_classes + record_next),
    )


def _change_in_words(population: Population, before: float | None, after: float) -> str:
    measure, form = (
        ("accuracy", ".0%") if population.output == "class" else ("the mean error", ".3g")
    )
    if before is None:
        return f"{measure} is {after:{form}}"
    return f"{measure} went from {before:{form}} to {after:{form}}"


def _suspect(population: Population, old: Sequence[Take], new: Sequence[Take]) -> dict[int, str]:
    """Screen new takes. Earlier takes of the same classes may speak for them, but not against."""
    redone = {take.label for take in new}
    of_other_classes = [take for take in old if take.label not in redone]
    reasons = screen(population, of_other_classes, new)
    if reasons and len(of_other_classes) < len(old):
        still_suspect = screen(population, old, new)
        return {index: reason for index, reason in reasons.items() if index in still_suspect}
    return reasons


def _disproved(population: Population, old: Sequence[Take], new: Sequence[Take]) -> dict[int, str]:
    """Return why each old take of a redone class is wrong in the light of the new ones, by index."""
    redone = {take.label for take in new if take.label and not take.insisted}
    indices = [index for index, take in enumerate(old) if take.label in redone]
    if not indices:
        return {}
    rest = [take for take in old if take.label not in redone]
    earlier = [old[index]._replace(insisted=False) for index in indices]
    reasons = screen(population, [*rest, *new], earlier)
    return {indices[position]: reason for position, reason in reasons.items()}


def _without_repeats(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))
