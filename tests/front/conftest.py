import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import wearlet
from tests.rigs.broker import listening_broker

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=40_000)


@pytest.fixture
def page(program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        page, problems = browser.new_page(viewport={"width": 390, "height": 800}), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: "//127.0.0.1" in request.url or problems.append(request.url)
        )
        yield page
        browser.close()
    assert problems == []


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
