"""Join a board's small packets, since timing a packet costs far more than reading it."""

import math
from collections.abc import Iterator, Sequence

from wearlet_edge.sensors.config import Layout
from wearlet_edge.sensors.driver import Packet

# On the host's clock and on the board's. Short enough for the clock to see several packets in its
# shortest survey, and not to take a board that is far too fast for one that was reset.
LONGEST_RUN_S = 0.4


class PacketJoiner:
    """Joins packets whose counters follow on, into packets of the same layout.

    A packet after a loss stays alone. A joined packet counts as having been delayed no more than
    the quickest of its parts, by which the clock learns. The clock counts fewer packets, so it allows
    for more jitter and takes a little longer to believe a small drift.
    """

    def __init__(self, layout: Layout, sample_bytes: int, rate_hz: float) -> None:
        self._header = layout.counter_bytes
        self._wrap = layout.counter_wrap
        self._sample_bytes = sample_bytes
        self._rate_hz = rate_hz
        self._next_counter: int | None = None

    def join(self, packets: Sequence[Packet]) -> Iterator[Packet]:
        """Give the same samples in fewer packets. Malformed packets are given as they are."""
        header, most_samples = self._header, LONGEST_RUN_S * self._rate_hz
        # The first packet of the run, and the payloads of the others.
        run: list[bytes] = []
        samples, least_lag_s, latest_s = 0, math.inf, math.inf
        for packet in packets:
            characteristic, data, arrival_s = packet
            counter = int.from_bytes(data[:header], "little")
            count, spare = divmod(len(data) - header, self._sample_bytes)
            is_whole = count > 0 and not spare
            follows_on = is_whole and counter == self._next_counter
            self._next_counter = (counter + count) % self._wrap if is_whole else None
            is_full = samples + count > most_samples or arrival_s > latest_s
            if run and (is_full or not follows_on):
                yield Packet(characteristic, b"".join(run), least_lag_s + samples / self._rate_hz)
                run, samples, least_lag_s = [], 0, math.inf
            if not follows_on:
                yield packet
                continue
            if not run:
                latest_s = arrival_s + LONGEST_RUN_S
            run.append(data[header:] if run else data)
            samples += count
            least_lag_s = min(least_lag_s, arrival_s - samples / self._rate_hz)
        if run:
            yield Packet(characteristic, b"".join(run), least_lag_s + samples / self._rate_hz)
