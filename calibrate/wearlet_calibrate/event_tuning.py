"""Measure on held-out wearers when a decision for each class of event can be trusted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_calibrate.events import SHOWN_EXAMPLES
from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.geometry import Floats
from wearlet_calibrate.head import IRREGULAR_FROM, Head
from wearlet_calibrate.population import Tuning
from wearlet_calibrate.takes import Take
from wearlet_calibrate.tuning import Episode

# This share of the `ok` decisions for a class must be right, with a margin for other people.
WANTED_PRECISION = 0.9
# A confidence that keeps under this share of the right decisions, or so few, is found by chance.
LEAST_KEPT_SHARE, FEWEST_KEPT = 0.5, 10
CONFIDENCES = (0.0, 0.6, 0.7, 0.8, 0.9)
NEVER_SURE = 2.0


class _Calls(NamedTuple):
    """Decisions, each with how many examples of the decided class its wearer's takes have."""

    label: NDArray[np.str_]
    is_right: NDArray[np.bool_]
    confidence: Floats
    examples: NDArray[np.intp]
    is_irregular: NDArray[np.bool_]
    wearer: NDArray[np.intp]

    def typical(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Leave out the wearer with the most right ones, whose hundreds prove nothing of others."""
        by_wearer = np.bincount(self.wearer[chosen & self.is_right], minlength=1)
        return np.asarray(chosen & (self.wearer != by_wearer.argmax()))

    def least_confidence(self, chosen: NDArray[np.bool_]) -> float:
        """Return the least confidence from which the chosen decisions are right often enough."""
        chosen = self.typical(chosen)
        fewest = max(LEAST_KEPT_SHARE * self.is_right[chosen].sum(), FEWEST_KEPT)
        for least in CONFIDENCES:
            kept = self.is_right[chosen & (self.confidence >= least)]
            if kept.sum() >= fewest and kept.mean() >= WANTED_PRECISION:
                return least
        return NEVER_SURE


def _calls(wearer: int, episode: Episode, head: Head, takes: Sequence[Take]) -> _Calls:
    outcome, population = head.apply(episode.embeddings), episode.population
    examples = [
        sum(len(own.embeddings) for own in takes if own.label == name) for name in head.classes
    ]
    return _Calls(
        np.array(head.classes)[outcome.best],
        outcome.best == episode.targets,
        outcome.confidence,
        np.array(examples)[outcome.best],
        episode.embeddings[:, population.irregularity_input] > IRREGULAR_FROM,
        np.full(len(episode.targets), wearer),
    )


def _joined(parts: Sequence[_Calls]) -> _Calls:
    return _Calls._make(map(np.concatenate, zip(*parts, strict=True)))


def with_event_tuning(tuning: Tuning, episodes: Sequence[Episode]) -> Tuning:
    """Add each class's least confidences, and the classes that a wearer must first have shown."""
    plain_parts, calibrated_parts = [], []
    for wearer, own in enumerate(episodes):
        plain_parts.append(_calls(wearer, own, own.population.head(), []))
        calibrated_parts.append(_calls(wearer, own, fit_head(own.population, own.takes), own.takes))
    plain, calibrated = _joined(plain_parts), _joined(calibrated_parts)
    unshown, shown, irregular, unproven = {}, {}, {}, []
    for name in sorted({name for own in episodes for name in own.population.classes}):
        is_called = calibrated.label == name
        unshown[name] = plain.least_confidence(plain.label == name)
        is_shown = is_called & (calibrated.examples >= SHOWN_EXAMPLES)
        shown[name] = min(calibrated.least_confidence(is_shown), unshown[name])
        irregular[name] = calibrated.least_confidence(is_called & calibrated.is_irregular)
        without_example = calibrated.is_right[
            calibrated.typical(is_called & (calibrated.examples == 0))
        ]
        if 2 * without_example.sum() < len(without_example):
            unproven.append(name)
            unshown[name] = NEVER_SURE
        # With few held-out wearers there may be nothing to go by.
        if np.count_nonzero(is_shown) < FEWEST_KEPT:
            shown[name] = min(shown[name], CONFIDENCES[-1])
        if not calibrated.is_irregular.any():
            irregular[name] = unshown[name]
    return replace(
        tuning,
        unshown_confidences=unshown,
        shown_confidences=shown,
        irregular_confidences=irregular,
        unproven_classes=tuple(unproven),
    )
