"""Choose and apply the augmentations that a recipe's declared signal allows.

The order of the random draws is part of a seeded run's result.
"""

import re
from abc import ABC, abstractmethod

import numpy as np
from numpy.random import Generator

from wearlet_edge.names import canonical
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_windows import INTERVAL_INPUTS, IRREGULARITY_INPUT, SHAPE_INPUTS
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data import augmentations
from wearlet_export.data.augmentations import GainSpread, Sensor
from wearlet_export.data.corpus import Corpus

# The largest change in the logarithm of speed. A rate's is wider, to teach rates that nobody had.
SPEED_RANGE = 0.15
RATE_SPEED_RANGE = 0.4
USUAL_GAIN = GainSpread(shared=0.15, per_channel=0.1)
EMG_GAIN = GainSpread(shared=0.3, per_channel=0.2)
SENSOR_GAIN = GainSpread(shared=0.3, per_channel=0)
BEAT_GAIN = GainSpread(shared=0.15, per_channel=0)
DEAD_SENSOR_SHARE = 0.1
BEAT_SHIFT_SAMPLES = 2
BEAT_INTERVAL_NOISE = 0.02
# As shares of each feature's spread. A night's features are many, and its wearers few.
FEATURE_NOISE, NIGHT_FEATURE_NOISE = 0.3, 0.6
SWAPPED_BEAT_SHARE = 0.5
# The spread of the logarithm of a heart's rate, and of its irregularity.
BEAT_RATE_SPREAD, IRREGULARITY_NOISE = 0.2, 0.15


def motion_sensors(recipe: Recipe) -> list[Sensor]:
    """Group the triads of motion channels by their place, such as the `ankle` of `ankle_acc_x`."""
    names = [canonical(name) for name in recipe.channels]
    kinds = recipe.signal_kinds()
    by_place: dict[str, Sensor] = {}
    for triad in recipe.triads():
        if all(kinds[channel] == "motion" for channel in triad):
            place = re.sub("acc|gyro|mag", "", names[triad[0]].removesuffix("x"))
            # The single letter of `ax` or `gx` names a quantity, not a place.
            by_place.setdefault(place if len(place) > 1 else "", []).append(triad)
    return list(by_place.values())


class Augmenter(ABC):
    """Varies one output's windows in two stages. A `strength` of 1 is that of training."""

    @abstractmethod
    def vary_speed(self, batch: Corpus, strength: float) -> tuple[Signal, np.ndarray]:
        """Cut the batch at random speeds; return [window, time, channel] and the targets."""

    @abstractmethod
    def vary_values(self, windows: Signal, strength: float) -> Signal:
        """Change gain, sign and orientation. `windows` may be overwritten."""


def augmenter_for(recipe: Recipe, baseline: Signal, spread: Signal, random: Generator) -> Augmenter:
    """Return the augmenter for a recipe's windows, given each channel's median and spread."""
    if recipe.has_intervals:
        noise = NIGHT_FEATURE_NOISE if recipe.overnight else FEATURE_NOISE
        return FeatureAugmenter(noise * spread, random)
    if windower_for(recipe).takes_channels:
        return ChannelAugmenter(recipe, baseline, random)
    return BeatAugmenter(random)


class FeatureAugmenter(Augmenter):
    """For windows that are one row of features. Noise keeps a model from leaning on a few."""

    def __init__(self, noise: Signal, random: Generator) -> None:
        self._noise, self._random = noise, random

    def vary_speed(self, batch: Corpus, strength: float) -> tuple[Signal, np.ndarray]:
        return batch.windows(), batch.targets

    def vary_values(self, windows: Signal, strength: float) -> Signal:
        noise = self._random.standard_normal(windows.shape, np.float32)
        return np.asarray(windows + np.float32(strength) * self._noise * noise)


