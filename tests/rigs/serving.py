"""A gateway in a process of its own."""

import contextlib
import csv
import socket
import subprocess
import sys

import wearlet


@contextlib.contextmanager
def serving(*arguments, wearers=1, **options):
    """Enter once it is ready; `links` then holds each wearer's link."""
    command = [sys.executable, "-m", "wearlet", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.links = dict(
                process.stdout.readline().strip().rsplit(": ", 1) for _ in range(wearers)
            )
            yield process
        finally:
            process.terminate()


def history(wearer, kind="decisions"):
    return list(csv.DictReader("".join(wearlet.Wearers().history(wearer, kind)).splitlines()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
