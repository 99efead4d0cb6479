"""Run a bundle with NumPy and onnxruntime alone, as docs/formats.md describes it.

    python without_wearlet.py MODEL.wearlet SAMPLES.npy

The samples are [time, channel], in the recipe's order, units and rate. The model must decide classes
at every hop with the built-in encoder, and must not set `normalise_s`. Its format version must be 2.
"""

import io
import json
import os
import sys
import zipfile

import numpy as np

# Without this, onnxruntime sends events to its maker from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def embeddings_of(samples, graph, shape):
    """Give each window's embedding, computing one hop at a time."""
    session = onnxruntime.InferenceSession(graph)
    states = {state.name: np.zeros(state.shape, np.float32) for state in session.get_inputs()[1:]}
    window, hop, context = shape["window"], shape["hop"], shape["context"]
    lead = -window % hop
    padded = np.pad(samples.astype(np.float32), ((context + lead, 0), (0, 0)))
    frames = np.empty((0, shape["size"]), np.float32)
    for end in range(context + hop, len(padded) + 1, hop):
        piece = padded[end - hop - context : end]
        new_frames, *joined = session.run(None, {"samples": piece[None, None], **states})
        for (name, state), steps in zip(states.items(), joined, strict=True):
            states[name] = steps[:, :, steps.shape[2] - state.shape[2] :]
        frames = np.concatenate([frames, new_frames[0, 0]])[-shape["frames_per_window"] :]
        if end >= context + lead + window:
            yield frames.mean(axis=0)


def decisions_of(samples, bundle):
    """Give each window's time, label, confidence and status."""
    manifest = json.loads(bundle.read("manifest.json"))
    shape, rate_hz = manifest["encoder"], manifest["recipe"]["rate_hz"]
    head = dict(np.load(io.BytesIO(bundle.read("head.0.npz"))))
    rest = json.loads(head["rest"].tobytes())
    classes, settings = rest["classes"], rest["tuning"]
    boosts = [settings["boosts"].get(name, 0) for name in classes]
    measure_every = max(shape["window"] // (2 * shape["hop"]), 1)

    recent = []
    for number, embedding in enumerate(
        embeddings_of(samples, bundle.read("encoder.float.onnx"), shape)
    ):
        recent = [*recent, embedding][-manifest["smoothing"] :]
        whitened = (np.mean(recent, axis=0) - head["centre"]) @ head["whitening"]
        logits = settings["sharpness"] * (np.append(whitened, 1) @ head["weights"])
        odds = np.exp(logits - logits.max())
        best = np.argmax(logits + boosts)
        confidence = odds[best] / odds.sum()
        if number % measure_every == 0:
            distances = ((whitened - head["means"]) ** 2).sum(axis=1)
            to_background = ((whitened - head["background"]) ** 2).sum(axis=1) + head["margins"]
            is_other = (to_background < distances.min()).any()
            is_familiar = (distances <= settings["reaches"]).any() and not is_other
        is_sure = is_familiar and confidence >= settings["least_confidence"]
        yield {
            "time": (shape["window"] + number * shape["hop"]) / rate_hz,
            "label": classes[best],
            "confidence": confidence,
            "status": "ok" if is_sure else "unsure",
        }


if __name__ == "__main__":
    with zipfile.ZipFile(sys.argv[1]) as opened:
        for decision in decisions_of(np.load(sys.argv[2]), opened):
            print(json.dumps(decision))
