"""What a variant is judged by: its score and its time."""

import time
from collections.abc import Sequence

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.model.encoder import Encoder
from wearlet_edge.signal.samples import Signal

TIMING_ROUNDS = 9
CALLS_PER_ROUND = 30


def head_score(head: Head, embeddings: Signal, targets: np.ndarray) -> float:
    """Return accuracy or, for values, 100 less the mean error as a percentage of their spread."""
    outcome = head.apply(embeddings)
    if head.classes:
        return 100 * float(np.mean(outcome.best == targets))
    mean_error = np.abs(outcome.scores[:, 0] - targets).mean()
    return 100 - 100 * float(mean_error / (targets.std() or 1))


def hop_times_us(encoders: Sequence[Encoder], window: Signal) -> list[float]:
    """Time the variants in turns, so that a busy moment hits them alike."""
    followers = [encoder.follower() for encoder in encoders]
    rounds_us = np.empty((TIMING_ROUNDS, len(followers)))
    for round_us in rounds_us:
        for index, follower in enumerate(followers):
            started_s = time.perf_counter()
            for _ in range(CALLS_PER_ROUND):
                follower.embed(window)
            round_us[index] = (time.perf_counter() - started_s) / CALLS_PER_ROUND * 1e6
    return [round(float(best), 1) for best in rounds_us.min(axis=0)]
