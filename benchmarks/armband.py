"""The gestures model on a live Myo's kind of signal: python -m benchmarks.armband gestures --data DIR

Each fold's model runs on `emg_shift`'s real 200 Hz recordings, for the four gestures that both studies
have. Its people and the way that they wear the band are new to the model.
"""

import numpy as np

from benchmarks.protocols import Bench, as_arrays, first_halves, scored, shares, split
from wearlet_export.data.loading import load_dataset

STAGES = (
    "first session's second half, population",
    "the same, calibrated on its first half",
    "after the band has shifted, population",
    "the same, calibrated on the first session",
)


def as_gestures(dataset):
    """Return `emg_shift` with the names of `gestures`, and without the gesture that that lacks."""
    dataset = dataset.without_classes(["open"])
    for recordings in dataset.wearers.values():
        for recorded in recordings:
            recorded.segments[:] = [own.relabelled({"close": "fist"}) for own in recorded.segments]
    return dataset


def measure(models, study):
    """Print the percentages delivered and misled."""
    dataset, rows = as_gestures(load_dataset(study, models[0].recipe)), []
    rate_hz = dataset.recipe.rate_hz
    for model in models:
        for name, recordings in dataset.wearers.items():
            takes, later = split("emg_shift", recordings, rate_hz)
            model.calibrate(as_arrays(takes, rate_hz), name)
            parts = [model.runtime.embed(segment) for segment in later]
            early, rest = first_halves(recordings[0].segments, rate_hz)
            model.calibrate(as_arrays(early, rate_hz), f"{name} early")
            same = [model.runtime.embed(segment) for segment in rest]
            cases = [(same, None), (same, f"{name} early"), (parts, None), (parts, name)]
            rows.append([shares(scored(model, *case)) for case in cases])
    for stage, (delivered, misled, _) in zip(STAGES, np.mean(rows, axis=0), strict=True):
        print(f"{stage}: delivered {delivered:.1f}, misled {misled:.1f}")


if __name__ == "__main__":
    bench = Bench(__doc__, ["gestures"])
    measure([model for model, _ in bench.folds("gestures")], bench.data / "emg_shift" / "study")
