"""Condition the intervals between heartbeats, which come unevenly and must not be resampled.

As signal, each sample holds the interval that ends within it, and otherwise zero.
"""

import math
from statistics import median

import numpy as np

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beats import BeatDetector
from wearlet_edge.signal.conditioner import Conditioner
from wearlet_edge.signal.samples import Block, QualityReport, Samples, Signal, Times

# Stamps are often those of a notification, so a beat goes by its interval while it is this near.
STAMP_TOLERANCE_S = 2.5
# A beat whose stamp is earlier than that was sent twice. This much earlier, the clock has jumped.
CLOCK_JUMP_S = 30.0
# A shorter gap is signal without beats, so that what is known of the night outlasts it.
LONGEST_BRIDGE_S = 600.0
# The median of so many opening intervals must be a heart's, or the unit is wrong.
PROBE_BEATS = 9
HEART_INTERVALS_S = (0.2, 3.0)
# Beats are detected at this rate, and so timed to 5 ms.
ECG_RATE_HZ = 200.0


def seconds_per_unit(recipe: Recipe) -> float:
    """Return what turns the values of a recipe's one channel of intervals into seconds."""
    (unit,) = recipe.channels.values()
    return units.factor(unit, "s") or 1.0


def beat_times_s(intervals: Signal, recipe: Recipe) -> Times:
    """Return when each of [beat, 1] intervals ends, if they follow on from time 0."""
    return np.asarray(np.nancumsum(intervals[:, 0], dtype=np.float64) * seconds_per_unit(recipe))


class IntervalConditioner:
    """Lays intervals end to end. A row without a time or a value is no beat."""

    def __init__(self, recipe: Recipe, source: str, report: QualityReport) -> None:
        self.origin_s: float | None = None
        self._rate_hz, self._unit_s = recipe.rate_hz, seconds_per_unit(recipe)
        self._recipe, self._source, self._report = recipe, source, report
        self._probe: list[tuple[float, float, int]] | None = []
        self._beat_s = 0.0
        self._rows = self._clock_row = 0
        # The samples that are not given out yet. Another beat may still fall into the last.
        self._samples: list[float] = []
        self._first = 0
        self._is_fresh = True

    def pass_through(self, samples: Samples) -> Block | None:
        """Return None: intervals never are the signal as they come."""
        return None

    def push(self, samples: Samples) -> list[Block]:
        """Take the next rows, and return the blocks that they complete. Raises RecordingError."""
        self._report.rows += len(samples.time_s)
        beats = []
        for stamp_s, interval in zip(
            samples.time_s.tolist(), samples.values[:, 0].tolist(), strict=True
        ):
            if math.isfinite(stamp_s + interval):
                beats += [(stamp_s, interval, self._rows)] if interval > 0 else []
                self._rows += 1
        if self._probe is None:
            return self._lay(beats)
        self._probe += beats
        return self._end_probe() if len(self._probe) >= PROBE_BEATS else []

    def finish(self) -> list[Block]:
        """Return what was still waiting for later beats."""
        return (self._end_probe() if self._probe else []) + self._give(len(self._samples))

    def _end_probe(self) -> list[Block]:
        beats, self._probe = self._probe or [], None
        usual_s = median(interval for _, interval, _ in beats[:PROBE_BEATS]) * self._unit_s
        if not HEART_INTERVALS_S[0] <= usual_s <= HEART_INTERVALS_S[1]:
            (name,) = self._recipe.channels
            raise RecordingError(
                f"{self._source}: {name} is about {usual_s:.3g} s, which is no heart's interval. "
                f"State its unit, as in '{name} (ms)' or '{name} (s)'"
            )
        return self._lay(beats)

    def _lay(self, beats: list[tuple[float, float, int]]) -> list[Block]:
        blocks = []
        for stamp_s, interval, row in beats:
            interval_s = interval * self._unit_s
            if interval_s > LONGEST_BRIDGE_S:
                continue
            due_s = self._beat_s + interval_s
            late_s = stamp_s - due_s
            if self.origin_s is None or not -CLOCK_JUMP_S < late_s < LONGEST_BRIDGE_S:
                blocks += self._start_afresh(due_s + late_s - interval_s, late_s, row)
            elif late_s < -STAMP_TOLERANCE_S:
                self._report.repeated += 1
                continue
            elif late_s > STAMP_TOLERANCE_S:
                self._note_gap(late_s)
            else:
                late_s = 0.0
            self._add(due_s + late_s, interval)
        return blocks + self._give(len(self._samples) - 1)

    def _note_gap(self, seconds: float) -> None:
        self._report.gaps += 1
        self._report.missing_s += seconds

    def _start_afresh(self, origin_s: float, late_s: float, row: int) -> list[Block]:
        blocks = self._give(len(self._samples))
        if self.origin_s is not None and late_s > 0:
            self._note_gap(late_s)
        elif self.origin_s is not None:
            self._report.clock_jumps += 1
            self._clock_row = row
        self.origin_s, self._first, self._is_fresh = origin_s, 0, True
        return blocks

    def _add(self, beat_s: float, interval: float) -> None:
        self._beat_s = beat_s
        # Whole milliseconds often end just on an edge, where rounding must not decide.
        index = int((beat_s - (self.origin_s or 0.0)) * self._rate_hz + 1e-3) - self._first
        self._samples += [0.0] * (index + 1 - len(self._samples))
        self._samples[-1] += interval

    def _give(self, count: int) -> list[Block]:
        if count <= 0:
            return []
        values = np.array(self._samples[:count], np.float32)[:, None]
        block = Block(self.origin_s or 0.0, self._first, values, self._is_fresh, self._clock_row)
        self._samples, self._first, self._is_fresh = (
            self._samples[count:],
            self._first + count,
            False,
        )
        return [block]


