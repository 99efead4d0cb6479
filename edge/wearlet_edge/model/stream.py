"""A pipeline for callers who bring their own samples."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.model.decider import NamedHead
from wearlet_edge.model.decisions import Decision, Decisions
from wearlet_edge.model.pipeline import Pipeline
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.beat_intervals import beat_times_s
from wearlet_edge.signal.outages import describe_missing
from wearlet_edge.signal.path import Feed, SignalPath, as_signal
from wearlet_edge.signal.samples import Block, QualityReport, Samples, Signal, Times, equal_runs

log = logging.getLogger("wearlet")


class Stream:
    """Takes samples in pieces of any size, and gives decisions. The sizes never change one.

    Attributes:
        report: What was found in the signal so far.
        pipeline: What decides the samples once they are conditioned.
    """

    name = "the samples"

    def __init__(
        self, runtime: Runtime, outputs: Sequence[NamedHead], bouts: BoutStage | None = None
    ) -> None:
        self.report = QualityReport()
        self.pipeline = Pipeline(runtime, outputs, self, bouts=bouts)
        self._bouts = bouts
        self._recipe = recipe = runtime.recipe
        channels = len(recipe.channels)
        self._path = SignalPath(
            recipe, [Feed(self.name, range(channels), [1] * channels)], self.report
        )
        self._missing_since_s: dict[str, float] = {}
        self._untimed_samples = 0
        self._last_beat_s = 0.0
        self._in_gap = False

    def shown_s(self, time_s: float) -> float:
        """Return a time as it is: decisions are on the caller's clock."""
        return time_s

    def push(self, samples: ArrayLike, time_s: ArrayLike | None = None) -> list[Decision]:
        """Take [time, channel] in the recipe's order and units, and return the decisions now due.

        With `time_s`, a time in seconds for each sample, the samples may come at any rate and with
        gaps. Without it they follow on at the recipe's rate from time 0, and a row with NaN is a gap.
        For a recipe of beat intervals, each row is one interval.
        Raises RecordingError for a wrong shape, rate or scale.
        """
        values = as_signal(samples, self._recipe)
        if time_s is not None:
            return self.pipeline.feed(self._timed_blocks(values, time_s))
        if self._recipe.has_intervals:
            return self.pipeline.feed(self._timed_blocks(values, self._beat_times_s(values)))
        return self.pipeline.feed(self._untimed_blocks(values))

    def decide_whole(self, values: Signal) -> Decisions:
        """Decide a whole signal without times or gaps, as arrays."""
        if self._recipe.has_intervals:
            blocks = self._timed_blocks(values, self._beat_times_s(values)) + self._path.finish(0)
            values = np.concatenate([values[:0], *(block.values for block in blocks)])
        return self.pipeline.decide_whole(values)

    def _beat_times_s(self, intervals: Signal) -> Times:
        time_s = self._last_beat_s + beat_times_s(intervals, self._recipe)
        self._last_beat_s = float(time_s.max(initial=self._last_beat_s))
        return time_s

    def finish(self) -> list[Decision]:
        """End the signal, and return the decisions that were waiting for later samples."""
        return self.pipeline.feed(self._path.finish(0)) + self.pipeline.finish()

    def ended_bouts(self) -> list[Bout]:
        """Return the bouts that have ended since the last call. `finish` ends the last one."""
        return [bout for bout in self._bout_stage().take_ended() if bout.is_class]

    def current_bout(self) -> Bout | None:
        """Return the bout that is under way, if any, with its repetitions so far."""
        return self._bout_stage().current()

    def _bout_stage(self) -> BoutStage:
        if self._bouts is None:
            raise RecordingError("this stream makes no bouts: open it with bouts=True")
        return self._bouts

    def _timed_blocks(self, values: Signal, time_s: ArrayLike) -> list[Block]:
        times_s = np.array(time_s, np.float64, ndmin=1)
        if times_s.shape != (len(values),):
            raise RecordingError(f"{len(values)} samples came with {times_s.size} times")
        # The caller may use its array again, while the conditioner still holds these samples.
        blocks = self._path.push(0, Samples(times_s, values.copy()))
        missing_since_s = self._path.missing_since_s()
        if missing_since_s != self._missing_since_s:
            self._missing_since_s = missing_since_s
            news = describe_missing(missing_since_s) or "the signal is whole again"
            log.warning("%s: %s", self.name, news)
        return blocks

    def _untimed_blocks(self, values: Signal) -> list[Block]:
        if not len(values):
            return []
        blocks = []
        is_missing = np.asarray(~np.isfinite(values).all(axis=1))
        for run in equal_runs(is_missing):
            if is_missing[run.start]:
                self.report.gaps += not self._in_gap
                self.report.missing_s += (run.stop - run.start) / self._recipe.rate_hz
            else:
                blocks.append(
                    Block(0.0, self._untimed_samples + run.start, values[run], self._in_gap)
                )
            self._in_gap = bool(is_missing[run.start])
        self._untimed_samples += len(values)
        return blocks
