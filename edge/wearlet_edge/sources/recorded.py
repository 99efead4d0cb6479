"""Signal that is all there already: files, or arrays in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.recording import Recording
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.sources.contract import (
    FULL_SPEED,
    Interceptor,
    LiveSource,
    NamedSegments,
    SignalSource,
    SourceRequest,
    T,
)
from wearlet_edge.sources.kinds import kind_of
from wearlet_edge.sources.sink import Sink
from wearlet_edge.studies.takes import open_takes


class RecordedSource(SignalSource):
    """Reads a recording in pieces, as fast as its sink takes them."""

    is_live = False
    has_recording = True
    settings = frozenset({"columns", "rate", "date-order", "labels"})
    playback_settings = frozenset({"sensor", "speed"})

    def __init__(self, recording: Recording) -> None:
        self.name, self.report = recording.name, recording.report
        self._recording = recording

    @classmethod
    def open(cls, request: SourceRequest, recipe: Recipe) -> SignalSource:
        return cls(cls.recording(request, recipe))

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        """Play the files through simulated sensors."""
        return kind_of(["sim:"]).open_live(request, recipe)

    @classmethod
    def for_serving(cls, request: SourceRequest) -> SourceRequest:
        """A file keeps its own times, and is not waited for."""
        if request.speed != 1:
            raise RecordingError("a file is served at once. For it to take its time, use sim:FILE")
        return replace(request, speed=FULL_SPEED)

    @classmethod
    def recording(cls, request: SourceRequest, recipe: Recipe) -> Recording:
        files = [(name, Path(text)) for name, text in request.locations]
        return RecordingFiles(files).open(recipe, request.options)

    @classmethod
    def takes(
        cls, request: SourceRequest, recipe: Recipe, profile: SignalProfile | None, wearer: str
    ) -> list[NamedSegments]:
        (sensor, location), *others = request.locations
        if sensor or others:
            return super().takes(request, recipe, profile, wearer)
        opened = open_takes(Path(location), recipe, request.options, wearer)
        return [
            NamedSegments(name, recording.segments(profile, request.last_s))
            for name, recording in opened
        ]

    def process(
        self, sink: Sink[T], at_once: Interceptor[T] | None = None
    ) -> Iterator[Sequence[T]]:
        for block in self._recording.blocks():
            yield sink.feed([block])
