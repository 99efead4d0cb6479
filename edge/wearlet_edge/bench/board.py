"""What board this is, and what state it was in."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

# `vcgencmd get_throttled` has a bit for each of these now, and 16 bits higher for since boot.
_THROTTLE_BITS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")
_SINCE_BOOT_SHIFT = 16
_COMMAND_TIMEOUT_S = 5


def _read(path: str) -> str | None:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return None


def throttling() -> str | None:
    """Return what a Pi's firmware reports, now or since boot; None on other boards."""
    command = shutil.which("vcgencmd")
    if not command:
        return None
    try:
        answer = subprocess.run(
            [command, "get_throttled"], capture_output=True, text=True, timeout=_COMMAND_TIMEOUT_S
        )
        flags = int(answer.stdout.partition("=")[2], 16)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    found = []
    for bit, name in enumerate(_THROTTLE_BITS):
        if flags & (1 << bit):
            found.append(name)
        elif flags & (1 << (bit + _SINCE_BOOT_SHIFT)):
            found.append(f"{name} earlier")
    return ", ".join(found) or "none"


def temperature_c() -> float | None:
    """Return the processor's temperature in °C, or None if the board does not tell it."""
    millidegrees = _read("/sys/class/thermal/thermal_zone0/temp")
    return int(millidegrees) / 1000 if millidegrees else None


def _board_name() -> str:
    if model := _read("/proc/device-tree/model"):
        return model
    processor = re.search(r"model name\s*: (.*)", _read("/proc/cpuinfo") or "")
    return processor[1] if processor else platform.processor()


def describe_board() -> dict[str, object]:
    """Return the board's name, architecture, core count, Python version and CPU governor."""
    return {
        "name": _board_name(),
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "governor": _read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    }


def peak_memory_mb() -> float:
    """Return this process's peak resident memory, in units of 2**20 bytes."""
    if found := re.search(r"VmHWM:\s*(\d+)", _read("/proc/self/status") or ""):
        return int(found[1]) / 1024
    import resource  # Windows lacks it

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # macOS counts bytes, and the others kilobytes.
    return peak / 2**20 if sys.platform == "darwin" else peak / 2**10


def wake_ups() -> int:
    """Return how often this process's threads have gone to sleep, and so have had to be woken."""
    import resource  # Windows lacks it

    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
