"""Several links as one source of conditioned signal, woken only when its sink needs that."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from wearlet_edge.errors import SensorError
from wearlet_edge.names import canonical
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.link import Link
from wearlet_edge.sensors.pacing import Alarm
from wearlet_edge.sensors.status import LinkStatus, SourceStatus
from wearlet_edge.signal.outages import GapWatch, describe_missing, time_text
from wearlet_edge.signal.path import Feed, SignalPath
from wearlet_edge.signal.samples import QualityReport, Samples
from wearlet_edge.sources.contract import EventListener, LiveSource, SourceRequest
from wearlet_edge.sources.sink import Sink

# What one sensor sends waits, up to this many drains, until the others have been set up too.
MAX_WAITING_DRAINS = 256

log = logging.getLogger("wearlet")


class RequestedSensor(NamedTuple):
    """One of a source's sensors. `recipe` has just the channels that are wanted of it."""

    name: str
    target: str
    config: SensorConfig
    recipe: Recipe


def sensors_of(request: SourceRequest, recipe: Recipe) -> list[RequestedSensor]:
    """Return a request's sensors. Of several, each gets the channels that begin with its name.

    Raises SensorError if a sensor has no target or no channel, or a channel has no sensor.
    """
    shares = _channel_shares(recipe, [name for name, _ in request.locations])
    sensors = []
    for name, target in request.locations:
        if not target.strip():
            raise SensorError("a sensor needs a name, an address or a file after the colon")
        own_recipe = replace(recipe, channels=shares[name])
        sensors.append(RequestedSensor(name, target, request.sensors[name], own_recipe))
    return sensors


def _channel_shares(recipe: Recipe, names: Sequence[str]) -> dict[str, dict[str, str]]:
    if len(names) == 1:
        return {names[0]: recipe.channels}
    if "" in names or len(set(names)) < len(names):
        raise SensorError("several sensors each need a name of their own, as in wrist=ble:A")
    shares: dict[str, dict[str, str]] = {name: {} for name in names}
    for channel, unit in recipe.channels.items():
        owners = [name for name in names if canonical(channel).startswith(canonical(name))]
        if not owners:
            raise SensorError(f"missing channel {channel}: it begins with no sensor's name")
        shares[max(owners, key=len)][channel] = unit
    for name, channels in shares.items():
        if not channels:
            raise SensorError(f"no channel of the recipe begins with '{name}'")
    return shares


