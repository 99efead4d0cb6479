"""Refuse a signal whose scale shows another unit than the recipe's, or missing gravity."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.faults import VALID, channel_faults
from wearlet_edge.signal.samples import Signal, tiles

# A whole recording is judged on about this many windows from all over it.
JUDGED_WINDOWS = 64
# What the steady part of acceleration can be on a body, in g.
GRAVITY_BAND_G = (0.35, 3.0)
STEADY_S = 0.5
# No limb turns this fast for a quarter of a window; in deg/s a slow gesture reads so.
FASTEST_TURN_RAD_S = 25.0
# Units differ by a thousand; wearers and electrodes by far less than this.
LARGEST_GAIN = 30.0
# A sensor may start up badly, so a stream is refused only on at least this much signal.
EVIDENCE_S = 15.0
FEWEST_EVIDENCE_WINDOWS = 3
# A stream that looks right is checked ever more rarely, down to once in this many windows.
RAREST_CHECK_WINDOWS = 256
# It stands for infinity, which JSON lacks.
UNKNOWN_SPREAD = 1e30


class SignalProfile(Struct, frozen=True):
    """What the training signal was like.

    Attributes:
        spread: Each channel's standard deviation.
        quietest: Each channel's standard deviation within its quiet windows.
        loudest: The same within its loudest windows.
        gravity: For each triad of acceleration, whether it held gravity; None if that is unknown.
    """

    spread: list[float]
    quietest: list[float]
    loudest: list[float]
    gravity: list[bool | None]

    @classmethod
    def unknown(cls, recipe: Recipe) -> "SignalProfile":
        """Return the profile for a model that has seen no signal. Only physics then counts."""
        unbounded = [UNKNOWN_SPREAD] * len(recipe.channels)
        gravity: list[bool | None] = [None] * len(recipe.triads(units.ACCELERATION))
        return cls(unbounded, [0.0] * len(unbounded), unbounded, gravity)


def steady_g(windows: Signal, recipe: Recipe, triad: Sequence[int]) -> tuple[Signal, Signal]:
    """Return, for [window, time, channel], a triad's steady part in g and its share of the whole."""
    unit = list(recipe.channels.values())[triad[0]]
    piece = min(max(round(STEADY_S * recipe.rate_hz), 1), windows.shape[1])
    whole_pieces = windows.shape[1] // piece * piece
    vectors_g = windows[:, :whole_pieces, triad] * (units.factor(unit, "g") or 1.0)
    piece_means_g = vectors_g.reshape(len(windows), -1, piece, 3).mean(axis=2)
    steady = np.linalg.norm(piece_means_g, axis=2).mean(axis=1)
    total = np.linalg.norm(vectors_g, axis=2).mean(axis=1)
    return steady, steady / np.maximum(total, 1e-9)


class _Fault(NamedTuple):
    """It is believed once more than `share` of the windows, and more than `fewest`, show it.

    Faults of one `subject` count together, since a wrong scale may look like several units.
    """

    subject: str
    message: str
    share: float = 0.5
    fewest: int = 0


class _ScaleVotes:
    """Counts the windows that show each fault. Without a profile, only physics counts."""

    def __init__(self, recipe: Recipe, profile: SignalProfile | None) -> None:
        self.windows = 0
        self._recipe, self._profile = recipe, profile
        self._channels = list(recipe.channels.items())
        self._triads = recipe.triads(units.ACCELERATION)
        self._quantities = [units.quantity(unit) for unit in recipe.channels.values()]
        self._spread = np.array(profile.spread if profile else np.inf, np.float32)
        self._votes: Counter[_Fault] = Counter()

    def count(self, window: Signal) -> bool | None:
        """Take one window's [time, channel]. Tell whether it shows a fault; None if it is flat."""
        # A flat or saturated channel says nothing about units, and is reported as what it is.
        is_valid = (channel_faults(window[None], self._spread)[0] == VALID).tolist()
        faults = [*self._gravity_faults(window, is_valid), *self._size_faults(window, is_valid)]
        # A window at rest must not outvote those that show a fault, even beside a lively gyroscope.
        judged = [channel for triad in self._triads for channel in triad] or range(len(is_valid))
        if not faults and not any(is_valid[channel] for channel in judged):
            return None
        self.windows += 1
        self._votes.update(faults)
        return bool(faults)

    def verdict(self) -> str:
        """Return the message of a fault that enough windows show, or else an empty text."""
        for fault, _ in self._votes.most_common():
            votes = sum(count for own, count in self._votes.items() if own.subject == fault.subject)
            if votes > max(fault.share * self.windows, fault.fewest):
                return fault.message
        return ""

    def _gravity_faults(self, window: Signal, is_valid: list[bool]) -> Iterator[_Fault]:
        for number, triad in enumerate(self._triads):
            if any(is_valid[channel] for channel in triad):
                steady, share = steady_g(window[None], self._recipe, triad)
                expected = self._profile.gravity[number] if self._profile else None
                name, unit = self._channels[triad[0]]
                if message := _gravity_fault(name, unit, steady.item(), share.item(), expected):
                    yield _Fault(name, message)

    def _size_faults(self, window: Signal, is_valid: list[bool]) -> Iterator[_Fault]:
        accelerations = {channel for triad in self._triads for channel in triad}
        for channel, (name, unit) in enumerate(self._channels):
            if not is_valid[channel] or channel in accelerations:
                continue
            values = window[:, channel]
            if self._quantities[channel] == units.ROTATION:
                fastest = FASTEST_TURN_RAD_S * (units.factor("rad/s", unit) or 1)
                if np.count_nonzero(np.abs(values) > fastest) > len(values) / 4:
                    yield _Fault(
                        name, f"{name} is too large for {unit}. {_state_it(name, 'deg/s')}", 0.05
                    )
            elif self._profile and not self._recipe.normalise_s:
                spread = values.std()
                is_larger = spread > LARGEST_GAIN * self._profile.loudest[channel]
                if is_larger or spread < self._profile.quietest[channel] / LARGEST_GAIN:
                    message = (
                        f"{name} is far {'larger' if is_larger else 'smaller'} than anything the "
                        f"model was trained on, so it is hardly in {unit}. Convert it, or state its "
                        "unit in the header"
                    )
                    yield _Fault(name, message, fewest=2)  # electrodes take a moment to settle


