"""Find takes that would teach the head something false."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.head import Head
from wearlet_calibrate.population import Population, Tuning
from wearlet_calibrate.takes import Take
from wearlet_calibrate.teaching import seen_through, standing_in

# A take of a value that lies this many times further out than is usual came from a loose sensor.
LOOSE_DISTANCE = 5.0
# Among fewer classes than this, nothing can be said of the calibration as a whole.
FEWEST_CLASSES = 3
# The names are mixed up if the takes show this share of the classes under whatever names, or if
# this share of the takes is wrong, or looks the same as another.
MIXED_UP_SHARE = 0.8
# A take is doubted when another class's score leads its own by this much, as the mean of what the
# population and the wearer's other takes say. Right takes that the population mistakes, which are
# what calibration is for, seldom trail by more.
DOUBTED_LEAD = 0.55
# Less is enough where no take of that other class tells the two apart.
UNCOMPARED_LEAD = 0.3
# This many times further out than what is just familiar, a take is none of the classes.
CLEARLY_UNFAMILIAR = 1.1
# Two takes whose means are nearer than this share of the spread within them show one movement.
TWIN_SHARE = 1.0
# With no population: this many squared standard errors of their means, up to that share. It is
# strict, since a class whose only take is set aside cannot be decided at all.
TAUGHT_TWIN_ERRORS, MOST_TAUGHT_TWIN_SHARE = 3.5, 1.5
# Up to this many times further apart, both takes are learnt, and the wearer is told.
LOOK_ALIKE_LEEWAY = 2.0
# A take is typical of a class if this share of it is surely that, and its mean lies within this
# share of the class's reach.
TYPICAL_SHARE = 0.9
TYPICAL_DISTANCE = 0.4


class _Objection(NamedTuple):
    """Why a take is doubted. Of two takes that cast doubt on each other, the stronger one goes."""

    strength: float
    reason: str


def screen(population: Population, old: Sequence[Take], new: Sequence[Take]) -> dict[int, str]:
    """Return why each suspect among the `new` takes should be set aside, by its index.

    Each take is put to the head that the population and all other takes give. It is suspect if that
    head clearly gives it to another class, which learning it would rob, or to none. A take that
    the wearer insists on is never set aside.

    Args:
        population: What is known of the training wearers.
        old: The takes that were accepted earlier. They serve only for comparison.
        new: The takes to screen.
    """
    if population.output == "value":
        return _loose_takes(population.head(), old, new)
    if not (population.is_measured or population.is_blank):
        population = standing_in(population, [*old, *new])
    # The limits above hold for a head that trusts takes as far as is usual.
    tuning = replace(population.tuning, even_own_share=Tuning().even_own_share)
    screening = _Screening(replace(population, tuning=tuning), old, new)
    screening.set_aside_wrong_movements()
    return screening.reasons


def look_alikes(blank: Population, takes: Sequence[Take]) -> list[tuple[str, str]]:
    """Return the pairs of taught classes that may be one movement, but are not surely so."""
    seen, pairs = seen_through(blank, takes), set()
    for label in {take.label for take in takes}:
        others = [other for other in takes if other.label != label]
        # The more takes a class has, the likelier one is to lie near another class by chance.
        twins = [_twin(seen, own, others, LOOK_ALIKE_LEEWAY) for own in takes if own.label == label]
        if all(twins):
            pairs |= {(min(label, twin.label), max(label, twin.label)) for twin in twins if twin}
    return sorted(pairs)


def _twin(population: Population, take: Take, others: Sequence[Take], leeway: float) -> Take | None:
    """Return the nearest of the other takes, if it lies within the takes' own spread."""
    if not others:
        return None
    whiten, share = population.whiten, TWIN_SHARE
    if population.is_blank:
        separate_windows = len(take.embeddings) / (population.tuning.overlap + 1)
        share = min(TAUGHT_TWIN_ERRORS / separate_windows, MOST_TAUGHT_TWIN_SHARE)
    spreads = [whiten(own.embeddings).var(axis=0).sum() for own in [take, *others]]
    distances = [((whiten(other.mean) - whiten(take.mean)) ** 2).sum() for other in others]
    nearest = int(np.argmin(distances))
    return others[nearest] if distances[nearest] < leeway * share * np.mean(spreads) else None


