"""Choose what depends on the task, by playing calibration through on held-out wearers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wearlet_calibrate.adapt import adapt_weights
from wearlet_calibrate.fit import fit_weights
from wearlet_calibrate.head import Floats, softmax, with_one
from wearlet_calibrate.population import Adaptation, Blend, Population, Trust, Tuning
from wearlet_calibrate.takes import Take

# From bold to timid. The last two are for when most changes do harm.
BLENDS = (
    Blend(0.1, 0.1),
    Blend(0.3, 0.3, 1, 0.5),
    Blend(0.3, 0.3),
    Blend(1, 1),
    Blend(0.3, 4),
    Blend(1, 4),
    Blend(1, 4, 0.5, 0.5),
    Blend(1, 16, 0.5, 0.25),
    Blend(1, 16, 0.3, 0.5),
    Blend(1, 16, 0.5),
    Blend(1, 16, 0.2),
)
# A loss to one wearer counts this many times a gain to another, beyond what is mere noise.
HARM_WEIGHT, HARMLESS_LOSS = 18.0, 0.005
# A class that fewer wearers than this can show, such as a kind of beat, is not waited for.
USUAL_SHARE = 0.7
LEAST_ADAPTATION_GAIN = 0.05
# Of known input, these shares may be called unsure as unfamiliar, and as weak.
UNFAMILIAR_SHARE, WEAK_SHARE = 0.05, 0.02
WEAK_CONFIDENCE = 0.6
SHARPNESSES = np.geomspace(1, 30, 40)
# A value counts as right within this share of the values' standard deviation.
VALUE_TOLERANCE = 0.25
MAX_EPISODES = 60
MAX_EPISODE_WINDOWS = 3000


@dataclass(frozen=True)
class Episode:
    """One held-out wearer: their takes, then their later windows with class indices or values."""

    population: Population
    takes: list[Take]
    embeddings: Floats
    targets: np.ndarray

    @cached_property
    def inputs(self) -> Floats:
        """The later windows, whitened."""
        return with_one(self.population.whiten(self.embeddings))


class _Judge:
    """Scores weights on an episode, higher being better. Rare classes count above their share."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        targets = np.concatenate([episode.targets for episode in episodes])
        self._classes = bool(episodes[0].population.classes)
        self.value_spread = float(targets.std()) or 1.0
        if self._classes:
            self._class_weight = np.maximum(np.bincount(targets), 0.01 * len(targets)) ** -0.5

    def __call__(self, episode: Episode, weights: Floats) -> float:
        scores = episode.inputs @ weights
        if not self._classes:
            return 1 - float(np.abs(scores[:, 0] - episode.targets).mean()) / self.value_spread
        # Accuracy with a soft edge is less noisy on few wearers.
        right = softmax(20 * scores)[np.arange(len(scores)), episode.targets]
        return float(np.average(right, weights=self._class_weight[episode.targets]))

    def merit(self, trials: Sequence[tuple[Episode, Floats]], harm_weight: float) -> float:
        gains = np.array(
            [self(e, weights) - self(e, e.population.weights) for e, weights in trials]
        )
        return float(np.mean(gains + harm_weight * np.minimum(gains + HARMLESS_LOSS, 0)))


