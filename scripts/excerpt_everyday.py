"""Cut the two packaged excerpts of everyday wrist movement from the WISDM dataset.

    python scripts/excerpt_everyday.py FOLDER

FOLDER has the `everyday` layout that docs/results.md describes. Every other person gives the
background of motion models. The rest are never in it: one of them gives the demo its pauses.
"""

import sys
from pathlib import Path

import numpy as np

import wearlet
from wearlet import demo_data
from wearlet_export.data import everyday
from wearlet_export.data.loading import load_dataset

STEP = 0.01  # in m/s² and rad/s: the source files have two decimals
CLIP_S = 30


def save_clips(path, dataset, people):
    """Save the start of each activity in each person's longer recording."""
    length = round(CLIP_S * everyday.RATE_HZ)
    clips, persons, activities = [], [], []
    for person in people:
        for segment in dataset.wearers[person][-1].segments:
            for start, end, activity in segment.runs():
                if end - start >= length:
                    clips.append(segment.values[start : start + length])
                    persons.append(person)
                    activities.append(activity)
    counts = np.rint(np.array(clips) / STEP).astype(np.int16)
    np.savez_compressed(path, counts=counts, step=STEP, person=persons, activity=activities)


folder = Path(sys.argv[1])
source = load_dataset(folder / "study", wearlet.load_recipe(folder / "recipe.toml"))
everyone = list(source.wearers)
save_clips(everyday.CLIPS, source, everyone[::2])
save_clips(demo_data.PAUSES, source, everyone[1:2])
