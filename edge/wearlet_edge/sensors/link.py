"""Keep one sensor connected and streaming."""

import asyncio
import contextlib
import math
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from wearlet_edge.errors import SensorError
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.devices import Device
from wearlet_edge.sensors.driver import Driver, LinkCounts, Packet
from wearlet_edge.sensors.handshake import Handshake, NoDriverError, RetryUnpairedError, Route
from wearlet_edge.sensors.inbox import Inbox
from wearlet_edge.sensors.radio import LINK_ERRORS, Connection, NotAdvertisingError, Radio
from wearlet_edge.sensors.status import State
from wearlet_edge.signal.samples import Samples, Times

# A dead bluetoothd leaves the link looking connected, so silence is the only sign.
SILENCE_S = 5.0
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 0.05, 10.0
# The error that says why a link dropped may come this long after the drop.
LAST_WORD_S = 0.2

T = TypeVar("T")


@dataclass
class _Started:
    """A connection whose streams were started, with when each last gave samples, and their time."""

    device: Device
    driver: Driver
    inbox: Inbox
    started_s: float
    heard_s: dict[int, float] = field(default_factory=dict)
    last_samples_s: dict[int, float] = field(default_factory=dict)
    all_heard: asyncio.Event = field(default_factory=asyncio.Event)
    fell_silent: bool = False


