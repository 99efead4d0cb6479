import contextlib
import dataclasses
import json
import os
import random
import resource
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

import wearlet
from tests.helpers import board, wait_until, write_csv
from tests.rigs.serving import ask, history, serving, serving_here, write_config
from wearlet.demo_data import MODEL
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.model.decisions import Decision
from wearlet_edge.sensors.config import Layout, SensorConfig
from wearlet_edge.wearers.decision_rows import decision_columns, decision_from_columns


@pytest.fixture
def playing(exercises, tmp_path):
    def source(name="pendulum", copies=20):
        return f"sim:{write_csv(tmp_path / f'{name}.csv', np.tile(exercises[name], (copies, 1)))}"

    return source


def labels(wearer):
    return [row["label"] for row in history(wearer)]


@pytest.fixture
def devices(model, exercises, bluez):
    return {
        name: bluez.add(name, board(model), exercises["pendulum"], 50) for name in ("ann", "bob")
    }


@pytest.fixture
def two_wearers(devices, tmp_path):
    """The configuration of two wearers with a Bluetooth sensor each."""
    sources = {name: f"ble:{device.values['Address']}" for name, device in devices.items()}
    return write_config(tmp_path, sources)


def test_two_wearers_keep_their_own_heads(model, exercises, two_wearers):
    swing = wearlet.Arrays(exercises["pendulum"][:500], labels="=swing")
    model.calibrate(swing, "ann", insist=True)
    with serving("--config", two_wearers, wearers=2):
        wait_until(lambda: labels("ann") and labels("bob"))
    assert (set(labels("ann")), set(labels("bob"))) == ({"'=swing"}, {"pendulum"})


def test_a_drop_is_in_its_own_wearers_events(two_wearers, devices, bluez):
    def states(wearer):
        return [row["state"] for row in history(wearer, "events")]

    with serving("--config", two_wearers, wearers=2):
        wait_until(lambda: states("ann") and states("bob"))
        bluez.call(devices["bob"].drop)
        wait_until(lambda: devices["bob"].connections == 2)
    assert (states("ann"), states("bob")[:2]) == (["streaming"], ["streaming", "lost"])


def test_sigterm_disconnects_the_sensors_and_ends_well(two_wearers, devices):
    with serving("--config", two_wearers, wearers=2) as process:
        wait_until(lambda: all(device.samples_sent for device in devices.values()))
        process.terminate()
        assert process.wait() == 0
    assert not any(device.values["Connected"] for device in devices.values())


def test_a_wearer_is_served_by_one_gateway_at_a_time(playing, cli):
    arguments = MODEL, "--source", playing(), "--wearer", "ann"
    with serving(*arguments):
        assert "being served" in cli("serve", *arguments, fails=True).stderr


def test_what_is_stored_is_private_and_holds_no_signal(playing, home):
    with serving(MODEL, "--source", playing(), "--speed", 10, "--wearer", "ann"):
        wait_until(lambda: labels("ann"))
    assert history("ann", "signal") == []
    assert all(path.stat().st_mode & 0o077 == 0 for path in [home, *home.rglob("*")])


def test_a_file_is_served_whole_with_its_signal_when_asked(model, session_files, tmp_path, cli):
    first, _ = session_files
    expected = [decision.label for decision in model.run(first)]
    with serving(MODEL, "--source", first, "--wearer", "ann", "--keep-signal"):
        wait_until(lambda: labels("ann") == expected)
    (tmp_path / "kept.csv").write_text(cli("wearer", "history", "ann", "--kind", "signal").stdout)
    assert [decision.label for decision in model.run(tmp_path / "kept.csv")] == expected
    assert sum(int(row["decisions"]) for row in history("ann", "bouts")) == len(expected)


def test_a_decision_with_several_outputs_comes_back_from_its_columns():
    size = Decision(2.5, None, 0.75, "unsure", 7.25)
    decision = Decision(2.5, "fast", 0.5, "ok", outputs={"size": size})
    restored = decision_from_columns(decision_columns(decision))
    assert restored == decision
    assert restored.outputs["size"].value == 7.25


def test_new_calibrations_and_bundles_are_taken_up_and_a_bad_one_is_not(
    model, trained, exercises, playing, tmp_path
):
    bundle = shutil.copy(MODEL, tmp_path / "m.wearlet")

    def events():
        return [(row["subject"], row["state"]) for row in history("ann", "events")]

    with serving(bundle, "--source", playing("upright_row"), "--speed", 4, "--wearer", "ann"):
        wait_until(lambda: "upright_row" in labels("ann"))
        model.calibrate(wearlet.Arrays(exercises["upright_row"], labels="row"), "ann", insist=True)
        bundle.write_bytes(b"half a file")
        wait_until(lambda: ("update", "refused; the old model goes on") in events())
        wait_until(lambda: labels("ann")[-1] == "row")
        wearlet.export(trained, bundle)
        wait_until(lambda: ("model", "taken up") in events())
        count = len(labels("ann"))
        wait_until(lambda: len(labels("ann")) > count)
    assert labels("ann")[count:].count("row") > 0.8 * len(labels("ann")[count:])


