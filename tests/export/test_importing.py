"""Models from Keras, torch and scikit-learn, each held to its own runtime."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from msgspec.structs import replace
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from torch import nn

import wearlet
from wearlet import demo_data
from wearlet_edge.signal.samples import spans

KERAS = Path(__file__).parents[1] / "fixtures" / "keras"
CLASSES = ["pendulum", "abduction", "internal_rotation"]
RECIPE = wearlet.load_recipe("shoulder")
VALUE_RECIPE = replace(RECIPE, output="value")


def windows_of(signal):
    return spans(signal.astype(np.float32), RECIPE.window, RECIPE.hop)


@pytest.fixture(scope="module")
def signal(exercises):
    """Every exercise, so that many windows lie at the edge of the three classes."""
    return np.concatenate([values[:600] for values in exercises.values()])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    tables = [
        table
        for wearer, table in demo_data.shoulder_tables()
        if int(wearer) <= 2 and table.labels.labels[0] in CLASSES
    ]
    by_table = [windows_of(table.values)[::4] for table in tables]
    windows = np.concatenate(by_table)
    targets = np.repeat(
        [CLASSES.index(own.labels.labels[0]) for own in tables], list(map(len, by_table))
    )
    flat = windows.reshape(len(windows), -1)

    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv1d(6, 16, 7, 4), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(16, 3)
    )
    inputs, optimiser = torch.tensor(windows).mT, torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(80):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs), torch.tensor(targets)).backward()
        optimiser.step()
    estimators = {
        "mlp": (MLPClassifier(16, max_iter=30, random_state=0), targets),
        "forest": (RandomForestClassifier(4, random_state=0), targets),
        "binary_mlp": (MLPClassifier(16, max_iter=30, random_state=0), targets == 1),
        "logistic": (LogisticRegression(), targets),
        "ridge": (Ridge(), windows[:, :, 4].mean(axis=1)),
    }
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), (inputs[:1],), folder / "torch.onnx", verbose=False)
        for name, (estimator, wanted) in estimators.items():
            graph = to_onnx(estimator.fit(flat, wanted + 0), flat[:1])
            (folder / f"{name}.onnx").write_bytes(graph.SerializeToString())
    shutil.copytree(KERAS, folder, dirs_exist_ok=True)
    return folder


def own_outputs(path, windows):
    """Run a file as its user would, with no code of wearlet's."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        (spec,) = session.get_inputs()
        arranged = windows.transpose(0, 2, 1) if path.stem == "torch" else windows
        inputs = arranged.reshape(len(windows), 1, *spec.shape[1:])
        return np.array([session.run(None, {spec.name: own})[0].ravel() for own in inputs])
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    (taken,), (given,) = interpreter.get_input_details(), interpreter.get_output_details()
    outputs = []
    for window in windows:
        if taken["dtype"] == np.int8:
            scale, zero = taken["quantization"]
            window = np.clip(np.rint(window / np.float32(scale)) + zero, -128, 127)
        interpreter.set_tensor(
            taken["index"], window.astype(taken["dtype"]).reshape(taken["shape"])
        )
        interpreter.invoke()
        scale, zero = given["quantization"]
        outputs.append(
            (interpreter.get_tensor(given["index"]).ravel().astype(float) - zero) * (scale or 1)
        )
    return np.array(outputs)


def imported(path, folder, recipe=RECIPE, classes=CLASSES, **options):
    wearlet.import_model(path, recipe, folder / "m.wearlet", classes=classes, **options)
    return wearlet.load(folder / "m.wearlet")