def _gravity_fault(name: str, unit: str, steady: float, share: float, expected: bool | None) -> str:
    """Judge a window by its steady acceleration in g, and that part's share of the whole."""
    low, high = GRAVITY_BAND_G
    if expected is False:
        if share > 0.8 and 0.8 < steady < 1.2:
            return f"{name} holds gravity, but the model was trained on signal without it"
        return ""
    if low < steady < high and (share > 0.4 or steady > 0.7):
        return ""
    is_mostly_steady = share > 0.6
    if is_mostly_steady and (expected or steady > 0.07):
        for other in ("g", "m/s^2", "mg", "g/64"):
            if 0.7 < steady * (units.factor(other, unit) or 0) < 1.6:
                remedy = _state_it(name, other)
                return f"the scale of {name} shows {other}, where {unit} is due. {remedy}"
    if is_mostly_steady and steady >= high:
        return f"{name} is too large for {unit}. Convert it, or state its unit in the header"
    if not expected or steady >= high:
        return ""
    return (
        f"{name} shows no gravity, as in an app's 'linear acceleration', but the model needs "
        "it. Record the raw or total acceleration"
    )


def _state_it(name: str, unit: str) -> str:
    return f"State the unit in the header or the sensor's layout, as in '{name} ({unit})'"


def check_scale(
    recipe: Recipe, source: str, profile: SignalProfile | None, signals: Sequence[Signal]
) -> None:
    """Judge windows from all over some whole signals. Raises RecordingError, naming `source`."""
    if recipe.has_intervals:  # conditioning has checked their unit
        return
    windows = [window for signal in signals for window in tiles(signal, recipe.window)]
    votes = _ScaleVotes(recipe, profile)
    windows = [window for window in windows if np.ptp(window, axis=0).any()]
    for window in windows[:: max(math.ceil(len(windows) / JUDGED_WINDOWS), 1)]:
        votes.count(window)
    if fault := votes.verdict():
        raise RecordingError(f"{source}: {fault}")


class ScaleWatch:
    """Judges a stream's scale on windows that are chosen by their place in it.

    So the size of the pieces in which the stream arrives changes no verdict. `is_doubtful` is set
    while the signal so far shows a fault, but is too short to be refused.
    """

    def __init__(self, recipe: Recipe, source: str, profile: SignalProfile) -> None:
        self.is_doubtful = False
        self._source, self._window = source, recipe.window
        self._votes = _ScaleVotes(recipe, profile)
        self._enough = max(math.ceil(EVIDENCE_S / recipe.window_s), FEWEST_EVIDENCE_WINDOWS)
        self._passed_windows = 0
        self._samples_to_skip = 0
        self._collected: list[Signal] = []

    def push(self, values: Signal, *, after_gap: bool) -> None:
        """Take the next [time, channel]. Raises RecordingError once a fault is certain."""
        if after_gap:
            self._collected = []
        while len(values) > self._samples_to_skip:
            values, self._samples_to_skip = values[self._samples_to_skip :], 0
            wanted = self._window - sum(map(len, self._collected))
            self._collected.append(values[:wanted].copy())
            if len(values) < wanted:
                return
            values = values[wanted:]
            self._judge(np.concatenate(self._collected))
            self._collected = []
        self._samples_to_skip -= len(values)

    def _judge(self, window: Signal) -> None:
        is_faulty = self._votes.count(window)
        fault = self._votes.verdict()
        self.is_doubtful = bool(fault)
        if fault and self._votes.windows >= self._enough:
            raise RecordingError(f"{self._source}: {fault}")
        has_passed = is_faulty is False and not fault
        skipped = min(self._passed_windows, RAREST_CHECK_WINDOWS) if has_passed else 0
        if is_faulty is not None:
            self._passed_windows += 1 + skipped
        self._samples_to_skip = skipped * self._window

    def finish(self) -> None:
        """Raise RecordingError if the stream has ended while it was doubtful."""
        if self.is_doubtful:
            raise RecordingError(f"{self._source}: {self._votes.verdict()}")
