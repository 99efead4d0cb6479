import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import wearlet
from tests.helpers import board, write_csv
from tests.rigs.broker import listening_broker
from wearlet_edge.service import storage

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A phone's browser, five and a half hours ahead of UTC, that trusts the gateway's certificate."""
    context = browser.new_context(
        viewport={"width": 390, "height": 800}, timezone_id="Asia/Kolkata", ignore_https_errors=True
    )
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: "//127.0.0.1" in request.url or problems.append(request.url))
    yield page
    context.close()
    assert problems == []


@pytest.fixture
def quick_storage(monkeypatch):
    """A gateway on a thread of this process stores, and looks for changes, five times a second."""
    monkeypatch.setattr(storage, "BATCH_S", 0.2)


@pytest.fixture
def swinging(exercises, tmp_path):
    """A sensor on someone who does the pendulum exercise for a quarter of an hour."""
    return f"sim:{write_csv(tmp_path / 'a.csv', np.tile(exercises['pendulum'], (40, 1)))}"


@pytest.fixture
def device(model, exercises, bluez):
    """A Bluetooth sensor on someone who does the pendulum exercise."""
    return bluez.add("A", board(model), exercises["pendulum"], 50)


@pytest.fixture
def broker(program, tmp_path):
    with listening_broker(program, tmp_path) as running:
        yield running


@pytest.fixture
def takes(exercises):
    def arrays(names, seconds=8, start_s=0):
        """`names` lists exercises, or maps each exercise to the label that it is to be given."""
        if names is exercises or not isinstance(names, dict):
            names = {name: name for name in names}
        count = round(50 * seconds)
        start = 50 * start_s
        time_s = (np.arange(len(names))[:, None] * 100 + np.arange(count) / 50).ravel()
        values = np.concatenate([exercises[name][start : start + count] for name in names])
        return wearlet.Arrays(values, time_s, np.repeat(list(names.values()), count))

    return arrays
