"""Find a recipe's channels among the columns of one or more tables or sensors."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.files.table import Column
from wearlet_edge.names import canonical
from wearlet_edge.recipe import Recipe

_SENSOR_OF = {units.ACCELERATION: "acc", units.ROTATION: "gyro", "magnetic field": "mag"}
_LISTED_COLUMNS = 20


class Offer(NamedTuple):
    """The columns of one source. `prefix` is the name that the user gave it, if any."""

    source: str
    prefix: str
    columns: Sequence[Column]


class Match(NamedTuple):
    """Where a channel is, and what turns its values into the recipe's unit."""

    offer: int
    column: int
    factor: float


def _spellings(offer: Offer, column: Column) -> list[set[str]]:
    """Return the channel names that a column answers to, the surest first."""
    name = canonical(column.name)
    sensor = _SENSOR_OF.get(units.quantity(column.unit or "") or "", "") if len(name) == 1 else ""
    first_word = canonical(column.name.partition(" ")[0])  # EDF's "ECG II"
    if offer.prefix:
        prefix = canonical(offer.prefix)
        return [{prefix + name}, {prefix + sensor + name}, {name}]
    stem = PurePath(offer.source).name.partition(".")[0]
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", stem)
    return [
        {name},
        {canonical(stem) + name},
        {canonical(word) + name for word in words},
        {sensor + name, canonical(stem) + sensor + name},
        {first_word},
    ]


def match_channels(recipe: Recipe, offers: Sequence[Offer]) -> list[Match]:
    """Return a match per channel, or say which channels are missing, doubled or in a wrong unit."""
    answers: dict[str, list[tuple[int, int, int]]] = {}
    for number, offer in enumerate(offers):
        for index, column in enumerate(offer.columns):
            for rank, names in enumerate(_spellings(offer, column) if column.name else []):
                for name in names:
                    answers.setdefault(name, []).append((rank, number, index))
    if missing := [name for name in recipe.channels if canonical(name) not in answers]:
        present = [column.name for offer in offers for column in offer.columns if column.name]
        raise RecordingError(
            f"{', '.join(offer.source for offer in offers)}: missing channel {', '.join(missing)}. "
            f"Found: {', '.join(present[:_LISTED_COLUMNS])}. "
            f"If it goes by another name, map it with --columns {missing[0]}=NAME"
        )
    matches = []
    for name, unit in recipe.channels.items():
        (rank, number, index), *others = sorted(answers[canonical(name)])
        offer, column = offers[number], offers[number].columns[index]
        if others and others[0][0] == rank:
            twin = offers[others[0][1]]
            raise RecordingError(
                f"{name} could be '{column.name}' in {offer.source} or "
                f"'{twin.columns[others[0][2]].name}' in {twin.source}. Keep or name only one"
            )
        # A levelled signal has no scale, so any unit will do.
        factor = units.factor(column.unit or unit, unit) or (1.0 if recipe.normalise_s else None)
        if factor is None:
            raise RecordingError(
                f"{offer.source}: {column.name} is in '{column.unit}', which cannot be converted "
                f"to the recipe's '{unit}'. Convert it, or correct the stated unit"
            )
        matches.append(Match(number, index, factor))
    return matches
