"""Read many packets from a socket in one system call, with the times at which they came.

Python's `recvmsg` takes three times as long for each, and it has no `recvmmsg`. This is for Linux.
"""

import ctypes
import errno
import functools
import socket
from ctypes import c_int, c_long, c_size_t, c_uint, c_void_p

import numpy as np

SO_TIMESTAMP = 29  # Python has no name for it
LARGEST_PACKET_BYTES = 512
PACKETS_PER_CALL = 128


class _Stamp(ctypes.Structure):
    """A `cmsghdr`, followed by its `timeval`."""

    _fields_ = (
        ("length", c_size_t),
        ("level", c_int),
        ("type", c_int),
        ("seconds", c_long),
        ("microseconds", c_long),
    )


class _Buffer(ctypes.Structure):
    """An `iovec`."""

    _fields_ = (("base", c_void_p), ("length", c_size_t))


class _Header(ctypes.Structure):
    """A `msghdr`."""

    _fields_ = (
        ("name", c_void_p),
        ("name_length", c_uint),
        ("buffers", c_void_p),
        ("buffer_count", c_size_t),
        ("stamp", c_void_p),
        ("stamp_length", c_size_t),
        ("flags", c_int),
    )


class _Message(ctypes.Structure):
    """An `mmsghdr`."""

    _fields_ = (("header", _Header), ("length", c_uint))


def _addresses(array: np.ndarray) -> np.ndarray:
    return array.ctypes.data + array.strides[0] * np.arange(len(array))


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


class PacketSocket:
    """Takes over one of BlueZ's notification sockets.

    Attributes:
        has_ended: Whether the other end is closed, so that nothing more will come.
    """

    def __init__(self, source: socket.socket) -> None:
        source.setblocking(False)
        source.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.has_ended = False
        self.fileno, self.close = source.fileno, source.close
        # The kernel is given these arrays' addresses, so they live as long as this object.
        self._data = np.zeros((PACKETS_PER_CALL, LARGEST_PACKET_BYTES), np.uint8)
        self._stamps = np.zeros(PACKETS_PER_CALL, _Stamp)
        self._buffers = np.zeros(PACKETS_PER_CALL, _Buffer)
        self._messages = np.zeros(PACKETS_PER_CALL, _Message)
        self._buffers["base"], self._buffers["length"] = (
            _addresses(self._data),
            LARGEST_PACKET_BYTES,
        )
        headers = self._messages["header"]
        headers["buffers"], headers["buffer_count"] = _addresses(self._buffers), 1
        headers["stamp"], headers["stamp_length"] = _addresses(self._stamps), self._stamps.itemsize
        self._address = c_void_p(self._messages.ctypes.data)
        self._bytes = self._data.reshape(-1).data
        columns = self._stamps["seconds"], self._stamps["microseconds"], headers["stamp_length"]
        self._columns = [column.data for column in (self._messages["length"], *columns)]

    def read(self) -> list[tuple[bytes, float]]:
        """Return each waiting packet, with the Unix time at which it came."""
        packets: list[tuple[bytes, float]] = []
        count = PACKETS_PER_CALL
        while count == PACKETS_PER_CALL and not self.has_ended:
            count = _libc().recvmmsg(self.fileno(), self._address, PACKETS_PER_CALL, 0, None)
            if count < 0:
                self.has_ended = ctypes.get_errno() not in (errno.EAGAIN, errno.EINTR)
                break
            starts = range(0, count * LARGEST_PACKET_BYTES, LARGEST_PACKET_BYTES)
            for start, length, seconds, microseconds, is_stamped in zip(
                starts, *self._columns, strict=False
            ):
                if not is_stamped:  # that is how the end reads
                    self.has_ended = True
                    break
                data = self._bytes[start : start + length].tobytes()
                packets.append((data, seconds + microseconds / 1e6))
        return packets
