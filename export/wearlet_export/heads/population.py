"""Fit the head that every wearer starts from."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from wearlet_calibrate.background import with_background
from wearlet_calibrate.geometry import within_covariance
from wearlet_calibrate.population import Population
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_windows import IRREGULARITY_INPUT, SHAPE_INPUTS
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.sampler import Sampler

POPULATION_WINDOWS = 6000
BACKGROUND_WINDOWS = 3000
WINDOWS_PER_DRAW = 500
# One centre of a background may claim this part of the recipe's `unsure_share` of any class.
CLAIMED_PART = 0.1
USUAL_UNSURE_SHARE = 0.02
# Without a background only the classes' reach keeps other movement out, so it must be tight.
UNSURE_SHARE_WITHOUT_BACKGROUND = 0.1
LEAST_INTERVAL_SPREAD = 0.02

# From [window, time, channel] to [window, embedding].
EmbedWindows = Callable[[Signal], Signal]


def unsure_share_of(recipe: Recipe, has_background: bool) -> float:
    """Return the recipe's `unsure_share` or, if it states none, the one that suits its model."""
    if recipe.unsure_share is not None:
        return recipe.unsure_share
    if "motion" in recipe.signal_kinds() and not has_background:
        return UNSURE_SHARE_WITHOUT_BACKGROUND
    return USUAL_UNSURE_SHARE


def fit_population(
    embed: EmbedWindows,
    samplers: Sequence[Sampler],
    backgrounds: Sequence[Sampler] = (),
    count: int = POPULATION_WINDOWS,
    features_size: int = 0,
) -> Population:
    """Fit the population's statistics and head to `count` augmented windows.

    The samplers, which must have the same classes, take turns. Each of the `backgrounds` draws
    signal that is none of the classes. The result has the default tuning; `selection.select` finds
    a better one. The last `features_size` numbers of an embedding are fixed features.
    """
    corpus = samplers[0].corpus
    embeddings, targets = _embed_draws(embed, samplers, count)
    learnt, fixed = np.hsplit(embeddings, [embeddings.shape[1] - features_size])
    population = Population.fit(corpus.classes, learnt, targets)
    if features_size and not windower_for(corpus.recipe).is_periodic:
        population = _with_beat_features(population, corpus, fixed, targets)
    elif features_size:
        population = population.beside(_of_features(corpus.classes, fixed, targets))
    by_class = [embeddings[targets == index] for index in range(len(corpus.classes))]
    claim_share = CLAIMED_PART * unsure_share_of(corpus.recipe, has_background=True)
    for background in backgrounds:
        other, _ = _embed_draws(embed, [background], BACKGROUND_WINDOWS)
        population = with_background(population, other, by_class or [embeddings], claim_share)
    return population


def _of_features(classes: Sequence[str], features: Signal, targets: np.ndarray) -> Population:
    """They get a head of their own. In one head, the learnt ones would seem to need no help."""
    groups = [features[targets == index] for index in np.unique(targets)] if classes else [features]
    spread = np.sqrt(np.diag(within_covariance(groups))) + 1e-9
    return Population.fit(classes, features / spread, targets).for_embeddings_over(1 / spread)


def _with_beat_features(
    learnt: Population, corpus: Corpus, features: Signal, targets: np.ndarray
) -> Population:
    """Only a wearer's head weighs them, since what is usual differs so much from heart to heart.

    The intervals come first, and are standardised. The points of the shape have one scale already.
    """
    size, count = features.shape[1], len(windower_for(corpus.recipe).input_names) - SHAPE_INPUTS
    scale = np.ones(size)
    scale[:count] = features[:, :count].std(axis=0) + LEAST_INTERVAL_SPREAD
    centre = features.mean(axis=0, dtype=np.float64)
    by_class = [
        ((features - centre) / scale)[targets == index] for index in range(len(corpus.classes))
    ]
    side = replace(
        learnt,
        centre=centre,
        whitening=np.diag(1 / scale),
        means=np.array([own.sum(axis=0) / max(len(own), 1) for own in by_class]),
        variances=np.diag(within_covariance([own for own in by_class if len(own)])),
        weights=np.zeros((size + 1, len(corpus.classes))),
    )
    joined = learnt.beside(side)
    irregularity = len(learnt.centre) + IRREGULARITY_INPUT.start - SHAPE_INPUTS
    return replace(
        joined, weights=2 * joined.weights, side_size=size, irregularity_input=irregularity
    )


def _embed_draws(
    embed: EmbedWindows, samplers: Sequence[Sampler], count: int
) -> tuple[Signal, np.ndarray]:
    embeddings, targets = [], []
    for turn in range(count // WINDOWS_PER_DRAW):
        windows, drawn_targets = samplers[turn % len(samplers)].draw(WINDOWS_PER_DRAW)
        embeddings.append(embed(windows))
        targets.append(drawn_targets)
    return np.concatenate(embeddings), np.concatenate(targets)