@pytest.fixture
def with_a_magnetometer():
    """A bundle whose last channel is one that the simulated sensors lack."""
    bundle = read_bundle(MODEL)
    channels = dict(list(bundle.manifest.recipe.channels.items())[:-1], mag_x="uT")
    recipe = replace(bundle.manifest.recipe, channels=channels)
    return dataclasses.replace(bundle, manifest=replace(bundle.manifest, recipe=recipe))


@pytest.mark.usefixtures("quick_storage")
@pytest.mark.parametrize("kind", ["sim", "ble"])
def test_a_bundle_that_needs_a_missing_channel_is_refused_and_the_old_one_goes_on(
    kind, with_a_magnetometer, model, exercises, bluez, playing, tmp_path
):
    source = wearlet.Source(playing(), speed=4)
    if kind == "ble":
        layout = Layout(channels=list(model.recipe.channels))
        device = bluez.add("A", board(model), exercises["pendulum"], 50)
        source = wearlet.Source(
            f"ble:{device.values['Address']}", sensor=SensorConfig(layout=layout)
        )
    bundle = shutil.copy(MODEL, tmp_path / "m.wearlet")

    def refusals():
        return [row["detail"] for row in history("ann", "events") if row["subject"] == "update"]

    with serving_here({"ann": source}, bundle) as links:
        wait_until(lambda: labels("ann"))
        with_a_magnetometer.save(bundle)
        wait_until(refusals)
        count = len(labels("ann"))
        wait_until(lambda: len(labels("ann")) > count + 3)
        assert ask(links["ann"], "GET", "/healthz") == (200, '{"status": "ok"}')
    (refusal,) = refusals()
    assert "mag_x" in refusal


def test_a_full_disk_stops_no_inference_and_what_waited_is_stored_later(playing, home):
    with serving(
        MODEL, "--source", playing(), "--speed", 20, "--wearer", "ann", stderr=subprocess.PIPE
    ) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        assert any("not being stored" in line for line in process.stderr)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert any("works again" in line for line in process.stderr)
    times_s = [datetime.fromisoformat(row["time"]).timestamp() for row in history("ann")]
    assert len(times_s) > 200
    np.testing.assert_allclose(np.diff(times_s), 0.32, atol=0.002)


def test_systemd_hears_ready_watchdog_and_stopping(playing):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(f"{folder}/notify")
        manager.settimeout(20)
        environment = os.environ | {"NOTIFY_SOCKET": f"{folder}/notify", "WATCHDOG_USEC": "600000"}
        with serving(MODEL, "--source", playing(), "--wearer", "ann", env=environment):
            assert {manager.recv(99) for _ in range(4)} == {b"READY=1", b"WATCHDOG=1"}
        wait_until(lambda: manager.recv(99) == b"STOPPING=1")


def test_doctor_gives_a_remedy_for_each_finding(cli, bluez):
    assert "hci0" in cli("doctor").stdout
    bluez.call(lambda: bluez.adapter.change(Powered=False))
    findings = json.loads(cli("doctor", "--json", fails=True).stdout)
    assert {"adapter", "permissions", "litert", "meter", "disk"} <= {f["subject"] for f in findings}
    assert all(bool(f["remedy"]) == (f["level"] != "ok") for f in findings)


CALIBRATOR = """
import itertools, sys, wearlet
from wearlet import demo_data
model, values = wearlet.load(demo_data.MODEL), next(demo_data.shoulder_tables())[1].values
for number in itertools.count():
    model.calibrate(wearlet.Arrays(values[:300], labels="pendulum"), f"{sys.argv[1]} {number}", insist=True)
    print(number, flush=True)
"""


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("kills", [2, pytest.param(100, marks=pytest.mark.system)])
def test_kills_lose_no_acknowledged_calibration_and_few_decisions(playing, home, kills):
    source, chance = playing(copies=1), random.Random(0)
    for kill in range(kills):
        command = [sys.executable, "-c", CALIBRATOR, str(kill)]
        with serving(
            MODEL, "--source", source, "--speed", 2, "--wearer", f"served {kill}"
        ) as gateway:
            started_s = time.monotonic()
            # These pauses wait for nothing: they choose the moment of the kill.
            time.sleep(chance.uniform(0, 3) + 5 * (kill % 4 == 0))
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as calibrator:
                acknowledged = [calibrator.stdout.readline().strip()]
                time.sleep(chance.uniform(0, 0.3))
                gateway.kill()
                calibrator.kill()
                served_s = time.monotonic() - started_s
                acknowledged += calibrator.stdout.read().split()
        with contextlib.closing(sqlite3.connect(home / "wearlet.db")) as db:
            assert db.execute("PRAGMA quick_check").fetchone() == ("ok",)
        assert all(wearlet.Wearers().show(f"{kill} {number}") for number in acknowledged)
        stored_s = (2.56 + 0.32 * len(labels(f"served {kill}"))) / 2
        assert served_s - stored_s <= 5


def test_eight_wearers_fit_in_100_mb(playing, tmp_path):
    config = write_config(tmp_path, {f"w{n}": playing() for n in range(8)})
    with serving("--config", config, wearers=8) as process:
        wait_until(lambda: all(labels(f"w{n}") for n in range(8)))
        status = Path(f"/proc/{process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 100_000
