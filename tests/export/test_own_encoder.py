import numpy as np
import pytest
import torch
from torch import nn

import wearlet
from tests.helpers import assert_same_decisions, push_in_pieces
from wearlet_edge.signal.samples import spans


def cnn():
    torch.manual_seed(0)
    layers = [
        nn.Conv1d(6, 16, 7, 2, 3),
        nn.BatchNorm1d(16),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Conv1d(16, 24, 5),
        nn.ReLU(),
    ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten())


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.thin = nn.AvgPool1d(8)
        self.gru = nn.GRU(6, 16, batch_first=True)

    def forward(self, windows):
        return self.gru(self.thin(windows).transpose(1, 2))[0].mean(dim=1)


class Exotic(nn.Module):
    def forward(self, windows):
        return torch.special.bessel_j0(windows).mean(dim=2)


def trained_on(study, encoder, out=None, **options):
    return wearlet.train(
        study / "recipe.toml",
        study / "data",
        out,
        start=wearlet.StartFrom(encoder=encoder, **options),
        progress=False,
    )


@pytest.mark.parametrize("make", [cnn, Recurrent])
def test_an_own_encoder_trains_exports_streams_and_calibrates(study, exercises, tmp_path, make):
    trained_on(study, make(), tmp_path / "run")
    bundle = wearlet.export(tmp_path / "run")
    assert not any(b"site-packages" in graph or b".py" in graph for graph in bundle.graphs.values())
    model, values = wearlet.Model(bundle, "onnxruntime-float"), exercises["pendulum"]
    assert_same_decisions(push_in_pieces(model.stream(), values, [16, 5]), model.decide(values))
    assert np.mean(model.decide(values).label == "pendulum") > 0.8
    assert model.calibrate(
        wearlet.Arrays(exercises["upright_row"][:500], labels="row"), "ann"
    ).adopted
    assert np.mean(model.decide(exercises["upright_row"][500:], "ann").label == "row") > 0.8


def embeddings_match(model, module, values):
    with torch.no_grad():
        expected = module.eval()(torch.tensor(spans(values, 128, 16)).transpose(1, 2))
    np.testing.assert_allclose(model.runtime.encoder.embed(values), expected, atol=1e-4)


def test_a_frozen_encoder_is_taken_as_it_is(study, exercises):
    bundle = wearlet.export(trained_on(study, cnn(), frozen=True))
    assert "onnxruntime-int8" in [variant.name for variant in bundle.manifest.variants]
    embeddings_match(wearlet.Model(bundle, "onnxruntime-float"), cnn(), exercises["pendulum"])


def test_an_unsupported_operator_is_named(study):
    with pytest.raises(wearlet.WearletError, match="bessel_j0"):
        wearlet.export(trained_on(study, Exotic(), frozen=True))


def test_an_encoder_of_the_wrong_shape_is_told_the_right_one(study):
    with pytest.raises(wearlet.WearletError, match=r"\[batch, 6, 128\]"):
        trained_on(study, nn.Conv1d(3, 4, 3))


@pytest.mark.converter
@pytest.mark.parametrize("make", [cnn, Recurrent])
def test_the_converter_gives_tflite(study, exercises, make):
    module = make()
    bundle = wearlet.export(trained_on(study, module, frozen=True))
    embeddings_match(wearlet.Model(bundle, "litert-float"), module, exercises["pendulum"])
