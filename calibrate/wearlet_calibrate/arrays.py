"""Heads and populations as bytes, with no pickle."""

import dataclasses
import io
import zipfile
from typing import Any, TypeVar

import msgspec
import numpy as np

from wearlet_calibrate.errors import DamagedError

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

    Fields that are not arrays are checked against their declared types, and arrays against their
    checksums. Raises DamagedError.
    """
    try:
        return built_from(fields_in(data), kind)
    except Exception as error:  # zipfile and NumPy have a dozen kinds, by which bit is wrong
        raise DamagedError(f"damaged data: {error}") from error


def fields_in(data: bytes) -> dict[str, Any]:
    """Return what `pack` wrote, by field, as arrays and plain data."""
    # np.load would stop where a damaged header says, before the checksum is looked at.
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        files = {name.removesuffix(".npy"): zipped.read(name) for name in zipped.namelist()}
    arrays = {name: np.load(io.BytesIO(file), allow_pickle=False) for name, file in files.items()}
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
