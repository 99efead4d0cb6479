"""Where a connection's packets wait until someone needs them."""

import asyncio
import socket
import time
from collections.abc import Callable
from operator import attrgetter

from bleak.backends.characteristic import BleakGATTCharacteristic

from wearlet_edge.sensors.driver import Packet
from wearlet_edge.sensors.packet_socket import PacketSocket

# A kernel stamp further than this outside the time since the last look shows a jump of the clock.
STAMP_SLACK_S = 0.25


class Inbox:
    """Packets come through bleak's callback, or wait in BlueZ's sockets without waking us."""

    def __init__(self, now_s: Callable[[], float]) -> None:
        self._now_s = now_s
        self._waiting: list[Packet] = []
        self._sockets: dict[PacketSocket, str] = {}
        self._collected_s = now_s()
        self._watcher: Callable[[], None] | None = None

    def on_packet(self, characteristic: BleakGATTCharacteristic, data: bytearray) -> None:
        """Take a packet from bleak."""
        self._waiting.append(Packet(characteristic.uuid, bytes(data), self._now_s()))
        if self._watcher:
            asyncio.get_running_loop().call_soon(self._tell_watcher)

    def _tell_watcher(self) -> None:
        if self._watcher:
            self._watcher()

    def add_socket(self, characteristic: str, source: socket.socket) -> None:
        """Take over a socket in which that characteristic's packets wait."""
        self._sockets[PacketSocket(source)] = characteristic

    def watch(self, watcher: Callable[[], None] | None) -> None:
        """Have the event loop call `watcher` whenever a packet comes; or with None, no one."""
        if watcher == self._watcher:
            return
        self._watcher, loop = watcher, asyncio.get_running_loop()
        for source in self._sockets:
            if watcher:
                loop.add_reader(source.fileno(), watcher)
            else:
                loop.remove_reader(source.fileno())

    def collect(self) -> int:
        """Empty the sockets into memory, and return how many packets are waiting there."""
        if self._sockets:
            now_s = self._now_s()
            for source in self._sockets:
                self._read(source, now_s)
            self._collected_s = now_s
        return len(self._waiting)

    def take(self) -> list[Packet]:
        """Return what has been collected, in order."""
        packets, self._waiting = self._waiting, []
        if len(self._sockets) < 2:
            return packets
        # What came while we were reading may have missed its turn on an earlier socket.
        self._waiting = [packet for packet in packets if packet.arrival_s > self._collected_s]
        due = [packet for packet in packets if packet.arrival_s <= self._collected_s]
        return sorted(due, key=attrgetter("arrival_s"))

    def _read(self, source: PacketSocket, now_s: float) -> None:
        characteristic = self._sockets[source]
        # The kernel's stamps are on the wall clock.
        wall_to_steady_s = self._now_s() - time.time()
        earliest_s, latest_s = self._collected_s - STAMP_SLACK_S, now_s + STAMP_SLACK_S
        for data, stamp_s in source.read():
            arrival_s = stamp_s + wall_to_steady_s
            if not earliest_s <= arrival_s <= latest_s:
                arrival_s = now_s
            self._waiting.append(Packet(characteristic, data, arrival_s))
        # The link hears of the end by itself. Until then, the socket would always seem readable.
        if source.has_ended and self._watcher:
            asyncio.get_running_loop().remove_reader(source.fileno())

    def close(self) -> None:
        """Close the sockets, which ends their subscriptions."""
        self.watch(None)
        for source in self._sockets:
            source.close()
