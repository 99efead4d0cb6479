"""A segment's windows with their embeddings: computed once, and decided by any number of heads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_calibrate.takes import Take
from wearlet_edge.model.bundle import Manifest
from wearlet_edge.model.decider import Decider, NamedHead, smoothed
from wearlet_edge.model.decisions import Decisions
from wearlet_edge.signal.samples import Flags, Signal
from wearlet_edge.signal.windows import Windows


@dataclass(frozen=True)
class Embedded:
    """`embeddings` is [window, size]."""

    windows: Windows
    embeddings: Signal

    @property
    def usable(self) -> Flags:
        """Which windows have a target and valid signal."""
        return self.windows.labelled & ~self.windows.bad

    def with_bad(self, bad: Flags) -> "Embedded":
        """Return the same, with these windows counted as bad too."""
        return replace(self, windows=replace(self.windows, bad=self.windows.bad | bad))

    def smoothed(self, count: int) -> Signal:
        """Return [window, size], each averaged over `count` windows as the pipeline would."""
        return smoothed(self.embeddings, self.windows.bad, count)

    def decide(self, head: Head, manifest: Manifest) -> Decisions:
        """Return the decisions that the pipeline would make with this head."""
        decider = Decider.of(manifest, [NamedHead("", head)])
        return decider.decide(self.windows.time_s, self.embeddings, self.windows.bad)

    def takes(self) -> list[Take]:
        """Return the usable windows as a take for each label, or as one take with their values."""
        embeddings, targets = self.embeddings[self.usable], self.windows.targets[self.usable]
        if not len(targets):
            return []
        if targets.dtype.kind == "f":
            return [Take("", embeddings, targets)]
        return [Take(label, embeddings[targets == label]) for label in dict.fromkeys(targets)]


def labelled_windows(parts: Sequence[Embedded], smoothing: int) -> tuple[Signal, np.ndarray]:
    """Return the smoothed embeddings, [window, size], and the targets of all usable windows."""
    embeddings = [part.smoothed(smoothing)[part.usable] for part in parts]
    targets = [part.windows.targets[part.usable] for part in parts]
    return np.concatenate(embeddings), np.concatenate(targets)
