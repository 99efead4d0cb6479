"""Choose smoothing and the head's settings on held-out wearers, and score those wearers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.event_tuning import with_event_tuning
from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.head import Head
from wearlet_calibrate.population import Tuning
from wearlet_calibrate.tuning import Episode, best_own_share, learning_gain, tune
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.embedded import labelled_windows
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.heads.held_out import HeldOutWearer
from wearlet_export.heads.population import unsure_share_of
from wearlet_export.heads.smoothing import overlapping_windows, smoothing_choices, undelivered_share

# The middle length of average is preferred unless another removes this share of its losses.
WORTHWHILE_GAIN = 0.02


class Selection(NamedTuple):
    """The settings that served the held-out wearers best.

    Attributes:
        smoothing: How many windows a decision averages.
        tuning: How the head is calibrated, and when it is unsure.
        scores: The shares delivered, misled and right, or the mean error, over those wearers,
            before and after their calibration.
    """

    smoothing: int
    tuning: Tuning
    scores: dict[str, float]


def held_out_error(wearers: Sequence[HeldOutWearer]) -> float:
    """Return the population head's share of wrong windows, or its mean error, without smoothing."""
    return round(_population_error(_episodes(wearers, smoothing=1)), 4)


def select(
    recipe: Recipe, wearers: Sequence[HeldOutWearer], smoothing: int | None = None
) -> Selection:
    """Return the settings that serve these wearers best; the smoothing too, unless it is given.

    Raises:
        RecordingError: No wearer has a window to score.
    """
    smoothing = smoothing or _best_smoothing(recipe, wearers)
    episodes = _episodes(wearers, smoothing)
    tuning = _tune(recipe, episodes)
    episodes = [episode.tuned(tuning) for episode in episodes]
    if episodes[0].population.side_size:
        tuning = with_event_tuning(tuning, episodes)
        episodes = [episode.tuned(tuning) for episode in episodes]
    elif recipe.output == "class":
        tuning = replace(tuning, even_own_share=best_own_share(episodes))
        episodes = [episode.tuned(tuning) for episode in episodes]
    if windower_for(recipe).has_lasting_classes and windower_for(recipe).stands_alone:
        tuning = replace(tuning, learning_gain=learning_gain(episodes))
    before = _mean_scores([_scores(episode, episode.population.head()) for episode in episodes])
    after = _mean_scores([_scores(e, fit_head(e.population, e.takes)) for e in episodes])
    scores = before | {f"calibrated_{name}": score for name, score in after.items()}
    return Selection(smoothing, tuning, scores)


def _tune(recipe: Recipe, episodes: Sequence[Episode]) -> Tuning:
    unsure_share = unsure_share_of(recipe, bool(len(episodes[0].population.background)))
    return tune(episodes, overlapping_windows(recipe), recipe.sensitivity, unsure_share)


def _best_smoothing(recipe: Recipe, wearers: Sequence[HeldOutWearer]) -> int:
    choices = smoothing_choices(recipe)
    if len(choices) == 1:
        return choices[0]
    losses = {count: _loss(recipe, wearers, count) for count in choices}
    losses[choices[len(choices) // 2]] *= 1 - WORTHWHILE_GAIN
    return min(choices, key=lambda count: losses[count])


def _loss(recipe: Recipe, wearers: Sequence[HeldOutWearer], smoothing: int) -> float:
    """Return the mean share of windows that are not delivered, or for a value the mean error."""
    episodes = _episodes(wearers, smoothing)
    if recipe.output == "value":
        return _population_error(episodes)
    tuning = _tune(recipe, episodes)
    shares = []
    for wearer in wearers:
        head = replace(wearer.population, tuning=tuning).head()
        shares.append(undelivered_share(head, wearer.scored, recipe, smoothing))
    return float(np.mean(shares))


def _episodes(wearers: Sequence[HeldOutWearer], smoothing: int) -> list[Episode]:
    episodes = [_episode(wearer, smoothing) for wearer in wearers]
    episodes = [episode for episode in episodes if len(episode.targets)]
    if not episodes:
        raise RecordingError("the recordings are too short to validate on: record more of each")
    return episodes


def _episode(wearer: HeldOutWearer, smoothing: int) -> Episode:
    """Return a wearer's takes and scored windows, without classes that the population lacks."""
    embeddings, targets = labelled_windows(wearer.scored, smoothing)
    takes = [take for part in wearer.calibration for take in part.takes()]
    if classes := wearer.population.classes:
        known = np.isin(targets, classes)
        embeddings = embeddings[known]
        targets = np.searchsorted(classes, targets[known].astype(str))
        takes = [take for take in takes if take.label in classes]
    return Episode(wearer.population, takes, embeddings, targets)


def _population_error(episodes: Sequence[Episode]) -> float:
    errors = []
    for episode in episodes:
        scores = episode.population.scores(episode.points)
        if episode.population.output == "class":
            errors.append(np.mean(scores.argmax(axis=1) != episode.targets))
        else:
            errors.append(np.abs(scores[:, 0] - episode.targets).mean())
    return float(np.mean(errors))


def _scores(episode: Episode, head: Head) -> dict[str, float]:
    outcome = head.apply(episode.embeddings)
    if episode.population.output == "value":
        return {"mean_error": float(np.abs(outcome.scores[:, 0] - episode.targets).mean())}
    is_right = outcome.best == episode.targets
    return {
        "delivered": float(np.mean(is_right & outcome.sure)),
        "misled": float(np.mean(~is_right & outcome.sure)),
        "accuracy": float(np.mean(is_right)),
    }


def _mean_scores(by_wearer: Sequence[dict[str, float]]) -> dict[str, float]:
    return {
        name: round(float(np.mean([scores[name] for scores in by_wearer])), 4)
        for name in by_wearer[0]
    }
