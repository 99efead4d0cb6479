"""Measure what depends on the task, by playing calibration through on held-out wearers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.geometry import Floats, softmax, squared_distances, with_one
from wearlet_calibrate.learning import Heard
from wearlet_calibrate.population import Population, Tuning
from wearlet_calibrate.takes import Take, stretch_means

# A class that fewer wearers than this can show, such as a kind of beat, is not waited for.
USUAL_SHARE = 0.7
# However many decisions are weak, one with this confidence is not.
WEAK_CONFIDENCE = 0.6
SHARPNESSES = np.geomspace(1, 30, 40)
# A value counts as right within this share of the values' standard deviation.
VALUE_TOLERANCE = 0.25
# Besides the usual one, these are tried. Where sensors shift between days, a timid one does less harm.
OTHER_OWN_SHARES = (0.1, 0.7, 1.1)
# Another share must remove this much of the usual one's errors.
WORTHWHILE_GAIN = 0.03
# What a wearer loses by calibrating counts this many times over.
HARM_WEIGHT = 3.0
# Losing under this share of the decisions is noise.
HARMLESS_LOSS = 0.005
MAX_EPISODES = 60
MAX_EPISODE_WINDOWS = 3000


@dataclass(frozen=True)
class Episode:
    """One held-out wearer, on whom calibration is played through.

    Attributes:
        population: A population that was fitted without this wearer.
        takes: What they calibrate with.
        embeddings: Their later signal, as [window, embedding], in order of time.
        targets: The class index or the value of each of those windows.
    """

    population: Population
    takes: list[Take]
    embeddings: Floats
    targets: np.ndarray

    @cached_property
    def points(self) -> Floats:
        """The later windows, whitened."""
        return self.population.whiten(self.embeddings)

    def tuned(self, tuning: Tuning) -> "Episode":
        """Return the episode with these settings in its population."""
        return replace(self, population=replace(self.population, tuning=tuning))

    def thinned(self) -> "Episode":
        """Return the episode with at most `MAX_EPISODE_WINDOWS` windows."""
        step = math.ceil(len(self.targets) / MAX_EPISODE_WINDOWS)
        return replace(self, embeddings=self.embeddings[::step], targets=self.targets[::step])


def tune(
    episodes: Sequence[Episode], overlap: int, sensitivity: dict[str, float], unsure_share: float
) -> Tuning:
    """Return a task's settings, but not its `even_own_share` and `learning_gain`.

    Args:
        episodes: At least one held-out wearer.
        overlap: How many later windows share samples with a window.
        sensitivity: For each class that must not be missed, the share of it that must be found.
        unsure_share: The share of these wearers' windows that may be unsure. Half of it goes to the
            least familiar windows, and half to the least confident.
    """
    chosen = np.random.default_rng(0).permutation(len(episodes))[:MAX_EPISODES]
    thinned = [episodes[index].thinned() for index in sorted(chosen)]
    tuning = Tuning(overlap, reaches=_reaches(thinned, unsure_share / 2))
    if thinned[0].population.output == "value":
        return _with_value_confidence(tuning, thinned)
    tuning = _with_class_confidence(tuning, thinned, sensitivity, unsure_share / 2)
    return replace(tuning, rare_classes=_rare_classes(thinned))


def _scores_and_targets(episodes: Sequence[Episode]) -> tuple[Floats, np.ndarray]:
    scores = [episode.population.scores(episode.points) for episode in episodes]
    return np.concatenate(scores), np.concatenate([episode.targets for episode in episodes])


def _distances(episodes: Sequence[Episode]) -> Floats:
    """Return [window, class], the squared distances from the population's means."""
    return np.concatenate([squared_distances(e.points, e.population.means) for e in episodes])


def _reaches(episodes: Sequence[Episode], unfamiliar_share: float) -> tuple[float, ...]:
    """Each class gets a reach in proportion to its own spread: postures are tight, gaits are not."""
    distances = _distances(episodes)
    members = np.zeros(len(distances), int)
    if episodes[0].population.output == "class":
        members = np.concatenate([episode.targets for episode in episodes])
    own = distances[np.arange(len(members)), members]
    usual = np.full(distances.shape[1], np.median(own) + 1e-9)
    for index in np.unique(members):
        usual[index] = np.sqrt(usual[index] * np.median(own[members == index])) + 1e-9
    factor = np.quantile((distances / usual).min(axis=1), 1 - unfamiliar_share)
    return tuple((usual * factor + 1e-6).tolist())


def _with_class_confidence(
    tuning: Tuning, episodes: Sequence[Episode], sensitivity: dict[str, float], weak_share: float
) -> Tuning:
    scores, targets = _scores_and_targets(episodes)
    rows = np.arange(len(targets))

    def log_loss(sharpness: float) -> float:
        return -float(np.log(softmax(sharpness * scores)[rows, targets] + 1e-3).mean())

    sharpness = float(min(SHARPNESSES, key=log_loss))
    weak = float(np.quantile(softmax(sharpness * scores).max(axis=1), weak_share))
    boosts = {}
    for name, share in sensitivity.items():
        index = episodes[0].population.classes.index(name)
        logits = sharpness * scores[targets == index]
        if len(logits):
            shortfall = np.delete(logits, index, axis=1).max(axis=1) - logits[:, index]
            boosts[name] = max(float(np.quantile(shortfall, share)), 0)
    least_confidence = min(weak, WEAK_CONFIDENCE)
    return replace(tuning, sharpness=sharpness, boosts=boosts, least_confidence=least_confidence)