class EcgIntervalConditioner:
    """Finds the beats in one ECG lead, and conditions the intervals between them."""

    def __init__(self, recipe: Recipe, source: str, report: QualityReport) -> None:
        self.origin_s: float | None = None
        as_ecg = Recipe(recipe.name, ECG_RATE_HZ, window_s=1, hop_s=1, channels={"ecg": "mV"})
        self._ecg = Conditioner(as_ecg, source, report)
        self._intervals = IntervalConditioner(recipe, source, QualityReport())
        self._unit_s = seconds_per_unit(recipe)
        self._detector: BeatDetector | None = None
        self._start_s = 0.0
        self._last_beat: list[int] = []

    def pass_through(self, samples: Samples) -> Block | None:
        """Return None: an ECG is not the signal as it comes."""
        return None

    def push(self, samples: Samples) -> list[Block]:
        """Take the next samples, and return the blocks that they complete. Raises RecordingError."""
        return self._detect(self._ecg.push(samples))

    def finish(self) -> list[Block]:
        """Return what was still waiting for later samples."""
        return self._detect(self._ecg.finish()) + self._end_run() + self._intervals.finish()

    def _detect(self, ecg: list[Block]) -> list[Block]:
        blocks = []
        for block in ecg:
            if block.fresh or self._detector is None:
                blocks += self._end_run()
                self._detector = BeatDetector(ECG_RATE_HZ)
                self._start_s = block.start_s(ECG_RATE_HZ)
            blocks += self._from_beats(self._detector.push(block.values[:, 0]))
        return blocks

    def _end_run(self) -> list[Block]:
        beats = self._detector.push(np.empty(0, np.float32), last=True) if self._detector else []
        blocks = self._from_beats(beats)
        self._detector, self._last_beat = None, []
        return blocks

    def _from_beats(self, new_beats: list[int]) -> list[Block]:
        beats_s = np.array(self._last_beat + new_beats) / ECG_RATE_HZ
        self._last_beat = (self._last_beat + new_beats)[-1:]
        intervals = (np.diff(beats_s) / self._unit_s).astype(np.float32)
        return self._intervals.push(Samples(self._start_s + beats_s[1:], intervals[:, None]))
