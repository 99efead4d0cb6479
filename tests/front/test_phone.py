"""A phone as the sensor. Chromium's own emulated sensors stand in for a real phone's."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from playwright.sync_api import expect

import wearlet
from tests.helpers import wait_until
from tests.rigs.serving import ask, call, history, serving_here
from wearlet_edge.sources import phone

GRAVITY = 9.80665
MOVEMENTS = {"swing": "pendulum", "lift": "abduction", "row": "upright_row"}
IPHONE = """
Object.defineProperty(navigator, "userAgent", { value: "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1)" });
Object.defineProperty(navigator, "maxTouchPoints", { value: 5 });
DeviceMotionEvent.requestPermission = async () => navigator.userActivation.isActive ? ANSWER : "denied";
"""


class Sensors:
    """The phone's accelerometer and gyroscope, in g and rad/s as a recording has them."""

    def __init__(self, page, has_gyroscope=True):
        self._page, self._devtools = page, page.context.new_cdp_session(page)
        self._kinds = ["accelerometer", "linear-acceleration", *["gyroscope"] * has_gyroscope]
        for kind in self._kinds:
            self._devtools.send(
                "Emulation.setSensorOverrideEnabled", {"enabled": True, "type": kind}
            )

    def set(self, sample):
        for kind in self._kinds:
            values = sample[3:] if kind == "gyroscope" else GRAVITY * sample[:3]
            reading = {"xyz": dict(zip("xyz", map(float, values), strict=True))}
            self._devtools.send(
                "Emulation.setSensorOverrideReadings", {"type": kind, "reading": reading}
            )

    def play(self, signal_now, is_done, timeout_s=90):
        """Follow a recording at 50 Hz in real time. Both functions are asked four times a second."""
        started_s = time.monotonic()
        while not is_done():
            signal, until_s = signal_now(), time.monotonic() + 0.25
            assert until_s - started_s < timeout_s
            while time.monotonic() < until_s:
                self.set(signal[round(50 * (time.monotonic() - started_s)) % len(signal)])
                time.sleep(0.01)


@pytest.fixture
def blank(tmp_path):
    wearlet.new("movement", tmp_path / "m.wearlet")
    return tmp_path / "m.wearlet"


@pytest.fixture
def link(blank, quick_storage):
    with serving_here({"ann": wearlet.Source("phone")}, blank, keep_signal=True) as links:
        yield links["ann"]


def switch_on(page, link):
    page.goto(link)
    page.get_by_role("button", name="Use this phone as the sensor").click()


def test_three_movements_are_taught_and_recognised_over_the_home_network(page, blank, exercises):
    sensors = Sensors(page)
    with serving_here({"ann": wearlet.Source("phone")}, blank, lan=True) as links:
        switch_on(page, "https://127.0.0.1:" + links["ann"].rpartition(":")[2])
        sensors.play(
            lambda: exercises["pendulum"], page.get_by_text("Nothing is taught yet").is_visible
        )
        page.get_by_role("link", name="Teach it your own movements").click()
        for name in MOVEMENTS:
            page.get_by_label("A new class").press_sequentially(name, delay=200)
            page.keyboard.press("Enter")
            expect(page.get_by_role("button", name=f"Record {name}")).to_be_visible()
        page.get_by_role("button", name="Record all in turn").click()

        def as_prompted():
            prompted = page.locator("#prompt").text_content().rpartition(" ")[2]
            return exercises[MOVEMENTS.get(prompted, "pendulum")]

        sensors.play(as_prompted, lambda: page.locator(".mark.waiting").count() == 3, timeout_s=180)
        page.get_by_role("button", name="Calibrate").click()
        expect(page.locator("#verdict")).to_contain_text("Learnt:")
        expect(page.locator(".mark.learnt")).to_have_count(3)
        page.get_by_role("link", name="Live").click()
        for name, exercise in MOVEMENTS.items():
            recognised = page.locator("#decision[data-state=ok] #label", has_text=name)
            sensors.play(lambda exercise=exercise: exercises[exercise], recognised.is_visible, 30)


def stored_sample():
    rows = wait_until(lambda: history("ann", "signal")[60:])
    return [float(value) for name, value in rows[0].items() if name.startswith(("acc", "gyro"))]


