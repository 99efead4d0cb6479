"""Heads and populations as bytes, with no pickle."""

import dataclasses
import io
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def pack(value: Any) -> bytes:
    """Return a dataclass as an .npz file: its arrays by name, and the other fields as JSON.

    The JSON is stored as an array of bytes named `rest`.
    """
    arrays: dict[str, Any] = {}
    others = {}
    for field in dataclasses.fields(value):
        content = getattr(value, field.name)
        if isinstance(content, np.ndarray):
            arrays[field.name] = content
        else:
            others[field.name] = content
    rest = np.frombuffer(msgspec.json.encode(others), np.uint8)
    file = io.BytesIO()
    np.savez(file, rest=rest, **arrays)
    return file.getvalue()


def unpack(data: bytes, kind: type[T]) -> T:
    """Return the dataclass of type `kind` that `pack` wrote.

    Fields that are not arrays are checked against their declared types, but arrays are not
    checked. Damaged data raises whatever NumPy, zipfile or msgspec raises.
    """
    return built_from(fields_in(data), kind)


def fields_in(data: bytes) -> dict[str, Any]:
    """Return what `pack` wrote, by field, as arrays and plain data."""
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        arrays = {name: file[name] for name in file}
    rest: dict[str, Any] = msgspec.json.decode(arrays.pop("rest").tobytes())
    return rest | arrays


def built_from(fields: dict[str, Any], kind: type[T]) -> T:
    """Return a dataclass of type `kind` with these fields, as `fields_in` gives them."""
    types = {field.name: field.type for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    checked = {
        name: value if isinstance(value, np.ndarray) else msgspec.convert(value, types[name])
        for name, value in fields.items()
    }
    return kind(**checked)
