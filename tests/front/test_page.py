import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import zipfile
from datetime import datetime
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import wearlet
from tests.helpers import board, wait_until, write_csv
from tests.rigs.serving import ask, history, serving
from wearlet.demo_data import MODEL
from wearlet_edge.page.routes import ROUTES


@pytest.fixture
def swinging(exercises, tmp_path):
    return f"sim:{write_csv(tmp_path / 'a.csv', np.tile(exercises['pendulum'], (40, 1)))}"


@pytest.fixture
def live_page(page, swinging):
    """The page of a wearer who does the pendulum exercise, and whose name looks like markup."""
    with serving(MODEL, "--source", swinging, "--speed", 6, "--wearer", "<b>ann</b>") as process:
        page.goto(process.links["<b>ann</b>"])
        expect(page.locator("#label")).to_have_text("pendulum")
        yield page


def test_the_live_tab_fits_a_phone_and_draws_every_channel(live_page):
    expect(live_page.locator("#traces polyline")).to_have_count(6)
    assert live_page.evaluate("document.documentElement.scrollWidth") <= 390


def test_names_and_classes_stay_text(live_page):
    nasty = "<img src=x onerror=alert(1)>"
    live_page.get_by_role("link", name="Calibrate").click()
    live_page.get_by_label("A new class").fill(nasty)
    live_page.keyboard.press("Enter")
    expect(live_page.locator("#classes")).to_contain_text(nasty)
    expect(live_page.locator("#who")).to_contain_text("<b>ann</b>")
    assert live_page.locator("img, b").count() == 0


def test_a_wearer_calibrates_by_keyboard_and_a_wrong_take_is_set_aside(live_page):
    for key in ("Tab", "Tab", "Enter"):
        live_page.keyboard.press(key)
    live_page.get_by_role("button", name="Record abduction").press("Enter")
    expect(live_page.locator("#prompt")).to_have_text("Keep going: abduction")
    live_page.get_by_role("button", name="Record pendulum").press("Enter")
    expect(live_page.get_by_role("button", name="Redo pendulum")).to_be_focused()
    live_page.keyboard.press("Enter")
    expect(live_page.locator("#recording")).to_be_visible()
    live_page.get_by_role("button", name="Calibrate", exact=True).click()
    expect(live_page.locator("#verdict")).to_contain_text(
        re.compile("Adopted.*Set aside: a take of 'abduction'.*Record next")
    )


def test_the_why_tab_names_channels_and_the_nearest_take(model, exercises, live_page):
    model.calibrate(
        wearlet.Arrays(exercises["pendulum"], labels="swing"), "<b>ann</b>", insist=True
    )
    expect(live_page.locator("#label")).to_have_text("swing")
    live_page.get_by_role("link", name="Why").click()
    expect(live_page.locator("#nearest")).to_contain_text("Your take of swing")
    expect(live_page.locator("#importance")).to_contain_text("gyro_x")


def test_a_correction_takes_hold_and_can_be_undone(live_page):
    # A correction needs some seconds of signal before it.
    wait_until(lambda: len(history("<b>ann</b>")) > 30)
    live_page.locator("#choices").get_by_role("button", name="upright row").click()
    expect(live_page.locator("#label")).to_have_text("upright row")
    live_page.get_by_role("link", name="Calibrate").click()
    live_page.get_by_role("button", name="Undo the latest").click()
    expect(live_page.locator("#message")).to_contain_text("correction was undone")
    expect(live_page.locator("#label")).to_have_text("pendulum")


def test_none_of_these_makes_a_movement_unsure(live_page):
    wait_until(lambda: len(history("<b>ann</b>")) > 30)
    live_page.get_by_role("button", name="None of these").click()
    expect(live_page.locator("#message")).to_contain_text("were none of these")
    expect(live_page.locator("#status")).to_contain_text("Unsure")


@pytest.fixture
def device(model, exercises, bluez):
    return bluez.add("A", board(model), exercises["pendulum"], 50)


@pytest.fixture
def gateway(page, device):
    """A gateway on a Bluetooth sensor, once its page shows decisions."""
    source = f"ble:{device.values['Address']}"
    with serving(MODEL, "--source", source, "--wearer", "ann") as process:
        page.goto(process.links["ann"])
        expect(page.locator("#label")).to_have_text("pendulum")
        yield process


@pytest.mark.usefixtures("gateway")
def test_a_lost_sensor_shows_no_decision_until_it_is_back(page, device, bluez):
    device.present = False
    bluez.call(device.drop)
    expect(page.locator("#status")).to_contain_text("Sensor lost", timeout=2000)
    expect(page.locator("#label")).to_have_text("No current decision")
    device.present = True
    expect(page.locator("#status")).to_contain_text("Waiting for signal")
    expect(page.locator("#label")).to_have_text("pendulum")


def test_bad_signal_and_a_lost_gateway_never_look_current(page, device, gateway):
    device.signal = 0 * device.signal
    expect(page.locator("#status")).to_contain_text("Bad signal")
    gateway.terminate()
    expect(page.locator("#status")).to_contain_text("No gateway")


def test_history_export_and_forget(page, swinging):
    with serving(MODEL, "--source", swinging, "--wearer", "ann") as process:
        wait_until(lambda: history("ann"))
        page.goto(process.links["ann"] + "#history")
        expect(page.locator("#timeline")).to_contain_text(re.compile(r"(pendulum|unsure)\d+ s"))
        with page.expect_download() as table:
            page.get_by_role("button", name="Decisions as CSV").click()
        assert ",pendulum," in table.value.path().read_text()
        with page.expect_download() as archive:
            page.get_by_role("button", name="Export my data").click()
        with zipfile.ZipFile(archive.value.path()) as zipped:
            assert b"pendulum" in zipped.read("decisions.csv")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Forget my data").click()
        expect(page.locator("#alert")).to_contain_text("forgotten")
    assert wearlet.Wearers().names() == []


