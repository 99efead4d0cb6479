"""Replace a file in one step."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, data: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Write `data` beside `path`, then move it there, so that a crash leaves the old file.

    Args:
        path: The file to write. Missing folders above it are made.
        data: Its content, whole or in pieces.
        mode: Its permissions, before the umask. They hold from the first byte written.

    Raises:
        OSError: The file cannot be written.
    """

    def open_with_mode(name: str, flags: int) -> int:
        return os.open(name, flags, mode)

    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "xb", opener=open_with_mode) as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
