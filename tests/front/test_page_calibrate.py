"""The Calibrate tab, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

import wearlet
from tests.helpers import recall, wait_until
from tests.rigs.serving import ask, call, free_port, serving_here
from wearlet.demo_data.simulated_wearer import SimulatedWearer, exercise_recordings
from wearlet_edge.page import session

# Notes each tone that the page sounds, and each time that it keeps the screen awake.
SPY = """
window.noted = [];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (when) {
  noted.push(this.frequency.value);
  start.call(this, when);
};
if (navigator.wakeLock) navigator.wakeLock.request = async () => {
  noted.push("awake");
  return { release: () => noted.push("released") };
};
"""


@pytest.fixture
def link(page, swinging):
    """The tab of a wearer who does the pendulum exercise, whatever they are asked for."""
    with serving_here({"ann": wearlet.Source(swinging, speed=12)}) as links:
        page.add_init_script(SPY)
        page.goto(links["ann"] + "#calibrate")
        expect(page.locator("#label")).to_have_text("pendulum")
        yield links["ann"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def row(page, name):
    return page.locator("#classes > li", has_text=name)


def record(page, name):
    page.get_by_role("button", name=re.compile(f"Re(cord|do) {name}")).click()
    expect(row(page, name)).to_contain_text("recorded")


def add_class(page, name):
    page.get_by_label("A new class").fill(name)
    button(page, "Add").click()
    expect(page.get_by_label("A new class")).to_have_value("")
    page.wait_for_timeout(500)  # or else the next tap there would be a double one


def stored_labels():
    return [take["label"] for take in wearlet.Wearers().takes("ann")]


def correct(link, label):
    wait_until(lambda: len(call(link, "GET", "/api/decisions")) > 2)
    assert call(link, "POST", "/api/correct", label=label)["adopted"]


@pytest.mark.usefixtures("link")
def test_a_wearer_calibrates_by_keyboard(page):
    button(page, "Record pendulum").press("Enter")
    expect(button(page, "Cancel")).to_be_focused()
    expect(button(page, "Redo pendulum")).to_be_focused()
    button(page, "Calibrate").press("Enter")
    expect(page.locator("#result")).to_be_focused()
    assert stored_labels() == ["pendulum"]


@pytest.mark.usefixtures("link")
def test_the_prompt_fills_the_screen_sounds_and_keeps_the_phone_awake(page):
    button(page, "Record upright row").click()
    expect(page.locator("#prompt")).to_have_text("Keep going: upright row")
    assert page.locator("#recording").bounding_box() == {"x": 0, "y": 0} | page.viewport_size
    expect(page.locator("#recording")).to_be_hidden()
    assert page.evaluate("noted") == ["awake", 660, 990, 660, 440, "released"]


@pytest.mark.usefixtures("link")
def test_a_verdict_is_in_plain_words_marks_each_take_and_outlasts_a_reload(page):
    record(page, "abduction")
    record(page, "pendulum")
    button(page, "Calibrate").dblclick()
    expect(page.locator("#result")).to_be_visible()
    page.reload()
    expect(page.locator("#verdict")).to_contain_text(
        re.compile("^Learnt: pendulum.*Not learnt: your take of abduction looks")
    )
    expect(page.locator("#verdict")).not_to_contain_text(re.compile("head|held|adopted"))
    expect(row(page, "pendulum")).to_contain_text("✓ learnt")
    expect(row(page, "abduction")).to_contain_text("! not learnt")


@pytest.mark.usefixtures("link")
def test_insisting_learns_only_the_takes_that_were_judged(page):
    record(page, "abduction")
    button(page, "Calibrate").click()
    expect(page.locator("#verdict")).to_contain_text("Nothing was changed")
    record(page, "upright row")
    button(page, "Learn those takes all the same").click()
    expect(row(page, "abduction")).to_contain_text("✓ learnt")
    assert stored_labels() == ["abduction"]


def test_the_gateway_refuses_to_insist_on_a_named_take_that_was_never_judged(page, link):
    record(page, "abduction")
    (take,) = call(link, "GET", "/api/wearer")["takes"]
    body = f'{{"takes": ["{take["id"]}"], "insist": true}}'
    assert ask(link, "POST", "/api/calibrate", body)[0] == 400


def test_asking_twice_for_a_verdict_gives_the_same_one(page, link):
    record(page, "pendulum")
    takes = [take["id"] for take in call(link, "GET", "/api/wearer")["takes"]]
    first, second = (call(link, "POST", "/api/calibrate", takes=takes) for _ in range(2))
    assert first["adopted"]
    assert second == first


def test_undo_takes_back_the_listed_correction_and_not_a_later_take(page, link):
    correct(link, "abduction")
    record(page, "pendulum")
    button(page, "Undo the latest").click()
    expect(page.locator("#changes")).to_contain_text("None")
    assert call(link, "GET", "/api/wearer")["waiting_takes"] == ["pendulum"]


def test_a_double_tap_on_undo_takes_back_one_change(page, link):
    correct(link, "abduction")
    correct(link, "upright_row")
    expect(page.locator("#changes li")).to_have_count(2)
    button(page, "Undo the latest").dblclick(delay=100)
    expect(page.locator("#message")).to_have_text("Undone, correction: upright row.")
    assert stored_labels() == ["abduction"]


def test_undoing_a_named_change_twice_takes_back_one(link):
    correct(link, "abduction")
    correct(link, "upright_row")
    latest = call(link, "GET", "/api/wearer")["changes"][-1]["id"]
    answers = [call(link, "POST", "/api/undo", change=latest) for _ in range(2)]
    assert (answers[0]["id"], answers[1], stored_labels()) == (latest, None, ["abduction"])


@pytest.mark.usefixtures("link")
def test_another_spelling_of_a_class_makes_no_twin(page):
    for name in ("external rotation", "Pendulum", "my_wave", "My  wave"):
        add_class(page, name)
    page.reload()
    expect(page.locator("#classes > li")).to_have_count(8)


def test_a_mistyped_class_and_a_take_can_be_removed(page, link):
    page.on("dialog", lambda dialog: dialog.accept())
    correct(link, "swnig")
    record(page, "pendulum")
    row(page, "swnig").locator("summary").click()
    button(page, "Remove the class swnig").click()
    expect(row(page, "swnig")).to_have_count(0)
    row(page, "pendulum").locator("summary").click()
    page.get_by_role("button", name="Remove the take of pendulum").click()
    expect(button(page, "Record pendulum")).to_be_visible()
    assert wearlet.Wearers().show("ann") == []


def test_the_demos_wearer_follows_the_prompts_through_a_reload(page, model):
    with serving_here({"ann": SimulatedWearer(speed=15)}) as links:
        page.goto(links["ann"] + "#calibrate")
        expect(page.locator("#status")).to_contain_text("Live")
        button(page, "Record all in turn").click()
        expect(page.locator("#recording")).to_contain_text("is doing: external rotation")
        page.reload()
        expect(page.locator("#take-number")).to_have_text("7 of 7")
        expect(row(page, "upright row")).to_contain_text("recorded")
        button(page, "Calibrate").click()
        expect(page.locator("#classes .mark.learnt")).to_have_count(7)
    performed = exercise_recordings()
    recalls = [recall(model, performed, name, "ann") for name in performed]
    # A take of the wrong exercise would cost its class nearly all of its windows.
    assert min(recalls) > 0.8


def test_recording_does_not_resume_after_the_gateway_starts_again(page, swinging):
    port, sources = free_port(), {"ann": wearlet.Source(swinging, speed=8)}
    with serving_here(sources, port=port) as links:
        page.goto(links["ann"] + "#calibrate")
        expect(page.locator("#label")).to_have_text("pendulum")
        button(page, "Record all in turn").click()
        expect(page.locator("#take-number")).to_have_text("2 of 7")
        takes = wait_until(lambda: call(links["ann"], "GET", "/api/wearer")["takes"])
    expect(page.locator("#prompt")).to_contain_text("Waiting for the gateway")
    with serving_here(sources, port=port):
        expect(page.locator("#message")).to_contain_text("recording has stopped")
        expect(page.locator("#label")).to_have_text("pendulum")
        assert call(links["ann"], "GET", "/api/state")["take"] is None
        assert call(links["ann"], "GET", "/api/wearer")["takes"] == takes


def test_prompts_that_no_one_sees_record_nothing(page, link, monkeypatch):
    monkeypatch.setattr(session, "UNSEEN_PROMPTS_S", 0)
    page.goto("about:blank")
    call(link, "POST", "/api/takes", labels=["abduction", "upright_row"], seconds=60)
    wait_until(lambda: "no page was open" in call(link, "GET", "/api/wearer")["take_problem"])
    assert call(link, "GET", "/api/wearer")["takes"] == []
