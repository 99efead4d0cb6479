"""A recording decided with pandas and batched whole windows: peer_day.py FOLDER VARIANT FILE

It imports nothing of wearlet's, and uses every core. `folder` is as for peer_gateway.py.
"""

import os
import sys

import numpy as np
import pandas as pd
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view

BATCH = 256


def main(folder, variant, path):
    head = np.load(f"{folder}/head.npz")
    window, hop, channels = (int(head[key]) for key in ("window", "hop", "channels"))
    table = pd.read_csv(path, engine="pyarrow")
    signal = table.iloc[:, 1 : channels + 1].to_numpy(np.float32)
    windows = sliding_window_view(np.ascontiguousarray(signal), (window, channels))[::hop]

    interpreter = Interpreter(f"{folder}/{variant}", num_threads=os.cpu_count())
    source = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(source, [BATCH, 1, window, channels])
    interpreter.allocate_tensors()
    frames, mean = interpreter.get_output_details()[0]["index"], head["mean"]
    embeddings = []
    for first in range(0, len(windows), BATCH):
        batch = windows[first : first + BATCH]
        interpreter.tensor(source)()[: len(batch)] = batch
        interpreter.invoke()
        embeddings.append(mean @ interpreter.get_tensor(frames)[: len(batch), 0])

    logits = np.concatenate(embeddings) @ head["weights"].T + head["bias"]
    decisions = {
        "time": table.iloc[window - 1 :: hop, 0].to_numpy(),
        "label": head["classes"][logits.argmax(axis=1)],
        "confidence": 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1),
    }
    pd.DataFrame(decisions).to_json(sys.stdout, orient="records", lines=True)
    np.save(f"{folder}/logits.npy", logits)  # for the check that both sides decide alike


if __name__ == "__main__":
    main(*sys.argv[1:])
