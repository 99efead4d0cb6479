"""Gateways as processes of their own, against sensors behind a stand-in for BlueZ on D-Bus."""

import contextlib
import csv
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import wearlet
from benchmarks.processes import WEARLET, cpu_s, memory_mb, start, wake_ups
from benchmarks.speed_models import demo_signal
from tests.helpers import board, wait_until
from tests.rigs.fake_bluez import FakeBlueZ, private_bus
from tests.rigs.serving import free_port

RATE_HZ = 50
# The checks of a new stream grow rarer over its first seconds.
WARM_UP_S = 20
# A whole number of the gateway's commits.
MEASURED_S = 12
PEER = Path(__file__).with_name("peer_gateway.py")
WITHOUT_BOUTS = """
import runpy
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.service.bouts import BoutLog
BoutStage.push = BoutLog.collect = lambda *arguments: None
runpy.run_module("wearlet")
"""


class Live(NamedTuple):
    """Costs are per second, for all wearers together. `lines` has each wearer's decisions."""

    cpu_us: float
    wake_ups: float
    memory_mb: float
    delays_ms: list[float]
    lines: list[list[dict]]


def peer(folder, variant):
    return lambda sources, home: [sys.executable, PEER, folder, variant, *sources]


def run(model, *options):
    return lambda sources, home: [*WEARLET, "run", model, "--json", *options, "--source", *sources]


def serve(model, broker_port=None, program=WEARLET):
    def command(sources, home):
        config = "port = 0\n"
        for number, source in enumerate(sources):
            config += f"[[wearers]]\nname = 'w{number}'\nmodel = '{model}'\nsource = '{source}'\n"
        if broker_port:
            config += f"[mqtt]\nhost = '127.0.0.1'\nport = {broker_port}\n"
        (home / "gateway.toml").write_text(config)
        return [*program, "serve", "--config", home / "gateway.toml"]

    return command


@contextlib.contextmanager
def broker_port():
    """Run a broker for the duration."""
    port = free_port()
    with subprocess.Popen(["mosquitto", "-p", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            yield port
        finally:
            process.terminate()


def _collect(output, printed):
    for line in output:
        if line.startswith("{"):
            arrived_s, decision = time.monotonic(), json.loads(line)
            printed[decision.get("sensor", 0)].append((arrived_s, decision))


def _stored(home, wearers):
    histories = ("".join(wearlet.Wearers(home).history(f"w{number}")) for number in range(wearers))
    return [list(csv.DictReader(history.splitlines())) for history in histories]


def _delays_ms(recipe, device, printed, since_s):
    """Return how long after its last packet each decision was read from the process."""
    per_packet, delays_ms = device.twin.samples_per_packet, []
    for number, (arrived_s, _) in enumerate(printed):
        last_sample = recipe.window + number * recipe.hop
        packet_end = last_sample + -last_sample % per_packet
        if arrived_s > since_s:
            delays_ms.append(1000 * (arrived_s - device.sent_at_s[packet_end]))
    return delays_ms


def measure(model_path, command, per_packet, wearers=1, home=None):
    """Play a sensor for each wearer to the process that `command` starts, and measure that."""
    model, signal = wearlet.load(model_path), demo_signal(10_000)
    printed = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as scratch,
        private_bus(shutil.which("dbus-daemon"), Path(scratch)) as bus,
        FakeBlueZ(bus.address) as bluez,
        mock.patch.dict("os.environ", DBUS_SYSTEM_BUS_ADDRESS=bus.address),
    ):
        home = home or Path(scratch)
        devices = [
            bluez.add(f"Board {number}", board(model, per_packet), signal, RATE_HZ)
            for number in range(wearers)
        ]
        sources = [f"ble:{device.values['Address']}" for device in devices]
        with start(command(sources, home), home, stderr=subprocess.DEVNULL) as process:
            reader = threading.Thread(target=_collect, args=[process.stdout, printed])
            reader.start()
            try:
                warm = WARM_UP_S * RATE_HZ
                wait_until(lambda: all(device.samples_sent > warm for device in devices), 120)
                since_s, before = time.monotonic(), (cpu_s(process.pid), wake_ups(process.pid))
                time.sleep(MEASURED_S)
                cpu_us = 1e6 * (cpu_s(process.pid) - before[0]) / MEASURED_S
                woken = (wake_ups(process.pid) - before[1]) / MEASURED_S
                peak_mb = memory_mb(process.pid)
            finally:
                process.terminate()
                reader.join()
        lines = [[decision for _, decision in printed[number]] for number in sorted(printed)]
        delays_ms = _delays_ms(model.recipe, devices[0], printed[0], since_s)
        return Live(cpu_us, woken, peak_mb, delays_ms, lines or _stored(home, wearers))
