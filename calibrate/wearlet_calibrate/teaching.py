"""Where there are no training wearers, one wearer's takes stand in for the population."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wearlet_calibrate.geometry import Floats, squared_distances, with_one, within_covariance
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take

# A take has fewer independent windows than there are features, so its covariance is shrunk.
DIAGONAL_SHARE = 0.25
# Where the sensor may be turned, this much of it is as it would then be.
TURNED_COVARIANCE_SHARE = 0.15
# Where a feature never varies within the takes, this much of its variance between them counts.
BETWEEN_SHARE = 1e-3
# Features that say the same would otherwise leave the covariance without an inverse.
RIDGE = 1e-3
# A network's features are alike in size, and many are still in any one take, so each gets this
# share of their mean variance.
EVEN_VARIANCE_SHARE = 0.5
# A class is taken to lead the others by at least this many logits where it is done well.
LEAST_LEAD = 2.0
# Other movement that lies within this squared distance per axis of a take is that very class.
OWN_DISTANCE_PER_AXIS = 3.0
# This many times its usual deviation from a take's median, a feature shows a corrupt sample.
ABSURD_DEVIATIONS = 1e4


def absurd_windows(embeddings: Floats) -> NDArray[np.bool_]:
    """Tell which windows of a take hold a corrupt sample, with only the take itself to go by."""
    is_finite = np.isfinite(embeddings).all(axis=1)
    if not is_finite.any():
        return np.ones(len(embeddings), bool)
    median = np.median(embeddings[is_finite], axis=0)
    deviations = np.abs(embeddings - median)
    usual = np.median(deviations[is_finite], axis=0) + 0.01 * np.abs(median) + 0.01
    return np.asarray(~(deviations <= ABSURD_DEVIATIONS * usual).all(axis=1))


def seen_through(blank: Population, takes: Sequence[Take]) -> Population:
    """Return a population of no one, whitened by how these takes and their kind of signal vary.

    Its background keeps only the movement that is unlike all of the takes.
    """
    embeddings = np.concatenate([take.embeddings for take in takes], dtype=float)
    own = within_covariance([take.embeddings.astype(float) for take in takes])
    if len(blank.turns):
        turned = np.mean([own[np.ix_(turn, turn)] for turn in blank.turns], axis=0)
        own += TURNED_COVARIANCE_SHARE * (turned - own)
    diagonal = DIAGONAL_SHARE * np.diag(own) + BETWEEN_SHARE * embeddings.var(axis=0)
    covariance = (1 - DIAGONAL_SHARE) * own + np.diag(diagonal)
    if blank.variation.size:
        covariance += blank.variation
    elif not blank.is_blank:
        covariance += EVEN_VARIANCE_SHARE * embeddings.var(axis=0).mean() * np.eye(len(own))
    # The features' sizes differ by many powers of ten, so each is scaled before they are mixed.
    scale = np.sqrt(np.diag(covariance))
    scale[scale == 0] = 1
    correlation = covariance / np.outer(scale, scale) + RIDGE * np.eye(len(scale))
    whitening = np.linalg.inv(np.linalg.cholesky(correlation)).T / scale[:, None]
    seen = replace(blank, centre=embeddings.mean(axis=0), whitening=whitening)

    background = seen.whiten(blank.background)
    take_means = seen.whiten(np.array([take.mean for take in takes]))
    to_takes = squared_distances(background, take_means).min(axis=1)
    is_other = to_takes > OWN_DISTANCE_PER_AXIS * len(scale)
    return replace(seen, background=background[is_other], margins=blank.margins[is_other])


def with_scores_of(imported: Population, placed: Population) -> Population:
    """Return a population with the whitening and means of `placed`, that decides as `imported` does.

    Its logits stay as they were, but are scaled so that its scores lie near 0 and 1, as is usual.
    """
    plain = imported.weights
    weights = np.vstack(
        [np.linalg.solve(placed.whitening, plain[:-1]), with_one(placed.centre[None]) @ plain]
    )
    if imported.output == "value":
        return replace(placed, weights=weights)
    logits = imported.tuning.sharpness * (weights - weights.mean(axis=1, keepdims=True))
    count = len(imported.classes)
    top_logits = (with_one(placed.means) @ logits).max(axis=1)
    lead = max(float(np.median(top_logits)) * count / (count - 1), LEAST_LEAD)
    logits[-1] += lead / count
    return replace(placed, weights=logits / lead, tuning=replace(placed.tuning, sharpness=lead))


def standing_in(unmeasured: Population, takes: Sequence[Take]) -> Population:
    """Return an imported model's population, as far as one wearer's takes let it be imagined.

    Each class is put at the point nearest to the takes at which the model is sure of it.
    """
    seen = seen_through(unmeasured, takes)
    at_takes = replace(seen, means=seen.whiten(np.array([take.mean for take in takes])))
    scored = with_scores_of(unmeasured, at_takes)
    means = unmeasured.means
    if scored.output == "class":
        shortfall = np.eye(len(scored.classes)) - scored.weights[-1]
        means = shortfall @ np.linalg.pinv(scored.weights[:-1], rcond=1e-4)
    return replace(scored, means=means, is_measured=True)
