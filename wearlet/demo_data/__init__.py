"""The packaged shoulder recordings and model. NOTICE has their credit and licence."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import wearlet
from wearlet_edge import units
from wearlet_edge.errors import import_extra
from wearlet_edge.files.recording import Recording
from wearlet_edge.files.table import ArrayTable, Column
from wearlet_edge.files.writing import signal_header, signal_text
from wearlet_edge.model.bundle import Bundle
from wearlet_edge.recipe import load_recipe
from wearlet_edge.signal.labels import Intervals, Segment
from wearlet_export.data.everyday import read_clips, resampled

if TYPE_CHECKING:
    from wearlet_export.data.dataset import Dataset

MODEL = Path(__file__).with_name("shoulder.wearlet")
# The first of three folds, fixed by id alone. The packaged model was trained without them.
HELD_OUT = ("1", "4", "7", "10")
# The one of them whom the page's demo and the tutorial show.
WEARER = "10"
# Everyday wrist movement of a person who is in no model's background.
PAUSES = Path(__file__).with_name("pauses.npz")
FLEET_MODEL = Path(__file__).with_name("shoulder_from_two.wearlet")
# The wearers' parts in the fleet's demo, given out in order of id.
FLEET_START = ("1", "2")  # trained its starting model
FLEET_GATEWAYS = ("3", "4", "5", "6")  # have a gateway each
FLEET_HELD_OUT = ("7", "8")  # are the coordinator's data
FLEET_SCORED = ("9", "10")  # are only scored
# Each recording is one set of so many, as its publisher says.
REPETITIONS = 20
# The gap that `write_session` leaves between recordings.
PAUSE_S = 2.0
WORKOUT_PAUSE_S = 12.0


def shoulder_tables() -> Iterator[tuple[str, ArrayTable]]:
    """Yield each recording with its wearer's id. Each holds one exercise, done with one arm."""
    recipe = load_recipe("shoulder")
    columns = [Column(*channel) for channel in recipe.channels.items()]
    with np.load(Path(__file__).with_name("shoulder.npz")) as file:
        # The recordings are stored end to end, as whole multiples of a step.
        signal = (file["counts"] * file["step"]).astype(np.float32)
        recordings = np.split(signal, np.cumsum(file["lengths"])[:-1])
        rows = list(zip(recordings, file["person"], file["side"], file["exercise"], strict=True))
    for values, person, side, exercise in rows:
        time_s = np.arange(len(values)) / recipe.rate_hz
        duration_s = len(values) / recipe.rate_hz
        labels = Intervals(np.array([0.0]), np.array([duration_s]), [str(exercise)])
        name = f"{'right' if side else 'left'}_{exercise}"
        yield str(person), ArrayTable(name, columns, time_s, values, labels)


def shoulder_recordings() -> Iterator[tuple[str, str, Recording]]:
    """Yield (wearer, name, recording), opened for the shoulder recipe."""
    recipe = load_recipe("shoulder")
    for wearer, table in shoulder_tables():
        yield wearer, table.name, Recording(recipe, [("", table)])


def training_data(without: Collection[str] = HELD_OUT) -> "Dataset":
    """Return the recordings as a dataset; by default, those that the packaged model was trained on."""
    import_extra("torch", "train")
    from wearlet_export.data.dataset import build_dataset

    return build_dataset(load_recipe("shoulder"), shoulder_recordings()).without(without)


def train_model(out: Path) -> Bundle:
    """Train and export without the demo's wearers. This is how the packaged model was made."""
    return wearlet.export(wearlet.train("shoulder", training_data()), out)


def train_fleet_model(out: Path) -> Bundle:
    """Train and export on two wearers. This is how the fleet demo's starting model was made."""
    return wearlet.export(
        wearlet.train("shoulder", training_data(without=()).only(FLEET_START)), out
    )


def write_session(path: Path, wearer: str, from_s: float = 0, to_s: float = 1e6) -> list[Segment]:
    """Write part of each of a wearer's recordings to one labelled CSV file, with pauses between.

    Args:
        path: The file to write.
        wearer: An id from "1" to "10".
        from_s: Where in each recording its part begins.
        to_s: Where in each recording its part ends, at the latest.

    Returns:
        The parts, timed as in the file.
    """
    recipe = load_recipe("shoulder")
    rows = slice(round(from_s * recipe.rate_hz), round(to_s * recipe.rate_hz))
    number_formats = "%.2f," + "%.3f," * len(recipe.channels)
    segments = []
    start_s = 0.0
    with path.open("w") as file:
        file.write(",".join(["time", *recipe.channels, "label"]) + "\n")
        for owner, table in shoulder_tables():
            if owner != wearer or not table.labels:
                continue
            exercise = table.labels.labels[0]
            values = table.values[rows]
            time_s = start_s + np.arange(len(values)) / recipe.rate_hz
            np.savetxt(file, np.column_stack([time_s, values]), number_formats + exercise)
            codes = np.zeros(len(values), np.int32)
            segments.append(Segment(start_s, values, codes, [exercise]))
            start_s = round(float(time_s[-1]) + PAUSE_S)
    return segments


def write_workout(path: Path, wearer: str, from_s: float) -> Intervals:
    """Write a wearer's sets from `from_s` on, each followed by everyday movement, without labels.

    Returns:
        When each exercise was done. All the time in between is other movement.
    """
    recipe = load_recipe("shoulder")
    to_recipe_units = np.repeat([1 / units.GRAVITY_M_S2, 1], 3)
    tables = [table for owner, table in shoulder_tables() if owner == wearer]
    # Each wearer starts elsewhere in the list, so that all the activities come up.
    pauses = np.roll(read_clips(PAUSES), -len(tables) * int(wearer), axis=0)
    pause_samples = round(WORKOUT_PAUSE_S * recipe.rate_hz)
    parts = []
    exercises: list[str] = []
    for table, clip in zip(tables, pauses, strict=False):
        exercises += table.labels.labels if table.labels else []
        parts.append(table.values[round(from_s * recipe.rate_hz) :])
        parts.append(resampled(clip, recipe.rate_hz, 0, pause_samples) * to_recipe_units)
    path.write_text(
        signal_header(recipe.channels) + signal_text(0.0, recipe.rate_hz, np.concatenate(parts))
    )
    edges_s = np.cumsum([0, *map(len, parts)]) / recipe.rate_hz
    return Intervals(edges_s[:-1:2], edges_s[1::2], exercises)