class ChannelAugmenter(Augmenter):
    """For windows of the recipe's own channels. Each channel gets what is valid for its kind."""

    def __init__(self, recipe: Recipe, baseline: Signal, random: Generator) -> None:
        kinds = np.array(recipe.signal_kinds())
        self._random = random
        self._emg = np.flatnonzero(kinds == "emg")
        self._not_emg = np.flatnonzero(kinds != "emg")
        self._emg_baseline = baseline[self._emg]
        # Optical sensors differ in polarity, but only a signal without its offset can be negated.
        self._flipped_ppg = np.flatnonzero(kinds == "ppg") if recipe.normalise_s else np.arange(0)
        self._sensors = motion_sensors(recipe)
        self._rotation_rad = float(np.radians(recipe.training.rotation_deg))
        self._is_rate = recipe.output == "value" and recipe.training.value_is_rate
        # Gain, speed or angle may be the very thing that a value measures, unless it is a rate.
        self._keeps_scale = recipe.output == "value" and not self._is_rate

    def _speed_range(self) -> float:
        if self._is_rate:
            return RATE_SPEED_RANGE
        if self._keeps_scale or len(self._emg):
            return 0.0
        return SPEED_RANGE

    def vary_speed(self, batch: Corpus, strength: float) -> tuple[Signal, np.ndarray]:
        draws = self._random.uniform(-strength, strength, len(batch.starts))
        speeds = np.exp(draws * self._speed_range())
        if (speeds == 1).all():
            return batch.windows(), batch.targets
        targets = batch.targets * speeds if self._is_rate else batch.targets
        return augmentations.stretch_in_time(batch, speeds), targets

    def vary_values(self, windows: Signal, strength: float) -> Signal:
        random = self._random
        scale_strength = 0.0 if self._keeps_scale else strength
        if len(self._emg):
            emg = windows.take(self._emg, axis=2)
            gains = augmentations.random_gains(random, emg, EMG_GAIN, scale_strength)
            gains *= augmentations.random_signs(random, len(windows))
            emg = augmentations.scale_about_baseline(emg, gains, self._emg_baseline)
            windows[:, :, self._emg] = emg
        if len(self._not_emg):
            others = windows.take(self._not_emg, axis=2)
            gains = augmentations.random_gains(random, others, USUAL_GAIN, scale_strength)
            windows[:, :, self._not_emg] = augmentations.scale_about_mean(others, gains)
        if len(self._flipped_ppg):
            windows[:, :, self._flipped_ppg] *= augmentations.random_signs(random, len(windows))
        if self._sensors:
            typical_rad = scale_strength * self._rotation_rad
            windows = augmentations.rotate_sensors(random, windows, self._sensors, typical_rad)
        if len(self._sensors) > 1:
            for triads in self._sensors:
                channels = np.concatenate(triads)
                dead = random.random((len(windows), 1, 1)) < DEAD_SENSOR_SHARE * strength
                gains = augmentations.random_gains(random, windows, SENSOR_GAIN, scale_strength)
                sensor = windows[:, :, channels]
                varied = augmentations.scale_or_silence(sensor, gains[:, :, :1], dead)
                windows[:, :, channels] = varied
        return windows


class BeatAugmenter(Augmenter):
    """For windows that describe one heartbeat each."""

    def __init__(self, random: Generator) -> None:
        self._random = random

    def vary_speed(self, batch: Corpus, strength: float) -> tuple[Signal, np.ndarray]:
        count = len(batch.starts)
        speeds = np.exp(self._random.uniform(-strength, strength, count) * SPEED_RANGE)
        shifts = self._random.uniform(-BEAT_SHIFT_SAMPLES, BEAT_SHIFT_SAMPLES, count)
        return augmentations.stretch_beats(batch, speeds, shifts), batch.targets

    def vary_values(self, windows: Signal, strength: float) -> Signal:
        random = self._random
        augmentations.swap_usual_beats(random, windows, SWAPPED_BEAT_SHARE)
        gains = augmentations.random_gains(random, windows, BEAT_GAIN, strength)[:, :, :1]
        # A chest strap can be put on upside down.
        signs = augmentations.random_signs(random, len(windows))
        windows[:, :, :SHAPE_INPUTS] *= gains * signs
        log_ratios = windows[:, :, SHAPE_INPUTS:]
        augmentations.jitter_interval_ratios(random, log_ratios, BEAT_INTERVAL_NOISE)
        for inputs, spread in (
            (INTERVAL_INPUTS, BEAT_RATE_SPREAD),
            (IRREGULARITY_INPUT, IRREGULARITY_NOISE),
        ):
            windows[:, :, inputs] += random.normal(0, strength * spread, (len(windows), 1, 1))
        return windows
