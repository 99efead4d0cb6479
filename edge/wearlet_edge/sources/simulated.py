"""Recordings that are played through simulated sensors and bleak, as `sim:FILE`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.opening import RecordingFiles
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.text_input import is_pipe
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.drivers.registry import driver_named
from wearlet_edge.sensors.link import Link
from wearlet_edge.sensors.simulation import SimulatedRadio
from wearlet_edge.signal.labels import Intervals, Segment
from wearlet_edge.signal.samples import unbroken_runs
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.sources.contract import FULL_SPEED, LiveSource, SourceRequest
from wearlet_edge.sources.linked import LinkedSource, sensors_of
from wearlet_edge.sources.recorded import RecordedSource


class SimulatedSource(LinkedSource):
    """Each file is played by the twin of the driver that its settings name."""

    has_recording = True
    settings = RecordedSource.settings | RecordedSource.playback_settings

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        links, usual_driver = [], "heart-rate" if recipe.has_intervals else "custom"
        for name, path, config, own_recipe in sensors_of(request, recipe):
            if is_pipe(Path(path)):
                raise RecordingError("a pipe cannot be played as a sensor. Leave out sim:")
            recording = RecordingFiles([(name, Path(path))]).open(own_recipe, request.options)
            twin = driver_named(config.driver or usual_driver).twin_for(own_recipe, config)
            radio = SimulatedRadio(twin, recording.blocks(), request.speed, request.on_wall_clock)
            links.append(Link(name, f"sim:{path}", radio, config, own_recipe))
        return cls(recipe, links)

    @classmethod
    def recording(cls, request: SourceRequest, recipe: Recipe) -> Recording:
        return RecordedSource.recording(request, recipe)

    @classmethod
    def segments(
        cls, request: SourceRequest, recipe: Recipe, profile: SignalProfile | None
    ) -> list[Segment]:
        """Return what the sensors send, with the labels of the files that they play."""
        labels = _intervals_of(super().segments(request, recipe, profile), recipe.rate_hz)
        # No one watches this playback, so it need not take the recording's time.
        with cls.open_live(replace(request, speed=FULL_SPEED), recipe).blocks() as batches:
            blocks = [block for batch in batches for block in batch]
        return [labels.label(run, recipe.rate_hz) for run in unbroken_runs(blocks)]


def _intervals_of(segments: list[Segment], rate_hz: float) -> Intervals:
    """Each edge lies half a sample early, so that rounding moves no sample across it."""
    starts_s, ends_s, labels = [], [], []
    for segment in segments:
        for start, end, label in segment.runs():
            starts_s.append(segment.start_s + (start - 0.5) / rate_hz)
            ends_s.append(segment.start_s + (end - 0.5) / rate_hz)
            labels.append(label)
    return Intervals(np.array(starts_s), np.array(ends_s), labels)