def _distance(head: Head, take: Take) -> float:
    return float(head.place(take.mean[None]).distance[0])


def _loose_takes(head: Head, old: Sequence[Take], new: Sequence[Take]) -> dict[int, str]:
    """A value has no rival class, so a take can only be far beyond the wearer's other ones."""
    distances = [_distance(head, take) for take in [*old, *new]]
    usual = np.clip(np.median(distances), 1, LOOSE_DISTANCE)
    return {
        index: "is unlike anything the model knows, as from a loose sensor"
        for index, take in enumerate(new)
        if not take.insisted and _distance(head, take) > LOOSE_DISTANCE * usual
    }


class _Screening:
    """Sets suspect takes aside, a step at a time. `reasons` is by index among the new takes."""

    def __init__(self, population: Population, old: Sequence[Take], new: Sequence[Take]) -> None:
        self.reasons: dict[int, str] = {}
        self._population, self._old, self._new = population, old, new
        self._population_head = population.head()
        self._measure = (
            seen_through(population, [*old, *new]) if population.is_blank else population
        )

    def set_aside_wrong_movements(self) -> None:
        """Set aside takes of the wrong movement, or all of them if they are out of step."""
        labels = list(dict.fromkeys(take.label for take in self._open_of_known_classes().values()))
        if len(labels) >= FEWEST_CLASSES:
            if reason := self._out_of_step(labels):
                self.reasons |= dict.fromkeys(self._open(), reason)
                return
            if self._is_worn_differently() and not self._is_one_movement_throughout():
                return
        while objections := self._objections():
            worst = max(objections, key=lambda index: objections[index].strength)
            self.reasons[worst] = objections[worst].reason
        if len(labels) >= FEWEST_CLASSES and len(self.reasons) >= MIXED_UP_SHARE * len(self._new):
            self.reasons |= dict.fromkeys(
                self._open(), "cannot be trusted among so many wrong ones"
            )

    def _kept(self) -> dict[int, Take]:
        return {index: take for index, take in enumerate(self._new) if index not in self.reasons}

    def _open(self) -> dict[int, Take]:
        """Return the takes that could still be set aside."""
        return {index: take for index, take in self._kept().items() if not take.insisted}

    def _open_of_known_classes(self) -> dict[int, Take]:
        known = self._population.classes
        return {index: take for index, take in self._open().items() if take.label in known}

    def _others(self, label: str) -> list[Take]:
        """Return the old takes, and the new ones of all other classes."""
        return [*self._old, *(take for take in self._kept().values() if take.label != label)]

    def _population_guess(self, take: Take) -> str:
        best = int(self._population_head.apply(take.mean[None]).best[0])
        return self._population.classes[best]

    def _is_typical(self, take: Take) -> bool:
        outcome = self._population_head.apply(take.embeddings)
        sure_count = np.bincount(outcome.best, outcome.sure).max()
        is_one_class = bool(sure_count >= TYPICAL_SHARE * len(take.embeddings))
        return is_one_class and _distance(self._population_head, take) < TYPICAL_DISTANCE

    def _out_of_step(self, labels: list[str]) -> str | None:
        """Return the reason if most takes show their neighbour's class, as when prompts are missed."""
        takes = self._open_of_known_classes().values()
        pairs = [(take.label, self._population_guess(take)) for take in takes]
        for step, when in ((1, "before"), (-1, "after")):
            neighbour = dict(zip(labels, np.roll(labels, step).tolist(), strict=True))
            if np.mean([guess == neighbour[label] for label, guess in pairs]) > 0.5:
                return f"seems out of step: most takes look like the class {when} their own"
        return None

    def _is_worn_differently(self) -> bool:
        """That is so if most takes are not recognised, unless their names are just mixed up."""
        takes, head = self._open_of_known_classes().values(), self._population_head
        familiar = [take for take in takes if head.place(take.embeddings).is_familiar.mean() > 0.5]
        recognised = [take for take in familiar if self._population_guess(take) == take.label]
        guesses = {self._population_guess(take) for take in familiar}
        is_mixed_up = len(guesses) >= MIXED_UP_SHARE * len({take.label for take in takes})
        return 2 * len(recognised) < len(takes) and not is_mixed_up

    def _is_one_movement_throughout(self) -> bool:
        has_twin = [self._twin_reason(take) is not None for take in self._open().values()]
        return sum(has_twin) >= MIXED_UP_SHARE * len(has_twin)

    def _twin_reason(self, take: Take) -> str | None:
        """Return the reason if a take of another class lies within the takes' own spread."""
        others = [other for other in self._others(take.label) if other.label != take.label]
        twin = _twin(self._measure, take, others, leeway=1)
        return f"looks the same as the take of '{twin.label}'" if twin else None

    def _objections(self) -> dict[int, _Objection]:
        """Return all objections, by index. Only takes beyond doubt can vouch for their own class."""
        objections: dict[int, _Objection] = {}
        for label in dict.fromkeys(take.label for take in self._open().values()):
            own = {index: take for index, take in self._kept().items() if take.label == label}
            others = self._others(label)
            doubted = self._objections_to(own, others)
            trusted = [take for index, take in own.items() if index not in doubted]
            if doubted and trusted:
                own = {index: own[index] for index in doubted}
                doubted = self._objections_to(own, [*others, *trusted])
            objections |= doubted
        return objections

    def _objections_to(self, takes: dict[int, Take], others: list[Take]) -> dict[int, _Objection]:
        head = fit_head(self._population, others)
        shown = {take.label for take in [*self._old, *self._new]}
        objections = {}
        for index, take in takes.items():
            if take.insisted:
                continue
            if take.label in head.classes:
                objection = self._objection(take, head, shown)
            else:
                objection = self._objection_to_new_class(take, others)
            if objection:
                objections[index] = objection
        return objections

    def _objection(self, take: Take, head: Head, compared: set[str]) -> _Objection | None:
        """Judge a take of one of the head's classes. The wearer has shown the `compared` ones."""
        placement = head.place(take.embeddings)
        otherness = float(np.median(placement.otherness))
        if max(_distance(head, take), otherness) > CLEARLY_UNFAMILIAR:
            return _Objection(np.inf, "looks like none of the classes")

        logits = head.scores(take.embeddings, placement).mean(axis=0)
        shared_logits = np.append(take.mean, 1) @ head.parameters.weights
        scores = (logits + shared_logits) / 2 / self._population.tuning.sharpness
        leads = scores - scores[head.classes.index(take.label)]
        rival, lead = head.classes[leads.argmax()], float(leads.max())
        if lead <= UNCOMPARED_LEAD:
            return None
        if rival not in compared:
            return _Objection(lead, _ask_for(rival))
        if reason := self._twin_reason(take):
            return _Objection(lead, reason)
        return _Objection(lead, f"looks like '{rival}'") if lead > DOUBTED_LEAD else None

    def _objection_to_new_class(self, take: Take, others: list[Take]) -> _Objection | None:
        """A new class may be unlike anything, but must not be a known class under a new name."""
        if reason := self._twin_reason(take):
            return _Objection(np.inf, reason)
        if not self._population.classes or not self._is_typical(take):
            return None
        name = self._population_guess(take)
        if any(other.label == name for other in others):
            return None
        return _Objection(np.inf, _ask_for(name))


def _ask_for(name: str) -> str:
    return f"looks like '{name}'; record '{name}' too, so that the two can be compared"
