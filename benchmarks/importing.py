"""What calibration does for a model from elsewhere: python -m benchmarks.importing TASK --data DIR

The model is an ordinary convolutional network, trained in plain torch on two thirds of the wearers
and exported to ONNX. It is imported with and without those wearers' data.
"""

import tempfile
import warnings

import numpy as np
import onnxruntime
import torch
from torch import nn

import wearlet
from benchmarks.protocols import (
    CLASS_TASKS,
    FOLDS,
    Bench,
    as_arrays,
    label_of,
    scored,
    shares,
    split,
)
from wearlet_edge.signal.samples import spans
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.dataset import assign_folds
from wearlet_export.importing.imported import import_model

STEPS, BATCH = 1500, 64
HARM_POINTS = 2


class Standardise(nn.Module):
    def __init__(self, signal):
        super().__init__()
        self.register_buffer("mean", torch.tensor(signal.mean(axis=0))[:, None])
        self.register_buffer("spread", torch.tensor(signal.std(axis=0))[:, None])

    def forward(self, windows):
        return (windows - self.mean) / self.spread


def write_network(corpus, seed, path):
    """Train on a corpus, and export the network as its user would."""
    torch.manual_seed(seed)
    random, layers = np.random.default_rng(seed), [Standardise(corpus.signal)]
    for taken, given in ((corpus.signal.shape[1], 32), (32, 64), (64, 64)):
        layers += [nn.Conv1d(taken, given, 5, 2), nn.BatchNorm1d(given), nn.ReLU()]
    layers += [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(64, len(corpus.classes))]
    network = nn.Sequential(*layers)
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
    for _ in range(STEPS):
        batch = corpus.part(random.integers(len(corpus.targets), size=BATCH))
        inputs = torch.tensor(batch.windows()).mT
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs), torch.tensor(batch.targets)).backward()
        optimiser.step()
        schedule.step()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), (inputs[:1].contiguous(),), path, verbose=False)


def agreement(path, model, classes, signal):
    """Return the percentage of windows on which the model decides as onnxruntime does on the file."""
    session, recipe = onnxruntime.InferenceSession(path), model.recipe
    name = session.get_inputs()[0].name
    windows = spans(signal, recipe.window, recipe.hop)
    own = [classes[session.run(None, {name: window.T[None]})[0].argmax()] for window in windows]
    decisions = model.decide(signal)
    return 100 * np.mean((decisions.label == own)[decisions.status != "bad_signal"])


def wearer_figures(model, name, takes, later):
    """Return the percentages delivered, misled and rightly guessed, before and after calibrating."""
    rate_hz, parts = model.recipe.rate_hz, [model.runtime.embed(segment) for segment in later]
    two = np.random.default_rng(len(later[0].values)).choice(model.classes, 2, replace=False)
    model.calibrate(as_arrays(takes, rate_hz), name)
    model.calibrate(
        as_arrays([own for own in takes if label_of(own) in two], rate_hz), f"{name} two"
    )
    return [shares(scored(model, parts, wearer)) for wearer in (None, name, f"{name} two")]


if __name__ == "__main__":
    bench = Bench(__doc__, CLASS_TASKS)
    dataset, figures, agreements = bench.dataset(bench.task), {}, []
    for seed in bench.seeds:
        for number, fold in enumerate(assign_folds(dataset.wearers, FOLDS)):
            training = dataset.without(fold)
            corpus = Corpus.of(training, training.profile())
            path = bench.models / f"plain-{bench.task}-{number}-{seed}.onnx"
            if not path.exists():
                write_network(corpus, seed, path)
            for title, data in (("without data", None), ("with data", training)):
                with tempfile.TemporaryDirectory() as home:
                    bundle = import_model(path, dataset.recipe, corpus.classes, data)
                    model = wearlet.Model(bundle, home=home)
                    for name in fold:
                        if own := split(bench.task, dataset.wearers[name], dataset.recipe.rate_hz):
                            figures.setdefault(title, []).append(wearer_figures(model, name, *own))
                            agreements.append(
                                agreement(path, model, corpus.classes, own[1][0].values)
                            )
    print(f"decisions equal to onnxruntime's: {np.mean(agreements):.3f}%")
    for title, rows in figures.items():
        by_stage = np.transpose(rows, (1, 2, 0))
        for stage, own in zip(("as imported", "calibrated", "two classes"), by_stage, strict=True):
            delivered, misled, guessed = own.mean(axis=1)
            removed = 1 - (100 - guessed) / (100 - by_stage[0, 2].mean())
            harmed = np.sum(own[0] < by_stage[0, 0] - HARM_POINTS)
            print(
                f"{title}, {stage}: delivered {delivered:.1f}, misled {misled:.1f}, best guess "
                f"{guessed:.1f}; {removed:.0%} of the errors removed; {harmed} of {len(rows)} harmed"
            )
