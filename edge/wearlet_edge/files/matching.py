"""Find a recipe's channels among the columns of one or more tables or sensors."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.files.table import Column
from wearlet_edge.names import INTERVAL_NAMES, canonical
from wearlet_edge.recipe import Recipe

SENSOR_OF_QUANTITY = {units.ACCELERATION: "acc", units.ROTATION: "gyro", "magnetic field": "mag"}
# The words of "TotalAcceleration" or "polar_ACC".
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# A file with one of these words in its name holds no total acceleration, whatever its axes look like.
_OTHER_SENSORS = {"gyro", "mag", "gravity", "orientation", "compass", "linear", "rotation"}
# A message lists no more columns than this.
_LISTED_COLUMNS = 20


class Offer(NamedTuple):
    """The columns that one file or sensor offers.

    Attributes:
        source: The file's path or the sensor's name.
        prefix: The user's name for it, such as "wrist", or "".
        columns: Its columns in order.
    """

    source: str
    prefix: str
    columns: Sequence[Column]


class Match(NamedTuple):
    """Where a channel is found.

    Attributes:
        offer: The index of the offer.
        column: The index of the column within that offer.
        factor: What the column's values are multiplied by to be in the recipe's unit.
    """

    offer: int
    column: int
    factor: float


class _Candidate(NamedTuple):
    """A column that could be some channel. The lower its rank, the surer that is."""

    rank: int
    offer: int
    column: int


def match_channels(recipe: Recipe, offers: Sequence[Offer]) -> list[Match]:
    """Return a match for each of the recipe's channels, in the recipe's order.

    Raises:
        RecordingError: A channel is missing, could be either of two columns, or is in a unit
            that cannot be converted to the recipe's.
    """
    candidates = _candidates_by_name(offers)
    missing = [channel for channel in recipe.channels if canonical(channel) not in candidates]
    if missing:
        sources = ", ".join(offer.source for offer in offers)
        present = [column.name for offer in offers for column in offer.columns if column.name]
        raise RecordingError(
            f"{sources}: missing channel {', '.join(missing)}. "
            f"Found: {', '.join(present[:_LISTED_COLUMNS])}. "
            f"If it goes by another name, map it with --columns {missing[0]}=NAME"
        )
    matches = []
    for channel, unit in recipe.channels.items():
        best = _surest_candidate(channel, candidates[canonical(channel)], offers)
        offer = offers[best.offer]
        column = offer.columns[best.column]
        factor = units.factor(column.unit or unit, unit)
        if factor is None and recipe.normalise_s:
            factor = 1.0  # a normalised signal has no scale, so any unit will do
        if factor is None:
            raise RecordingError(
                f"{offer.source}: {column.name} is in '{column.unit}', which cannot be converted "
                f"to the recipe's '{unit}'. Convert it, or correct the stated unit"
            )
        matches.append(Match(best.offer, best.column, factor))
    return matches


def ecg_for_intervals(recipe: Recipe, offers: Sequence[Offer]) -> Match | None:
    """Return the ECG from which to take a recipe's beat intervals, if those are not on offer."""
    if not recipe.has_intervals:
        return None
    candidates, (channel,) = _candidates_by_name(offers), recipe.channels
    if canonical(channel) in candidates or "ecg" not in candidates:
        return None
    best = min(candidates["ecg"])  # any lead shows the beats
    return Match(best.offer, best.column, factor=1.0)


def _candidates_by_name(offers: Sequence[Offer]) -> dict[str, list[_Candidate]]:
    """Return, for each canonical channel name, the columns that could be that channel."""
    candidates = defaultdict(list)
    for offer_index, offer in enumerate(offers):
        for column_index, column in enumerate(offer.columns):
            for rank, names in enumerate(_possible_channels(offer, column)):
                for name in filter(None, names):
                    candidates[name].append(_Candidate(rank, offer_index, column_index))
    return dict(candidates)


def _possible_channels(offer: Offer, column: Column) -> list[set[str]]:
    """Return the canonical names of the channels that a column could be, the surest first."""
    if not column.name:
        return []
    name, meaning = canonical(column.name), canonical(column.meaning)
    sensor_by_unit = SENSOR_OF_QUANTITY.get(units.quantity(column.unit or "") or "", "")
    # A bare axis such as "X [mg]" shows its sensor by its unit.
    sensor = sensor_by_unit if len(name) == 1 else ""
    file_stem = PurePath(offer.source).name.partition(".")[0]
    stem_words = {canonical(word) for word in _WORD.findall(file_stem)}
    last_resorts = set()
    if sensor_by_unit and name.endswith(("x", "y", "z")):
        last_resorts.add(sensor_by_unit + name[-1])  # "AsX(°/s)"
    elif name in ("x", "y", "z") and not column.unit and not stem_words & _OTHER_SENSORS:
        last_resorts.add("acc" + name)  # the check of its scale then looks for gravity
    elif name in INTERVAL_NAMES:
        last_resorts = set(INTERVAL_NAMES)
    elif (meaning or name).startswith("exg"):  # an amplifier that may be wired for any of these
        number = (meaning or name).removeprefix("exg")
        last_resorts = {kind + end for kind in ("eeg", "ecg", "emg") for end in ("", number)}
    if offer.prefix:
        prefix = canonical(offer.prefix)
        return [
            {meaning},
            {prefix + name},
            {prefix + meaning, prefix + sensor + name},
            {name},
            {prefix + own for own in last_resorts},
            last_resorts,
        ]
    first_word = canonical(column.name.partition(" ")[0])
    return [
        {name},
        {meaning},
        {canonical(file_stem) + name},  # "x" in Accelerometer.csv
        {word + name for word in stem_words},  # "x" in walk_ACC.csv
        {sensor + name, canonical(file_stem) + sensor + name},  # "X [mg]" in wrist.csv
        {first_word},  # EDF's "ECG II"
        last_resorts,
    ]


def _surest_candidate(
    channel: str, candidates: list[_Candidate], offers: Sequence[Offer]
) -> _Candidate:
    def describe(candidate: _Candidate) -> str:
        offer = offers[candidate.offer]
        return f"'{offer.columns[candidate.column].name}' in {offer.source}"

    best, *others = sorted(candidates)
    if others and others[0].rank == best.rank:
        raise RecordingError(
            f"{channel} could be {describe(best)} or {describe(others[0])}. Keep or name only one"
        )
    return best
