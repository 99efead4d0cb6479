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

log = logging.getLogger("wearlet")


class Sink(Protocol):
    """Whatever takes the signal."""

    def feed(self, blocks: list[Block]) -> object:
        """Take conditioned blocks."""

    def missing_s(self) -> float:
        """Return how much more signal is needed before there is anything to do."""


def log_change(link: Link, detail: str) -> None:
    """Tell the user that a link went up or down."""
    if link.state == "streaming":
        log.log(
            logging.INFO if link.radio.real else logging.DEBUG,
            "%s: streaming (%s driver)",
            link.target,
            detail,
        )
    elif link.state == "lost":
        log.warning("%s: %s; reconnecting", link.target, detail)


class LiveSource:
    """Runs links, and hands what they bring to a sink."""

    def __init__(self, recipe: Recipe, links: Sequence[Link]) -> None:
        self.links = links
        self.name = ", ".join(link.target for link in links)
        self.report = QualityReport()
        self._recipe = recipe
        self._intake: Intake | None = None
        self._feeds: list[tuple[Link, int]] = []
        self._packet_s = 0.0

    def shown(self, decisions: list[Decision]) -> list[Decision]:
        """Move decisions from the links' steady clock to the one that users see."""
        offset_s = self.links[0].radio.shown_s(0.0)
        return [Decision(each[0] + offset_s, *each[1:]) for each in decisions]

    async def run(
        self,
        sink: Sink,
        *,
        patient: bool = False,
        on_change: Callable[[Link, str], None] = log_change,
    ) -> None:
        """Stream until cancelled, or until every simulated sensor has played its recording."""
        loop = asyncio.get_running_loop()
        failure: asyncio.Future[None] = loop.create_future()

        def wake() -> None:
            nonlocal timer
            try:
                self._drain(sink)
                timer = loop.call_later(self._sleep_s(sink), wake)
            except Exception as error:
                failure.set_exception(error)

        def changed(link: Link, detail: str) -> None:
            if not failure.done():
                timer.cancel()
                wake()
            if detail:
                on_change(link, detail)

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
        feeds = [(link, stream) for link in self.links for stream in link.routes]
        if feeds != self._feeds and all(link.routes for link in self.links):
            self._feeds, self._intake = feeds, self._new_intake(feeds)
        for link in self.links:
            link.radio.now_s()  # raises if a simulation has met a bad row
            packets = link.counts.packets
            for stream, samples in link.drain().items():
                if self._intake:
                    sink.feed(self._intake.push(self._feeds.index((link, stream)), samples))
                    rows = len(samples.time_s)
                    if rows > 1:
                        period_s = samples.time_s[-1] - samples.time_s[-2]
                        self._packet_s = float(period_s) * rows / (link.counts.packets - packets)

    def _new_intake(self, feeds: list[tuple[Link, int]]) -> Intake:
        place = {name: index for index, name in enumerate(self._recipe.channels)}
        routes = [(link.target, link.routes[stream]) for link, stream in feeds]
        described = [Feed(name, [place[c] for c in r.channels], r.factors) for name, r in routes]
        return Intake(self._recipe, described, self.report)

    def _sleep_s(self, sink: Sink) -> float:
        """Waking costs far more than the model does, so sleep until a decision can be made."""
        margin_s = MARGIN_OF_HOP * min(self._recipe.hop_s, LONGEST_SLEEP_S)
        sleeps_s = [margin_s / self.links[0].radio.speed]
        if any(link.state != "streaming" for link in self.links):
            return LONGEST_SLEEP_S
        missing_s = sink.missing_s()
        if self._packet_s > 0:
            missing_s = math.ceil(missing_s / self._packet_s - 0.01) * self._packet_s
        for link in self.links:
            ahead_s = link.last_arrival_s + missing_s + margin_s - link.radio.now_s()
            # When the packet is overdue, ask again after ever longer waits.
            sleeps_s.append((ahead_s if ahead_s > 0 else -ahead_s / 4) / link.radio.speed)
        return min(max(sleeps_s), LONGEST_SLEEP_S)
