import http.client
import json
import os
import re
import socket
import ssl
import subprocess
import sys
from datetime import datetime
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

import wearlet
from tests.helpers import recall, wait_until, write_csv
from tests.rigs.serving import ask, call, free_port, history, serving, serving_here
from wearlet.demo_data import MODEL
from wearlet_edge.page.routes import ROUTES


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


def test_a_correction_takes_hold_and_can_be_undone(live_page):
    # A correction needs some seconds of signal before it.
    wait_until(lambda: len(history("<b>ann</b>")) > 30)
    live_page.locator("#choices").get_by_role("button", name="upright row").click()
    expect(live_page.locator("#label")).to_have_text("upright row")
    live_page.get_by_role("link", name="Calibrate").click()
    live_page.get_by_role("button", name="Undo the latest").click()
    expect(live_page.locator("#message")).to_have_text("Undone, correction: upright row.")
    expect(live_page.locator("#label")).to_have_text("pendulum")


def test_a_double_tap_on_a_correction_teaches_once_and_moves_no_button(live_page):
    wait_until(lambda: len(history("<b>ann</b>")) > 30)
    button = live_page.locator("#choices").get_by_role("button", name="upright row")
    place = button.bounding_box()
    button.click()
    live_page.mouse.click(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
    expect(live_page.locator("#message")).to_contain_text("Learnt")
    assert button.bounding_box() == place
    assert len(wearlet.Wearers().show("<b>ann</b>")) == 1


def test_a_correction_that_the_network_delays_learns_the_seconds_before_the_tap(
    page, exercises, tmp_path
):
    values = np.concatenate([exercises["pendulum"], *[exercises["abduction"]] * 4])
    source = wearlet.Source(f"sim:{write_csv(tmp_path / 'two.csv', values)}", speed=5)
    with serving_here({"ann": source}) as links:
        held = []
        page.route("**/api/correct", lambda route: held.append(route))
        page.goto(links["ann"])
        expect(page.locator("#label")).to_have_text("pendulum")
        wait_until(lambda: len(call(links["ann"], "GET", "/api/decisions")) > 1)
        page.locator("#choices").get_by_role("button", name="upright row").click()
        expect(page.locator("#label")).to_have_text("abduction")
        held[0].continue_()
        expect(page.locator("#message")).to_contain_text("Learnt")
    model = wearlet.load(MODEL)
    assert recall(model, exercises, "pendulum", "ann", "upright_row") > 0.5
    assert recall(model, exercises, "abduction", "ann") > 0.8


def test_a_failed_request_is_told_plainly_and_not_after_the_gateway_is_back(page, swinging):
    port, sources = free_port(), {"ann": wearlet.Source(swinging, speed=6)}
    with serving_here(sources, port=port) as links:
        page.goto(links["ann"] + "#calibrate")
        expect(page.locator("#classes")).to_contain_text("pendulum")
    expect(page.locator("#alert")).to_contain_text("cannot be reached")
    page.get_by_role("button", name="Record pendulum").click()
    expect(page.locator("#message")).to_contain_text("The gateway did not answer")
    with serving_here(sources, port=port):
        expect(page.locator("#alert")).to_be_hidden()
        assert page.locator("#message").is_hidden()


def test_none_of_these_makes_a_movement_unsure(live_page):
    wait_until(lambda: len(history("<b>ann</b>")) > 30)
    live_page.get_by_role("button", name="None of these").click()
    expect(live_page.locator("#message")).to_contain_text("were none of these")
    expect(live_page.locator("#status")).to_contain_text("Unsure")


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
    page.wait_for_timeout(1000)  # a shorter drop might be bridged
    device.present = True
    expect(page.locator("#status")).to_contain_text("Waiting for signal")
    expect(page.locator("#label")).to_have_text("pendulum")


def test_bad_signal_and_a_lost_gateway_never_look_current(page, device, gateway):
    device.signal = 0 * device.signal
    expect(page.locator("#status")).to_contain_text("Bad signal")
    gateway.terminate()
    expect(page.locator("#status")).to_contain_text("No gateway")


@pytest.mark.usefixtures("gateway")
def test_the_advice_to_check_the_sensor_goes_with_the_fault(page, device):
    whole = device.signal
    device.signal = whole * [1, 1, 1, 1, 1, 0]
    expect(page.locator("#hint")).to_have_text("Check the sensor: gyro_z is flat.")
    device.signal = whole
    expect(page.locator("#hint")).to_be_empty()


@pytest.mark.usefixtures("gateway")
def test_a_take_counts_down_again_after_the_link_has_dropped(page, device, bluez):
    page.get_by_role("link", name="Calibrate").click()
    page.get_by_role("button", name="Record pendulum").click()
    expect(page.locator("#prompt")).to_have_text("Keep going: pendulum")
    device.present = False
    bluez.call(device.drop)
    expect(page.locator("#prompt")).to_have_text("Waiting for the sensor: pendulum")
    device.present = True
    expect(page.locator("#prompt")).to_have_text("Get ready: pendulum")
    expect(page.locator("#prompt-note")).to_contain_text("starts again")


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


@pytest.mark.parametrize(
    "query", ["since=nan", "zone=Nowhere", "zone=../../etc/passwd", "zone=Europe"]
)
def test_a_bad_time_or_zone_is_refused(links, query):
    assert ask(links["ann"], "GET", f"/api/history.csv?{query}")[0] == 400


def test_a_correction_of_a_moment_that_is_gone_is_refused(links):
    status, text = ask(links["ann"], "POST", "/api/correct", '{"label": "pendulum", "time": 5}')
    assert (status, "no longer has the signal" in text) == (400, True)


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


def test_the_page_works_over_tls_and_not_without(page, swinging):
    with serving_here({"ann": wearlet.Source(swinging, speed=6)}, lan=True) as links:
        url = urlsplit(links["ann"])
        page.goto(f"https://127.0.0.1:{url.port}/?{url.query}")
        expect(page.locator("#label")).to_have_text("pendulum")
        page.get_by_role("link", name="Calibrate").click()
        page.get_by_role("button", name="Record pendulum").click()
        expect(page.get_by_role("button", name="Redo pendulum")).to_be_visible()
        with pytest.raises((ConnectionError, http.client.HTTPException)):
            ask(links["ann"], "GET", "/api/state")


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
