import numpy as np

import wearlet
from tests.export.signals import dataset_of
from tests.helpers import quick

LEVELS = {"down": -0.4, "up": 0.4}


def noise_at_level(label, random):
    return random.normal(LEVELS[label], 1, (3000, 4))


def test_classes_that_differ_only_in_sign_are_told_apart():
    # In windows this short, the two classes together have the statistics of raw EMG.
    recipe = quick(wearlet.Recipe("signs", 50, 1, 0.2, dict.fromkeys("abcd", "count")), 200)
    dataset = dataset_of(recipe, noise_at_level, LEVELS)
    model = wearlet.Model(wearlet.export(wearlet.train(recipe, dataset, progress=False)))
    random = np.random.default_rng(1)
    for label in LEVELS:
        assert set(model.decide(noise_at_level(label, random)).label) == {label}
