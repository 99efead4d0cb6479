"""Rows of text as another program writes them: `-` for standard input, or a named pipe."""

import threading
import time
from collections.abc import Iterator

from wearlet_edge.files.recording import Recording
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.outages import UNIX_TIME_S
from wearlet_edge.signal.samples import Block
from wearlet_edge.sources.contract import LiveSource, SignalSource, SourceRequest
from wearlet_edge.sources.recorded import RecordedSource
from wearlet_edge.sources.streamed import StreamedSource

# A sender's clock that has fallen this far behind ours was reset, or runs slow.
LATE_S = 5.0


class PipedSource(StreamedSource):
    """Reads a pipe just as a file is read."""

    has_recording = True
    can_reopen = False
    settings = RecordedSource.settings

    def __init__(self, request: SourceRequest, recipe: Recipe) -> None:
        names = ["standard input" if text == "-" else text for _, text in request.locations]
        super().__init__(", ".join(names), recipe)
        self._request = request
        self._offset_s = 0.0

    @classmethod
    def open(cls, request: SourceRequest, recipe: Recipe) -> SignalSource:
        """The caller can wait for the rows itself, and so loses none however slow it is."""
        return RecordedSource.open(request, recipe)

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        return cls(request, recipe)

    @classmethod
    def recording(cls, request: SourceRequest, recipe: Recipe) -> Recording:
        return RecordedSource.recording(request, recipe)

    def read(self, stop: threading.Event, patient: bool) -> Iterator[Block]:
        recording = self.recording(self._request, self._recipe)
        recording.report = self.report
        yield from recording.blocks()

    def arrived(self, block: Block) -> None:
        """Put a clock that counts from the sender's start on the wall clock, if that is wanted."""
        if not self._request.on_wall_clock:
            return
        end_s = block.start_s(self._recipe.rate_hz) + len(block.values) / self._recipe.rate_hz
        if end_s > UNIX_TIME_S:
            self._offset_s = 0.0
        elif time.time() - self.shown_s(end_s) > LATE_S:
            self._offset_s = time.time() - end_s

    def shown_s(self, time_s: float) -> float:
        return time_s + self._offset_s
