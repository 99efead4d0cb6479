"""Streams of the Lab Streaming Layer, as `lsl:NAME`."""

import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from wearlet_edge.errors import SensorError, WearletError, import_extra
from wearlet_edge.files.opening import refuse_idle_mapping
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.row_clocks import JitterFilter
from wearlet_edge.files.table import Column, Piece, ReadOptions, Table, rename_columns
from wearlet_edge.names import split_unit
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Intervals
from wearlet_edge.signal.samples import Block, Samples
from wearlet_edge.sources.contract import LiveSource, SourceRequest
from wearlet_edge.sources.streamed import StoppedError, StreamedSource

# One search lasts long enough for a second stream of the same name to answer too.
SEARCH_S = 1.0
SEARCHES = 10
ANSWER_TIMEOUT_S = 5.0
# Samples are fetched this many times in a hop, and at least once in the longest pull.
PULLS_PER_HOP = 4
LONGEST_PULL_S = 0.1
MAX_PULLED_SAMPLES = 4096
_LISTED_STREAMS = 10


def import_pylsl() -> Any:
    """Return the library. Raises WearletError, saying what to install."""
    try:
        return import_extra("pylsl", "lsl")
    except RuntimeError as error:
        raise WearletError(
            "pylsl has no liblsl for this processor. Install liblsl from "
            "https://github.com/sccn/liblsl, and set PYLSL_LIB to its file"
        ) from error


def wall_clock_offset_s() -> float:
    """Return what turns a time of the Lab Streaming Layer's clock into Unix time."""
    return time.time() - float(import_pylsl().local_clock())


class _StreamTable(Table):
    """A stream as a `Table` without end. If its sender goes, it waits for one of the same name."""

    clock = "the sender's"

    def __init__(
        self, stream: str, options: ReadOptions, pull_s: float, stop: threading.Event, patient: bool
    ) -> None:
        self.name = f"lsl:{stream}"
        self._stream, self._pull_s, self._stop = stream, pull_s, stop
        self._pylsl = import_pylsl()
        self._inlet, self._sent_columns = self._connect(patient)
        if not options.columns and not any(column.name for column in self._sent_columns):
            raise SensorError(
                f"{self.name} does not name its {len(self._sent_columns)} channels. Name them in "
                "order, as in --columns 'acc_x (g),acc_y (g),acc_z (g)'"
            )
        self.columns = rename_columns(self._sent_columns, options, self.name)

    def _find(self, patient: bool) -> Any:
        searches = 0
        while not self._stop.is_set():
            streams = self._pylsl.resolve_streams(SEARCH_S)
            named = [stream for stream in streams if stream.name() == self._stream]
            if len(named) > 1:
                raise SensorError(f"{len(named)} streams are called {self._stream}. Rename one")
            if named:
                return named[0]
            searches += 1
            if searches >= SEARCHES and not patient:
                others = sorted(stream.name() for stream in streams)[:_LISTED_STREAMS]
                raise SensorError(f"{self.name} was not found. Seen: {', '.join(others) or 'none'}")
        raise StoppedError

    def _connect(self, patient: bool) -> tuple[Any, list[Column]]:
        pylsl = self._pylsl
        stream = self._find(patient)
        if stream.channel_format() == pylsl.cf_string:
            raise SensorError(f"{self.name} carries text, not signal")
        # The library's own removal of jitter would spread a gap over the samples around it.
        inlet = pylsl.StreamInlet(stream, recover=False, processing_flags=pylsl.proc_clocksync)
        rate_hz = stream.nominal_srate()
        self._jitter_filter = JitterFilter(rate_hz) if rate_hz else None
        try:
            channel = inlet.info(ANSWER_TIMEOUT_S).desc().child("channels").child("channel")
            columns = []
            for _ in range(stream.channel_count()):
                name, unit = split_unit(channel.child_value("label"))
                columns.append(Column(name, channel.child_value("unit") or unit))
                channel = channel.next_sibling()
            inlet.open_stream(ANSWER_TIMEOUT_S)
        except RuntimeError as error:  # all of pylsl's errors are of this kind
            raise SensorError(f"{self.name} does not answer: {error}") from error
        return inlet, columns

    def clock_of(self, column: int) -> object:
        return None

    def annotations(self) -> Intervals | None:
        return None

    def read(self, columns: Sequence[int], with_labels: bool) -> Iterator[Piece]:
        while not self._stop.is_set():
            try:
                values, time_s = self._inlet.pull_chunk(
                    self._pull_s, MAX_PULLED_SAMPLES, as_numpy=True
                )
            except RuntimeError:
                self._inlet, sent_columns = self._connect(patient=True)
                if sent_columns != self._sent_columns:
                    raise SensorError(f"{self.name} has come back with other channels") from None
                continue
            if self._jitter_filter:
                time_s = self._jitter_filter.smoothed(time_s)
            if len(time_s):
                yield Piece(Samples(time_s, values[:, list(columns)].astype(np.float32)))
        raise StoppedError


class LslSource(StreamedSource):
    """Several streams are joined on the clock that the library keeps in step."""

    settings = frozenset({"columns"})

    def __init__(self, request: SourceRequest, recipe: Recipe) -> None:
        super().__init__(", ".join(f"lsl:{stream}" for _, stream in request.locations), recipe)
        self._request = request
        import_pylsl()
        if not all(stream.strip() for _, stream in request.locations):
            raise SensorError("a stream needs its name after the colon")

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        return cls(request, recipe)

    def shown_s(self, time_s: float) -> float:
        return time_s + wall_clock_offset_s()

    def read(self, stop: threading.Event, patient: bool) -> Iterator[Block]:
        options = self._request.options
        pull_s = min(self._recipe.hop_s / PULLS_PER_HOP, LONGEST_PULL_S)
        tables = [
            (name, _StreamTable(stream, options, pull_s, stop, patient))
            for name, stream in self._request.locations
        ]
        recording = Recording(self._recipe, tables)
        refuse_idle_mapping(options, [table for _, table in tables])
        recording.report = self.report
        yield from recording.blocks()
