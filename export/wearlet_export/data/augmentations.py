"""Random changes that make training windows vary as wearers and placements do.

Each function says when it is valid, which is when it leaves the label true. Windows are
[window, time, channel]. `augmenter.py` chooses among them from what the recipe declares.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from wearlet_edge.signal.samples import Signal
from wearlet_export.data.corpus import Corpus

# The channel indices of one sensor's x, y, z triads, such as its accelerometer and gyroscope.
Sensor = list[list[int]]


class GainSpread(NamedTuple):
    """Standard deviations of the logarithm of a gain: of all channels together, and of each."""

    shared: float
    per_channel: float


def random_gains(random: Generator, windows: Signal, spread: GainSpread, strength: float) -> Signal:
    """Return gains as [window, 1, channel]. At a `strength` of 0 they are all 1."""
    count, _, channels = windows.shape
    shared = random.normal(0, spread.shared, (count, 1, 1))
    per_channel = random.normal(0, spread.per_channel, (count, 1, channels))
    return np.exp((shared + per_channel) * strength, dtype=np.float32)


def random_signs(random: Generator, count: int) -> Signal:
    """Return 1 or -1 for each window, as [window, 1, 1].

    Flipping is valid only where polarity depends on how the sensor was built or put on: raw EMG,
    an ECG lead, and PPG whose offset has been removed.
    """
    return random.choice(np.array([-1, 1], np.float32), (count, 1, 1))


def scale_about_mean(windows: Signal, gains: Signal) -> Signal:
    """Scale each window's movement, and keep its mean, such as gravity.

    Valid unless the label is the size of the movement.
    """
    mean = windows.mean(axis=1, keepdims=True)
    scaled: Signal = mean + (windows - mean) * gains
    return scaled


def scale_about_baseline(windows: Signal, gains: Signal, baseline: Signal) -> Signal:
    """Scale about a fixed [channel] level; a negative gain flips the signal about it.

    Valid for raw EMG, which swings evenly about the amplifier's level with a size that depends on
    the skin. Not valid for an envelope of it.
    """
    return baseline + (windows - baseline) * gains


def stretch_in_time(corpus: Corpus, speeds: np.ndarray) -> Signal:
    """Return a corpus's windows as if each were played at its speed, drawing on the signal around.

    Valid unless the label depends on speed; a rate must be multiplied by `speeds`. Not valid for
    EMG, which is so rough that interpolating between samples would weaken it.
    """
    half = (corpus.recipe.window - 1) / 2
    first, last = corpus.bounds.T
    middles = np.clip(corpus.starts + half, first + half * speeds, last - half * speeds)
    return _resample(corpus, middles, speeds, first, last)


def stretch_beats(corpus: Corpus, speeds: np.ndarray, shifts: np.ndarray) -> Signal:
    """Return beat windows at other speeds, and moved by `shifts` samples, each within itself.

    Valid for small changes, as between hearts and between detections of one beat's peak.
    """
    window = corpus.recipe.window
    middles = corpus.starts + (window - 1) / 2 + shifts
    return _resample(corpus, middles, speeds, corpus.starts, corpus.starts + window - 1)


def _resample(
    corpus: Corpus, middles: np.ndarray, speeds: np.ndarray, first: np.ndarray, last: np.ndarray
) -> Signal:
    """Interpolate a window around each middle, never reading outside `first` to `last`."""
    half = (corpus.recipe.window - 1) / 2
    positions = middles[:, None] + np.arange(-half, half + 1) * speeds[:, None]
    positions = np.clip(positions, first[:, None], last[:, None] - 1e-6)
    whole = positions.astype(np.int64)
    fraction = (positions - whole).astype(np.float32)[..., None]
    before = corpus.signal.take(whole, axis=0)
    after = corpus.signal.take(whole + 1, axis=0)
    resampled: Signal = before + (after - before) * fraction
    return resampled


def rotate_sensors(
    random: Generator, windows: Signal, sensors: Sequence[Sensor], typical_rad: float
) -> Signal:
    """Turn each sensor at random, with all of its triads together.

    Valid for vectors from a sensor that never sits in quite the same way twice.
    """
    count, _, channels = windows.shape
    matrices = np.tile(np.eye(channels, dtype=np.float32), (count, 1, 1))
    per_axis_rad = typical_rad / np.sqrt(3)
    for triads in sensors:
        rotations = rotation_matrices(random.normal(0, per_axis_rad, (count, 3)))
        for triad in triads:
            matrices[:, np.array(triad)[:, None], triad] = rotations
    return windows @ matrices


def rotation_matrices(vectors: np.ndarray) -> np.ndarray:
    """Turn [n, 3] rotation vectors, whose lengths are angles in radians, into [n, 3, 3].

    This is Rodrigues' formula. SciPy has it too, but is not part of the gateway install.
    """
    angles = np.linalg.norm(vectors, axis=1)[:, None, None]
    cross = np.cross(np.eye(3), vectors[:, None, :])
    # sin(a) / a and (1 - cos(a)) / a², in forms that hold at a = 0.
    first_order = np.sinc(angles / np.pi)
    second_order = np.sinc(angles / (2 * np.pi)) ** 2 / 2
    return np.asarray(np.eye(3) + first_order * cross + second_order * (cross @ cross))


def scale_or_silence(sensor: Signal, gains: Signal, dead: np.ndarray) -> Signal:
    """Scale one sensor's channels together, and zero them where `dead` ([window, 1, 1]) is true.

    Valid for one of several motion sensors: limbs move more or less independently, and the others
    still carry the label when one has died.
    """
    return np.where(dead, np.float32(0), scale_about_mean(sensor, gains))


def swap_usual_beats(random: Generator, beats: Signal, share: float) -> None:
    """Lay a share of the beats, in place, over the usual shape of another window's wearer.

    Valid because a beat's class lies in how it differs from its wearer's usual beat. Without this,
    the shape would give away the wearer, and so the classes that they happen to have.
    """
    shapes, differences = beats[:, :, 0], beats[:, :, 1]
    usual = shapes - differences
    swapped = (random.random((len(beats), 1)) < share).astype(np.float32)
    shapes += swapped * (np.roll(usual, 1, axis=0) - usual)


def jitter_interval_ratios(random: Generator, log_ratios: Signal, spread: float) -> None:
    """Add a little noise, in place, to a beat's logarithms of interval ratios.

    Valid only for noise as small as the error in timing a beat.
    """
    count, _, channels = log_ratios.shape
    log_ratios += random.normal(0, spread, (count, 1, channels))