# For each file, the number of its classes and of the features that its last dense layer takes.
CLASSIFIERS = {
    "float.tflite": (3, 12),
    "flat_int8.tflite": (3, 12),
    "sigmoid.tflite": (2, 12),
    "float.onnx": (3, 12),
    "torch.onnx": (3, 16),
    "mlp.onnx": (3, 16),
    "binary_mlp.onnx": (2, 16),
    "forest.onnx": (3, 0),
    "logistic.onnx": (3, 0),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_an_imported_classifier_decides_as_its_own_runtime_does(exported, signal, tmp_path, name):
    outputs = own_outputs(exported / name, windows_of(signal))
    # scikit-learn's first output is the class itself.
    expected = (
        outputs.argmax(axis=1) if outputs.shape[1] > 1 else np.rint(outputs[:, 0]).astype(int)
    )
    model = imported(exported / name, tmp_path, classes=CLASSES[: CLASSIFIERS[name][0]])
    decisions = model.decide(signal)
    assert len(set(expected)) > 1
    assert decisions.label.tolist() == [CLASSES[index] for index in expected]
    assert set(decisions.status) == {"ok"}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_embedding_has_the_input_of_the_last_dense_layer(exported, tmp_path, name):
    count, features = CLASSIFIERS[name]
    model = imported(exported / name, tmp_path, classes=CLASSES[:count])
    assert model.runtime.manifest.encoder.size - features in (count, 1)


def test_the_confidence_is_the_originals(exported, signal, tmp_path):
    expected = own_outputs(exported / "float.tflite", windows_of(signal)).max(axis=1)
    found = imported(exported / "float.tflite", tmp_path).decide(signal).confidence
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["regressor_int8.tflite", "ridge.onnx"])
def test_an_imported_regressor_gives_its_own_values(exported, signal, tmp_path, name):
    found = imported(exported / name, tmp_path, VALUE_RECIPE, []).decide(signal).value
    np.testing.assert_allclose(
        found, own_outputs(exported / name, windows_of(signal))[:, 0], atol=1e-4
    )


def test_calibration_takes_an_offset_out_of_an_imported_regressor(exported, exercises, tmp_path):
    model = imported(exported / "regressor_int8.tflite", tmp_path, VALUE_RECIPE, [])
    model.calibrate(wearlet.Arrays(exercises["abduction"][:500], labels="10"), "ann")
    assert model.decide(exercises["abduction"][550:], "ann").value == pytest.approx(10, abs=0.7)


@pytest.mark.parametrize("name", ["flat_int8.tflite", "torch.onnx", "mlp.onnx"])
@pytest.mark.parametrize("has_data", [False, True])
def test_an_imported_model_is_calibrated_to_a_turned_sensor(
    exported, exercises, study, tmp_path, name, has_data
):
    turned = {label: exercises[label][:, [1, 2, 0, 4, 5, 3]] for label in CLASSES}
    model = imported(exported / name, tmp_path, data=study / "data" if has_data else None)

    def accuracy(wearer):
        return np.mean(
            [
                np.mean(model.decide(own[550:], wearer).label == label)
                for label, own in turned.items()
            ]
        )

    takes = np.concatenate([own[:500] for own in turned.values()])
    arrays = wearlet.Arrays(
        takes, np.arange(1500) / 50 + np.repeat([0, 9, 18], 500), np.repeat(CLASSES, 500)
    )
    model.calibrate(arrays, "ann", insist=True)
    assert 1 - accuracy("ann") < (1 - accuracy(None)) / 2


def test_calibrating_one_class_without_data_leaves_the_others(exported, exercises, tmp_path):
    model = imported(exported / "float.onnx", tmp_path)
    assert model.calibrate(
        wearlet.Arrays(exercises["pendulum"][:500], labels="pendulum"), "ann"
    ).adopted
    for label in CLASSES:
        before, after = (
            np.mean(model.decide(exercises[label], own).label == label) for own in (None, "ann")
        )
        assert after > before - 0.05


