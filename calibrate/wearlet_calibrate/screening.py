"""Find takes that would teach the head something false."""

from collections.abc import Sequence

import numpy as np

from wearlet_calibrate.head import with_one
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take

# A take is doubted when another class leads its own by this much, on a scale of 0 to 1.
DOUBTED_MARGIN = 0.1
# Two takes this much closer than two of one class usually are cannot be told apart.
IDENTICAL_SHARE = 0.25
# This many times beyond every class's reach, the sensor was hardly on the wearer.
LOOSE_DISTANCE = 5.0
# When this many classes are doubted, the sensor sits differently: calibration is for just that.
WORN_DIFFERENTLY_CLASSES = 3


def screen(population: Population, old: Sequence[Take], new: Sequence[Take]) -> dict[int, str]:
    """Return why each suspect among the `new` takes should be set aside, by its index.

    A take that the population mistakes for another class is what calibration is there to mend,
    but so looks a take under a wrong name. The wearer's take of that other class tells which.
    """
    takes, classes = [*old, *new], population.classes
    means = np.array([population.whiten(take.embeddings.mean(axis=0)) for take in takes])
    reaches = [population.tuning.population.reach(index) for index in range(len(population.means))]
    remoteness = (((means[:, None] - population.means) ** 2).sum(axis=2) / reaches).min(axis=1)
    scores = with_one(means) @ population.weights
    known = [take.label in classes for take in takes]
    own = [
        row[classes.index(t.label)] if k else -1
        for row, t, k in zip(scores, takes, known, strict=True)
    ]
    rivals = [
        classes[row.argmax()] if is_known and row.max() - mine > DOUBTED_MARGIN else None
        for row, mine, is_known in zip(scores, own, known, strict=True)
    ]
    doubted = {take.label for take, rival in zip(takes, rivals, strict=True) if rival}
    usual = len(doubted) < WORN_DIFFERENTLY_CLASSES
    twin = population.tuning.twin_distance

    def objection(index: int) -> str | None:
        take, rival = takes[index], rivals[index]
        others = [i for i, other in enumerate(takes) if other.label != take.label]
        apart = ((means - means[index]) ** 2).sum(axis=1)
        remote = remoteness[index] > LOOSE_DISTANCE * max(float(np.median(remoteness)), 1)
        alone = len(takes) < 3 and remoteness[index] > LOOSE_DISTANCE**2
        if (known[index] or not classes) and (remote or alone):
            return "is unlike anything the model knows, as from a loose sensor"
        for other in others:
            limit = (
                twin
                if rival == takes[other].label and not rivals[other]
                else IDENTICAL_SHARE * twin
            )
            if apart[other] < limit and (own[index] <= own[other] or other < len(old)):
                return f"looks the same as the take of '{takes[other].label}'"
        if rival and usual:
            witnesses = [i for i in others if takes[i].label == rival]
            if not witnesses:
                return (
                    f"looks like '{rival}'; record '{rival}' too, so that the two can be compared"
                )
            if all(rivals[i] == take.label for i in witnesses) and remoteness[index] < 1:
                return f"looks like '{rival}' and that like this, as if their names were swapped"
        return None

    objections = {i: objection(len(old) + i) for i, take in enumerate(new) if not take.insisted}
    return {index: reason for index, reason in objections.items() if reason}
