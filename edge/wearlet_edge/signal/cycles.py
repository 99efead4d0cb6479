"""Find the repetitions of a movement, without knowing the movement.

A repetition is two strokes, there and back. The stretch that is known to be the movement gives its
period, its main direction, and what each of the two strokes looks like. Strokes like those are then
followed outwards, so that the known stretch need not begin or end with the movement.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.signal.samples import Signal, Times, span_means, spans

WORKING_RATE_HZ = 25.0
SHORTEST_PERIOD_S, LONGEST_PERIOD_S = 0.35, 12.0
# Jolts are averaged over this time before the period is looked for.
JOLT_S = 0.2
# A period may take up this share of the known stretch, so that some of it is seen twice.
LONGEST_PERIOD_SHARE = 0.65
# Multiples of the period match as well as it does, so the first match this near the best is taken.
FIRST_MATCH_SHARE = 0.8
LEAST_MATCH = 0.4
# In periods: the averaging that leaves just the two strokes, and the one that leaves the posture.
STROKE_SMOOTHING, POSTURE_SMOOTHING = 0.2, 2.2
# A stroke is made when the main direction passes this many standard deviations on the other side.
STROKE_LEVEL = 0.35
# A stroke is like the typical one if it differs by less than this share of that one's energy.
LIKE_SHARE = 0.9
# The next stroke of a set comes within this many periods.
STROKE_WITHIN_PERIODS = 1.25
# A like stroke counts 1 for a run, an unlike one 1 against it, and each such wait this much.
MISSED_COST = 2
FEWEST_STROKES = 5
LEAST_LIKE_SHARE = 0.6

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Cycles(NamedTuple):
    """A run of repetitions.

    Attributes:
        stroke_s: The time of each stroke from the signal's start.
        differences: How far each is from the typical one, as a share of that one's energy.
        period_s: The length of a repetition.
    """

    stroke_s: Times
    differences: Floats
    period_s: float


def find_cycles(
    motion: Signal, rate_hz: float, known: slice, least_size: float = 0.0
) -> Cycles | None:
    """Return the run of repetitions in [time, channel] that are like those in its `known` samples.

    It is None if nothing repeats, or if the movement's standard deviation is under `least_size`.
    """
    step = max(int(rate_hz / WORKING_RATE_HZ), 1)
    signal = span_means(motion, step, step).astype(np.float64)
    rate_hz, known = rate_hz / step, slice(known.start // step, known.stop // step)
    period = _period(signal[known], rate_hz)
    if period is None:
        return None
    smooth = _smoothed(signal, STROKE_SMOOTHING * period)
    # Beyond the known stretch the posture is held, so that other movement there looks unlike it.
    posture = _smoothed(signal[known], POSTURE_SMOOTHING * period)
    beyond = known.start, len(signal) - known.start - len(posture)
    movement = smooth - np.pad(posture, (beyond, (0, 0)), "edge")
    _, directions = np.linalg.eigh(movement[known].T @ movement[known])
    main = movement @ directions[:, -1]
    if main[known].std() <= least_size:
        return None
    strokes = _strokes(main, STROKE_LEVEL * main[known].std())
    is_known = (strokes >= known.start) & (strokes < known.stop)
    if np.count_nonzero(is_known) < 2:
        return None
    differences = _differences(movement, strokes, is_known, period)
    is_like = differences < LIKE_SHARE
    missed = np.diff(strokes, prepend=strokes[0]) // (STROKE_WITHIN_PERIODS * period)
    # Within the known stretch, the wearer may take a breath.
    missed[1:][is_known[1:] & is_known[:-1] & is_like[1:] & is_like[:-1]] = 0
    run = _best_run(np.where(is_like, 1, -1), MISSED_COST * missed.astype(int))
    if run.stop - run.start < FEWEST_STROKES or is_like[run].mean() < LEAST_LIKE_SHARE:
        return None
    return Cycles(strokes[run] / rate_hz, differences[run], period / rate_hz)


def _smoothed(signal: Floats, samples: float) -> Floats:
    """Average [time, channel] twice over about so many samples, which delays nothing."""
    half = round((samples - 1) / 2)
    for _ in range(2):
        sums = np.pad(signal, ((half + 1, half), (0, 0)), "reflect").cumsum(axis=0)
        signal = (sums[2 * half + 1 :] - sums[: len(signal)]) / (2 * half + 1)
    return signal


def _period(signal: Floats, rate_hz: float) -> int | None:
    """Return the delay in samples after which all channels repeat, if they do.

    The match is McLeod and Wyvill's normalised square difference: 1 where the signal is the same.
    """
    longest = int(min(LONGEST_PERIOD_SHARE * len(signal), LONGEST_PERIOD_S * rate_hz))
    if longest < max(SHORTEST_PERIOD_S * rate_hz, 3):
        return None
    centred = _smoothed(signal, JOLT_S * rate_hz) - signal.mean(axis=0)
    size = 1 << (len(signal) + longest).bit_length()
    power = (np.abs(np.fft.rfft(centred, size, axis=0)) ** 2).sum(axis=1)
    energies = (centred**2).sum(axis=1)
    compared = energies.cumsum()[::-1] + energies[::-1].cumsum()[::-1]
    match = 2 * np.fft.irfft(power)[:longest] / (compared[:longest] + 1e-30)
    peaks = np.flatnonzero((match[1:-1] > match[:-2]) & (match[1:-1] >= match[2:])) + 1
    has_differed = np.minimum.accumulate(match) < 0
    peaks = peaks[has_differed[peaks] & (peaks >= SHORTEST_PERIOD_S * rate_hz)]
    if not len(peaks) or match[peaks].max() < LEAST_MATCH:
        return None
    return int(peaks[match[peaks] >= FIRST_MATCH_SHARE * match[peaks].max()][0])


def _strokes(main: Floats, level: float) -> Indices:
    """Return where a signal passes `level` on the other side from before. Sides alternate."""
    outside = np.flatnonzero(np.abs(main) > level)
    is_above = main[outside] > 0
    # A signal that begins outside has made no stroke to get there.
    was_above = np.append(is_above[:1] == (outside[:1] == 0), is_above[:-1])
    return np.asarray(outside[is_above != was_above])


def _differences(
    movement: Floats, strokes: Indices, is_known: NDArray[np.bool_], period: int
) -> Floats:
    """Compare the half period around each stroke with the median of the known ones that way."""
    reach = max(period // 4, 1)
    padded = np.pad(movement, ((reach, reach), (0, 0)), "edge").astype(np.float32)
    shapes = spans(padded, 2 * reach + 1, 1)[strokes].reshape(len(strokes), -1)
    differences = np.empty(len(strokes))
    for way in (slice(0, None, 2), slice(1, None, 2)):
        typical = np.median(shapes[way][is_known[way]], axis=0)
        differences[way] = ((shapes[way] - typical) ** 2).sum(axis=1) / ((typical**2).sum() + 1e-30)
    return differences


def _best_run(gains: Indices, joining_costs: Indices) -> slice:
    """Return the strokes in a row that gain most, less the cost of joining each to the one before."""
    best, best_lead = slice(0, 0), 0
    first = lead = 0
    for index, (gain, cost) in enumerate(zip(gains.tolist(), joining_costs.tolist(), strict=True)):
        lead -= cost
        if lead <= 0:
            first, lead = index, 0
        lead += gain
        if lead > best_lead:
            best, best_lead = slice(first, index + 1), lead
    return best
