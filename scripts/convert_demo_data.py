"""Convert seglearn's smartwatch recordings to the demo's compact file, which needs no pickle.

pip download --no-deps seglearn==1.2.5
python scripts/convert_demo_data.py seglearn-1.2.5-py3-none-any.whl wearlet/demo_data/shoulder.npz
"""

import io
import sys
import zipfile

import numpy as np

EXERCISES = {
    "PEN": "pendulum",
    "ABD": "abduction",
    "FEL": "forward_elevation",
    "IR": "internal_rotation",
    "ER": "external_rotation",
    "TRAP": "trapezius_extension",
    "ROW": "upright_row",
}
STEP = 0.001  # in g and in rad/s: below the watch's own noise

with zipfile.ZipFile(sys.argv[1]) as wheel:
    pickled = io.BytesIO(wheel.read("seglearn/data/watch_dataset.npy"))
source = np.load(pickled, allow_pickle=True).item()
order = np.lexsort((source["y"], source["side"], source["subject"]))
np.savez_compressed(
    sys.argv[2],
    counts=np.rint(np.concatenate([source["X"][i] for i in order]) / STEP).astype(np.int16),
    step=STEP,
    lengths=[len(source["X"][i]) for i in order],
    person=source["subject"][order].astype(np.int8),
    side=source["side"][order].astype(np.int8),
    exercise=[EXERCISES[source["y_labels"][source["y"][i]]] for i in order],
)
