"""The usual ways to refit a head. Each gives weights [embedding + 1, class], for a few settings."""

import warnings

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

ADAM_STEPS = 100


def _weights_of(model, class_count, mean, spread):
    """Turn a model of standardised embeddings into weights. A class that was not shown never wins."""
    coefficients, offsets = model.coef_, model.intercept_
    if len(model.classes_) == 2:  # scikit-learn then gives the second class against the first
        coefficients = np.vstack([np.zeros_like(coefficients), coefficients])
        offsets = np.append(0, offsets)
    weights = np.zeros((len(mean) + 1, class_count))
    weights[-1] = -1e9
    weights[:-1, model.classes_] = (coefficients / spread).T
    weights[-1, model.classes_] = offsets - coefficients @ (mean / spread)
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


def _nearest_class_mean(population, embeddings, targets):
    """A class that was not shown keeps the population's mean."""
    means = population.centre + population.means @ np.linalg.inv(population.whitening)
    for index in np.unique(targets):
        means[index] = embeddings[targets == index].mean(axis=0)
    return np.vstack([means.T, -0.5 * (means**2).sum(axis=1)])


def peer_weights(runtime, embeddings, targets):
    """Return weights by (peer, setting). The best setting is picked afterwards, in the peer's favour."""
    class_count = len(runtime.population.classes)
    start = runtime.head.parameters.weights.copy()
    peers = {}
    for rate in (1e-3, 1e-2, 1e-1):
        peers["Adam head", rate] = _adam(start, embeddings, targets, rate)
    models = {}
    for c in (0.01, 1):
        models["logistic regression", c] = LogisticRegression(C=c, class_weight="balanced")
    for shrinkage in ("auto", 0.5):
        models["shrinkage LDA", shrinkage] = LinearDiscriminantAnalysis("lsqr", shrinkage)
    mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0) + 0.01
    for key, model in models.items():
        with warnings.catch_warnings(action="ignore"):
            model.fit((embeddings - mean) / spread, targets)
        peers[key] = _weights_of(model, class_count, mean, spread)
    peers["nearest class mean", None] = _nearest_class_mean(runtime.population, embeddings, targets)
    return peers