def _with_value_confidence(tuning: Tuning, episodes: Sequence[Episode]) -> Tuning:
    offsets = [np.median(e.population.scores(e.points)[:, 0] - e.targets) for e in episodes]
    scores, targets = _scores_and_targets(episodes)
    is_right = np.abs(scores[:, 0] - targets) <= VALUE_TOLERANCE * (float(targets.std()) or 1.0)
    return replace(
        tuning,
        value_noise=2 * float(np.median(np.abs(offsets))),
        value_logit=_logistic(_distances(episodes)[:, 0] / tuning.reaches[0], is_right),
    )


def _logistic(distance: Floats, is_right: np.ndarray) -> tuple[float, float]:
    """Return the slope and offset of the logit of being right, by Newton's method."""
    inputs = with_one(np.minimum(distance, 3)[:, None])
    fit = np.zeros(2)
    for _ in range(25):
        chance = 1 / (1 + np.exp(-inputs @ fit))
        curvature = (inputs.T * chance * (1 - chance)) @ inputs + np.eye(2)
        fit += np.linalg.solve(curvature, inputs.T @ (is_right - chance) - fit)
    return min(float(fit[0]), 0.0), float(fit[1])


def _rare_classes(episodes: Sequence[Episode]) -> tuple[str, ...]:
    wearer_counts: Counter[str] = Counter()
    for episode in episodes:
        wearer_counts.update({take.label for take in episode.takes})
    usual_count = USUAL_SHARE * max(wearer_counts.values(), default=0)
    classes = episodes[0].population.classes
    return tuple(name for name in classes if wearer_counts[name] < usual_count)


def best_own_share(episodes: Sequence[Episode]) -> float:
    """Return how far takes can be trusted for this task. Rare classes count above their share."""
    episodes = [episode.thinned() for episode in episodes[:MAX_EPISODES]]
    targets = np.concatenate([episode.targets for episode in episodes])
    class_weights = np.maximum(np.bincount(targets), 0.01 * len(targets)) ** -0.5

    def error(episode: Episode, takes: list[Take]) -> float:
        guesses = fit_head(episode.population, takes).apply(episode.embeddings).best
        return float(np.average(guesses != episode.targets, weights=class_weights[episode.targets]))

    uncalibrated = np.array([error(episode, []) for episode in episodes])

    def loss(share: float) -> float:
        tuning = replace(episodes[0].population.tuning, even_own_share=share)
        errors = np.array([error(episode.tuned(tuning), episode.takes) for episode in episodes])
        harm = np.maximum(errors - uncalibrated - HARMLESS_LOSS, 0)
        return float(np.mean(errors + HARM_WEIGHT * harm))

    usual = Tuning().even_own_share
    losses = {usual: (1 - WORTHWHILE_GAIN) * loss(usual)}
    losses |= {share: loss(share) for share in OTHER_OWN_SHARES}
    return min(losses, key=lambda share: losses[share])


def learning_gain(episodes: Sequence[Episode]) -> float:
    """Return the share of errors that hearing every class removes, unless hearing one does harm."""
    every_class, one_class = [], []
    for number, episode in enumerate(episodes[:MAX_EPISODES]):
        shown = np.unique(episode.targets).tolist()
        every_class.append(_errors_around_hearing(episode, shown))
        one_class.append(_errors_around_hearing(episode, [shown[number % len(shown)]]))
    before, after = np.mean(every_class, axis=0)
    _, after_one_class = np.mean(one_class, axis=0)
    if after_one_class > before + HARMLESS_LOSS:
        after = max(after, after_one_class)
    if before < after <= before + HARMLESS_LOSS:
        return 0.0
    return round(float((before - after) / max(before, HARMLESS_LOSS)), 3)


def _errors_around_hearing(episode: Episode, heard_classes: list[int]) -> tuple[float, float]:
    """Hear the first half of some classes; return the error on all second halves, before and after."""
    population, targets = episode.population, episode.targets
    is_early = np.zeros(len(targets), bool)
    for target in np.unique(targets):
        own = np.flatnonzero(targets == target)
        is_early[own[: len(own) // 2]] = True
    stretches = [episode.embeddings[is_early & (targets == target)] for target in heard_classes]
    before = fit_head(population, episode.takes)
    means = stretch_means(stretches, population.tuning.overlap)
    heard = Heard.nothing(len(population.centre)).then(before, means)
    after = fit_head(population, episode.takes, heard=heard)
    later, truth = episode.embeddings[~is_early], targets[~is_early]
    error_before = float(np.mean(before.apply(later).best != truth))
    return error_before, float(np.mean(after.apply(later).best != truth))
