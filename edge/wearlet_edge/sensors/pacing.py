"""When to wake for some links' packets. Waking costs far more than the model does."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence

from wearlet_edge.sensors.link import Link

# BlueZ's socket holds about 165 of the largest packets, and drops what does not fit. The rest of
# that room is for a burst, or for a moment in which the process is busy.
SOCKET_PACKETS = 110
# No more than about this many wait in memory. Only a very fast sensor gets there between commits.
MOST_WAITING_PACKETS = 1000
# The spacing of the packets and their delay are judged by this many drains.
REMEMBERED_DRAINS = 8
SHORTEST_SPACING_S = 1e-4
# Wake this long after the deciding packet is due, so that one that is on time is in.
MARGIN_S = 0.003
# While someone listens, they get the signal and the status at least this often.
LONGEST_SLEEP_S = 1.0
# A wake-up that only makes room in a socket is moved to a multiple of this, which all links share.
SHARED_STEP_S = 0.5
# Once signal is awaited from this many sources, they all wake together, at multiples of this.
CROWD, CROWD_STEP_S = 4, 0.1


class Pacer:
    """Learns how one link's packets follow its signal. Times are on the link's own clock.

    Attributes:
        is_known: Whether the link streams, and the spacing of its packets has been seen.
    """

    def __init__(self, link: Link) -> None:
        self.link = link
        self.is_known = False
        self._packets, self._sample_s = 0, math.inf
        self._spacings_s: deque[float] = deque(maxlen=REMEMBERED_DRAINS)
        self._delays_s: deque[float] = deque(maxlen=REMEMBERED_DRAINS)

    def note_drain(self) -> None:
        """Learn from the packets that the link has just given."""
        link = self.link
        packets, sample_s = link.counts.packets, link.last_sample_s
        if sample_s != self._sample_s:
            if sample_s > self._sample_s > -math.inf and packets > self._packets:
                spacing_s = (sample_s - self._sample_s) / (packets - self._packets)
                self._spacings_s.append(max(spacing_s, SHORTEST_SPACING_S))
                self._delays_s.append(link.last_arrival_s - sample_s)
            self._packets, self._sample_s = packets, sample_s
        if link.state != "streaming":
            self._spacings_s.clear()
            self._sample_s = math.inf
        self.is_known = bool(self._spacings_s)

    def packets_until(self, sample_s: float) -> int:
        """Return the fewest further packets that may bring the signal beyond that time."""
        rounding = 0.01
        return math.floor((sample_s - self._sample_s) / max(self._spacings_s) + rounding) + 1

    def due_in_s(self, packets: int) -> float:
        """Return the least real time until so many packets have come since the last drain."""
        due_s = self._sample_s + packets * min(self._spacings_s) + min(self._delays_s)
        return -self.link.radio.since_s(due_s)

    def socket_lasts_s(self) -> float:
        """Return for how much real time an empty socket safely has room."""
        return SOCKET_PACKETS * min(self._spacings_s) / self.link.radio.speed


class Alarm:
    """Calls `ring` once the links have brought some more signal, with as few wake-ups as it can.

    It sleeps until the deciding packet is due, and waits on the sockets if that is late. Meanwhile
    it moves packets to memory before a socket can overflow.

    Args:
        links: The links of one source.
        ring: Must drain the links, and then call `wait_for` or `cancel`.
        awaited: Holds the alarms that wait for some signal, of all that may share a wake-up.
    """

    def __init__(
        self, links: Sequence[Link], ring: Callable[[], None], awaited: "set[Alarm]"
    ) -> None:
        self._awaited = awaited
        self._pacers = [Pacer(link) for link in links]
        self._ring = ring
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        # How many packets each link must bring. It is empty while no signal is wanted.
        self._wanted: dict[Pacer, int] = {}
        self._ring_by_s = math.inf

    def wait_for(self, beyond_s: float) -> None:
        """After a drain, wait for over `beyond_s` of further signal, which may be infinite."""
        for pacer in self._pacers:
            pacer.note_drain()
        self._wanted, self._ring_by_s = {}, math.inf
        self._awaited.discard(self)
        if beyond_s < math.inf:
            self._awaited.add(self)
            self._ring_by_s = self._loop.time() + LONGEST_SLEEP_S
            if all(pacer.is_known for pacer in self._pacers):
                until_s = min(pacer.link.last_sample_s for pacer in self._pacers) + beyond_s
                self._wanted = {pacer: pacer.packets_until(until_s) for pacer in self._pacers}
        self._wait(dict.fromkeys(self._pacers, 0))

    def cancel(self) -> None:
        """Do not ring."""
        self._awaited.discard(self)
        if self._timer:
            self._timer.cancel()
        for pacer in self._pacers:
            pacer.link.watch(None)

    def _look(self) -> None:
        waiting = {pacer: pacer.link.collect() for pacer in self._pacers}
        has_all = self._wanted and all(waiting[own] >= count for own, count in self._wanted.items())
        must_drain = any(
            count >= (MOST_WAITING_PACKETS if pacer.is_known else 1)
            for pacer, count in waiting.items()
        )
        if has_all or must_drain or self._loop.time() >= self._ring_by_s - MARGIN_S:
            self._ring()
        else:
            self._wait(waiting)

    def _wait(self, waiting: dict[Pacer, int]) -> None:
        now_s = self._loop.time()
        wake_at_s, watched = self._for_the_wanted(now_s, waiting)
        for pacer in self._pacers:
            if pacer in watched or not pacer.is_known:
                pacer.link.watch(self._look)
            else:
                pacer.link.watch(None)
                wake_at_s = min(wake_at_s, _shared(now_s, pacer.socket_lasts_s()))
        if self._timer:
            self._timer.cancel()
        if wake_at_s < math.inf:
            self._timer = self._loop.call_at(wake_at_s, self._look)

    def _for_the_wanted(self, now_s: float, waiting: dict[Pacer, int]) -> tuple[float, list[Pacer]]:
        """Return when to wake for the packets that are wanted, and whose sockets to wait on."""
        short = [pacer for pacer, count in self._wanted.items() if count > waiting[pacer]]
        if not short:
            return self._ring_by_s, []
        due_s = now_s + max(pacer.due_in_s(self._wanted[pacer]) for pacer in short) + MARGIN_S
        if len(self._awaited) >= CROWD:
            steps = math.ceil(max(due_s, now_s + MARGIN_S) / CROWD_STEP_S)
            return min(steps * CROWD_STEP_S, self._ring_by_s), []
        are_next = all(self._wanted[pacer] == waiting[pacer] + 1 for pacer in short)
        if are_next or due_s <= now_s:
            return self._ring_by_s, short
        return min(due_s, self._ring_by_s), []


def _shared(now_s: float, sleep_s: float) -> float:
    """Return a time within `sleep_s`, at which other links are likely to wake too."""
    step_s = SHARED_STEP_S
    while step_s > sleep_s / 2:
        step_s /= 2
    return math.floor((now_s + sleep_s) / step_s) * step_s
