"""The one way from conditioned signal to decisions."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.drift import DriftWatch
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.model.decider import Decider, NamedHead
from wearlet_edge.model.decisions import Decision, Decisions
from wearlet_edge.model.listening import EmbeddingQueue
from wearlet_edge.model.moments import MomentPicker
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Block, Origin, Signal, Times
from wearlet_edge.signal.scale import ScaleWatch
from wearlet_edge.signal.windows import WindowBatch, WindowCutter

# How far back a correction or an explanation can reach.
RECENT_S = 60.0
# A long signal is embedded in parts of this many windows, which stay in cache.
PART_WINDOWS = 2048
# From this many parts on, it pays to start a thread on every core.
PARALLEL_PARTS = 4

log = logging.getLogger("wearlet")


class RecentSignal:
    """The end of the signal since the last gap: RECENT_S, and at least what a decision rests on."""

    def __init__(self, runtime: Runtime, start_s: float) -> None:
        self._recipe = recipe = runtime.recipe
        reach = recipe.window + runtime.manifest.smoothing * recipe.hop
        self._wanted = max(round(RECENT_S * recipe.rate_hz), reach)
        self._start_s = start_s
        self._pieces: deque[Signal] = deque()
        self._kept = self._received = 0

    def add(self, values: Signal) -> None:
        """Take the next [time, channel]."""
        self._received += len(values)
        self._pieces.append(values[-self._wanted :].copy())
        self._kept += len(self._pieces[-1])
        while self._kept - len(self._pieces[0]) >= self._wanted:
            self._kept -= len(self._pieces.popleft())

    def segment(self) -> Segment:
        """Return the signal, beginning on a hop so that its windows are those that were decided."""
        empty = np.empty((0, len(self._recipe.channels)), np.float32)
        values = np.concatenate([empty, *self._pieces])[-self._wanted :]
        values = values[(len(values) - self._received) % self._recipe.hop :]
        first = self._received - len(values)
        return Segment.unlabelled(self._start_s + first / self._recipe.rate_hz, values)


class _Held(NamedTuple):
    """Decisions that are not given out yet, with their times at the source and their signal."""

    decisions: Decisions
    source_s: Times
    signal: Signal


class Pipeline:
    """Joins a windower, an encoder and a head for each output, for one stream of signal.

    The size of the blocks never changes a decision. While the opening signal looks as if it were in
    another unit, its decisions are held back, until it has proved right or is refused.

    Args:
        runtime: The model.
        outputs: The head for each of the runtime's outputs.
        origin: Where the signal comes from.
        on_drift: Is called when most decisions have been unsure for a while.
        heard: Is given the embeddings, for learning on.
        bouts: Is given the decisions, and makes bouts of them.
        moments: Is given the first output's decisions, to pick some for explaining.

    Attributes:
        decided: How many decisions it has given.
        faults: The channels that are flat or saturated in the latest windows, each with its fault.
    """

    def __init__(
        self,
        runtime: Runtime,
        outputs: Sequence[NamedHead],
        origin: Origin,
        on_drift: Callable[[], None] | None = None,
        heard: EmbeddingQueue | None = None,
        bouts: BoutStage | None = None,
        moments: MomentPicker | None = None,
    ) -> None:
        self._bouts, self._moments = bouts, moments
        self.decided = 0
        self.faults: dict[str, str] = {}
        self._heard = heard
        self._runtime, self._origin = runtime, origin
        self._follower = runtime.encoder.follower()
        self._decider = Decider.of(runtime.manifest, outputs)
        self._scale = ScaleWatch(runtime.recipe, origin.name, runtime.manifest.profile)
        self._held: list[_Held] = []
        self._cutter: WindowCutter | None = None
        self._recent = RecentSignal(runtime, 0.0)
        self._on_drift = on_drift
        self._drift = DriftWatch(runtime.recipe.hop_s)

    @property
    def outputs(self) -> Sequence[NamedHead]:
        """The heads in use."""
        return self._decider.outputs

    @property
    def has_drifted(self) -> bool:
        """Whether most decisions have been unsure of late. It is followed only for `on_drift`."""
        return self._drift.drifted

    def use(self, outputs: Sequence[NamedHead], on_drift: Callable[[], None] | None = None) -> None:
        """Decide with other heads from the next window on, and judge drift afresh."""
        self._decider.use(outputs)
        self._on_drift = on_drift
        self._drift = DriftWatch(self._runtime.recipe.hop_s)

    def refine(self, outputs: Sequence[NamedHead]) -> None:
        """Decide with heads that have learnt on, and keep what is known of drift."""
        self._decider.use(outputs)

    def feed(self, blocks: Sequence[Block]) -> list[Decision]:
        """Take the next blocks, and return the decisions that are now due.

        Raises RecordingError if the signal's scale does not suit the model.
        """
        for block in blocks:
            self._take(block)
        return self._release()

    def finish(self) -> list[Decision]:
        """End the signal, and return the decisions that were waiting for later samples.

        Raises RecordingError if the signal's scale does not suit the model.
        """
        self._end_run()
        self._scale.finish()
        decisions = self._release()
        if self._bouts:
            self._bouts.finish()
        return decisions

    def decide_whole(self, values: Signal) -> Decisions:
        """As `feed` and `finish` for one unbroken signal from time 0, but give arrays."""
        self._take(Block(0.0, 0, values, fresh=True))
        self._end_run()
        self._scale.finish()
        no_embeddings = np.empty((0, self._runtime.encoder.shape.size), np.float32)
        none = self._decider.decide(np.empty(0), no_embeddings, np.empty(0, bool))
        return Decisions.joined([none, *(held.decisions for held in self._held)])

    def missing_s(self) -> float:
        """Return about how much more signal the next decision needs."""
        return self._cutter.missing_s() if self._cutter else self._runtime.recipe.hop_s

    def recent(self) -> Segment:
        """Return up to RECENT_S of signal since the last gap, on the source's own clock."""
        return self._recent.segment()

    def recent_between(self, start_s: float, end_s: float) -> Signal:
        """Return what the recent signal has between two times that users see."""
        recent, rate_hz = self.recent(), self._runtime.recipe.rate_hz
        first_s = self._origin.shown_s(recent.start_s)
        start, end = (max(round((own - first_s) * rate_hz), 0) for own in (start_s, end_s))
        return recent.values[start:end].copy()

    def last(self, seconds: float) -> Signal:
        """Return the end of the recent signal as [time, channel]."""
        samples = max(round(seconds * self._runtime.recipe.rate_hz), 1)
        return self._recent.segment().values[-samples:]

    def _take(self, block: Block) -> None:
        runtime = self._runtime
        if block.fresh or self._cutter is None:
            self._end_run()
            start_s = block.start_s(runtime.recipe.rate_hz)
            self._cutter = runtime.windower.cutter(start_s, runtime.spread)
            self._recent = RecentSignal(runtime, start_s)
        if runtime.windower.checks_scale:
            self._scale.push(block.values, after_gap=block.fresh)
        self._recent.add(block.values)
        self._decide(self._cutter.push(block.values))

    def _end_run(self) -> None:
        if self._cutter:
            self._decide(self._cutter.finish())
        self._cutter = None
        self._follower.restart()
        self._decider.restart()
        if self._heard:
            self._heard.add_gap()
        if self._moments:
            self._moments.add_gap()

    def _decide(self, batch: WindowBatch | None) -> None:
        if batch is None:
            return
        self._report_faults(batch)
        time_s = batch.time_s + self._origin.shown_s(0.0)
        for part, signal, embeddings in self._embed(batch):
            bad = batch.faults.bad[part]
            decisions = self._decider.decide(time_s[part], embeddings, bad)
            self._held.append(_Held(decisions, batch.time_s[part], signal))
            if self._heard:
                self._heard.add(embeddings, bad)
            if self._moments:
                self._moments.add(decisions, signal, embeddings)

    def _embed(self, batch: WindowBatch) -> Iterator[tuple[slice, Signal, Signal]]:
        """Give the batch's windows in one or more parts, each with its signal and [window, size]."""
        count = len(batch.time_s)
        if count < PARALLEL_PARTS * PART_WINDOWS:
            yield slice(count), batch.signal, self._follower.embed(batch.signal)
            return
        from concurrent.futures import ThreadPoolExecutor

        from threadpoolctl import threadpool_limits

        step, window = self._runtime.windower.step, self._runtime.windower.length
        parts = [slice(first, first + PART_WINDOWS) for first in range(0, count, PART_WINDOWS)]
        signals = [
            batch.signal[part.start * step : (part.stop - 1) * step + window] for part in parts
        ]
        self._follower.restart()
        # BLAS's own threads would spin on the cores that ours need.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as pool:
            embedded = pool.map(self._runtime.encoder.embed, signals)
            yield from zip(parts, signals, embedded, strict=True)

    def _report_faults(self, batch: WindowBatch) -> None:
        reported = self._origin.report.faulty_channels
        self.faults = {}
        for channel, fault in batch.faults.channels.items():
            name = list(self._runtime.recipe.channels)[channel]
            self.faults[name] = fault
            if name not in reported:
                reported[name] = fault
                log.warning("%s: %s is %s. Check the sensor", self._origin.name, name, fault)

    def _release(self) -> list[Decision]:
        if self._scale.is_doubtful:
            return []
        decisions: list[Decision] = []
        for held in self._held:
            own = list(held.decisions)
            decisions += own
            if self._bouts:
                offset_s = self._origin.shown_s(0.0)
                self._bouts.push(own, held.source_s.tolist(), held.signal, offset_s)
        self._held = []
        self.decided += len(decisions)
        if self._on_drift:
            for decision in decisions:
                if decision.status != "bad_signal" and self._drift.update(decision.status != "ok"):
                    self._on_drift()
        return decisions


class BoutSink(NamedTuple):
    """Gives a source's caller the bouts of a pipeline's stage, in place of its decisions."""

    pipeline: Pipeline
    stage: BoutStage

    def feed(self, blocks: Sequence[Block]) -> list[Bout]:
        """Take the next blocks, and return the bouts of a class that have ended."""
        self.pipeline.feed(blocks)
        return [bout for bout in self.stage.take_ended() if bout.is_class]

    def missing_s(self) -> float:
        """Return about how much more signal the next decision needs."""
        return self.pipeline.missing_s()
