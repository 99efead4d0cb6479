"""Refuse a signal whose scale shows another unit than the recipe's, or missing gravity."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.faults import SOUND, channel_faults
from wearlet_edge.signal.samples import Signal, tiles

WINDOWS_PER_CALL = 64
# What the steady part of acceleration can be on a body, in g.
GRAVITY_BAND_G = (0.35, 3.0)
STEADY_S = 0.5
# No limb turns this fast for a quarter of a window; in deg/s a slow gesture reads so.
FASTEST_TURN_RAD_S = 25.0
# Units differ by a thousand; wearers and electrodes by far less than this.
LARGEST_GAIN = 30.0


class SignalProfile(Struct, frozen=True):
    """What the training signal was like. Each list has an entry per channel, `gravity` per triad."""

    spread: list[float]
    quietest: list[float]
    loudest: list[float]
    gravity: list[bool]


def steady_g(windows: Signal, recipe: Recipe, triad: Sequence[int]) -> tuple[Signal, Signal]:
    """Return per window the steady part of a triad in g, and its share of the whole."""
    to_g = units.factor(list(recipe.channels.values())[triad[0]], "g") or 1.0
    piece = min(max(round(STEADY_S * recipe.rate_hz), 1), windows.shape[1])
    vectors = windows[:, : windows.shape[1] // piece * piece, triad] * to_g
    pieces = vectors.reshape(len(windows), -1, piece, 3)
    steady = np.linalg.norm(pieces.mean(axis=2), axis=2).mean(axis=1)
    return steady, steady / np.maximum(np.linalg.norm(vectors, axis=2).mean(axis=1), 1e-9)


class ScaleCheck:
    """Judges windows of a source. Without a profile, as in training, only physics counts."""

    def __init__(self, recipe: Recipe, source: str, profile: SignalProfile | None) -> None:
        self._recipe = recipe
        self._source = source
        self._profile = profile
        self._names = list(recipe.channels)
        self._units = list(recipe.channels.values())
        self.judged = 0
        self._votes: Counter[str] = Counter()

    def judge(self, windows: Signal) -> None:
        """Take [window, time, channel]; raise RecordingError once enough show the same fault."""
        if not len(windows):
            return
        windows = windows[:: -(-len(windows) // WINDOWS_PER_CALL)]
        # A flat or saturated window says nothing about units, and is reported as what it is.
        sound = channel_faults(windows, np.zeros(len(self._names), np.float32)) == SOUND
        self.judged += len(windows)
        for fault, votes, needed in self._faults(windows, sound):
            self._votes[fault] += votes
            if self._votes[fault] > needed:
                raise RecordingError(f"{self._source}: {fault}")

    def _faults(self, windows: Signal, sound: np.ndarray) -> list[tuple[str, int, float]]:
        most = self.judged / 2
        faults = []
        known: set[int] = set()
        for number, triad in enumerate(self._recipe.triads(units.ACCELERATION)):
            known.update(triad)
            expected = self._profile.gravity[number] if self._profile else None
            usable = windows[sound[:, triad].any(axis=1)]
            if len(usable):
                verdicts = Counter(
                    self._judge_gravity(triad[0], float(steady), float(share), expected)
                    for steady, share in zip(*steady_g(usable, self._recipe, triad), strict=True)
                )
                faults += [(fault, votes, most) for fault, votes in verdicts.items() if fault]
        for index, (name, unit) in enumerate(zip(self._names, self._units, strict=True)):
            usable = windows[sound[:, index], :, index]
            if units.quantity(unit) == units.ROTATION:
                fastest = FASTEST_TURN_RAD_S * (units.factor("rad/s", unit) or 1)
                fast = (np.abs(usable) > fastest).mean(axis=1) > 0.25
                fault = f"{name} is too large for {unit}. {_state_it(name, 'deg/s')}"
                faults.append((fault, int(fast.sum()), self.judged / 20))
            elif self._profile and index not in known and not self._recipe.normalise_s:
                spread = usable.std(axis=1)
                for way, off in (
                    ("larger", spread > LARGEST_GAIN * self._profile.loudest[index]),
                    ("smaller", spread < self._profile.quietest[index] / LARGEST_GAIN),
                ):
                    fault = (
                        f"{name} is far {way} than anything the model was trained on, so it is "
                        f"hardly in {unit}. Convert it, or state its unit in the header"
                    )
                    # Electrodes take a moment to settle, so one window proves nothing.
                    faults.append((fault, int(off.sum()), max(most, 2)))
        return faults

    def _judge_gravity(self, index: int, steady: float, share: float, expected: bool | None) -> str:
        name, unit = self._names[index], self._units[index]
        low, high = GRAVITY_BAND_G
        if expected is False:
            if share > 0.8 and 0.8 < steady < 1.2:
                return f"{name} holds gravity, but the model was trained on signal without it"
            return ""
        if low < steady < high and (share > 0.4 or steady > 0.7):
            return ""
        if share > 0.6 and (expected or steady > 0.07):
            for other in ("g", "m/s^2", "mg", "g/64"):
                if 0.7 < steady * (units.factor(other, unit) or 0) < 1.6:
                    return f"the scale of {name} shows {other}, where {unit} is due. " + _state_it(
                        name, other
                    )
        if steady >= high and share > 0.6:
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
    """Judge windows from all over some whole signals."""
    windows = [tiles(signal, recipe.window) for signal in signals]
    if windows:
        step = max(sum(map(len, windows)) // WINDOWS_PER_CALL, 1)
        ScaleCheck(recipe, source, profile).judge(np.concatenate([w[::step] for w in windows]))