SAMPLE = np.array([0.3, -0.4, 0.85, 0.5, -1.0, 2.0])


@pytest.mark.parametrize("is_iphone", [False, True])
def test_every_browsers_motion_arrives_in_the_recipes_axes_and_units(page, link, is_iphone):
    sensors = Sensors(page)
    if is_iphone:
        page.add_init_script(IPHONE.replace("ANSWER", '"granted"'))
    switch_on(page, link)
    as_reported = SAMPLE * ([-1, -1, -1, 1, 1, 1] if is_iphone else 1)
    sensors.play(lambda: [as_reported], lambda: len(history("ann", "signal")) > 60)
    assert stored_sample() == pytest.approx(SAMPLE, abs=0.02)


def test_a_refused_permission_is_explained(page, link):
    page.add_init_script(IPHONE.replace("ANSWER", '"denied"'))
    switch_on(page, link)
    expect(page.locator("#phone-state")).to_contain_text("Motion was not allowed")


def test_a_browser_without_sensors_is_told_so(page, link):
    switch_on(page, link)
    expect(page.locator("#phone-state")).to_contain_text("No motion comes")


def test_a_phone_without_a_gyroscope_is_pointed_to_another_recipe(page, link):
    sensors = Sensors(page, has_gyroscope=False)
    switch_on(page, link)
    sensors.play(lambda: [SAMPLE], page.get_by_text("the recipe 'acceleration'").is_visible, 20)


def post(link, signal, start_s=0.0, sender="a"):
    """Post 50 Hz signal as a page does, with uneven times."""
    jitter_s = np.random.default_rng(0).uniform(0, 0.008, len(signal))
    time_s = start_s + np.arange(len(signal)) / 50 + jitter_s
    rows = np.column_stack([time_s, GRAVITY * signal[:, :3], np.degrees(signal[:, 3:])]).round(4)
    for first in range(0, len(rows), 40):
        call(link, "POST", "/api/motion", sender=sender, rows=rows[first : first + 40].tolist())


def test_a_locked_screen_is_reported_and_leaves_a_gap(link, exercises, monkeypatch):
    """The page's clock stops while the phone sleeps, so its times go on as if nothing were missing."""
    monkeypatch.setattr(phone, "LATE_S", 1.5)

    def sensor():
        return call(link, "GET", "/api/state")["links"][0]

    post(link, exercises["pendulum"][:80])
    wait_until(lambda: sensor()["state"] == "lost")
    assert "screen is locked" in sensor()["detail"]
    time.sleep(1)
    post(link, exercises["pendulum"][80:160], start_s=1.6)
    rows = wait_until(lambda: len(stored := history("ann", "signal")) > 120 and stored)
    assert np.diff([float(row["time"]) for row in rows]).max() > 1


def test_a_second_phone_is_refused_while_the_first_sends(link, exercises):
    post(link, exercises["pendulum"][:40])
    body = json.dumps({"sender": "b", "rows": [[0] * 7]})
    status, text = ask(link, "POST", "/api/motion", body)
    assert (status, "another phone" in text) == (400, True)


@pytest.mark.parametrize("rows", [[], [[1, 2]], [[0, "a", 0, 0, 0, 0, 0]], [[1e30] * 7]])
def test_malformed_motion_is_refused(link, rows):
    assert ask(link, "POST", "/api/motion", json.dumps({"sender": "a", "rows": rows}))[0] == 400


def test_motion_needs_the_wearers_token(link):
    body = json.dumps({"sender": "a", "rows": [[0] * 7]})
    assert ask(link, "POST", "/api/motion", body, token=False)[0] == 401


def test_a_phone_needs_the_page(model):
    with pytest.raises(wearlet.WearletError, match="wearlet serve"):
        model.run("phone")


def test_the_demo_waits_for_a_phone_and_stores_nothing(page, home):
    command = [sys.executable, "-m", "wearlet", "demo", "--phone", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto("https://127.0.0.1:" + process.stdout.readline().strip().rpartition(":")[2])
            expect(page.get_by_role("button", name="Use this phone as the sensor")).to_be_visible()
        finally:
            process.terminate()
    assert (process.returncode, home.exists()) == (0, False)
