"""Signal that another program sends, read as a recording is but while it is being made."""

import asyncio
import contextlib
import logging
import threading
from abc import abstractmethod
from collections.abc import Iterator

from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.driver import LinkCounts
from wearlet_edge.sensors.status import LinkStatus, SourceStatus, State
from wearlet_edge.signal.outages import GapWatch
from wearlet_edge.signal.samples import Block, QualityReport
from wearlet_edge.sources.contract import EventListener, LiveSource
from wearlet_edge.sources.sink import Sink

# The sender counts as lost after this long without usable signal, or after so many samples' time.
SILENCE_S = 3.0
SILENT_SAMPLES = 10
# The reader waits while this many blocks do, and the sender's own buffer then fills.
MAX_WAITING_BLOCKS = 16

log = logging.getLogger("wearlet")


class StoppedError(Exception):
    """Ends a reader whose signal no one wants any more."""


class _ReadAhead:
    """Iterates over blocks on a thread, and hands them to the event loop that made it."""

    def __init__(self, blocks: Iterator[Block], stop: threading.Event) -> None:
        self._loop, self._stop = asyncio.get_running_loop(), stop
        # The reader's error, or None, comes after its last block.
        self._waiting: asyncio.Queue[Block | Exception | None] = asyncio.Queue()
        self._room = threading.Semaphore(MAX_WAITING_BLOCKS)
        # Nothing can interrupt the reading of a pipe, so the program must not wait for the thread.
        threading.Thread(
            target=self._read, args=[blocks], name="wearlet-reader", daemon=True
        ).start()

    def _read(self, blocks: Iterator[Block]) -> None:
        end: Exception | None = None
        try:
            for block in blocks:
                self._room.acquire()
                if self._stop.is_set():
                    return
                self._put(block)
        except Exception as error:  # it is raised again on the event loop
            end = error
        self._put(end)

    def _put(self, item: Block | Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._waiting.put_nowait, item)

    async def next(self) -> Block | None:
        """Return the next block, or None at the end."""
        item = await self._waiting.get()
        self._room.release()
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        """Let the thread end as soon as it can."""
        self._stop.set()
        self._room.release()


class StreamedSource(LiveSource):
    """Reads on a thread of its own, since that blocks. A new one implements `read`."""

    silence_cause = "nothing comes, or a channel has no values"

    def __init__(self, name: str, recipe: Recipe) -> None:
        self.name, self.report = name, QualityReport()
        self._recipe = recipe
        self._state: State = "connecting"
        self._detail = ""
        self._counts = LinkCounts()

    @abstractmethod
    def read(self, stop: threading.Event, patient: bool) -> Iterator[Block]:
        """Yield blocks as they come, until the signal ends or `stop` is set."""

    def arrived(self, block: Block) -> None:
        """Hear of a block just before the sink does."""

    def status(self) -> SourceStatus:
        return SourceStatus([LinkStatus("", self.name, self._state, self._detail, self._counts)])

    def _become(self, state: State, detail: str, on_event: EventListener | None) -> None:
        if (state, detail) == (self._state, self._detail):
            return
        self._state, self._detail = state, detail
        if state == "streaming":
            self._counts.connections += 1
        elif state == "lost":
            log.warning("%s: %s", self.name, detail)
        if on_event:
            on_event(self.name, state, detail)

    async def run(
        self, sink: Sink[object], *, patient: bool = False, on_event: EventListener | None = None
    ) -> None:
        gaps = GapWatch(self._recipe)
        silence_s = max(SILENCE_S, SILENT_SAMPLES / self._recipe.rate_hz)
        stop = threading.Event()
        with contextlib.closing(_ReadAhead(self.read(stop, patient), stop)) as blocks:
            while True:
                try:
                    async with asyncio.timeout(silence_s):
                        block = await blocks.next()
                except TimeoutError:
                    if self._state != "connecting":
                        self._become("lost", self.silence_cause, on_event)
                    continue
                if block is None:
                    self._become("ended", "", on_event)
                    return
                gaps.note([block])
                if gaps.broken_since_s() is None:
                    self._become("streaming", "", on_event)
                else:
                    self._become("lost", "too many samples are missing for a window", on_event)
                self._counts.packets += 1
                self._counts.samples += len(block.values)
                self.arrived(block)
                sink.feed([block])
                await asyncio.sleep(0)  # a fast sender must not hold up the other wearers
