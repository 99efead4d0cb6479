"""What board this is, and what state it was in."""

import contextlib
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

_THROTTLE_BITS = ("under-voltage", "frequency capped", "throttled", "soft temperature limit")


def _read(path: str) -> str | None:
    try:
        return Path(path).read_text(errors="replace").strip("\0\n ")
    except OSError:
        return None


def throttling() -> str | None:
    """Return what a Pi's firmware reports, now or since boot; None on other boards."""
    if command := shutil.which("vcgencmd"):
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            answer = subprocess.run(
                [command, "get_throttled"], capture_output=True, text=True, timeout=5
            )
            flags = int(answer.stdout.partition("=")[2], 16)
            found = [
                name if flags >> bit & 1 else f"{name} earlier"
                for bit, name in enumerate(_THROTTLE_BITS)
                if flags & (0x10001 << bit)
            ]
            return ", ".join(found) or "none"
    return None


def temperature_c() -> float | None:
    """Return the processor's temperature, if the board tells it."""
    millidegrees = _read("/sys/class/thermal/thermal_zone0/temp")
    return int(millidegrees) / 1000 if millidegrees else None


def describe_board() -> dict[str, object]:
    """Return the board's name and settings."""
    processor = re.search(r"model name\s*: (.*)", _read("/proc/cpuinfo") or "")
    return {
        "name": _read("/proc/device-tree/model")
        or (processor[1] if processor else platform.processor()),
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "governor": _read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
    }


def peak_memory_mb() -> float:
    """Return this process's peak resident memory."""
    if found := re.search(r"VmHWM:\s*(\d+)", _read("/proc/self/status") or ""):
        return int(found[1]) / 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
