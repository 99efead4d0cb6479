"""A recording of one or more files, opened for a recipe."""

import logging
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.intervals import placed
from wearlet_edge.files.label_rows import LabelRows
from wearlet_edge.files.matching import Offer, ecg_for_intervals, match_channels
from wearlet_edge.files.table import Piece, Table
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Intervals, Segment
from wearlet_edge.signal.outages import describe_outages
from wearlet_edge.signal.path import Feed, SignalPath
from wearlet_edge.signal.samples import Block, QualityReport, unbroken_runs
from wearlet_edge.signal.scale import SignalProfile, check_scale

# Where only the end of a signal is wanted, its scale is still judged on this much.
JUDGED_S = 600.0

log = logging.getLogger("wearlet")


@dataclass
class _ColumnGroup:
    """Columns of one table that are sampled together, each with its channel and unit factor."""

    table: Table
    columns: list[int] = field(default_factory=list)
    channels: list[int] = field(default_factory=list)
    factors: list[float] = field(default_factory=list)


class Recording:
    """One or more tables, matched to a recipe's channels.

    Args:
        recipe: The channels, units and rate to deliver.
        tables: Each table, after the user's name for it (such as "wrist") or "".
        labels: Intervals that replace any labels in the tables; several if their times can be
            read in several ways.

    Attributes:
        name: The names of the tables that are used, for messages.
        report: What was missing, bridged or clipped. It fills as the signal is read.

    Raises:
        RecordingError: The recipe's channels cannot be found in the tables.
    """

    def __init__(
        self,
        recipe: Recipe,
        tables: Sequence[tuple[str, Table]],
        *labels: Intervals,
    ) -> None:
        self.recipe = recipe
        self.report = QualityReport()
        self._readings = labels
        offers = [Offer(table.name, prefix, table.columns) for prefix, table in tables]
        groups: dict[object, _ColumnGroup] = {}
        ecg = ecg_for_intervals(recipe, offers)
        self._is_ecg = ecg is not None
        for channel, match in enumerate([ecg] if ecg else match_channels(recipe, offers)):
            _, table = tables[match.offer]
            clock = (match.offer, table.clock_of(match.column))
            group = groups.setdefault(clock, _ColumnGroup(table))
            group.columns.append(match.column)
            group.channels.append(channel)
            group.factors.append(match.factor)
        self._groups = list(groups.values())
        self.name = ", ".join(dict.fromkeys(group.table.name for group in self._groups))

    def blocks(self) -> Iterator[Block]:
        """Read and condition the signal in pieces, in memory that does not grow with its length.

        Yields:
            Blocks of [time, channel], at the recipe's rate and in its units.

        Raises:
            RecordingError: A file is damaged, or there is no time at which all channels have a value.
        """
        readers = [group.table.read(group.columns, with_labels=False) for group in self._groups]
        return self._conditioned(readers)

    def segments(
        self, profile: SignalProfile | None = None, last_s: float = math.inf
    ) -> list[Segment]:
        """Read the signal with its labels, as a segment for each unbroken stretch.

        Args:
            profile: What the training signal was like, to check this signal's scale against.
            last_s: At least so much of its end is kept. What comes before that takes no memory.

        Raises:
            RecordingError: As for `blocks`; also if the scale shows a wrong unit, or the labelled
                intervals cannot be placed in the signal.
        """
        label_rows = [LabelRows() for _ in self._groups]
        readers = [
            own.noted(group.table.read(group.columns, with_labels=True))
            for own, group in zip(label_rows, self._groups, strict=True)
        ]
        rate_hz, blocks = self.recipe.rate_hz, self._conditioned(readers)
        first = next(blocks)
        kept = _last_blocks(chain([first], blocks), max(last_s, JUDGED_S) * rate_hz)
        runs, start_s = unbroken_runs(kept), first.start_s(rate_hz)
        is_whole = kept[0] is first

        # Times repeat after the clock jumps back, so labels are kept apart by the row at which
        # each clock begins.
        clock_rows = sorted({first.clock_row, *(run.clock_row for run in runs)})
        end_s = runs[-1].start_s(rate_hz) + len(runs[-1].values) / rate_hz
        if readings := self._label_readings():
            intervals = placed(readings, self.name, start_s, end_s)
            if len(clock_rows) > 1 and not intervals.is_throughout:
                raise RecordingError(f"{self.name}: the clock jumps back, so intervals are unclear")
            labels = dict.fromkeys(clock_rows, intervals)
        else:
            labelled = next((own for own in label_rows if own.has_labels), label_rows[0])
            labels = labelled.intervals(clock_rows)

        segments = [labels[run.clock_row].label(run, rate_hz) for run in runs]
        check_scale(self.recipe, self.name, profile, [segment.values for segment in segments])
        if self._readings and is_whole and not any(segment.names for segment in segments):
            raise RecordingError(
                f"{self.name} starts at {start_s:.1f} s, and no labelled interval falls in it "
                f"(the first starts at {self._readings[0].start_s[0]:.1f} s). "
                "Check their clock and zone"
            )
        return segments

    def _label_readings(self) -> Sequence[Intervals]:
        """Return the intervals that were given, or else the first table's that has any."""
        if self._readings:
            return self._readings
        for group in self._groups:
            if annotations := group.table.annotations():
                return [annotations]
        return []

    def _conditioned(self, readers: list[Iterator[Piece]]) -> Iterator[Block]:
        """Join and condition the pieces from one reader for each column group."""
        feeds = [
            Feed(group.table.name, group.channels, group.factors, self._is_ecg)
            for group in self._groups
        ]
        signal_path = SignalPath(self.recipe, feeds, self.report)
        has_signal = False
        for block in self._read_until_one_ends(signal_path, readers):
            has_signal = True
            yield block
        # The rest cannot be joined, but the report should say how much of it there was.
        for feed, reader in enumerate(readers):
            for piece in reader:
                signal_path.pass_over(feed, piece.samples)
        signal_path.close()
        outages = describe_outages(self.report.outages)
        if not has_signal:
            raise RecordingError(
                f"{self.name} has no time at which all of {', '.join(self.recipe.channels)} have a "
                f"value. Is a column empty, or do the files cover different times? {outages}".strip()
            )
        if outages:
            log.warning("%s: %s. Nothing can be decided there", self.name, outages)

    def _read_until_one_ends(
        self, signal_path: SignalPath, readers: list[Iterator[Piece]]
    ) -> Iterator[Block]:
        """Always read from the group that is furthest behind, so that little waits in memory."""
        ended: set[int] = set()
        while (feed := signal_path.starved()) not in ended:
            if piece := next(readers[feed], None):
                yield from signal_path.push(feed, piece.samples)
            else:
                ended.add(feed)
                yield from signal_path.finish(feed)
            if len(readers) > 1 and self.report.clock_jumps:
                raise RecordingError(f"{self.name}: a clock jumps back, so they cannot be joined")


def _last_blocks(blocks: Iterable[Block], samples: float) -> deque[Block]:
    """Return as few blocks from the end as have so many samples, or else all."""
    kept: deque[Block] = deque()
    count = 0
    for block in blocks:
        kept.append(block)
        count += len(block.values)
        while count - len(kept[0].values) >= samples:
            count -= len(kept.popleft().values)
    return kept
