"""Gateways as processes of their own, against a sensor behind a stand-in for BlueZ on D-Bus."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import wearlet
from benchmarks.processes import WEARLET, cpu_s, memory_mb, start
from benchmarks.speed_models import demo_signal
from tests.helpers import board
from tests.rigs.fake_bluez import FakeBlueZ, private_bus

WARM_UP_DECISIONS = 20
MEASURED_S = 12
PEER = Path(__file__).with_name("peer_gateway.py")
WITHOUT_PAGE = """
import asyncio, pathlib, sys, wearlet
from wearlet_edge.service.gateway import running
from wearlet_edge.wearers.store import WearerStore
async def main():
    served = wearlet.Served("ann", pathlib.Path(sys.argv[1]), wearlet.Source(sys.argv[2]))
    async with running(wearlet.Plan([served]), WearerStore()):
        await asyncio.Event().wait()
asyncio.run(main())
"""
WITHOUT_BOUTS = """
from wearlet_edge.model.bouts.stage import BoutStage
from wearlet_edge.service.bouts import BoutLog
BoutStage.push = BoutLog.collect = lambda *arguments: None
"""


class Live(NamedTuple):
    cpu_us: float
    bus_cpu_us: float
    memory_mb: float
    delays_ms: list[float]
    lines: list[dict]


def commands(folder, variant):
    model = folder / "model.wearlet"
    return {
        "peer": lambda source: [sys.executable, PEER, folder, variant, source],
        "run": lambda source: [*WEARLET, "run", model, "--source", source, "--json"],
        "serve": lambda source: [
            *WEARLET,
            "serve",
            model,
            "--source",
            source,
            "--wearer",
            "ann",
            "--port",
            0,
        ],
        "serve without page": lambda source: [sys.executable, "-c", WITHOUT_PAGE, model, source],
    }


def measure(folder, command, per_packet, prints=True):
    model = wearlet.load(folder / "model.wearlet")
    window, hop = model.recipe.window, model.recipe.hop
    with (
        tempfile.TemporaryDirectory() as scratch,
        private_bus(shutil.which("dbus-daemon"), Path(scratch)) as bus,
        FakeBlueZ(bus.address) as bluez,
        mock.patch.dict("os.environ", DBUS_SYSTEM_BUS_ADDRESS=bus.address),
    ):
        device = bluez.add("Board", board(model, per_packet), demo_signal(10_000), 50)
        lines, delays_ms = [], []

        def follow(until_samples):
            while device.samples_sent < until_samples:
                if not prints:
                    time.sleep(0.05)
                    continue
                lines.append(json.loads(process.stdout.readline()))
                last = -(-(window + (len(lines) - 1) * hop) // per_packet) * per_packet
                delays_ms.append(1000 * (time.monotonic() - device.sent_at_s[last]))

        with start(
            command(f"ble:{device.values['Address']}"), scratch, stderr=subprocess.DEVNULL
        ) as process:
            follow(window + WARM_UP_DECISIONS * hop)
            before = device.samples_sent, cpu_s(process.pid), cpu_s(bus.pid)
            follow(before[0] + 50 * MEASURED_S)
            after = device.samples_sent, cpu_s(process.pid), cpu_s(bus.pid)
            peak_mb = memory_mb(process.pid)
            process.terminate()
    samples, own_s, bus_s = (b - a for a, b in zip(before, after, strict=True))
    return Live(5e7 * own_s / samples, 5e7 * bus_s / samples, peak_mb, delays_ms, lines)
