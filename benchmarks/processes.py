"""Measure other processes, through Linux's /proc."""

import os
import subprocess
import sys
import time
from pathlib import Path

WEARLET = [sys.executable, "-m", "wearlet"]


def _scheduled(pid, column):
    paths = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[column]) for path in paths)


def cpu_s(pid):
    """Return the CPU time of all a process's threads."""
    return _scheduled(pid, 0) / 1e9


def wake_ups(pid):
    """Return how often any of a process's threads was given a core."""
    return _scheduled(pid, 2)


def memory_mb(pid, key="VmHWM"):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{key}:")[2].split()[0]) / 1024


def start(command, home, **options):
    environment = os.environ | {"WEARLET_HOME": str(home), "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        [*map(str, command)], stdout=subprocess.PIPE, text=True, env=environment, **options
    )


def whole_command(command, home):
    """Return the seconds to the first line and to the end, and the output."""
    started_s = time.perf_counter()
    with start(command, home, stderr=subprocess.DEVNULL) as process:
        output, first_s = process.stdout.readline(), time.perf_counter() - started_s
        output += process.stdout.read()
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return first_s, time.perf_counter() - started_s, output
