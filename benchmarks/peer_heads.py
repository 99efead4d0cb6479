"""The usual ways to refit a head. Each gives weights [embedding + 1, class], for a few settings."""

import warnings

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

ADAM_STEPS = 100


def _all_classes(model, count, mean, spread):
    """A class that was not shown can never win."""
    weights = np.zeros((len(mean) + 1, count))
    weights[-1] = -1e9
    coefficients, offsets = model.coef_, model.intercept_
    if len(model.classes_) == 2:
        coefficients, offsets = np.vstack([0 * coefficients, coefficients]), np.append(0, offsets)
    weights[:, model.classes_] = np.vstack(
        [(coefficients / spread).T, offsets - coefficients @ (mean / spread)]
    )
    return weights


def _adam(start, embeddings, targets, rate):
    weights = torch.tensor(start, requires_grad=True)
    optimiser = torch.optim.Adam([weights], rate)
    inputs, wanted = torch.tensor(embeddings), torch.tensor(targets)
    for _ in range(ADAM_STEPS):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(inputs @ weights[:-1] + weights[-1], wanted).backward()
        optimiser.step()
    return weights.detach().numpy()


def peer_weights(runtime, embeddings, targets):
    """Return weights by (peer, setting). The best setting is picked afterwards, in the peer's favour."""
    population, count = runtime.population, len(runtime.population.classes)
    start = runtime.head.matrix[:, :count].copy()
    peers = {
        ("Adam head", rate): _adam(start, embeddings, targets, rate) for rate in (1e-3, 1e-2, 1e-1)
    }
    mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0) + 0.01
    scaled = (embeddings - mean) / spread
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for c in (0.01, 1):
            model = LogisticRegression(C=c, class_weight="balanced").fit(scaled, targets)
            peers["logistic regression", c] = _all_classes(model, count, mean, spread)
        for shrinkage in ("auto", 0.5):
            model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(
                scaled, targets
            )
            peers["shrinkage LDA", shrinkage] = _all_classes(model, count, mean, spread)
    means = population.centre + population.means @ np.linalg.inv(population.whitening)
    for index in np.unique(targets):
        means[index] = embeddings[targets == index].mean(axis=0)
    peers["nearest class mean", None] = np.vstack([means.T, -0.5 * (means**2).sum(axis=1)])
    return peers