def test_with_data_a_float_onnx_model_is_quantised_and_still_decides_as_before(
    cli, exported, signal, study, tmp_path
):
    options = ["--recipe=shoulder", "--classes", ",".join(CLASSES), "--data", study / "data"]
    cli("import", exported / "torch.onnx", *options, "--out", tmp_path / "m.wearlet")
    described = json.loads(cli("inspect", tmp_path / "m.wearlet", "--json").stdout)
    original, int8 = described["variants"]
    assert (described["engine"], int8["precision"]) == ("onnxruntime-float", "int8")
    assert int8["score"] == pytest.approx(original["score"], abs=2)
    expected = own_outputs(exported / "torch.onnx", windows_of(signal)).argmax(axis=1)
    decisions = wearlet.load(tmp_path / "m.wearlet").decide(signal)
    assert decisions.label.tolist() == [CLASSES[index] for index in expected]
    assert "unsure" in decisions.status


def test_a_flat_input_can_be_declared_to_have_its_channels_first(exported, signal, tmp_path):
    windows = windows_of(signal).transpose(0, 2, 1)
    expected = own_outputs(exported / "logistic.onnx", windows)[:, 0]
    model = imported(exported / "logistic.onnx", tmp_path, layout="channels-first")
    assert model.decide(signal).label.tolist() == [CLASSES[index] for index in expected]


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("torch.onnx", {"classes": CLASSES[:2]}, "gives 3 scores, but --classes names 2"),
        ("torch.onnx", {"classes": ["a", "A", "b"]}, "different names"),
        (
            "torch.onnx",
            {"recipe": replace(RECIPE, window_s=2)},
            r"takes \[1, 6, 128\].*100 samples",
        ),
        ("torch.onnx", {"layout": "channels-last"}, "is to be channels-last"),
        ("float.tflite", {"recipe": VALUE_RECIPE, "classes": []}, "asks for one value"),
        ("needs_tensorflow.tflite", {}, "operator that the engine lacks.*Flex"),
        ("torch.pt", {}, "neither .onnx nor .tflite"),
    ],
)
def test_a_model_that_does_not_suit_is_refused_with_the_cause(
    exported, tmp_path, name, changes, message
):
    with pytest.raises(wearlet.WearletError, match=message):
        imported(exported / name, tmp_path, **changes)


def test_an_unknown_onnx_operator_is_named(exported, tmp_path):
    model = onnx.load(exported / "float.onnx")
    next(node for node in model.graph.node if node.op_type == "Relu").op_type = "Wobble"
    onnx.save(model, tmp_path / "odd.onnx")
    with pytest.raises(wearlet.WearletError, match="Wobble"):
        imported(tmp_path / "odd.onnx", tmp_path)


@pytest.mark.parametrize("name", ["float.onnx", "float.tflite"])
def test_a_file_that_is_cut_short_is_refused(exported, tmp_path, name):
    (tmp_path / name).write_bytes((exported / name).read_bytes()[:900])
    with pytest.raises(wearlet.WearletError, match="damaged"):
        imported(tmp_path / name, tmp_path)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../weights", "outside its folder"),
        ("link", "outside its folder"),
        ("gone", "Put that beside"),
    ],
)
def test_weights_are_read_only_from_the_models_folder(exported, tmp_path, location, message):
    model = onnx.load(exported / "torch.onnx", load_external_data=False)
    entries = [own for tensor in model.graph.initializer for own in tensor.external_data]
    assert entries
    for entry in entries:
        if entry.key == "location":
            entry.value = location
    (tmp_path / "model").mkdir()
    shutil.copy(exported / "torch.onnx.data", tmp_path / "weights")
    (tmp_path / "model" / "link").symlink_to(tmp_path / "weights")
    (tmp_path / "model" / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(wearlet.WearletError, match=message):
        imported(tmp_path / "model" / "m.onnx", tmp_path)


def test_the_bundle_holds_no_path_of_the_exporters_machine(exported, tmp_path):
    assert b"site-packages" in (exported / "torch.onnx").read_bytes()
    (graph,) = imported(exported / "torch.onnx", tmp_path).runtime.bundle.graphs.values()
    assert b"site-packages" not in graph


def test_a_bare_model_is_pointed_to_import():
    with pytest.raises(wearlet.WearletError, match="wearlet import"):
        wearlet.load(KERAS / "float.onnx")
