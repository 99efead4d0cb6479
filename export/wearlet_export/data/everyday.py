"""Everyday wrist movement, fitted to any recipe's motion sensors, as their default background.

The clips are an excerpt of the WISDM smartwatch dataset. everyday.NOTICE has their credit.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator

from wearlet_edge import units
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import QualityReport, Signal
from wearlet_edge.signal.scale import SignalProfile
from wearlet_export.data.augmentations import rotation_matrices
from wearlet_export.data.augmenter import motion_sensors
from wearlet_export.data.dataset import Dataset, Recorded

CLIPS = Path(__file__).with_name("everyday.npz")
RATE_HZ = 20.0
# A clip's columns and unit, for each quantity that it has.
QUANTITIES = {units.ACCELERATION: (slice(0, 3), "m/s^2"), units.ROTATION: (slice(3, 6), "rad/s")}
PIECES = 1500
PIECE_WINDOWS = 1.5
FEWEST_WINDOWS = 3
MOST_VALUES = 30_000_000
# This share of the pieces is turned any way at all, as for a sensor that is not worn as a watch is.
TURNED_SHARE = 0.5


def read_clips(path: Path = CLIPS) -> Signal:
    """Return [clip, time, channel] at `RATE_HZ`, with the columns of `QUANTITIES`."""
    with np.load(path) as file:
        clips: Signal = (file["counts"] * file["step"]).astype(np.float32)
    return clips


def resampled(clip: Signal, rate_hz: float, start_s: float, samples: int) -> Signal:
    """Return [time, channel] from `start_s` on, at another rate. Past its end, the clip repeats."""
    positions = (start_s + np.arange(samples) / rate_hz) * RATE_HZ
    rows = np.floor(positions).astype(int)
    before, after = (clip.take(own, axis=0, mode="wrap") for own in (rows, rows + 1))
    return np.asarray(before + (positions - rows)[:, None] * (after - before), np.float32)


def _suitable_sensors(recipe: Recipe) -> list[list[list[int]]]:
    measured = recipe.triads(*QUANTITIES)
    return [[triad for triad in own if triad in measured] for own in motion_sensors(recipe)]


def measured_channels(recipe: Recipe) -> list[int]:
    """Return the channels that the clips can fill."""
    return [
        channel for sensor in _suitable_sensors(recipe) for triad in sensor for channel in triad
    ]


def everyday_signals(recipe: Recipe, clips: Signal, random: Generator) -> Iterator[Signal]:
    """Give [time, channel] as long as a clip, for each clip turned at random.

    The channels that the clips cannot fill are zero.
    """
    length = max(round(clips.shape[1] / RATE_HZ * recipe.rate_hz), FEWEST_WINDOWS * recipe.window)
    sensors = _suitable_sensors(recipe)
    for chosen in zip(*(random.permutation(clips) for _ in sensors), strict=True):
        signal = np.zeros((length, len(recipe.channels)), np.float32)
        for triads, clip in zip(sensors, chosen, strict=True):
            _fill_sensor(signal, triads, recipe, clip, random, turned_share=1)
        yield signal


def everyday_background(
    dataset: Dataset, profile: SignalProfile, clips: Signal, seed: int
) -> Dataset | None:
    """Return pieces of the clips in the dataset's channels, or None if it has no suitable sensor.

    A suitable sensor measures acceleration or rotation in a known unit. Each one gets a clip of its
    own, and all other channels keep the dataset's signal.
    """
    recipe = dataset.recipe
    sensors = _suitable_sensors(recipe)
    if not any(sensors):
        return None
    accelerometers = zip(recipe.triads(units.ACCELERATION), profile.gravity, strict=True)
    without_gravity = [triad for triad, has_gravity in accelerometers if not has_gravity]
    random = np.random.default_rng(seed)
    length = round(PIECE_WINDOWS * recipe.window)
    own_signals = [segment.values for segment in dataset.segments() if len(segment.values)]
    segments = []
    for _ in range(min(PIECES, max(MOST_VALUES // (length * len(recipe.channels)), 1))):
        signal = own_signals[random.integers(len(own_signals))]
        rows = random.integers(len(signal)) + np.arange(length)
        piece = signal.take(rows, axis=0, mode="wrap")
        for triads in sensors:
            _fill_sensor(
                piece, triads, recipe, clips[random.integers(len(clips))], random, TURNED_SHARE
            )
        for triad in without_gravity:
            piece[:, triad] -= piece[:, triad].mean(axis=0)
        segments.append(Segment.unlabelled(0.0, piece))
    return Dataset(recipe, {"": [Recorded(CLIPS.name, segments, QualityReport())]})


def _fill_sensor(
    piece: Signal,
    triads: list[list[int]],
    recipe: Recipe,
    clip: Signal,
    random: Generator,
    turned_share: float,
) -> None:
    spare_s = max(len(clip) / RATE_HZ - len(piece) / recipe.rate_hz, 0)
    movement = resampled(clip, recipe.rate_hz, random.uniform(0, spare_s), len(piece))
    spread_rad = np.pi / 2 if random.random() < turned_share else 0.0
    (rotation,) = rotation_matrices(random.normal(0, spread_rad, (1, 3)))
    channel_units = list(recipe.channels.values())
    for triad in triads:
        columns, clip_unit = QUANTITIES[units.quantity(channel_units[triad[0]]) or ""]
        factors = [units.factor(clip_unit, channel_units[channel]) or 1.0 for channel in triad]
        piece[:, triad] = movement[:, columns] @ rotation * factors
