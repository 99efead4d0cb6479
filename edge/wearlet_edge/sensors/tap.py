"""Live sensors for callers that are not asynchronous."""

import asyncio
import contextlib
import logging
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Self, TypeVar

import numpy as np

from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.live import LiveSource
from wearlet_edge.signal.labels import Intervals, Segment
from wearlet_edge.signal.samples import Block, unbroken_runs

# Over an hour of batches. A caller that falls further behind loses the oldest.
MAX_WAITING_BATCHES = 20_000

BLOCK_S = 0.2

T = TypeVar("T")

log = logging.getLogger("wearlet")


class Tap(Generic[T]):
    """Runs a live source on a thread of its own, and gives what `process` makes of its blocks."""

    def __init__(
        self,
        source: LiveSource,
        process: Callable[[list[Block]], Sequence[T]],
        missing_s: Callable[[], float],
        at_once: Callable[[Sequence[T]], bool] | None = None,
    ) -> None:
        self.source = source
        self.missing_s = missing_s
        self._process, self._at_once = process, at_once
        self._queued = self._finished = 0
        self._batches: queue.SimpleQueue[Sequence[T] | Exception | None] = queue.SimpleQueue()
        self._overflowed = False
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._task = self._loop.create_task(source.run(self))
        self._thread = threading.Thread(target=self._run, name="wearlet-sensors", daemon=True)

    def feed(self, blocks: list[Block]) -> None:
        """Take blocks from the source, on its thread."""
        if batch := self._process(blocks):
            # Nothing may overtake a batch that the reader has yet to finish.
            if self._at_once and self._queued == self._finished and self._at_once(batch):
                return
            self._queued += 1
            if self._batches.qsize() >= MAX_WAITING_BATCHES:
                if not self._overflowed:
                    log.warning(
                        "%s: the reader is far behind; dropping the oldest", self.source.name
                    )
                self._overflowed = True
                self._batches.get()
                self._queued -= 1
            self._batches.put(batch)

    def _run(self) -> None:
        try:
            with self._runner, contextlib.suppress(asyncio.CancelledError):
                self._loop.run_until_complete(self._task)
            self._batches.put(None)
        except Exception as error:
            self._batches.put(error)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(RuntimeError):  # the source has ended by itself
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def waiting(self) -> int:
        """Return how many batches can be had at once."""
        return self._batches.qsize()

    def __iter__(self) -> Iterator[Sequence[T]]:
        while (batch := self._batches.get()) is not None:
            if isinstance(batch, Exception):
                raise batch
            yield batch
            self._finished += 1
        self._batches.put(None)


def block_tap(source: LiveSource) -> Tap[Block]:
    """Return a tap that gives the signal itself, several times a second."""
    return Tap(source, list, lambda: BLOCK_S)


def received_segments(
    source: LiveSource, recipe: Recipe, played: Sequence[Segment]
) -> list[Segment]:
    """Receive a simulation to its end, and label what came from the segments that it played."""
    runs = [
        (segment.start_s + start / recipe.rate_hz, segment.start_s + end / recipe.rate_hz, label)
        for segment in played
        for start, end, label in segment.runs()
    ]
    half_s = 0.5 / recipe.rate_hz
    start_s, end_s = (np.array([run[edge] for run in runs]) - half_s for edge in (0, 1))
    labels = Intervals(start_s, end_s, [run[2] for run in runs])
    with block_tap(source) as tap:
        blocks = [block for batch in tap for block in batch]
    return [labels.label(run, recipe.rate_hz) for run in unbroken_runs(blocks)]
