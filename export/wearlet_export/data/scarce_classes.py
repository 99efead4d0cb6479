"""Find classes that a dataset holds too little of."""

import logging
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.corpus import training_step
from wearlet_export.data.dataset import Dataset, segments_of

# A bundle holds each class's mean. Of fewer separate windows, that is all but one wearer's embedding.
FEWEST_WINDOWS = 3

log = logging.getLogger("wearlet")


def without_tiny_classes(dataset: Dataset, profile: SignalProfile) -> Dataset:
    """Return the dataset without the labels of such classes. Warn of them, and of one-wearer ones."""
    by_output = []
    for view in dataset.views():
        windows_by_class = _separate_windows(view, profile)
        tiny = set()
        for name, by_wearer in sorted(windows_by_class.items()):
            if by_wearer.total() < FEWEST_WINDOWS:
                tiny.add(name)
                message = "The class '%s' is left out: it has under %d separate windows"
                log.warning(message, name, FEWEST_WINDOWS)
            elif len(by_wearer) == 1 and len(view.wearers) > 1:
                message = (
                    "Only wearer %s recorded the class '%s'. The held-out scores leave it out, "
                    "and the model holds that wearer's own mean of it"
                )
                log.warning(message, next(iter(by_wearer)), name)
        by_output.append(view.without_classes(tiny).wearers)
    return replace(dataset, wearers=by_output[0], others=tuple(by_output[1:]))


def _separate_windows(view: Dataset, profile: SignalProfile) -> dict[str, Counter[str]]:
    """Count, by class and wearer, about how many valid windows there are that share no sample."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    if view.recipe.output != "class":
        return counts
    windower, spread = windower_for(view.recipe), np.array(profile.spread, np.float32)
    for wearer, recordings in view.wearers.items():
        for segment in segments_of(recordings):
            windows = windower.cut(segment, spread, step=training_step(view.recipe))
            usable = windows.labelled & ~windows.bad
            for name in set(windows.targets[usable]):
                starts = np.flatnonzero(usable & (windows.targets == name)) * windows.hop
                counts[name][wearer] += len(np.unique((starts - starts[0]) // windower.length))
    return counts
