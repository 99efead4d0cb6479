"""A first recipe for what a survey found, as TOML that a person goes on to edit."""

import json
import re
from pathlib import PurePath
from typing import NamedTuple

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.files.matching import SENSOR_OF_QUANTITY, Match, Offer, match_channels
from wearlet_edge.files.table import Column
from wearlet_edge.names import INTERVAL_NAMES, canonical
from wearlet_edge.recipe import MIN_WINDOW_SAMPLES, Recipe
from wearlet_edge.studies.survey import Survey, SurveyedRecording

# The built-in recipes for movement have these.
MOTION_RATE_HZ, MOTION_WINDOW_S = 50.0, 2.56
WINDOW_SAMPLES = 256
SHORTEST_WINDOW_S = 0.25
HOPS_PER_WINDOW = 8
# A channel that is sampled this many times more slowly than the fastest would lower its rate.
SLOW_RATIO = 8
UNSTATED_UNIT = "count"
_MOTION_CHANNEL = re.compile(r"(acc|gyro)_[xyz]$")


class _Channel(NamedTuple):
    name: str
    unit: str | None
    rate_hz: float


def _plain(*words: str) -> str:
    return "_".join(filter(None, map(canonical, re.findall(r"[^\W_]+", " ".join(words)))))


def _names_for(offer: Offer, column: Column) -> list[str]:
    """Return the names that a column's channel might have, the most usual first."""
    heading = canonical(column.meaning or column.name)
    file_stem = PurePath(offer.source).name.partition(".")[0]
    by_unit = SENSOR_OF_QUANTITY.get(units.quantity(column.unit or "") or "")
    sensors = [by_unit] if by_unit else ["acc", "gyro", "mag"]
    axes = [f"{sensor}_{heading[-1]}" for sensor in sensors] if heading[-1:] in "xyz" else []
    usual = [*axes, _plain(column.meaning or column.name)]
    place = offer.prefix or file_stem
    placed = [_plain(place, name) for name in usual]
    names_a_place = offer.prefix and canonical(offer.prefix) not in SENSOR_OF_QUANTITY.values()
    return [*placed, *usual] if names_a_place else [*usual, *placed]


def _match(name: str, unit: str | None, offers: list[Offer]) -> Match | None:
    try:
        recipe = Recipe("first", 1, MIN_WINDOW_SAMPLES, 1, {name: unit or UNSTATED_UNIT})
        return match_channels(recipe, offers)[0]
    except (RecordingError, ValueError):
        return None


def _offers(recording: SurveyedRecording) -> list[Offer]:
    return [Offer(scan.table.name, scan.sensor, scan.columns) for scan in recording.scans]


def _channels(survey: Survey) -> list[_Channel]:
    """Name the first recording's columns so that they are found again, in it and in all others."""
    first, *others = survey.recordings
    offers, other_offers = _offers(first), [_offers(recording) for recording in others]
    channels = []
    for number, (offer, scan) in enumerate(zip(offers, first.scans, strict=True)):
        for index, column in enumerate(offer.columns):
            for name in _names_for(offer, column):
                match = _match(name, column.unit, offers)
                is_this_column = match and (match.offer, match.column) == (number, index)
                if is_this_column and all(_match(name, column.unit, own) for own in other_offers):
                    channels.append(_Channel(name, column.unit, scan.rate_hz))
                    break
    return channels


def _channel_line(channel: _Channel) -> str:
    key = channel.name if channel.name.isascii() else f'"{channel.name}"'
    line = f"{key} = {json.dumps(channel.unit or UNSTATED_UNIT, ensure_ascii=False)}"
    if not channel.unit:
        line += "  # The files state no unit. Put the right one here."
    return line


def _recipe_for_intervals(survey: Survey, name: str, channel: _Channel) -> str:
    lines = [
        "# A first recipe, for the intervals between heartbeats.",
        f"name = {json.dumps(name, ensure_ascii=False)}",
        'trigger = "intervals"\nrate_hz = 4\nwindow_s = 60\nhop_s = 15',
        f'output = "{"value" if survey.labels_are_values() else "class"}"',
        "",
        "[channels]",
        _channel_line(channel),
    ]
    return "\n".join(lines) + "\n"


def first_recipe(survey: Survey, name: str) -> str:
    """Return a recipe that reads the surveyed files. Motion sensors, if there are any, come first.

    Raises:
        RecordingError: The recordings share no channel, or their labels mark single heartbeats.
    """
    channels = _channels(survey)
    if not channels:
        raise RecordingError(f"the recordings of {survey.path} have no channel in common")
    labels = [recording.labels for recording in survey.recordings if recording.labels.labels]
    if labels and all((own.start_s == own.end_s).all() for own in labels):
        raise RecordingError("these labels mark single beats: start from the recipe 'heartbeats'")
    if len(channels) == 1 and canonical(channels[0].name) in INTERVAL_NAMES:
        return _recipe_for_intervals(survey, name, channels[0])
    # An app may export several forms of acceleration, of which one goes by the plain name.
    motion = sorted(own for own in channels if _MOTION_CHANNEL.fullmatch(own.name))
    motion = motion or sorted(own for own in channels if _MOTION_CHANNEL.search(own.name))
    fastest_hz = max(channel.rate_hz for channel in motion or channels)
    used = [own for own in motion or channels if own.rate_hz * SLOW_RATIO >= fastest_hz]
    rate_hz = float(f"{min(channel.rate_hz for channel in used):.3g}")
    if motion:
        rate_hz = min(rate_hz, MOTION_RATE_HZ)
    usual_s = MOTION_WINDOW_S if motion else max(WINDOW_SAMPLES / rate_hz, SHORTEST_WINDOW_S)
    hop_s = max(round(usual_s * rate_hz / HOPS_PER_WINDOW), 1) / rate_hz
    lines = [
        "# A first recipe. Make the window as long as it takes a person to tell the classes apart.",
        f"name = {json.dumps(name, ensure_ascii=False)}",
        f"rate_hz = {rate_hz:g}",
        f"window_s = {HOPS_PER_WINDOW * hop_s:.4g}",
        f"hop_s = {hop_s:.4g}",
        f'output = "{"value" if survey.labels_are_values() else "class"}"',
        "",
        "[channels]",
        *map(_channel_line, used),
        *(f"# {_channel_line(channel)}" for channel in channels if channel not in used),
    ]
    return "\n".join(lines) + "\n"
