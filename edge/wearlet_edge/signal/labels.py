"""Labels in time, and labelled signal."""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.errors import RecordingError
from wearlet_edge.signal.samples import Block, Signal, Times

UNLABELLED = -1
MAX_LABEL_CHARACTERS = 100
_EMPTY = {"", "nan", "n/a", "#n/a"}

Codes = NDArray[np.int32]


def clean_label(text: str) -> str:
    """Undo what spreadsheets do to a label: padding, `3.0` for 3, `NaN` for nothing."""
    label = " ".join(unicodedata.normalize("NFKC", text).split())
    label = re.sub(
        r"^'(?=[-=+@])", "", label
    )  # how our own CSV files keep a label from being a formula
    if len(label) > MAX_LABEL_CHARACTERS or re.search(r"[\x00-\x1f\x7f-\x9f]", label):
        raise RecordingError(
            f"the label {label[:40]!r} is not plain text of up to {MAX_LABEL_CHARACTERS} characters"
        )
    return "" if label.casefold() in _EMPTY else re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)


class Intervals(NamedTuple):
    """Labelled stretches in order of time: each holds from `start_s` up to `end_s`."""

    start_s: Times
    end_s: Times
    labels: Sequence[str]

    @classmethod
    def from_rows(cls, time_s: Times, labels: np.ndarray) -> Self:
        """Turn a label per row into intervals; each row holds until half-way to its neighbours."""
        if len(time_s) < 2:
            return cls(time_s[:0], time_s[:0], [])
        time_s = np.maximum.accumulate(time_s)
        edges_s = np.concatenate([time_s[:1], (time_s[1:] + time_s[:-1]) / 2, time_s[-1:]])
        edges_s[[0, -1]] += edges_s[[0, -1]] - edges_s[[1, -2]]
        starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        ends = np.append(starts[1:], len(labels))
        return cls(edges_s[starts], edges_s[ends], [str(label) for label in labels[starts]])

    def label(self, block: Block, rate_hz: float) -> "Segment":
        """Give each sample of a block its label. Even a moment gets a sample."""
        start_s, count = block.start_s(rate_hz), len(block.values)
        first = np.ceil((self.start_s - start_s) * rate_hz - 1e-3)
        last = np.maximum(np.ceil((self.end_s - start_s) * rate_hz - 1e-3), first + 1)
        names: dict[str, int] = {}
        spellings: dict[str, str] = {}
        kept, codes = [], []
        for index in np.flatnonzero((first < count) & (last > 0)).tolist():
            if label := clean_label(self.labels[index]):
                kept.append(index)
                spelling = spellings.setdefault(label.casefold(), label)
                codes.append(names.setdefault(spelling, len(names)))
        if not kept:
            return Segment.unlabelled(start_s, block.values)
        sample = np.arange(count)
        latest = np.searchsorted(first[kept], sample, "right") - 1
        inside = (latest >= 0) & (sample < last[kept][latest])
        per_sample = np.where(inside, np.array(codes)[latest], UNLABELLED).astype(np.int32)
        return Segment(start_s, block.values, per_sample, list(names))


@dataclass(frozen=True)
class Segment:
    """Unbroken signal at the recipe's rate. `codes` gives each sample's place in `names`."""

    start_s: float
    values: Signal
    codes: Codes
    names: Sequence[str]

    @classmethod
    def unlabelled(cls, start_s: float, values: Signal) -> "Segment":
        """Return signal without labels."""
        return cls(start_s, values, np.broadcast_to(np.int32(UNLABELLED), len(values)), [])

    def cut(self, start: int, end: int, rate_hz: float) -> "Segment":
        """Return the samples from `start` up to `end`."""
        start_s = self.start_s + start / rate_hz
        return Segment(start_s, self.values[start:end], self.codes[start:end], self.names)

    def relabelled(self, spellings: Mapping[str, str]) -> "Segment":
        """Respell labels, given the spelling for each case-folded one, and drop unused names."""
        used = np.unique(self.codes[self.codes != UNLABELLED]).tolist()
        places: dict[str, int] = {}
        codes = np.full(len(self.names) + 1, UNLABELLED, np.int32)
        for code in used:
            name = spellings.get(self.names[code].casefold(), self.names[code])
            codes[code] = places.setdefault(name, len(places))
        return Segment(self.start_s, self.values, codes[self.codes], list(places))

    def runs(self) -> list[tuple[int, int, str]]:
        """Return the start, end and label of each stretch with one label."""
        edges = np.flatnonzero(np.diff(self.codes, prepend=-2, append=-2)).tolist()
        return [
            (start, end, self.names[self.codes[start]])
            for start, end in itertools.pairwise(edges)
            if self.codes[start] != UNLABELLED
        ]
