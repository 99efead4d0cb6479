"""Disk space that is set aside, so that rows can still be deleted once the disk is full."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

# SQLite copies each page that it changes to a journal first. This holds one step's pages.
RESERVE_BYTES = 1 << 20


def keep_reserve(path: Path) -> None:
    """Set the space aside, if there is that much."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            path.touch(mode=0o600)
            with path.open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, RESERVE_BYTES)


@contextlib.contextmanager
def reserve_released(path: Path) -> Iterator[None]:
    """Free the space for the duration."""
    path.unlink(missing_ok=True)
    try:
        yield
    finally:
        keep_reserve(path)
