"""Polar's measurement data (PMD): settings, frames and delta compression, both ways."""

import struct

import numpy as np
from numpy.typing import NDArray

ECG, PPG, ACC, GYRO = 0, 1, 2, 5
RATE, RESOLUTION, RANGE, MILLI_RANGE, CHANNELS, FACTOR = range(6)
COMPRESSED = 0x80
HEADER = struct.Struct("<BQB")
_SETTING_FORMATS = {
    RATE: "H",
    RESOLUTION: "H",
    RANGE: "H",
    MILLI_RANGE: "I",
    CHANNELS: "B",
    FACTOR: "f",
}
# Channels and bytes per value, by measurement and frame type.
FRAME_SHAPES = {
    (ECG, 0): (1, 3),
    (ACC, 0): (3, 1),
    (ACC, 1): (3, 2),
    (ACC, 2): (3, 3),
    (ACC, COMPRESSED): (3, 2),
    (ACC, COMPRESSED | 1): (3, 2),
    (PPG, 0): (4, 3),
    (PPG, COMPRESSED): (4, 3),
    (GYRO, COMPRESSED): (3, 2),
    (GYRO, COMPRESSED | 1): (3, 4),
}

Integers = NDArray[np.int64]
Settings = dict[int, list[float]]


def parse_settings(data: bytes) -> Settings:
    """Read `id count values` entries. Raises ValueError."""
    settings, offset = {}, 0
    try:
        while offset < len(data):
            values = struct.Struct(f"<{data[offset + 1]}{_SETTING_FORMATS[data[offset]]}")
            settings[data[offset]] = list(values.unpack_from(data, offset + 2))
            offset += 2 + values.size
    except (LookupError, struct.error) as error:
        raise ValueError(f"unreadable settings {data.hex()}") from error
    return settings


def pack_settings(settings: Settings) -> bytes:
    """Write what `parse_settings` reads."""
    return b"".join(
        struct.pack(f"<BB{len(values)}{_SETTING_FORMATS[key]}", key, len(values), *values)
        for key, values in settings.items()
    )


def _unpack_bits(data: bytes, width: int, count: int) -> Integers:
    """Read two's-complement values, least significant bit first."""
    if 8 * len(data) < width * count or width > 32:
        raise ValueError("the frame is cut short")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=width * count, bitorder="little")
    weights = 1 << np.arange(width, dtype=np.int64)
    weights[-1:] *= -1
    return bits.reshape(count, width) @ weights


def _pack_bits(values: Integers, width: int) -> bytes:
    bits = (values.reshape(-1, 1) >> np.arange(width)) & 1
    return np.packbits(bits.astype(np.uint8), bitorder="little").tobytes()


def decode_payload(kind: int, frame: int, payload: bytes, factor: float) -> NDArray[np.float32]:
    """Return [sample, channel] in microvolts, milli-g, deg/s or counts. Raises ValueError."""
    if (kind, frame) not in FRAME_SHAPES:
        raise ValueError(f"unknown frame type {frame:#x}")
    channels, size = FRAME_SHAPES[kind, frame]
    if not frame & COMPRESSED:
        if not payload or len(payload) % (channels * size):
            raise ValueError("the frame is cut short")
        return (
            _unpack_bits(payload, 8 * size, len(payload) // size)
            .reshape(-1, channels)
            .astype(np.float32)
        )
    offset = channels * size
    parts = [_unpack_bits(payload[:offset], 8 * size, channels)]
    while offset < len(payload):
        width, count = payload[offset : offset + 2]
        end = offset + 2 + (width * count * channels + 7) // 8
        parts.append(_unpack_bits(payload[offset + 2 : end], width, count * channels))
        offset = end
    sums = np.cumsum(np.concatenate(parts).reshape(-1, channels), axis=0)
    values = sums.astype(np.int32).view(np.float32) if size == 4 else sums.astype(np.float32)
    # Only this frame type's factor gives g; the other's gives milli-g.
    with np.errstate(all="ignore"):
        return values * np.float32(factor * (1000 if (kind, frame) == (ACC, COMPRESSED) else 1))


def encode_payload(kind: int, frame: int, steps: Integers) -> bytes:
    """Write up to 256 rows of whole steps as a frame's payload."""
    bits = 8 * FRAME_SHAPES[kind, frame][1]
    steps = np.clip(steps, -(1 << bits - 1), (1 << bits - 1) - 1)
    if not frame & COMPRESSED or len(steps) == 1:
        return _pack_bits(steps, bits)
    deltas = np.diff(steps, axis=0)
    width = int(np.abs(deltas).max()).bit_length() + 1
    return _pack_bits(steps[0], bits) + bytes([width, len(deltas)]) + _pack_bits(deltas, width)
