"""The contract of a source. `kinds.py` lists the implementations."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.devices import DeviceMemory
from wearlet_edge.sensors.status import SourceStatus
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Block, QualityReport
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.sources.sink import BlockSink, Sink

if TYPE_CHECKING:
    from wearlet_edge.sensors.bluetooth import Adapter
    from wearlet_edge.sources.threaded import ThreadedSource

FULL_SPEED = 1e6
NEEDS_RECORDING = "this needs a recording: make one with `wearlet record`"

T = TypeVar("T")
# Is given the subject, its new state and a detail, as a wearer's history stores them.
EventListener = Callable[[str, str, str], None]
# Is offered a live batch on the source's own thread, and returns whether it took it.
Interceptor = Callable[[Sequence[T]], bool]


class NamedSegments(NamedTuple):
    """One recording's signal. In a folder of takes, `file_name` may tell its class."""

    file_name: str
    segments: list[Segment]


@dataclass(frozen=True)
class SourceRequest:
    """What a source is opened from.

    Attributes:
        locations: For each file or sensor, the user's name for it (or "") and the text after the
            kind's prefix.
        options: How to read files.
        sensors: The settings of each sensor, by its name.
        speed: How much faster than real time a simulation plays.
        on_wall_clock: Whether a simulation's times begin at the present.
        memory: The devices that are the wearer's own, if the source is for a wearer.
        adapter: The host's Bluetooth adapter, where a process shares it among sources.
        has_page: Whether the wearer's page is being served.
        last_s: How much of a recording's end is needed of its segments.
    """

    locations: Sequence[tuple[str, str]]
    options: ReadOptions = field(default_factory=ReadOptions)
    sensors: Mapping[str, SensorConfig] = field(default_factory=dict)
    speed: float = 1.0
    on_wall_clock: bool = False
    memory: DeviceMemory | None = None
    adapter: "Adapter | None" = None
    has_page: bool = False
    last_s: float = math.inf


class SignalSource(ABC):
    """Gives conditioned blocks at a recipe's rate. It knows nothing of models.

    Attributes:
        is_live: Whether its signal comes in its own time, so that Ctrl-C is the ordinary end.
        has_recording: Whether its locations are files, whose whole signal and labels can be read.
        can_reopen: Whether it can be opened again, which a pipe cannot.
        settings: The names of the settings and reading options that it follows.
        playback_settings: Those that it follows too in `open_live`.
        name: What messages call it.
        report: What has been found in its signal.
    """

    is_live: ClassVar[bool]
    has_recording: ClassVar[bool] = False
    can_reopen: ClassVar[bool] = True
    settings: ClassVar[frozenset[str]] = frozenset()
    playback_settings: ClassVar[frozenset[str]] = frozenset()
    name: str
    report: QualityReport

    @classmethod
    @abstractmethod
    def open(cls, request: SourceRequest, recipe: Recipe) -> "SignalSource":
        """Prepare the source, without waiting for signal. Raises WearletError for a bad request."""

    @classmethod
    @abstractmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> "LiveSource":
        """As `open`, for those who need signal that comes in its own time."""

    @classmethod
    def open_recorded(cls, request: SourceRequest, recipe: Recipe) -> "SignalSource":
        """As `open`, for signal that ends and is not waited for. Raises RecordingError otherwise."""
        if not cls.has_recording:
            raise RecordingError(NEEDS_RECORDING)
        return cls.open(replace(request, speed=FULL_SPEED), recipe)

    @classmethod
    def for_serving(cls, request: SourceRequest) -> SourceRequest:
        """Return the request as `serve` makes it, whose history is on the wall clock."""
        return replace(request, on_wall_clock=True, has_page=True)

    @classmethod
    def recording(cls, request: SourceRequest, recipe: Recipe) -> Recording:
        """Open the files behind the source. Raises RecordingError unless it `has_recording`."""
        raise RecordingError(NEEDS_RECORDING)

    @classmethod
    def segments(
        cls, request: SourceRequest, recipe: Recipe, profile: SignalProfile | None
    ) -> list[Segment]:
        """Return the whole signal with its labels, and check its scale against `profile`."""
        return cls.recording(request, recipe).segments(profile, request.last_s)

    @classmethod
    def takes(
        cls, request: SourceRequest, recipe: Recipe, profile: SignalProfile | None, wearer: str
    ) -> list[NamedSegments]:
        """As `segments`, for each recording of a wearer; some kinds can hold several."""
        return [NamedSegments("", cls.segments(request, recipe, profile))]

    def shown_s(self, time_s: float) -> float:
        """Turn a time of its blocks into the time that users see."""
        return time_s

    @abstractmethod
    def process(
        self, sink: Sink[T], at_once: Interceptor[T] | None = None
    ) -> Iterator[Sequence[T]]:
        """Feed all of its signal to a sink, and give what that makes of it in batches."""


class LiveSource(SignalSource):
    """A source that runs on an event loop. A new one implements `open_live`, `run` and `status`."""

    is_live = True

    @classmethod
    def open(cls, request: SourceRequest, recipe: Recipe) -> SignalSource:
        return cls.open_live(request, recipe)

    @abstractmethod
    async def run(
        self, sink: Sink[object], *, patient: bool = False, on_event: EventListener | None = None
    ) -> None:
        """Feed a sink until cancelled, or until the signal ends.

        Raises WearletError if the signal does not suit or, unless `patient`, if none comes.
        """

    @abstractmethod
    def status(self) -> SourceStatus:
        """Return how things stand now."""

    def catch_up(self) -> None:
        """Feed the sink all that has arrived, and ask it afresh how much it is missing."""

    def prompt(self, label: str | None) -> None:
        """Hear which class the wearer is asked to do, if any. Only a simulated one needs telling."""

    def waited_s(self, sample_s: float) -> float:
        """Return how long ago, in real time, a sample of the latest blocks reached this machine."""
        return max(time.time() - self.shown_s(sample_s), 0.0)

    def process(
        self, sink: Sink[T], at_once: Interceptor[T] | None = None
    ) -> Iterator[Sequence[T]]:
        with self._threaded(sink, at_once) as threaded:
            yield from threaded

    def blocks(self) -> "ThreadedSource[Block]":
        """Return a context in which the signal itself can be iterated, in batches of blocks."""
        return self._threaded(BlockSink())

    def _threaded(
        self, sink: Sink[T], at_once: Interceptor[T] | None = None
    ) -> "ThreadedSource[T]":
        # It imports asyncio, which a command on a file should not have to wait for.
        from wearlet_edge.sources.threaded import ThreadedSource

        return ThreadedSource(self.name, self.run, sink, at_once)