@pytest.fixture(scope="module")
def links(exercises, tmp_path_factory):
    """The links of three wearers on one gateway. A test forgets `cy`."""
    folder = tmp_path_factory.mktemp("api")
    source = write_csv(folder / "a.csv", np.tile(exercises["pendulum"], (40, 1)))
    table = f"[[wearers]]\nname = '{{}}'\nmodel = '{MODEL}'\nsource = 'sim:{source}'\n"
    (folder / "gateway.toml").write_text("".join(map(table.format, ["ann", "bob", "cy"])))
    environment = os.environ | {"WEARLET_HOME": str(folder / "home")}
    with serving("--config", folder / "gateway.toml", wearers=3, env=environment) as process:
        yield process.links


def test_the_page_listens_on_loopback(links):
    assert urlsplit(links["ann"]).hostname == "127.0.0.1"


@pytest.mark.parametrize(
    ("request_options", "status"),
    [
        ({"token": False}, 401),
        ({"headers": {"Authorization": "Bearer wrong"}}, 401),
        ({"headers": {"Host": "evil.example"}}, 403),
        ({"headers": {"Origin": "http://evil.example"}}, 403),
    ],
)
def test_every_route_refuses_strangers(links, request_options, status):
    assert {ask(links["ann"], *route, **request_options)[0] for route in ROUTES} == {status}


@pytest.mark.parametrize("name", ["ann", "bob"])
def test_a_token_opens_its_own_wearer(links, name):
    assert json.loads(ask(links[name], "GET", "/api/wearer")[1])["wearer"] == name


def test_the_health_check_needs_no_token(links):
    wait_until(
        lambda: ask(links["ann"], "GET", "/healthz", token=False) == (200, '{"status": "ok"}')
    )


def test_metrics_count_packets(links):
    metrics = ask(links["ann"], "GET", "/metrics")[1]
    assert re.search(r'wearlet_link_packets_total\{link="0"\} \d+', metrics)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("x" * 5000, 413),
        ("[", 400),
        ('{"label": 3}', 400),
        ('{"label": "a", "seconds": 1e9}', 400),
        ('{"label": "\\u0000"}', 400),
        ("[" * 4000, 400),
        (b'{"label": "\xff"}', 400),
    ],
    ids=["long", "cut", "number", "endless", "null", "nested", "not UTF-8"],
)
def test_a_bad_body_is_refused(links, body, status):
    assert ask(links["ann"], "POST", "/api/takes", body)[0] == status


def test_a_bad_time_is_refused(links):
    assert ask(links["ann"], "GET", "/api/history?since=nan")[0] == 400


def test_forgetting_a_wearer_closes_their_link_only(links):
    assert ask(links["cy"], "POST", "/api/forget")[0] == 200
    assert [ask(links[name], "GET", "/api/state")[0] for name in ("ann", "cy")] == [200, 401]


def test_a_link_outlasts_a_restart_unless_new_ones_are_asked_for(swinging):
    tokens = []
    for arguments in ([], [], ["--new-links"]):
        with serving(MODEL, "--source", swinging, "--wearer", "ann", *arguments) as process:
            tokens.append(urlsplit(process.links["ann"]).query)
    assert tokens[0] == tokens[1] != tokens[2]


def test_the_home_network_gets_tls_and_a_qr_code(swinging, home):
    with serving(
        MODEL, "--source", swinging, "--wearer", "ann", "--lan", stderr=subprocess.PIPE
    ) as process:
        url = urlsplit(process.links["ann"])
        assert url.scheme == "https"
        assert any("▄" in line for line in process.stderr)
        connection = http.client.HTTPSConnection(
            "localhost", url.port, context=ssl.create_default_context(cafile=home / "page.pem")
        )
        connection.request("GET", f"/api/state?{url.query}")
        assert connection.getresponse().status == 200
        connection.close()
    assert (home / "page.pem").stat().st_mode & 0o077 == 0


def test_twenty_pages_with_one_stalled_cost_no_decision(swinging):
    with serving(MODEL, "--source", swinging, "--speed", 60, "--wearer", "ann") as process:
        url = urlsplit(process.links["ann"])
        pages = [socket.socket() for _ in range(20)]
        received = b""
        pages[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        for viewer in pages:
            viewer.connect(("127.0.0.1", url.port))
            viewer.sendall(
                f"GET /api/events?{url.query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
            )
        while received.count(b"event: decision") < 800:
            received += pages[1].recv(1 << 20)
            for viewer in pages[2:]:
                viewer.recv(1 << 20)
        for viewer in pages:
            viewer.close()
    times_s = [datetime.fromisoformat(row["time"]).timestamp() for row in history("ann")]
    np.testing.assert_allclose(np.diff(times_s), 0.32, atol=0.002)
    assert received.count(b"event: decision") > 0.7 * len(times_s)


def test_the_demo_serves_its_page_and_stores_nothing(home):
    command = [sys.executable, "-m", "wearlet", "demo", "--page", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        link = process.stdout.readline().split()[-1]
        try:
            wait_until(lambda: json.loads(ask(link, "GET", "/api/state")[1])["current"])
        finally:
            process.terminate()
    assert (process.returncode, home.exists()) == (0, False)
