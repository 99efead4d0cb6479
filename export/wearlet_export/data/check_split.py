"""Keep some windows out of training, so that export can check its graphs on unseen signal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_export.data.corpus import Corpus, Indices

CHECK_SHARE = 0.04
MAX_CHECK_WINDOWS = 600
MAX_CHECK_BLOCKS = MAX_CHECK_WINDOWS // 4


class CheckSplit(NamedTuple):
    """One output's windows: those to train on, and those for export's check."""

    training: Corpus
    check: Corpus


def split_off_checks(corpora: Sequence[Corpus], random: np.random.Generator) -> list[CheckSplit]:
    """Split each output's corpus. The corpora must share one signal.

    No training window shares a sample with a check window of any output, unless its class is too
    scarce to spare it.
    """
    checks = [_random_blocks(corpus, random) for corpus in corpora]
    pairs = list(zip(corpora, checks, strict=True))
    check_starts = np.sort(np.concatenate([corpus.starts[check] for corpus, check in pairs]))
    return [_split(corpus, check, check_starts) for corpus, check in pairs]


def _random_blocks(corpus: Corpus, random: np.random.Generator) -> Indices:
    """Choose neighbouring windows together, since each block costs all windows that overlap it."""
    block_of_window = corpus.starts // (2 * corpus.length)
    blocks = np.unique(block_of_window)
    chosen = random.choice(blocks, math.ceil(CHECK_SHARE * len(blocks)), replace=False)
    return np.flatnonzero(np.isin(block_of_window, chosen[:MAX_CHECK_BLOCKS]))


def _split(corpus: Corpus, check: Indices, check_starts: Indices) -> CheckSplit:
    window = corpus.length
    checks_ended_before = np.searchsorted(check_starts, corpus.starts - window, "right")
    checks_begun_by_end = np.searchsorted(check_starts, corpus.starts + window)
    overlapping = checks_begun_by_end > checks_ended_before
    scarce = _of_scarce_class(corpus, overlapping)
    if overlapping.all() or scarce[check].all():
        training = corpus  # there is too little signal to keep the two apart
    else:
        training = corpus.part(~overlapping | scarce)
        check = check[~scarce[check]]
    step = math.ceil(len(check) / MAX_CHECK_WINDOWS)
    return CheckSplit(training, corpus.part(check[::step]))


def _of_scarce_class(corpus: Corpus, dropped: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the windows of each class that would lose over half of them."""
    if not corpus.classes:
        return np.zeros(len(dropped), bool)
    total = np.bincount(corpus.targets)
    left = np.bincount(corpus.targets[~dropped], minlength=len(corpus.classes))
    return np.asarray((2 * left < total)[corpus.targets])
