"""The two clocks by which stored rows grow old."""

import ctypes
import sys
import time

# What adjtimex(2) returns while no time server vouches for the clock, and after it was set by hand.
TIME_ERROR = 5
TIMEX_BYTES = 512


def since_boot_s() -> float:
    """Return for how long the machine has been on. Setting the date does not move it."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


def trusted_date_s() -> float | None:
    """Return the Unix time, or None unless the kernel says that it follows a time server."""
    if sys.platform == "linux":
        query_only = ctypes.create_string_buffer(TIMEX_BYTES)
        if 0 <= ctypes.CDLL(None).adjtimex(query_only) < TIME_ERROR:
            return time.time()
    return None
