"""Keep a stream's latest embeddings until another thread learns from them."""

from collections import deque

import numpy as np

from wearlet_edge.signal.samples import Flags, Signal, equal_runs

# If no one takes them, the oldest batches go. A live batch is a hop or a few.
MAX_BATCHES = 8192


class EmbeddingQueue:
    """One thread adds batches of consecutive windows, and another takes them as stretches.

    Attributes:
        added: How many windows have been added in all.
    """

    def __init__(self) -> None:
        self.added = 0
        # None stands for a gap.
        self._batches: deque[tuple[Signal, Flags] | None] = deque(maxlen=MAX_BATCHES)

    def add(self, embeddings: Signal, bad: Flags) -> None:
        """Take the next [window, size], and which of those windows have bad signal."""
        self._batches.append((embeddings, bad))
        self.added += len(bad)

    def add_gap(self) -> None:
        """Say that the next windows do not follow on from the last."""
        self._batches.append(None)

    def take_stretches(self) -> list[Signal]:
        """Remove what is waiting, and return each unbroken stretch of valid windows."""
        runs: list[list[tuple[Signal, Flags]]] = [[]]
        for _ in range(len(self._batches)):
            if batch := self._batches.popleft():
                runs[-1].append(batch)
            else:
                runs.append([])
        stretches = []
        for run in filter(None, runs):
            embeddings = np.concatenate([own for own, _ in run])
            bad = np.concatenate([own for _, own in run])
            stretches += [embeddings[part] for part in equal_runs(bad) if not bad[part].any()]
        return stretches
