"""What a user names as a source: arrays, files, pipes, `ble:NAME`, `lsl:NAME` or `sim:FILE`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from wearlet_edge.errors import RecordingError, SensorError
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ArrayTable, Column, ReadOptions
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.devices import DeviceMemory
from wearlet_edge.settings import read_settings
from wearlet_edge.signal.beat_intervals import beat_times_s
from wearlet_edge.signal.labels import Intervals, Segment
from wearlet_edge.signal.path import as_signal
from wearlet_edge.signal.samples import Times
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.sources.contract import LiveSource, NamedSegments, SignalSource, SourceRequest
from wearlet_edge.sources.kinds import SOURCE_KINDS, kind_of, split_prefix
from wearlet_edge.sources.recorded import RecordedSource

if TYPE_CHECKING:
    from wearlet_edge.sensors.bluetooth import Adapter

# One text or path; several, each optionally as `name=text`; or several by their names.
Named = str | Path | Sequence[str | Path] | Mapping[str, str | Path]


@dataclass(frozen=True)
class Arrays:
    """Signal in memory, wherever a file would do.

    Attributes:
        values: [time, channel], in the recipe's order and units. NaN is a missing value.
        time_s: Each sample's time in seconds. Without it, they are at the recipe's rate, and beat
            intervals follow on from each other.
        labels: One label for all samples, or one for each. For several outputs, a mapping gives
            those by the output's name.
    """

    values: ArrayLike
    time_s: ArrayLike | None = None
    labels: ArrayLike | Mapping[str, ArrayLike] | None = None

    def recording(self, recipe: Recipe) -> Recording:
        """Open the arrays as a file would be opened. Raises RecordingError for a wrong shape."""
        values = as_signal(self.values, recipe)
        if self.time_s is None and recipe.has_intervals:
            time_s = beat_times_s(values, recipe)
        elif self.time_s is None:
            time_s = np.arange(len(values)) / recipe.rate_hz
        else:
            time_s = np.asarray(self.time_s, np.float64)
        if time_s.shape != (len(values),):
            raise RecordingError(f"{len(values)} samples need as many times and labels")
        columns = [Column(name, unit) for name, unit in recipe.channels.items()]
        table = ArrayTable("the samples", columns, time_s, values, self._intervals(recipe, time_s))
        return Recording(recipe, [("", table)])

    def _intervals(self, recipe: Recipe, time_s: Times) -> Intervals | None:
        given = (
            self.labels.get(recipe.label_column)
            if isinstance(self.labels, Mapping)
            else self.labels
        )
        if given is None:
            return None
        labels = np.asarray(given, object)
        if labels.shape not in ((), time_s.shape):
            raise RecordingError(f"{len(time_s)} samples need as many times and labels")
        texts = np.where(np.equal(labels, None), "", labels)  # type: ignore[call-overload]
        return Intervals.from_rows(time_s, np.broadcast_to(texts, len(time_s)))

    def open(self, recipe: Recipe, memory: DeviceMemory | None = None) -> SignalSource:
        """Prepare the arrays as a source."""
        return RecordedSource(self.recording(recipe))

    open_recorded = open

    def segments(self, recipe: Recipe, profile: SignalProfile | None = None) -> list[Segment]:
        """Return the whole signal with its labels, and check its scale against `profile`."""
        return self.recording(recipe).segments(profile)

    def takes(
        self, recipe: Recipe, profile: SignalProfile | None, wearer: str, last_s: float = math.inf
    ) -> list[NamedSegments]:
        """Return the arrays as the only recording of a wearer."""
        return [NamedSegments("", self.recording(recipe).segments(profile, last_s))]


def _name_pairs(named: Named) -> list[tuple[str, str]]:
    """Split each `wrist=ble:A` into its name and the rest. A file that exists keeps its `=`."""
    if isinstance(named, Mapping):
        return [(name, str(text)) for name, text in named.items()]
    pairs = []
    for text in map(str, [named] if isinstance(named, str | Path) else named):
        match = re.fullmatch(r"([\w-]+)=(.+)", text)
        if match and not Path(text).exists():
            pairs.append((match[1], match[2]))
        else:
            pairs.append(("", text))
    return pairs


@dataclass(frozen=True)
class Source:
    """One or more files or sensors of one kind, with how to read them.

    Attributes:
        location: A file, a folder, `-` for standard input, `ble:NAME_OR_ADDRESS`, `lsl:NAME` or
            `sim:FILE`. Several are a list of `name=location`, or a mapping.
        options: How to read files that do not describe themselves.
        sensor: The file with a sensor's settings; several are named as in `location`.
        speed: How much faster than real time a simulation plays.
        on_wall_clock: Whether a simulation's times begin at the present.

    Raises:
        WearletError: The locations are of several kinds, or the speed is not above zero. Opening
            raises it too for a setting that this kind of source would not follow.
    """

    location: Named
    options: ReadOptions = field(default_factory=ReadOptions)
    sensor: Named | SensorConfig | Mapping[str, SensorConfig] = ()
    speed: float = 1.0
    on_wall_clock: bool = False

    def __post_init__(self) -> None:
        if len(self._prefixes()) != 1:
            kinds = " or ".join(prefix for prefix in SOURCE_KINDS if prefix)
            raise RecordingError(f"give one or more sources of one kind: files, {kinds}")
        if not self.speed > 0:
            raise SensorError(f"the speed must be above zero, not {self.speed}")
        names = {name for name, _ in _name_pairs(self.location)}
        if unknown := sorted(self._sensors_by_name().keys() - {"", *names}):
            raise SensorError(f"there are settings for '{unknown[0]}', but no source of that name")

    def _settings_given(self) -> set[str]:
        given = {
            "columns": self.options.columns,
            "rate": self.options.rate_hz,
            "date-order": self.options.date_order,
            "labels": self.options.labels,
            "sensor": any(own != SensorConfig() for own in self._sensors_by_name().values()),
            "speed": self.speed != 1,
        }
        return {name for name, value in given.items() if value}

    def _locations(self) -> list[str]:
        return [text for _, text in _name_pairs(self.location)]

    def _prefixes(self) -> set[str]:
        return {split_prefix(text)[0] for text in self._locations()}

    @property
    def kind(self) -> type[SignalSource]:
        """The implementation, which says whether it `is_live` and whether it `has_recording`."""
        return kind_of(self._locations())

    def open(self, recipe: Recipe, memory: DeviceMemory | None = None) -> SignalSource:
        """Prepare the source. With a wearer's `memory`, it keeps to that wearer's own devices."""
        return self.kind.open(self._request(memory), recipe)

    def open_live(self, recipe: Recipe, memory: DeviceMemory | None = None) -> LiveSource:
        """As `open`, but files are played through simulated sensors."""
        return self.kind.open_live(self._request(memory, is_played=True), recipe)

    def open_recorded(self, recipe: Recipe) -> SignalSource:
        """As `open`, but it must have a recording, which then comes as fast as it is taken."""
        return self.kind.open_recorded(self._request(), recipe)

    def open_for_serving(
        self, recipe: Recipe, memory: DeviceMemory, adapter: "Adapter"
    ) -> LiveSource:
        """As `open_live`, for a gateway whose wearers share an adapter."""
        request = self._request(memory, adapter, is_played=True)
        return self.kind.open_live(self.kind.for_serving(request), recipe)

    def recording(self, recipe: Recipe) -> Recording:
        """Open the files, or those that a simulation would play. Raises RecordingError."""
        return self.kind.recording(self._request(), recipe)

    def segments(self, recipe: Recipe, profile: SignalProfile | None = None) -> list[Segment]:
        """Return the whole signal with its labels, and check its scale against `profile`."""
        return self.kind.segments(self._request(), recipe, profile)

    def takes(
        self, recipe: Recipe, profile: SignalProfile | None, wearer: str, last_s: float = math.inf
    ) -> list[NamedSegments]:
        """As `segments`, for each take in a folder, or each of a wearer's recordings in a study.

        Of each, only the last `last_s` seconds are sure to be there.
        """
        return self.kind.takes(replace(self._request(), last_s=last_s), recipe, profile, wearer)

    def _request(
        self,
        memory: DeviceMemory | None = None,
        adapter: "Adapter | None" = None,
        *,
        is_played: bool = False,
    ) -> SourceRequest:
        followed = self.kind.settings | (self.kind.playback_settings if is_played else set())
        if idle := sorted(self._settings_given() - followed):
            raise RecordingError(f"--{idle[0]} has no effect on {self._locations()[0]}")
        locations = [(name, split_prefix(text)[1]) for name, text in _name_pairs(self.location)]
        sensors = {name: self._sensor_config(name) for name, _ in locations}
        return SourceRequest(
            locations, self.options, sensors, self.speed, self.on_wall_clock, memory, adapter
        )

    def _sensors_by_name(self) -> Mapping[str, SensorConfig | str | Path]:
        if isinstance(self.sensor, SensorConfig):
            return {"": self.sensor}
        return self.sensor if isinstance(self.sensor, Mapping) else dict(_name_pairs(self.sensor))

    def _sensor_config(self, name: str) -> SensorConfig:
        by_name = self._sensors_by_name()
        given = by_name.get(name) or by_name.get("") or SensorConfig()
        return (
            given if isinstance(given, SensorConfig) else read_settings(Path(given), SensorConfig)
        )
