"""Fit the head that every wearer starts from."""

from collections.abc import Callable, Sequence

import numpy as np

from wearlet_calibrate.background import with_background
from wearlet_calibrate.geometry import within_covariance
from wearlet_calibrate.population import Population
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_export.data.sampler import Sampler

POPULATION_WINDOWS = 6000
BACKGROUND_WINDOWS = 3000
WINDOWS_PER_DRAW = 500
# One centre of a background may claim this part of the recipe's `unsure_share` of any class.
CLAIMED_PART = 0.1
USUAL_UNSURE_SHARE = 0.02
# Without a background only the classes' reach keeps other movement out, so it must be tight.
UNSURE_SHARE_WITHOUT_BACKGROUND = 0.1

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
    if features_size:
        population = population.beside(_of_features(corpus.classes, fixed, targets))
    by_class = [embeddings[targets == index] for index in range(len(corpus.classes))]
    claim_share = CLAIMED_PART * unsure_share_of(corpus.recipe, has_background=True)
    for background in backgrounds:
        other, _ = _embed_draws(embed, [background], BACKGROUND_WINDOWS)
        population = with_background(population, other, by_class or [embeddings], claim_share)
    return population


def _of_features(classes: Sequence[str], features: Signal, targets: np.ndarray) -> Population:
    """They get a head of their own. In one head, the learnt ones would seem to need no help."""
    groups = [features[targets == index] for index in np.unique(targets)]
    spread = np.sqrt(np.diag(within_covariance(groups))) + 1e-9
    return Population.fit(classes, features / spread, targets).for_embeddings_over(1 / spread)


def _embed_draws(
    embed: EmbedWindows, samplers: Sequence[Sampler], count: int
) -> tuple[Signal, np.ndarray]:
    embeddings, targets = [], []
    for turn in range(count // WINDOWS_PER_DRAW):
        windows, drawn_targets = samplers[turn % len(samplers)].draw(WINDOWS_PER_DRAW)
        embeddings.append(embed(windows))
        targets.append(drawn_targets)
    return np.concatenate(embeddings), np.concatenate(targets)
