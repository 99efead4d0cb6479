"""The wearer of `wearlet demo --page`, who plays back real recordings and follows the prompts."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from wearlet import demo_data
from wearlet_edge import units
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.bluetooth import Adapter
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.devices import DeviceMemory
from wearlet_edge.sensors.drivers.custom import CustomTwin
from wearlet_edge.sensors.link import Link
from wearlet_edge.sensors.simulation import SimulatedRadio
from wearlet_edge.sensors.status import SourceStatus
from wearlet_edge.signal.samples import Block, Signal
from wearlet_edge.sources import Named, Source
from wearlet_edge.sources.contract import LiveSource, SourceRequest
from wearlet_edge.sources.linked import LinkedSource
from wearlet_export.data.everyday import read_clips, resampled

# Without a prompt, the wearer changes exercise this often.
SET_S = 20.0
# The wearer reacts to a prompt within this time.
STEP_S = 0.2
EVERYDAY_S = 29.0
# What the wearer does for each new class, in turn.
IMPROVISED = ("clapping", "dribbling", "jogging", "catch", "typing")


def exercise_recordings() -> dict[str, Signal]:
    """Return what the wearer plays back for each exercise."""
    return {
        table.labels.labels[0]: table.values
        for wearer, table in demo_data.shoulder_tables()
        if wearer == demo_data.WEARER and table.name.startswith("left") and table.labels
    }


def _everyday_movements(rate_hz: float) -> dict[str, Signal]:
    to_recipe_units = np.repeat([1 / units.GRAVITY_M_S2, 1], 3).astype(np.float32)
    with np.load(demo_data.PAUSES) as file:
        activities = file["activity"].tolist()
    return {
        activity: resampled(clip, rate_hz, 0, round(EVERYDAY_S * rate_hz)) * to_recipe_units
        for activity, clip in zip(activities, read_clips(demo_data.PAUSES), strict=True)
    }


class _Performance(LinkedSource):
    """A simulated sensor on someone who can do each exercise. For a new class they improvise."""

    def __init__(self, recipe: Recipe, speed: float) -> None:
        exercises, everyday = exercise_recordings(), _everyday_movements(recipe.rate_hz)
        self._movements = exercises | everyday
        self._routine = list(exercises)
        self._unused = itertools.cycle(IMPROVISED)
        self._movement_for = {name: name for name in exercises}
        self._prompted: str | None = None
        self._acting = self._routine[0]
        config = SensorConfig()
        blocks = self._blocks(recipe.rate_hz)
        radio = SimulatedRadio(CustomTwin(recipe, config), blocks, speed, on_wall_clock=True)
        super().__init__(recipe, [Link("", "the simulated wearer", radio, config, recipe)])

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        return cls(recipe, request.speed)

    def prompt(self, label: str | None) -> None:
        if label and label not in self._movement_for:
            self._movement_for[label] = next(self._unused)
        self._prompted = self._movement_for[label] if label else None
        if self._prompted and self._prompted not in self._routine:
            self._routine.append(self._prompted)

    def status(self) -> SourceStatus:
        return super().status()._replace(acting=self._acting)

    def _blocks(self, rate_hz: float) -> Iterator[Block]:
        step = round(STEP_S * rate_hz)
        set_began = 0
        for first in itertools.count(0, step):
            if self._prompted:
                self._acting, set_began = self._prompted, first
            elif first - set_began >= SET_S * rate_hz:
                following = (self._routine.index(self._acting) + 1) % len(self._routine)
                self._acting, set_began = self._routine[following], first
            rows = np.arange(first, first + step)
            values = self._movements[self._acting].take(rows, axis=0, mode="wrap")
            yield Block(0.0, first, values, fresh=first == 0)


@dataclass(frozen=True)
class SimulatedWearer(Source):
    """A source for `serve`, for the shoulder recipe."""

    location: Named = "sim:the simulated wearer"

    def open_for_serving(
        self, recipe: Recipe, memory: DeviceMemory, adapter: Adapter
    ) -> LiveSource:
        return _Performance.open_live(self._request(), recipe)
