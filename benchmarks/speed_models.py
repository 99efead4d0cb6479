"""The three models of the speed benchmark, each as a bundle and as the peer's whole-window graphs."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

import wearlet
from wearlet import demo_data
from wearlet_edge.recipe import Training
from wearlet_export.data.dataset import build_dataset
from wearlet_export.graphs.onnx_writer import write_onnx
from wearlet_export.graphs.tflite_writer import write_tflite

# Window and hop in samples, and the encoder's width.
SIZES = {"short": (128, 16, 1.0), "long": (512, 32, 1.5), "longest": (3840, 128, 1.0)}
# Time does not depend on how well the weights are trained.
STEPS = 150


def demo_signal(samples):
    """Return the demo wearer's recordings end to end, repeated to the length asked for."""
    own = [
        table.values for wearer, table in demo_data.shoulder_tables() if wearer == demo_data.WEARER
    ]
    return np.concatenate(own).take(np.arange(samples), axis=0, mode="wrap")


def build(size, folder: Path):
    """Write model.wearlet and the peer's files into `folder`."""
    window, hop, width = SIZES[size]
    recipe = replace(
        wearlet.load_recipe("shoulder"),
        window_s=window / 50,
        hop_s=hop / 50,
        smoothing_s=min(window + hop, 600) / 50,  # the most that training ever chooses
        training=Training(STEPS, width),
    )
    recordings = [
        (
            wearer,
            table.name,
            wearlet.Arrays(values, labels=table.labels.labels[0]).recording(recipe),
        )
        for wearer, table in demo_data.shoulder_tables()
        if int(wearer) <= 4
        for values in [table.values.take(np.arange(max(5 * window, 1500)), axis=0, mode="wrap")]
    ]
    run = wearlet.train(recipe, build_dataset(recipe, recordings), progress=False)
    head = wearlet.export(run, folder / "model.wearlet").populations[0].head()
    layers, _ = run.encoder.int8_ready_layers(run.samples[0].range_windows)
    for precision, int8 in (("float", False), ("int8", True)):
        (folder / f"litert-{precision}").write_bytes(
            write_tflite(layers, window, int8=int8, stateful=False)
        )
        (folder / f"onnxruntime-{precision}").write_bytes(
            write_onnx(layers, int8=int8, stateful=False)
        )
    frames = run.record.encoder.frames_per_window
    np.savez(
        folder / "head.npz",
        weights=head.parameters.weights[:-1].T.copy(),
        bias=head.parameters.weights[-1],
        mean=np.full(frames, 1 / frames, np.float32),
        classes=head.classes,
        window=window,
        hop=hop,
        channels=len(recipe.channels),
    )
