"""Map a sensor's clock onto the host's, through drift, wrap and reset."""

from collections.abc import Mapping, Sequence

import numpy as np

from wearlet_edge.errors import SensorError
from wearlet_edge.sensors.driver import LinkCounts
from wearlet_edge.signal.samples import Samples, Signal, Times

# The quickest packet of this many seconds shows the clocks' offset, free of radio delays.
SURVEY_S = 4.0
# Smaller errors are left alone, so that samples stay on their grid and need no interpolation.
DEAD_BAND_S = 0.03
# Larger ones are a reset or an outage, and are stepped over at once.
STEP_S = 1.0
# Crystals drift by parts per million, and an IMU's own oscillator by a few percent.
WRONG_RATE_SHARE = 0.15
EXACT_S = 1e-7


class SensorClock:
    """Times samples from the sensor's stamps, which may be a counter, and packets' arrivals.

    Stamps are in seconds, mark a packet's last sample, and wrap after `wrap_s` if that is given.
    """

    def __init__(self, rate_hz: float, counts: LinkCounts, wrap_s: float | None = None) -> None:
        self.period_s = 1 / rate_hz
        self._counts = counts
        self._wrap_s = wrap_s
        self._last: tuple[float, float] | None = None
        self._offset_s = self._wanted_offset_s = self._wrapped_s = 0.0
        self._survey_start_s = 0.0
        self._least_delay_s = np.inf
        self._strikes = 0

    def times(self, packets: Sequence[tuple[float, int, float]]) -> Times:
        """Take (stamp, sample count, arrival) per packet; return a host time per sample."""
        times_s: list[float] = []
        for stamp_s, count, arrival_s in self._merged(packets):
            step_s, end_s = self._place(stamp_s, count, arrival_s)
            times_s += [end_s - back * step_s for back in range(count - 1, -1, -1)]
        return np.array(times_s)

    def _merged(
        self, packets: Sequence[tuple[float, int, float]]
    ) -> Sequence[tuple[float, int, float]]:
        """Packets that follow on exactly are placed as one, with the least delay among them."""
        if self._last is None or len(packets) < 2:
            return packets
        end_s, total, delay_s = self._last[0] - self._wrapped_s, 0, np.inf
        for stamp_s, count, arrival_s in packets:
            if not -EXACT_S < stamp_s - end_s - count * self.period_s < EXACT_S:
                return packets
            end_s, total = stamp_s, total + count
            if arrival_s - stamp_s < delay_s:
                delay_s = arrival_s - stamp_s
        return [(end_s, total, end_s + delay_s)]

    def _place(self, stamp_s: float, count: int, arrival_s: float) -> tuple[float, float]:
        period_s = step_s = self.period_s
        self._counts.samples += count
        stamp_s += self._wrapped_s
        if self._last is None:
            self._anchor(stamp_s, arrival_s)
        else:
            elapsed_s, waited_s = stamp_s - self._last[0], arrival_s - self._last[1]
            if self._wrap_s and abs(elapsed_s - count * period_s) > period_s / 2:
                wraps_s = round((waited_s - elapsed_s) / self._wrap_s) * self._wrap_s
                self._wrapped_s += wraps_s
                stamp_s, elapsed_s = stamp_s + wraps_s, elapsed_s + wraps_s
            if elapsed_s < -STEP_S or stamp_s + self._offset_s > arrival_s + STEP_S:
                self._strike(
                    elapsed_s > 0 and elapsed_s < 1.5 * count * period_s, stamp_s, arrival_s
                )
                self._anchor(stamp_s, arrival_s)
            elif (missing := elapsed_s / period_s - count) > max(0.6, 0.1 * count):
                self._counts.lost_samples += round(missing)
            elif elapsed_s > 0:
                # Whole periods of correction, spread out, bring the samples back onto their grid.
                most_s = WRONG_RATE_SHARE * elapsed_s
                slew_s = min(max(self._wanted_offset_s - self._offset_s, -most_s), most_s)
                self._offset_s += slew_s
                step_s = (elapsed_s + slew_s) / count
        self._last = stamp_s, arrival_s
        end_s = stamp_s + self._offset_s
        self._least_delay_s = min(self._least_delay_s, arrival_s - stamp_s)
        if arrival_s - self._survey_start_s > SURVEY_S:
            self._correct(stamp_s, arrival_s)
        return step_s, end_s

    def _anchor(self, stamp_s: float, arrival_s: float) -> None:
        self._offset_s = self._wanted_offset_s = arrival_s - stamp_s
        self._survey_start_s, self._least_delay_s = arrival_s, np.inf
        if not self._strikes:
            self._anchored = stamp_s, arrival_s

    def _correct(self, stamp_s: float, arrival_s: float) -> None:
        error_s = self._least_delay_s - self._offset_s
        if error_s > STEP_S:
            self._strike(True, stamp_s, arrival_s)
            self._anchor(stamp_s, stamp_s + self._least_delay_s)
        elif abs(error_s) > max(DEAD_BAND_S, self.period_s):
            self._wanted_offset_s += (
                round((self._least_delay_s - self._wanted_offset_s) / self.period_s) * self.period_s
            )
        else:
            self._strikes = 0
        self._survey_start_s, self._least_delay_s = arrival_s, np.inf

    def _strike(self, steady: bool, stamp_s: float, arrival_s: float) -> None:
        """Stepping again and again, with nothing lost, means that the stated rate is wrong."""
        self._strikes = self._strikes + 1 if steady else 0
        if self._strikes >= 2:
            speed = (stamp_s - self._anchored[0]) / max(arrival_s - self._anchored[1], 1e-3)
            raise SensorError(
                f"the sensor sends about {speed / self.period_s:.0f} samples a second, not "
                f"{1 / self.period_s:g}. Set rate_hz in its layout, or change its rate"
            )


class Timed:
    """Collects the decoded packets of one batch, and times them stream by stream."""

    def __init__(self, clocks: Mapping[int, SensorClock]) -> None:
        self._clocks = clocks
        self._packets: dict[int, list[tuple[Signal, float, float]]] = {}

    def add(self, stream: int, values: Signal, stamp_s: float, arrival_s: float) -> None:
        """Take one packet's samples, the last of which the sensor stamped `stamp_s`."""
        self._packets.setdefault(stream, []).append((values, stamp_s, arrival_s))

    def samples(self) -> dict[int, Samples]:
        """Return the samples by stream."""
        return {
            stream: Samples(
                self._clocks[stream].times(
                    [(stamp_s, len(v), arrival_s) for v, stamp_s, arrival_s in packets]
                ),
                np.concatenate([values for values, _, _ in packets]),
            )
            for stream, packets in self._packets.items()
        }
