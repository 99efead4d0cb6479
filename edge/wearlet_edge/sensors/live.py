"""Several links as one source of conditioned signal, woken once per decision."""

import asyncio
import logging
import math
from collections.abc import Callable, Sequence
from typing import Protocol

from wearlet_edge.inference.decisions import Decision
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.link import Link
from wearlet_edge.signal.intake import Feed, Intake
from wearlet_edge.signal.samples import Block, QualityReport

# Wake this share of a hop after the deciding packet is due, so that it is nearly always in.
MARGIN_OF_HOP = 0.1
# Packets wait in bounded queues, and the watchdog needs its turn.
LONGEST_SLEEP_S = 1.0
# BlueZ's socket holds about 160 of the largest packets, and drops what does not fit.
MOST_WAITING_PACKETS = 60
FIRST_SLEEP_S = 0.05

log = logging.getLogger("wearlet")


class Sink(Protocol):
    """Whatever takes the signal."""

    def feed(self, blocks: list[Block]) -> object:
        """Take conditioned blocks."""

    def missing_s(self) -> float:
        """Return how much more signal is needed before there is anything to do."""


def log_change(link: Link) -> None:
    """Tell the user that a link went up or down."""
    if link.state == "streaming":
        level = logging.INFO if link.radio.real else logging.DEBUG
        log.log(level, "%s: streaming (%s)", link.target, link.detail)
    elif link.state == "lost":
        log.warning("%s: %s; trying again", link.target, link.detail)


class LiveSource:
    """Runs links, and hands what they bring to a sink."""

    def __init__(self, recipe: Recipe, links: Sequence[Link]) -> None:
        self.links = links
        self.name = ", ".join(link.target for link in links)
        self.report = QualityReport()
        self._recipe = recipe
        self._intake: Intake | None = None
        self._feeds: dict[tuple[Link, int], int] = {}
        self._packet_s: dict[Link, float] = {}
        self._jitter: dict[Link, float] = {}

    def shown(self, decisions: list[Decision]) -> list[Decision]:
        """Move decisions from the links' steady clock to the one that users see."""
        offset_s = self.links[0].radio.shown_s(0.0)
        return [each.shifted(offset_s) for each in decisions]

    async def run(
        self,
        sink: Sink,
        *,
        patient: bool = False,
        on_change: Callable[[Link], None] = log_change,
    ) -> None:
        """Stream until cancelled, or until every simulated sensor has played its recording."""
        loop = asyncio.get_running_loop()
        failure: asyncio.Future[None] = loop.create_future()
        timer: asyncio.TimerHandle

        def wake() -> None:
            nonlocal timer
            try:
                self._drain(sink)
                timer = loop.call_later(self._sleep_s(sink), wake)
            except Exception as error:
                failure.set_exception(error)

        def changed(link: Link, is_news: bool) -> None:
            self._reroute()
            if not failure.done():
                timer.cancel()
                wake()
            if is_news:
                on_change(link)

        timer = loop.call_later(LONGEST_SLEEP_S, wake)
        tasks = [asyncio.create_task(link.run(changed, patient=patient)) for link in self.links]
        try:
            while not all(task.done() for task in tasks) or failure.done():
                running = [task for task in tasks if not task.done()]
                done, _ = await asyncio.wait([failure, *running], return_when="FIRST_COMPLETED")
                for finished in done:
                    finished.result()
            self._drain(sink)
            for feed in range(len(self._feeds)):
                assert self._intake
                sink.feed(self._intake.finish(feed))
        finally:
            failure.cancel()
            timer.cancel()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _drain(self, sink: Sink) -> None:
        for link in self.links:
            link.radio.now_s()  # raises if a simulation has met a bad row
            packets, arrival_s = link.counts.packets, link.last_arrival_s
            for stream, samples in link.drain():
                if self._intake:
                    sink.feed(self._intake.push(self._feeds[link, stream], samples))
            if link.counts.packets > packets > 0:
                spacing_s = (link.last_arrival_s - arrival_s) / (link.counts.packets - packets)
                usual_s = self._packet_s.get(link, spacing_s)
                jitter = min(abs(spacing_s / max(usual_s, 1e-4) - 1), 1)
                self._jitter[link] = 0.75 * self._jitter.get(link, 1) + 0.25 * jitter
                self._packet_s[link] = 0.75 * usual_s + 0.25 * min(spacing_s, 2 * usual_s + 0.01)

    def _reroute(self) -> None:
        feeds = [(link, stream) for link in self.links for stream in link.routes]
        if feeds != list(self._feeds) and all(link.routes for link in self.links):
            self._feeds = {feed: number for number, feed in enumerate(feeds)}
            self._intake = self._new_intake(feeds)

    def _new_intake(self, feeds: list[tuple[Link, int]]) -> Intake:
        place = {name: index for index, name in enumerate(self._recipe.channels)}
        routes = [(link.target, link.routes[stream]) for link, stream in feeds]
        described = [Feed(name, [place[c] for c in r.channels], r.factors) for name, r in routes]
        return Intake(self._recipe, described, self.report)

    def _sleep_s(self, sink: Sink) -> float:
        """Waking costs far more than the model does, so sleep until a decision can be made."""
        margin_s = MARGIN_OF_HOP * min(self._recipe.hop_s, LONGEST_SLEEP_S)
        missing_s, speed = sink.missing_s(), self.links[0].radio.speed
        sleep_s, longest_s = 0.0, LONGEST_SLEEP_S * speed
        for link in self.links:
            if link.state != "streaming":
                sleep_s = longest_s
            elif (packet_s := self._packet_s.get(link)) is None:
                sleep_s = max(sleep_s, min(margin_s, FIRST_SLEEP_S))
            else:
                packet_s = max(packet_s, 1e-4)
                # Jitter in the spacing must not make us wait for one packet too many.
                packets = missing_s / packet_s
                doubt = min(packets * (0.03 + 2 * self._jitter[link]), 0.25)
                wanted_s = max(math.ceil(packets - doubt), 1) * packet_s
                ahead_s = wanted_s + margin_s - speed * link.radio.since_s(link.last_arrival_s)
                # When the packet is overdue, ask again after ever longer waits.
                sleep_s = max(sleep_s, ahead_s if ahead_s > 0 else margin_s - ahead_s / 4)
                longest_s = min(longest_s, max(MOST_WAITING_PACKETS * packet_s, FIRST_SLEEP_S))
        return min(min(sleep_s, longest_s) / speed, LONGEST_SLEEP_S)
