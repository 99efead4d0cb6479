"""The whole conditioning path, the same for training, files and live sensors."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wearlet_edge import units
from wearlet_edge.errors import RecordingError
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.beat_intervals import EcgIntervalConditioner, IntervalConditioner
from wearlet_edge.signal.conditioner import Conditioner
from wearlet_edge.signal.faults import count_clipped
from wearlet_edge.signal.joiner import Joiner
from wearlet_edge.signal.outages import OutageWatch
from wearlet_edge.signal.samples import Block, QualityReport, Samples, Signal, Times

# Live packets are too short to show where a sensor's rails are.
CLIPPING_ROWS = 256
# A channel has an outage, not just a gap, once it is without values this long and this many samples.
OUTAGE_S = 1.0
OUTAGE_SAMPLES = 4.5
SLOW_CHANNEL_OUTAGE_S = 60.0
BEATLESS_OUTAGE_S = 10.0
# Time covers beat intervals, and skin conductance too, whose uS reads as microseconds.
SLOW_QUANTITIES = (None, "temperature", "pressure", units.TIME)


def as_signal(samples: ArrayLike, recipe: Recipe) -> Signal:
    """Return a caller's array as [time, channel]. Raises RecordingError for another shape.

    One row, or one channel, may come without its second axis.
    """
    values = np.ascontiguousarray(samples, np.float32)
    channels = len(recipe.channels)
    if values.ndim == 1 and (channels == 1 or len(values) in (0, channels)):
        values = values.reshape(-1, channels)
    if values.ndim != 2 or values.shape[1] != channels:
        raise RecordingError(
            f"samples must be [time, channel] with the channels {', '.join(recipe.channels)}, "
            f"not of shape {values.shape}"
        )
    return values


def recipe_takes(recipe: Recipe, rate_hz: float, channels: Mapping[str, str]) -> bool:
    """Tell whether signal of this rate, and of these channels and units, suits a recipe as it is."""
    return rate_hz == recipe.rate_hz and list(channels.items()) == list(recipe.channels.items())


class Feed(NamedTuple):
    """Channels that share a clock: their places in the recipe, and factors to its units.

    `is_ecg` marks an ECG that stands in for a recipe's beat intervals.
    """

    name: str
    channels: Sequence[int]
    factors: Sequence[float]
    is_ecg: bool = False


class SignalPath:
    """Converts units, conditions each feed and joins the feeds on time."""

    def __init__(
        self,
        recipe: Recipe,
        feeds: Sequence[Feed],
        report: QualityReport,
    ) -> None:
        self._report, self._can_clip = report, not recipe.has_intervals
        self._joiner = Joiner([feed.channels for feed in feeds])
        self._factors = [
            np.array(feed.factors, np.float32) if set(feed.factors) != {1} else None
            for feed in feeds
        ]
        names, recipe_units = list(recipe.channels), list(recipe.channels.values())
        slow_channels = {
            index
            for index, unit in enumerate(recipe_units)
            if units.quantity(unit) in SLOW_QUANTITIES
        }
        self._conditioners: list[Conditioner | IntervalConditioner | EcgIntervalConditioner] = []
        self._watches: list[OutageWatch] = []
        is_joined = len(feeds) > 1
        for feed in feeds:
            # Beside faster channels, one such as skin temperature may be sampled far more slowly.
            may_be_slow = slow_channels.issuperset(feed.channels) and len(slow_channels) < len(
                names
            )
            outage_s = SLOW_CHANNEL_OUTAGE_S if may_be_slow else OUTAGE_S
            outage_s = max(outage_s, OUTAGE_SAMPLES / recipe.rate_hz)
            own_names = [names[index] for index in feed.channels]
            if recipe.has_intervals:
                kind = EcgIntervalConditioner if feed.is_ecg else IntervalConditioner
                self._conditioners.append(kind(recipe, feed.name, report))
                outage_s = BEATLESS_OUTAGE_S
            else:
                conditioner = Conditioner(recipe, feed.name, report, may_be_slow=may_be_slow)
                self._conditioners.append(conditioner)
            self._watches.append(OutageWatch(own_names, report, outage_s, is_joined))
        self._needs_origin = is_joined

    def starved(self) -> int:
        """Return the feed whose samples are needed next."""
        return self._joiner.starved()

    def push(self, feed: int, samples: Samples) -> list[Block]:
        """Take samples of one feed; return the joined blocks that they complete."""
        if self._needs_origin:
            self._share_origin(samples.time_s[np.isfinite(samples.time_s)])
        if len(samples.values) >= CLIPPING_ROWS and self._can_clip:
            self._report.clipped += count_clipped(samples.values)
        if (factors := self._factors[feed]) is not None:
            samples = Samples(samples.time_s, samples.values * factors)
        conditioner, watch = self._conditioners[feed], self._watches[feed]
        if block := conditioner.pass_through(samples):
            watch.last_row_s = float(samples.time_s[-1])
            return self._joiner.push(feed, [block])
        watch.push(samples)
        return self._joiner.push(feed, conditioner.push(samples))

    def _share_origin(self, time_s: Times) -> None:
        """Feeds that are to be joined need one grid, which the first sample of any of them sets."""
        if len(time_s):
            self._needs_origin = False
            for conditioner in self._conditioners:
                conditioner.origin_s = float(time_s[0])

    def finish(self, feed: int) -> list[Block]:
        """End a feed; return what was still waiting."""
        return self._joiner.push(feed, self._conditioners[feed].finish())

    def missing_since_s(self) -> dict[str, float]:
        """Return the channels that are without values now, each with the time of its last."""
        missing: dict[str, float] = {}
        for watch in self._watches:
            missing |= watch.missing_since_s()
        return missing

    def pass_over(self, feed: int, samples: Samples) -> None:
        """Take samples that come after another feed has ended, only to learn how far they reach."""
        self._watches[feed].push(samples)

    def close(self) -> None:
        """After the last samples, report the channels that began late or ended early."""
        start_s = min(watch.first_row_s for watch in self._watches)
        end_s = max(watch.last_row_s for watch in self._watches)
        for watch in self._watches:
            watch.close(start_s, end_s)
