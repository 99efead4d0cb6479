"""Where a connection's packets wait until the next decision is due."""

import socket
import struct
import time
from collections.abc import Callable
from operator import attrgetter

from bleak.backends.characteristic import BleakGATTCharacteristic

from wearlet_edge.sensors.driver import Packet

_SO_TIMESTAMP = 29  # on Linux; Python has no name for it
_TIMEVAL = struct.Struct("@ll")
_STAMP_SPACE = 64
LARGEST_PACKET_BYTES = 512
_new = tuple.__new__  # skips the named tuple's constructor, which is written in Python


class Inbox:
    """Packets come through bleak's callback, or wait in BlueZ's sockets without waking us."""

    def __init__(self, now_s: Callable[[], float]) -> None:
        self._now_s = now_s
        self._called_back: list[Packet] = []
        self._sockets: list[tuple[str, socket.socket]] = []
        self._drained_s = now_s()

    def on_packet(self, characteristic: BleakGATTCharacteristic, data: bytearray) -> None:
        """The callback for bleak."""
        self._called_back.append(Packet(characteristic.uuid, bytes(data), self._now_s()))

    def add_socket(self, characteristic: str, source: socket.socket) -> None:
        """Take over a socket. The kernel then notes when each packet arrived."""
        source.setblocking(False)
        source.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
        self._sockets.append((characteristic, source))

    def drain(self) -> list[Packet]:
        """Return what has arrived, in order."""
        packets, self._called_back = self._called_back, []
        if not self._sockets:
            return packets
        # The kernel's stamps are on the wall clock, which may have jumped since the last drain.
        earliest_s, now_s = self._drained_s, self._now_s()
        self._drained_s, offset_s = now_s, now_s - time.time()
        earliest_s, latest_s, unpack = earliest_s - 0.01, now_s + 0.01, _TIMEVAL.unpack_from
        for characteristic, source in self._sockets:
            try:
                while True:
                    data, stamps, _, _ = source.recvmsg(LARGEST_PACKET_BYTES, _STAMP_SPACE)
                    if not data:
                        break
                    seconds, microseconds = unpack(stamps[0][2])
                    arrival_s = seconds + microseconds * 1e-6 + offset_s
                    if not earliest_s <= arrival_s <= latest_s:
                        arrival_s = now_s
                    packets.append(_new(Packet, (characteristic, data, arrival_s)))
            except OSError:
                continue  # empty; or closed, which the link hears of by itself
        return sorted(packets, key=attrgetter("arrival_s")) if len(self._sockets) > 1 else packets

    def close(self) -> None:
        """Close the sockets, which ends their subscriptions."""
        for _, source in self._sockets:
            source.close()