class LinkedSource(LiveSource):
    """Runs links, hands what they bring to a sink, and tells how they are doing.

    Sources that are given the same `awaited` share their wake-ups when they are many.
    """

    def __init__(
        self, recipe: Recipe, links: Sequence[Link], awaited: set[Alarm] | None = None
    ) -> None:
        self._awaited = set() if awaited is None else awaited
        self.links = links
        self.name = ", ".join(link.target for link in links)
        self.report = QualityReport()
        self._recipe = recipe
        self._drain_and_wait: Callable[[], None] | None = None
        self._path: SignalPath | None = None
        self._feeds: dict[tuple[Link, int], int] = {}
        self._drained: deque[tuple[Link, int, Samples]] = deque(maxlen=MAX_WAITING_DRAINS)
        self._gaps = GapWatch(recipe)
        self._told_links = {link: (link.state, link.detail) for link in links}
        self._told_cause: tuple[dict[str, float], float | None] = ({}, None)
        self._fault = ""

    def shown_s(self, time_s: float) -> float:
        return self.links[0].radio.shown_s(time_s)

    def waited_s(self, sample_s: float) -> float:
        return min(link.waited_s(sample_s) for link in self.links)

    def status(self) -> SourceStatus:
        links = [
            LinkStatus(link.prefix, link.target, link.state, link.detail, link.counts)
            for link in self.links
        ]
        return SourceStatus(links, self._fault, max(link.packet_interval_s for link in self.links))

    def catch_up(self) -> None:
        if self._drain_and_wait:
            for link in self.links:
                link.collect()
            self._drain_and_wait()

    async def run(
        self, sink: Sink[object], *, patient: bool = False, on_event: EventListener | None = None
    ) -> None:
        failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def drain_and_wait() -> None:
            try:
                self._drain(sink)
                for event in self._link_events() + self._fault_events():
                    if on_event:
                        on_event(*event)
                # The last sample that is missing may come as soon as the one before it has passed.
                alarm.wait_for(max(sink.missing_s() - 1 / self._recipe.rate_hz, 0.0))
            except Exception as error:
                stop_waking()
                failure.set_exception(error)

        def stop_waking() -> None:
            self._drain_and_wait = None
            alarm.cancel()

        alarm = Alarm(self.links, drain_and_wait, self._awaited)
        self._drain_and_wait = drain_and_wait
        tasks = [asyncio.create_task(own.run(self.catch_up, patient=patient)) for own in self.links]
        try:
            running = set(tasks)
            while running or failure.done():
                done, _ = await asyncio.wait([failure, *running], return_when="FIRST_COMPLETED")
                running -= done
                for finished in done:
                    finished.result()
            if self._path:
                for feed in self._feeds.values():
                    sink.feed(self._path.finish(feed))
        finally:
            failure.cancel()
            stop_waking()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _drain(self, sink: Sink[object]) -> None:
        self._reroute()
        for link in self.links:
            self._drained.extend((link, stream, samples) for stream, samples in link.drain())
        while self._path and self._drained:
            link, stream, samples = self._drained.popleft()
            if (link, stream) in self._feeds:
                blocks = self._path.push(self._feeds[link, stream], samples)
                self._gaps.note(blocks)
                sink.feed(blocks)

    def _reroute(self) -> None:
        """Once every sensor has been set up, make the signal path that joins their streams."""
        feeds = [(link, stream) for link in self.links for stream in link.routes]
        if feeds == list(self._feeds) or not all(link.routes for link in self.links):
            return
        channels = list(self._recipe.channels)
        described = []
        for link, stream in feeds:
            route = link.routes[stream]
            places = [channels.index(name) for name in route.channels]
            described.append(Feed(link.target, places, route.factors))
        self._feeds = {feed: number for number, feed in enumerate(feeds)}
        self._path = SignalPath(self._recipe, described, self.report)

    def _link_events(self) -> list[tuple[str, str, str]]:
        events = []
        for link in self.links:
            if (link.state, link.detail) == self._told_links[link]:
                continue
            self._told_links[link] = link.state, link.detail
            events.append((link.target, str(link.state), link.detail))
            if link.state == "streaming":
                level = logging.INFO if link.radio.real else logging.DEBUG
                log.log(level, "%s: streaming from %s", link.target, link.detail)
            elif link.state == "lost":
                log.warning("%s: %s", link.target, link.detail)
        return events

    def _fault_events(self) -> list[tuple[str, str, str]]:
        missing_since_s: dict[str, float] = {}
        broken_since_s = None
        # A sensor that is gone explains the silence by itself.
        if self._path and all(link.state == "streaming" for link in self.links):
            missing_since_s = self._path.missing_since_s()
            broken_since_s = self._gaps.broken_since_s()
        for link in self.links:
            missing_since_s |= link.silent_since_s
        if (missing_since_s, broken_since_s) == self._told_cause:
            return []
        self._told_cause = missing_since_s, broken_since_s
        self._fault = self._describe_fault(missing_since_s, broken_since_s)
        if self._fault:
            log.warning("%s: %s", self.name, self._fault)
            return [("signal", "missing", self._fault)]
        if not self.status().is_streaming:
            return []
        log.warning("%s: the signal is whole again", self.name)
        return [("signal", "whole again", "")]

    def _describe_fault(
        self, missing_since_s: dict[str, float], broken_since_s: float | None
    ) -> str:
        if missing_since_s:
            shown = {name: self.shown_s(since_s) for name, since_s in missing_since_s.items()}
            return describe_missing(shown)
        if broken_since_s is not None:
            since = time_text(self.shown_s(broken_since_s))
            return f"so many samples are lost that no window has been whole since {since}"
        return ""
