"""The motion of the phone that shows the wearer's page, as `phone`."""

import contextlib
import math
import queue
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from wearlet_edge.errors import SensorError
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import Piece, Table
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.driver import triad
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Block, Samples
from wearlet_edge.sources.contract import LiveSource, SourceRequest
from wearlet_edge.sources.streamed import SILENCE_S, StoppedError, StreamedSource

# A page posts about five times a second, so this is a minute's worth.
MAX_WAITING_BATCHES = 300
POLL_S = 0.5
# A page's clock stops while the phone sleeps. It is set afresh when it lags by this much.
LATE_S = 5.0
EARLY_S = 60.0
# Signal from two visits of the page is kept at least this far apart, so that no window spans both.
PAUSE_S = 1.0


class _MotionTable(Table):
    """What the page posts, in the units of the W3C's Device Orientation and Motion."""

    name = "the phone"
    clock = "the phone's"

    def __init__(self) -> None:
        self.columns = [*triad("acc", "m/s^2"), *triad("gyro", "deg/s")]
        self.batches: queue.Queue[Samples] = queue.Queue(MAX_WAITING_BATCHES)
        self.stop = threading.Event()

    def clock_of(self, column: int) -> object:
        return None

    def annotations(self) -> Intervals | None:
        return None

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        while not self.stop.is_set():
            with contextlib.suppress(queue.Empty):
                time_s, values = self.batches.get(timeout=POLL_S)
                yield Piece(Samples(time_s, values[:, list(columns)]))
        raise StoppedError


class PhoneSource(StreamedSource):
    """Takes the motion of one page at a time, and puts it on the gateway's clock."""

    silence_cause = "the page is closed, the screen is locked, or the network is gone"

    def __init__(self, recipe: Recipe) -> None:
        super().__init__("phone", recipe)
        self._table = _MotionTable()
        self._recording = Recording(recipe, [("", self._table)])
        self.report = self._recording.report
        self._sender = ""
        self._heard_at_s = self._latest_s = -math.inf
        self._offset_s = 0.0

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        if not request.has_page:
            raise SensorError("a phone sends through its page: use `wearlet serve` with --lan")
        return cls(recipe)

    def read(self, stop: threading.Event, patient: bool) -> Iterator[Block]:
        self._table.stop = stop
        return self._recording.blocks()

    def receive(self, sender: str, samples: Samples) -> None:
        """Take rows from a page, timed by its own clock. `sender` tells one page from another.

        Raises SensorError if another page is sending, or the times run far ahead of ours.
        """
        if sender != self._sender and time.monotonic() - self._heard_at_s < SILENCE_S:
            raise SensorError("another phone or tab is sending; close that first")
        first_s, last_s = float(samples.time_s.min()), float(samples.time_s.max())
        if sender != self._sender or time.time() - (last_s + self._offset_s) > LATE_S:
            self._offset_s = max(time.time() - last_s, self._latest_s + PAUSE_S - first_s)
        if last_s + self._offset_s > time.time() + EARLY_S:
            raise SensorError("the phone's samples come faster than time passes")
        self._sender, self._heard_at_s = sender, time.monotonic()
        self._latest_s = max(self._latest_s, last_s + self._offset_s)
        with contextlib.suppress(queue.Full), np.errstate(over="ignore"):
            values = samples.values.astype(np.float32)
            self._table.batches.put_nowait(Samples(samples.time_s + self._offset_s, values))
