"""Labels in time, and labelled signal."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.errors import RecordingError
from wearlet_edge.signal.samples import Block, Signal, Times

UNLABELLED = -1
MAX_LABEL_CHARACTERS = 100
_EMPTY = {"", "nan", "n/a", "#n/a"}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# Our own CSV files put an apostrophe before a label that looks like a formula.
_FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@])")
_WHOLE_NUMBER_WITH_ZEROS = re.compile(r"(-?\d+)[.,]0+")
# A boundary that is at most this many periods after a sample counts as on it.
_ROUNDING_PERIODS = 1e-3

Codes = NDArray[np.int32]


def clean_label(text: str) -> str:
    """Undo what spreadsheets do to a label: padding, `3.0` for 3, and `NaN` for none.

    Returns:
        The label, or "" if the text stands for no label.

    Raises:
        RecordingError: The label is too long or holds control characters.
    """
    label = " ".join(unicodedata.normalize("NFKC", text).split())
    label = _FORMULA_ESCAPE.sub("", label)
    if len(label) > MAX_LABEL_CHARACTERS or _CONTROL_CHARACTER.search(label):
        raise RecordingError(
            f"the label {label[:40]!r} is not plain text of up to {MAX_LABEL_CHARACTERS} characters"
        )
    if label.casefold() in _EMPTY:
        return ""
    whole_number = _WHOLE_NUMBER_WITH_ZEROS.fullmatch(label)
    return whole_number[1] if whole_number else label


class CountedSet(NamedTuple):
    """A labelled stretch of which the label file says how often the movement was repeated."""

    start_s: float
    end_s: float
    repetitions: int


class Intervals(NamedTuple):
    """Labelled stretches, sorted by their start. Each holds from `start_s` up to `end_s`.

    Each field has one entry per stretch, but `repetitions` is empty if none is counted.
    """

    start_s: Times
    end_s: Times
    labels: Sequence[str]
    repetitions: Sequence[int | None] = ()

    @classmethod
    def throughout(cls, label: str) -> Self:
        """Return one interval that holds at all times."""
        return cls(np.array([-np.inf]), np.array([np.inf]), [label])

    @property
    def is_throughout(self) -> bool:
        """Whether one label holds at all times, so that the clock does not matter."""
        return bool(np.isinf(self.start_s).any())

    @classmethod
    def from_rows(cls, time_s: Times, labels: np.ndarray) -> Self:
        """Turn [row] times and labels into intervals. A row holds half-way to its neighbours."""
        if len(time_s) < 2:
            return cls(time_s[:0], time_s[:0], [])
        time_s = np.maximum.accumulate(time_s)
        midpoints_s = (time_s[1:] + time_s[:-1]) / 2
        # The outer rows reach as far outwards as they do inwards.
        first_edge_s = time_s[0] - (midpoints_s[0] - time_s[0])
        last_edge_s = time_s[-1] + (time_s[-1] - midpoints_s[-1])
        edges_s = np.concatenate([[first_edge_s], midpoints_s, [last_edge_s]])
        starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        ends = np.append(starts[1:], len(labels))
        return cls(edges_s[starts], edges_s[ends], [str(label) for label in labels[starts]])

    def label(self, block: Block, rate_hz: float) -> "Segment":
        """Return a block's signal with a label for each sample.

        An interval of no length, such as a heartbeat, gets one sample. Where intervals overlap,
        the later one holds. Labels that differ only in case take the first one's spelling.

        Raises:
            RecordingError: A label within the block is not plain text.
        """
        start_s = block.start_s(rate_hz)
        count = len(block.values)
        starts = np.ceil((self.start_s - start_s) * rate_hz - _ROUNDING_PERIODS)
        ends = np.ceil((self.end_s - start_s) * rate_hz - _ROUNDING_PERIODS)
        ends = np.maximum(ends, starts + 1)

        names: list[str] = []
        code_by_folded_name: dict[str, int] = {}
        kept = []
        kept_codes = []
        for index in np.flatnonzero((starts < count) & (ends > 0)).tolist():
            label = clean_label(self.labels[index])
            if not label:
                continue
            folded = label.casefold()
            if folded not in code_by_folded_name:
                code_by_folded_name[folded] = len(names)
                names.append(label)
            kept.append(index)
            kept_codes.append(code_by_folded_name[folded])
        if not kept:
            return Segment.unlabelled(start_s, block.values)

        samples = np.arange(count)
        latest_begun = np.searchsorted(starts[kept], samples, "right") - 1
        inside = (latest_begun >= 0) & (samples < ends[kept][latest_begun])
        codes = np.where(inside, np.array(kept_codes)[latest_begun], UNLABELLED)
        counted = [
            CountedSet(float(self.start_s[index]), float(self.end_s[index]), repetitions)
            for index in (kept if self.repetitions else [])
            if (repetitions := self.repetitions[index])
        ]
        return Segment(start_s, block.values, codes.astype(np.int32), names, counted)


@dataclass(frozen=True)
class Segment:
    """Unbroken signal at the recipe's rate, with a label for each sample.

    Attributes:
        start_s: The time of the first sample, on the source's clock.
        values: [time, channel], in the recipe's units.
        codes: [time]. Each is an index into `names`, or `UNLABELLED`.
        names: The labels.
        counted: The counted sets of its recording that it has, wholly or in part.
    """

    start_s: float
    values: Signal
    codes: Codes
    names: Sequence[str]
    counted: Sequence[CountedSet] = ()

    @classmethod
    def unlabelled(cls, start_s: float, values: Signal) -> "Segment":
        """Return a segment of [time, channel] in which no sample has a label."""
        codes = np.broadcast_to(np.int32(UNLABELLED), len(values))
        return cls(start_s, values, codes, [])

    def cut(self, start: int, end: int, rate_hz: float) -> "Segment":
        """Return the samples from index `start` up to, but not including, `end`."""
        start_s = self.start_s + start / rate_hz
        return Segment(start_s, self.values[start:end], self.codes[start:end], self.names)

    def relabelled(self, spellings: Mapping[str, str]) -> "Segment":
        """Respell labels, given the spelling for each case-folded one, and drop unused names."""
        used = np.unique(self.codes[self.codes != UNLABELLED]).tolist()
        new_code_by_name: dict[str, int] = {}
        # The extra entry at the end is where UNLABELLED, which is -1, looks itself up.
        new_codes = np.full(len(self.names) + 1, UNLABELLED, np.int32)
        for code in used:
            name = spellings.get(self.names[code].casefold(), self.names[code])
            new_codes[code] = new_code_by_name.setdefault(name, len(new_code_by_name))
        return replace(self, codes=new_codes[self.codes], names=list(new_code_by_name))

    def without_labels(self, labels: Collection[str]) -> "Segment":
        """Return the same signal, with no label where it had one of these."""
        dropped = [code for code, name in enumerate(self.names) if name in labels]
        if not dropped:
            return self
        codes = np.where(np.isin(self.codes, dropped), np.int32(UNLABELLED), self.codes)
        return replace(self, codes=codes).relabelled({})

    def runs(self) -> list[tuple[int, int, str]]:
        """Return the start index, end index and label of each stretch that has one label."""
        not_a_code = UNLABELLED - 1
        edges = np.flatnonzero(np.diff(self.codes, prepend=not_a_code, append=not_a_code)).tolist()
        return [
            (start, end, self.names[self.codes[start]])
            for start, end in itertools.pairwise(edges)
            if self.codes[start] != UNLABELLED
        ]
