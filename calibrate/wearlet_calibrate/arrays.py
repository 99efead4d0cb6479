"""Heads and populations as bytes, with no pickle."""

import dataclasses
import io
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def pack(value: Any) -> bytes:
    """Write a dataclass as an .npz: its arrays by name, and its other fields as JSON in `rest`."""
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    arrays: dict[str, Any] = {k: v for k, v in fields.items() if isinstance(v, np.ndarray)}
    rest = msgspec.json.encode({name: fields[name] for name in fields if name not in arrays})
    file = io.BytesIO()
    np.savez(file, rest=np.frombuffer(rest, np.uint8), **arrays)
    return file.getvalue()


def unpack(data: bytes, kind: type[T]) -> T:
    """Read what `pack` wrote."""
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        fields = {name: file[name] for name in file}
    rest = msgspec.json.decode(fields.pop("rest").tobytes())
    types = {field.name: field.type for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**fields, **{name: msgspec.convert(rest[name], types[name]) for name in rest})