def tune(episodes: Sequence[Episode], overlap: int, sensitivity: dict[str, float]) -> Tuning:
    """Return the settings for a task."""
    random = np.random.default_rng(0)
    episodes = [episodes[i] for i in sorted(random.permutation(len(episodes))[:MAX_EPISODES])]
    judge = _Judge(episodes)
    classes = episodes[0].population.classes
    shown = Counter(name for e in episodes for name in {take.label for take in e.takes})
    rare = tuple(
        name for name in classes if shown[name] < USUAL_SHARE * max(shown.values(), default=0)
    )
    tuning = Tuning(overlap, rare)
    if not classes:
        errors = [
            abs(np.median(e.inputs @ e.population.weights[:, 0] - e.targets)) for e in episodes
        ]
        tuning = replace(tuning, value_noise=2 * float(np.median(errors)))
    episodes = [
        replace(
            e,
            population=replace(e.population, tuning=tuning),
            embeddings=e.embeddings[::step],
            targets=e.targets[::step],
        )
        for e in episodes
        for step in [-(-len(e.targets) // MAX_EPISODE_WINDOWS)]
    ]
    tuning = replace(tuning, population=_trust(episodes, _as_population, sensitivity, judge))
    taught = [episode for episode in episodes if episode.takes]
    if not taught:
        return replace(tuning, personal=tuning.population, partial=BLENDS[-2], cautious=BLENDS[-2])

    def best_blend(choices: Callable[[Episode], list[list[Take]]], harm_weight: float) -> Blend:
        trials = [(episode, takes) for episode in taught for takes in choices(episode)]
        return max(
            BLENDS,
            key=lambda blend: judge.merit(
                [(e, fit_weights(e.population, takes, blend)) for e, takes in trials], harm_weight
            ),
        )

    def some_classes(episode: Episode) -> list[list[Take]]:
        labels = random.permutation(sorted({take.label for take in episode.takes}))
        chosen = [labels[:1], labels[-2:], labels[1:3], labels[: -len(labels) // 3]]
        return [[take for take in episode.takes if take.label in c] for c in chosen if len(c)]

    def moments(episode: Episode) -> list[list[Take]]:
        return [[take.part(slice(2)) for take in episode.takes]]

    complete = best_blend(lambda episode: [episode.takes], HARM_WEIGHT / 9)

    def as_personal(episode: Episode) -> tuple[Floats, Floats, list[int]]:
        weights = fit_weights(episode.population, episode.takes, complete)
        means = [episode.population.whiten(take.embeddings.mean(axis=0)) for take in episode.takes]
        return (
            weights,
            np.array(means),
            [classes.index(t.label) if classes else 0 for t in episode.takes],
        )

    return replace(
        tuning,
        complete=complete,
        partial=best_blend(some_classes, HARM_WEIGHT) if classes else complete,
        cautious=best_blend(moments, HARM_WEIGHT / 3),
        adaptation=_adaptation(taught, judge) if classes else "none",
        twin_distance=_twin_distance(taught) if classes else 0.0,
        personal=_trust(taught, as_personal, sensitivity, judge),
    )


def _as_population(episode: Episode) -> tuple[Floats, Floats, list[int]]:
    population = episode.population
    return population.weights, population.means, list(range(len(population.means)))


def _adaptation(episodes: Sequence[Episode], judge: _Judge) -> Adaptation:
    """A method must remove a twentieth of the errors, also counting wearers who show few classes."""
    methods: list[Adaptation] = ["align", "balance"]
    errors = 1 - float(np.mean([judge(e, e.population.weights) for e in episodes]))
    merits: dict[Adaptation, float] = {"none": LEAST_ADAPTATION_GAIN * errors}
    for method in methods:
        trials = []
        for number, episode in enumerate(episodes):
            few = sorted({take.label for take in episode.takes})[number % 2 :: 2]
            shown = [episode.takes] + [[t for t in episode.takes if t.label in few]] * (
                number % 3 == 0
            )
            for takes in filter(None, shown):
                stretches = [take.embeddings for take in takes]
                trials.append((episode, adapt_weights(episode.population, stretches, method)[0]))
        merits[method] = judge.merit(trials, 1.0)
    return max(merits, key=lambda method: merits[method])


def _twin_distance(episodes: Sequence[Episode]) -> float:
    """Return how far a take usually is from a stretch of its class, as long, that comes later."""
    distances = []
    for episode in episodes:
        population = episode.population
        for name, count in Counter(take.label for take in episode.takes).items():
            own = [take.embeddings for take in episode.takes if take.label == name]
            later = episode.inputs[episode.targets == population.classes.index(name), :-1]
            if len(later) and count:
                means = population.whiten(np.array([part.mean(axis=0) for part in own]))
                distances.append(
                    ((means - later[: len(own[0])].mean(axis=0)) ** 2).sum(axis=1).min()
                )
    return float(np.median(distances)) if distances else 0.0


def _trust(
    episodes: Sequence[Episode],
    head_of: Callable[[Episode], tuple[Floats, Floats, list[int]]],
    sensitivity: dict[str, float],
    judge: _Judge,
) -> Trust:
    classes = episodes[0].population.classes
    count = len(classes) or 1
    score_parts, distance_parts = [], []
    for episode in episodes:
        weights, prototypes, owners = head_of(episode)
        points = episode.inputs[:, :-1]
        apart = (
            (points**2).sum(axis=1)[:, None]
            - 2 * points @ prototypes.T
            + (prototypes**2).sum(axis=1)
        )
        nearest = np.full((count, len(points)), np.inf)
        np.minimum.at(nearest, owners, apart.T)
        score_parts.append(episode.inputs @ weights)
        distance_parts.append(nearest.T)
    scores, distances = np.concatenate(score_parts), np.concatenate(distance_parts)
    targets = np.concatenate([episode.targets for episode in episodes])
    rows = np.arange(len(targets))
    members = targets if classes else np.zeros(len(targets), int)
    own = distances[rows, members]
    shown = np.isfinite(own)
    if not shown.any():
        return Trust()
    # Each class gets a reach in proportion to its own spread: postures are tight, gaits are not.
    usual = np.full(count, np.median(own[shown]))
    for index in np.unique(members[shown]):
        usual[index] = np.sqrt(usual[index] * np.median(own[shown & (members == index)])) + 1e-9
    factor = np.quantile((distances / usual).min(axis=1)[shown], 1 - UNFAMILIAR_SHARE)
    reaches = tuple((usual * factor + 1e-6).tolist())
    if not classes:
        right = np.abs(scores[:, 0] - targets) <= VALUE_TOLERANCE * judge.value_spread
        return Trust(1.0, reaches, value_logit=_logistic(own / reaches[0], right))

    def surprise(sharpness: float) -> float:
        return -float(np.log(softmax(sharpness * scores)[rows, targets] + 1e-3).mean())

    sharpness = float(min(SHARPNESSES, key=surprise))
    weak = np.quantile(softmax(sharpness * scores).max(axis=1), WEAK_SHARE)
    boosts = {}
    for name, share in sensitivity.items():
        logits = sharpness * scores[targets == classes.index(name)]
        if len(logits):
            others = np.delete(logits, classes.index(name), axis=1).max(axis=1)
            boosts[name] = max(
                float(np.quantile(others - logits[:, classes.index(name)], share)), 0
            )
    return Trust(sharpness, reaches, boosts, min(float(weak), WEAK_CONFIDENCE))


def _logistic(distance: Floats, right: np.ndarray) -> tuple[float, float]:
    """Return the slope and offset of the logit of being right, by Newton's method."""
    inputs, fit = with_one(np.minimum(distance, 3)[:, None]), np.zeros(2)
    for _ in range(25):
        chance = 1 / (1 + np.exp(-inputs @ fit))
        curvature = (inputs.T * chance * (1 - chance)) @ inputs + np.eye(2)
        fit += np.linalg.solve(curvature, inputs.T @ (right - chance) - fit)
    return min(float(fit[0]), 0.0), float(fit[1])
