"""Turn timed samples from one clock into blocks at the recipe's rate, broken at every gap."""

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.resampler import Resampler
from wearlet_edge.signal.samples import Block, QualityReport, Samples, Signal, Times

# The source's rate is judged on this much of its start (or on one window, if that is shorter).
PROBE_S = 1.0
PROBE_ROWS = 8
MAX_PROBE_ROWS = 100_000
# Under this share of the recipe's rate, too much of what the model learnt is not in the signal.
LOWEST_RATE_SHARE = 0.45
HIGHEST_RATE_HZ = 100_000
# Holes up to an eighth of a window are bridged, within these bounds.
LONGEST_BRIDGE_S = 0.25
SHORTEST_BRIDGE_SAMPLES = 4.5
# A stretch of this many rows that is too thin for the recipe counts as a gap.
DENSITY_ROWS = 32
# A step back in time is a repeat, not a jump of the clock, if its row is among this many.
REMEMBERED_ROWS = 1024
PASS_THROUGH_ROWS = 512


class Conditioner:
    """Drops repeats, bridges small holes, resamples, and starts afresh after a gap or a jump.

    Sources that are to be joined share `origin_s`, and so one grid. `may_be_slow` admits a
    channel such as skin temperature, which is sampled far more slowly than its companions.
    """

    def __init__(
        self,
        recipe: Recipe,
        source: str,
        report: QualityReport,
        *,
        may_be_slow: bool = False,
    ) -> None:
        self._recipe = recipe
        self._source = source
        self._report = report
        self.origin_s: float | None = None
        self._may_be_slow = may_be_slow
        self._probe: Samples | None = None
        self._period_s = 0.0
        self._bridge_s = 0.0
        self._seen: Samples | None = None
        self._kept_s: Times = np.empty(0)
        self._resampler: Resampler | None = None
        self._passed: list[Samples] = []
        self._passed_rows = 0
        self._is_on_grid = False
        self._rows = 0
        self._clock_row = 0

    def pass_through(self, samples: Samples) -> Block | None:
        """Return a few samples as they are, if they are whole and just the next on the grid.

        That is the usual case for a sensor with an exact clock, and costs a tenth of `push`, which
        must be called where this returns None.
        """
        time_s, values = samples
        if not (self._resampler and self._is_on_grid and 0 < len(time_s) <= PASS_THROUGH_ROWS):
            return None
        if not np.isfinite(values).all():
            return None
        block = self._resampler.pass_through(time_s.tolist(), values, self._clock_row)
        if block:
            self._report.rows += len(time_s)
            self._rows += len(time_s)
            self._passed.append(samples)
            self._passed_rows += len(time_s)
            if self._passed_rows > REMEMBERED_ROWS:
                self._remember_passed()
        return block

    def push(self, samples: Samples) -> list[Block]:
        """Take the next samples, and return the blocks that they complete.

        Raises RecordingError if their times run backwards, are rounded away or are too far apart.
        """
        time_s, values = samples
        self._report.rows += len(time_s)
        self._remember_passed()
        if not (np.isfinite(values).all() and np.isfinite(time_s).all()):
            whole = np.isfinite(values).all(axis=1) & np.isfinite(time_s)
            time_s, values = time_s[whole], values[whole]
        if not len(time_s):
            return []
        if self._period_s:
            return self._condition(time_s, values)
        self._probe = _joined(self._probe, Samples(time_s, values))
        elapsed_s = np.abs(self._probe.time_s - self._probe.time_s[0])[PROBE_ROWS:MAX_PROBE_ROWS]
        enough = np.flatnonzero(elapsed_s >= min(PROBE_S, self._recipe.window_s * 0.75))
        if len(enough):
            return self._start(self._probe, PROBE_ROWS + int(enough[0]) + 1)
        if len(self._probe.time_s) >= MAX_PROBE_ROWS:
            return self._start(self._probe, MAX_PROBE_ROWS)
        return []

    def finish(self) -> list[Block]:
        """Return what was still waiting for later samples."""
        blocks = []
        self._remember_passed()
        if self._probe is not None and len(self._probe.time_s) > 1:
            blocks = self._start(self._probe, len(self._probe.time_s))
        return blocks + self._close_run()

    def _remember_passed(self) -> None:
        """Catch up on the samples that passed through, as the neighbours of those to come."""
        if self._passed and self._resampler:
            time_s, values = Samples.joined(self._passed)
            self._passed, self._passed_rows = [], 0
            self._remember(time_s, values)
            self._kept_s = np.append(self._kept_s, time_s)[-DENSITY_ROWS:]
            self._resampler.remember(values[-4:])

    def _remember(self, time_s: Times, values: Signal) -> Samples:
        seen = _joined(self._seen, Samples(time_s, values))
        self._seen = Samples(seen.time_s[-REMEMBERED_ROWS:], seen.values[-REMEMBERED_ROWS:])
        return seen

    def _start(self, probe: Samples, rows: int) -> list[Block]:
        self._probe = None
        rate_hz = self._measure_rate(probe.time_s[:rows], probe.values[:rows])
        self._report.rate_hz = max(rate_hz, self._report.rate_hz or 0)
        self._period_s = 1 / rate_hz
        self._bridge_s = max(
            min(self._recipe.window_s / 8, LONGEST_BRIDGE_S),
            SHORTEST_BRIDGE_SAMPLES / min(rate_hz, self._recipe.rate_hz),
        )
        return self._condition(*probe)

    def _measure_rate(self, time_s: Times, values: Signal) -> float:
        steps_s = np.diff(time_s)
        changed = (values[1:] != values[:-1]).any(axis=1)
        stalled = np.count_nonzero((steps_s == 0) & changed)
        if stalled > 0.3 * np.count_nonzero(changed) or not steps_s.any():
            raise RecordingError(
                f"{self._source}: different samples share one timestamp ({time_s[0]:.15g}), as "
                "when a spreadsheet has rounded the times away. Export them again with all their "
                "digits, or give the sampling rate with --rate"
            )
        if np.count_nonzero(steps_s < 0) > np.count_nonzero(steps_s > 0):
            raise RecordingError(f"{self._source}: time runs backwards. Sort it oldest first")
        steps_s = np.diff(np.unique(time_s))
        # The mean, since packets stamp samples in bursts; but without the gaps.
        usual = steps_s <= max(LONGEST_BRIDGE_S, 3 * np.median(steps_s))
        mean_s, median_s = float(steps_s[usual].mean()), float(np.median(steps_s))
        regular = np.mean(np.abs(steps_s / median_s - 1) < 0.01) > 0.7 and mean_s < 1.5 * median_s
        rate_hz = 1 / (median_s if regular else mean_s)
        too_slow = rate_hz < LOWEST_RATE_SHARE * self._recipe.rate_hz and not self._may_be_slow
        if too_slow or rate_hz > HIGHEST_RATE_HZ:
            raise RecordingError(
                f"{self._source}: the timestamps show a rate of {rate_hz:.4g} Hz, but the recipe "
                f"needs about {self._recipe.rate_hz:g} Hz. Record at that rate or, if time is not "
                "in seconds, state its unit in the header, as in 'time (ms)'"
            )
        return rate_hz

    def _condition(self, time_s: Times, values: Signal) -> list[Block]:
        blocks: list[Block] = []
        jumps = self._clock_jumps(time_s, values)
        for start, end in zip([0, *jumps], [*jumps, len(time_s)], strict=True):
            blocks += self._advance(time_s[start:end], values[start:end])
            if end < len(time_s):
                blocks += self._close_run()
                self._kept_s = np.empty(0)
                self._report.clock_jumps += 1
                self._clock_row = self._rows + end
        self._rows += len(time_s)
        self._is_on_grid = bool(blocks) and self._ends_on_last_sample(blocks[-1])
        return blocks

    def _ends_on_last_sample(self, block: Block) -> bool:
        rate_hz = self._recipe.rate_hz
        end_s = block.start_s(rate_hz) + (len(block.values) - 1) / rate_hz
        has_same_rate = abs(self._period_s * rate_hz - 1) < 0.1
        return has_same_rate and abs(end_s - float(self._kept_s[-1])) < 0.01 * self._period_s

    def _clock_jumps(self, time_s: Times, values: Signal) -> list[int]:
        seen = self._remember(time_s, values)
        jumps = []
        back = seen.time_s[1:] < seen.time_s[:-1] - self._bridge_s
        earlier = len(seen.time_s) - len(time_s)
        for row in np.flatnonzero(back) + 1:
            if row >= earlier:
                past = slice(max(row - REMEMBERED_ROWS, 0), row)
                same_time = seen.values[past][seen.time_s[past] == seen.time_s[row]]
                if not (same_time == seen.values[row]).all(axis=1).any():
                    jumps.append(int(row) - earlier)
        return jumps

    def _advance(self, time_s: Times, values: Signal) -> list[Block]:
        """Condition samples whose clock does not jump back. Those that do not rise are repeats."""
        if not len(time_s):
            return []
        earlier = len(self._kept_s)
        times_s = np.concatenate([self._kept_s, time_s])
        steps_s = times_s[1:] - times_s[:-1]
        if len(steps_s) and steps_s.min() <= 0:
            rising = np.append(True, times_s[1:] > np.maximum.accumulate(times_s)[:-1])
            self._report.repeated += len(rising) - int(np.count_nonzero(rising))
            times_s, values = times_s[rising], values[rising[earlier:]]
            time_s, steps_s = times_s[earlier:], np.diff(times_s)
        self._kept_s = times_s[-DENSITY_ROWS:]

        breaks = self._breaks(steps_s, earlier)
        blocks: list[Block] = []
        for start, end in zip([0, *breaks], [*breaks, len(time_s)], strict=True):
            if start < end:
                if self._resampler is None:
                    start_s = float(time_s[start])
                    origin_s = start_s if self.origin_s is None else self.origin_s
                    rate_hz = self._recipe.rate_hz
                    self._resampler = Resampler(
                        rate_hz,
                        1 / self._period_s,
                        origin_s,
                        start_s,
                        picks=not self._recipe.anti_alias,
                    )
                block = self._resampler.push(time_s[start:end], values[start:end])
                blocks += self._stamped(block)
            if end < len(time_s):
                blocks += self._close_run()
        return blocks

    def _breaks(self, steps_s: Times, earlier: int) -> list[int]:
        """Return the new samples that come after a gap. The steps begin `earlier` samples back."""
        if not len(steps_s) or steps_s.max() <= 1.5 * self._period_s:
            return []
        first_new_step = max(earlier - 1, 0)
        is_gap = self._gaps(steps_s)[first_new_step:]
        steps_s = steps_s[first_new_step:]
        self._report.gaps += int(np.count_nonzero(is_gap))
        self._report.missing_s += float((steps_s[is_gap] - self._period_s).sum())
        holes_s = steps_s[~is_gap & (steps_s > 1.75 * self._period_s)]
        self._report.bridged += int((np.rint(holes_s / self._period_s) - 1).sum())
        # With no earlier sample, the first step leads to the second sample.
        first_sample = 0 if earlier else 1
        return [first_sample + step for step in np.flatnonzero(is_gap).tolist()]

    def _gaps(self, steps_s: Times) -> NDArray[np.bool_]:
        gap = steps_s > self._bridge_s
        slowest_s = max(1 / (0.8 * LOWEST_RATE_SHARE * self._recipe.rate_hz), 1.5 * self._period_s)
        if len(steps_s) >= DENSITY_ROWS:
            spans_s = np.convolve(np.where(gap, 0, steps_s), np.ones(DENSITY_ROWS), "valid")
            thin = spans_s > DENSITY_ROWS * slowest_s
            gap[DENSITY_ROWS - 1 :] |= thin & (steps_s[DENSITY_ROWS - 1 :] > slowest_s)
        return gap

    def _close_run(self) -> list[Block]:
        resampler, self._resampler = self._resampler, None
        if resampler is None or self._seen is None:
            return []
        block = resampler.push(np.empty(0), self._seen.values[:0], last=True)
        return self._stamped(block)

    def _stamped(self, block: Block | None) -> list[Block]:
        return [block._replace(clock_row=self._clock_row)] if block else []


def _joined(first: Samples | None, second: Samples) -> Samples:
    return Samples.joined([second] if first is None else [first, second])