class Link:
    """Connects, and reconnects after a drop or a silence. `drain` gives what has arrived.

    Args:
        prefix: The name that the user gave this sensor, if there are several.
        target: What the user wrote for it, to name it in messages.
        radio: The way to the sensor.
        config: The sensor's settings.
        recipe: A recipe with just the channels that are wanted of this sensor.

    Attributes:
        state: It is `streaming` only once every wanted stream has given samples.
        detail: The device, or why it is lost.
        routes: How the driver's streams feed the recipe's channels, once a device was set up.
        silent_since_s: The channels that a connected device has stopped sending, each with the
            time of its last sample on the radio's clock.
        packet_interval_s: The longest normal wait for this sensor's next packet.
        last_arrival_s: When the latest packet that was drained had come.
        last_sample_s: Up to which time all of its streams have been drained.
    """

    def __init__(
        self, prefix: str, target: str, radio: Radio, config: SensorConfig, recipe: Recipe
    ) -> None:
        self.prefix, self.target, self.radio = prefix, target, radio
        self.counts = LinkCounts()
        self.state: State = "connecting"
        self.detail = ""
        self.routes: dict[int, Route] = {}
        self.silent_since_s: dict[str, float] = {}
        self.packet_interval_s = 0.0
        self.last_arrival_s = 0.0
        self.last_sample_s = -math.inf
        self._handshake = Handshake(prefix, config, recipe, self.counts)
        self._device: Device | None = None
        self._started: _Started | None = None
        self._dropped = asyncio.Event()
        self._has_streamed = False
        self._last_drained: tuple[list[Packet], Times] | None = None

    async def run(self, wake: Callable[[], None], *, patient: bool) -> None:
        """Stream until cancelled, or until a simulation ends.

        `wake` is called whenever the link should be drained and its state looked at.
        Raises SensorError if the device does not suit or, unless `patient`, if it gives no data.
        """
        back_off_s = FIRST_BACK_OFF_S
        with contextlib.closing(self.radio):
            while not self.radio.ended:
                packets_before = self.counts.packets
                problem = await self._attempt(wake)
                self.state = "ended" if self.radio.ended else "lost"
                self.detail = self._describe(problem)
                if not (self._has_streamed or self.radio.ended):
                    self._give_up_if_hopeless(problem, patient)
                wake()
                if self.counts.packets > packets_before or isinstance(problem, NotAdvertisingError):
                    back_off_s = FIRST_BACK_OFF_S
                else:
                    back_off_s = min(2 * back_off_s, LONGEST_BACK_OFF_S)
                if not self.radio.ended:
                    await asyncio.sleep(back_off_s)

    def _describe(self, problem: Exception | None) -> str:
        if problem is None:
            return f"{self._device} {'fell silent' if self.silent_since_s else 'disconnected'}"
        cause = str(problem) or "a Bluetooth call timed out"
        return f"{self._device}: {cause}" if self._device else cause

    def _give_up_if_hopeless(self, problem: Exception | None, patient: bool) -> None:
        if isinstance(problem, RetryUnpairedError):
            return
        if self._device and self._handshake.pairing_failure:
            raise self._named(self._handshake.pairing_failure)
        if not patient:
            raise SensorError(f"no data from {self.target}: {self.detail}")

    def _named(self, error: SensorError) -> SensorError:
        return type(error)(f"{self._device or self.target}: {error}")

    async def _attempt(self, wake: Callable[[], None]) -> Exception | None:
        """Connect and stream until the link is lost. Return the error, if one was the cause."""
        self._device, fell_silent = None, False
        try:
            async with AsyncExitStack() as stack:
                connecting = self.radio.connection(
                    lambda _: self._dropped.set(), self._handshake.is_sensor
                )
                connection = await stack.enter_async_context(connecting)
                # The callback also fires for failed attempts on the way to this connection.
                self._dropped.clear()
                self._device = connection.device
                started = await self._start(connection, stack)
                stack.callback(self._forget_started)
                self._started = started
                wake()
                await self._unless_dropped(started.all_heard.wait())
                wake()
                if started.all_heard.is_set():
                    await self.radio.keep_to(connection.device)
                await self._dropped.wait()
                wake()
                fell_silent = started.fell_silent
        except LINK_ERRORS as error:
            return error
        finally:
            if not fell_silent:
                self.silent_since_s = {}
        return None

    def _forget_started(self) -> None:
        self._started = None

    async def _start(self, connection: Connection, stack: AsyncExitStack) -> _Started:
        inbox = stack.enter_context(contextlib.closing(Inbox(self.radio.now_s)))
        try:
            set_up = await self._unless_dropped(self._handshake.start(connection, inbox, stack))
        except LINK_ERRORS:
            raise
        except SensorError as error:
            if isinstance(error, NoDriverError):
                self.radio.pass_over(connection.device)
            raise self._named(error) from error
        if set_up is None:
            raise ConnectionError("it disconnected while it was being set up")
        driver, self.routes = set_up
        self.packet_interval_s = driver.packet_interval_s
        self.counts.connections += 1
        return _Started(connection.device, driver, inbox, self.radio.now_s())

    async def _unless_dropped(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Return the work's result, or None if the link drops and the work does not end by itself."""
        working = asyncio.create_task(work)
        dropping = asyncio.create_task(self._dropped.wait())
        try:
            await asyncio.wait([working, dropping], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([working], timeout=LAST_WORD_S)
            return working.result() if working.done() else None
        finally:
            working.cancel()
            dropping.cancel()
            await asyncio.gather(working, dropping, return_exceptions=True)

    def watch(self, watcher: Callable[[], None] | None) -> None:
        """Have `watcher` called whenever a packet comes on this connection; or with None, no one."""
        if self._started:
            self._started.inbox.watch(watcher)

    def collect(self) -> int:
        """Fetch the packets that have arrived, and return how many are waiting to be drained."""
        return self._started.inbox.collect() if self._started else 0

    def drain(self) -> list[tuple[int, Samples]]:
        """Return the wanted columns of what was collected, by stream, and notice a silent stream.

        Raises SensorError if what arrives shows that the device does not suit.
        """
        started = self._started
        if started is None:
            return []
        drained = []
        now_s = self.radio.now_s()
        if packets := started.inbox.take():
            self.counts.packets += len(packets)
            self.last_arrival_s = packets[-1].arrival_s
            try:
                decoded = started.driver.decode(packets)
            except SensorError as error:
                raise self._named(error) from error
            for stream, (time_s, values) in decoded.items():
                if stream in self.routes and len(time_s):
                    started.heard_s[stream] = self.last_arrival_s
                    started.last_samples_s[stream] = float(time_s[-1])
                    self.last_sample_s = min(started.last_samples_s.values())
                    self._last_drained = packets, time_s
                    wanted = values.take(self.routes[stream].columns, axis=1)
                    drained.append((stream, Samples(time_s, wanted)))
        if len(started.heard_s) == len(self.routes) and not started.all_heard.is_set():
            started.all_heard.set()
            self._has_streamed, self.silent_since_s = True, {}
            self.state, self.detail = "streaming", f"{started.device}, {started.driver.name} driver"
        if self.radio.real:
            self._watch_for_silence(started, now_s)
        return drained

    def _watch_for_silence(self, started: _Started, now_s: float) -> None:
        for stream, route in self.routes.items():
            allowed_s = SILENCE_S + self.packet_interval_s
            if stream not in started.heard_s:
                allowed_s += started.driver.first_data_s
            heard_s = started.heard_s.get(stream, started.started_s)
            if now_s > heard_s + allowed_s:
                self.silent_since_s = dict.fromkeys(route.channels, heard_s) | self.silent_since_s
                started.fell_silent = True
                self._dropped.set()

    def waited_s(self, sample_s: float) -> float:
        """Return how long ago, in real time, the packet with a sample of the last drain arrived."""
        if not self._last_drained:
            return math.inf
        packets, time_s = self._last_drained
        sample = min(int(np.searchsorted(time_s, sample_s - 1e-6)), len(time_s) - 1)
        packet = packets[sample * len(packets) // len(time_s)]
        return self.radio.since_s(packet.arrival_s)
