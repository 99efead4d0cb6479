"""The History and Why tabs, in a real browser."""

import csv
import re
import zipfile
from datetime import datetime

import pytest
from playwright.sync_api import expect

import wearlet
from tests.helpers import wait_until, write_csv
from tests.rigs.serving import call, serving_here
from wearlet_edge.errors import WearerError
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.decisions import Decision
from wearlet_edge.page import routes
from wearlet_edge.service import storage
from wearlet_edge.wearers import history_csv, journal
from wearlet_edge.wearers.store import WearerStore

MORNING_S = datetime.fromisoformat("2026-03-02T08:00+05:30").timestamp()


@pytest.fixture
def finished(exercises, tmp_path, monkeypatch):
    """The link of a wearer whose 20 s of signal are decided, but not stored yet."""
    monkeypatch.setattr(storage, "BATCH_S", 600)
    path = write_csv(tmp_path / "a.csv", exercises["pendulum"][:1000])
    with serving_here({"ann": wearlet.Source(f"sim:{path}", speed=50)}) as links:
        wait_until(lambda: call(links["ann"], "GET", "/api/state")["links"][0]["state"] == "ended")
        yield links["ann"]


@pytest.fixture
def a_long_day(page, swinging):
    """Twelve hours with bouts of 91 s, 149 s and 1 s, on the History tab."""
    store = WearerStore()
    own = journal.Journal(store.database, store.id_of("ann", create=True), publishing=False)
    for label, start_s, seconds in [("row", 0, 91), ("squat", 20_000, 1), ("lift", 43_200, 149)]:
        times_s = [MORNING_S + start_s + second for second in range(seconds + 1)]
        own.add_decisions(Decision(time_s, label, 1.0, "ok") for time_s in times_s)
        own.add_bout(Bout(times_s[0], times_s[-1], label, 1.0))
    own.write()
    with serving_here({"ann": wearlet.Source(swinging)}) as links:
        page.goto(links["ann"] + "#history")
        page.get_by_label("Day", exact=True).fill("2026-03-02")
        expect(page.locator(".lane")).to_have_text(["lift2 min 29 s", "row1 min 31 s", "squat1 s"])
        yield


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return download.value.path()


def downloaded_rows(page, name):
    return list(csv.DictReader(downloaded(page, name).read_text().splitlines()))


def test_the_screen_and_the_downloads_all_hold_what_is_not_stored_yet(page, finished):
    page.goto(finished + "#history")
    expect(page.locator(".lane")).to_have_text(["pendulum20 s"])
    assert round(sum(float(row["seconds"]) for row in downloaded_rows(page, "Bouts"))) == 20
    with zipfile.ZipFile(downloaded(page, "Export my data")) as zipped:
        assert zipped.read("decisions.csv").count(b",pendulum,") == 55


def test_the_screen_keeps_up_with_the_wearer(page, swinging):
    with serving_here({"ann": wearlet.Source(swinging, speed=20)}) as links:
        page.goto(links["ann"] + "#history")
        expect(page.locator("#timeline")).to_contain_text(re.compile(r"pendulum\d min"))


@pytest.mark.usefixtures("a_long_day")
def test_the_csv_has_the_screens_times(page):
    expect(page.locator("#timeline .axis")).to_contain_text("8:00")
    assert downloaded_rows(page, "Decisions")[0]["time"] == "2026-03-02T08:00:00.000+05:30"


@pytest.mark.usefixtures("a_long_day")
def test_a_second_in_twelve_hours_shows_on_a_small_phone_and_can_be_zoomed_to(page):
    page.set_viewport_size({"width": 320, "height": 600})
    assert page.locator(".lane svg").first.bounding_box()["width"] > 250
    assert page.locator(".lane", has_text="squat").locator("path").bounding_box()["width"] >= 2
    page.get_by_label("Part of the day").select_option(index=2)
    expect(page.locator(".lane")).to_have_text(["squat1 s"])


@pytest.mark.usefixtures("a_long_day")
def test_a_failed_request_leaves_no_other_days_figures(page):
    page.route("**/api/history?*", lambda route: route.abort())
    page.get_by_label("Day", exact=True).fill("2026-03-03")
    expect(page.locator("#timeline")).to_have_text("The history could not be loaded. Trying again.")


@pytest.mark.usefixtures("a_long_day")
def test_a_download_that_breaks_off_is_not_saved(page, monkeypatch):
    def failing(*arguments):
        raise WearerError("the disk has failed")

    monkeypatch.setattr(routes, "DOWNLOAD_TURN_S", 0)
    monkeypatch.setattr(history_csv, "decision_lines", failing)  # once the header is on its way
    saved = []
    page.on("download", lambda download: saved.append(download))
    page.get_by_role("button", name="Decisions").click()
    expect(page.locator("#message")).to_contain_text("did not answer")
    assert saved == []


@pytest.mark.usefixtures("quick_storage")
def test_the_page_warns_while_storing_fails_and_of_what_was_lost(page, swinging, home, monkeypatch):
    monkeypatch.setattr(journal, "MAX_WAITING_ROWS", 60)
    with serving_here({"ann": wearlet.Source(swinging, speed=10)}) as links:
        page.goto(links["ann"])
        expect(page.locator("#label")).to_have_text("pendulum")
        in_the_way = home / "wearlet.db-journal"
        wait_until(lambda: not in_the_way.exists())
        in_the_way.symlink_to("/nowhere/journal")
        expect(page.locator("#storage")).to_contain_text(re.compile("cannot save.*are missing"))
        in_the_way.unlink()
        expect(page.locator("#storage")).to_contain_text(re.compile("For a time.*are missing"))


def test_forgetting_says_that_it_worked_and_leaves_nothing_on_the_page(page, finished):
    page.goto(finished + "#history")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Forget my data").click()
    expect(page.locator("#closed")).to_contain_text("is deleted")
    page.wait_for_timeout(1500)  # until the page has found its link to be void
    shown = page.locator("body").inner_text()
    assert "is deleted" in shown
    assert not re.search("did not work|stored on|ann|reached", shown)
    assert wearlet.Wearers().names() == []


def test_why_explains_a_decision_as_it_was_made(page, finished):
    assert call(finished, "POST", "/api/correct", label="swing", time=decided(finished)[0])[
        "adopted"
    ]
    page.goto(finished + "#why")
    expect(page.locator("#explained")).to_contain_text("Why pendulum")
    expect(page.locator("#moments .axis")).to_contain_text("s before")
    expect(page.locator("#nearest")).to_contain_text("Your take of swing")
    expect(page.locator("#importance")).to_contain_text("gyro_x")


def decided(link):
    return [decision["time"] for decision in call(link, "GET", "/api/decisions")]


def test_why_says_that_a_decision_was_unsure(page, exercises, tmp_path):
    path = write_csv(tmp_path / "a.csv", exercises["pendulum"][:, [1, 2, 0, 4, 5, 3]])
    with serving_here({"ann": wearlet.Source(f"sim:{path}", speed=50)}) as links:
        wait_until(lambda: decided(links["ann"]))
        page.goto(links["ann"] + "#why")
        expect(page.locator("#explained")).to_contain_text("Unsure at")
        expect(page.locator("#which")).to_contain_text("(unsure)")


def test_each_decision_that_was_offered_can_be_explained_minutes_later(swinging):
    with serving_here({"ann": wearlet.Source(swinging, speed=60)}) as links:
        link = links["ann"]

        def latest_s():
            return wait_until(lambda: call(link, "GET", "/api/state")["decision"])["time"]

        start_s = latest_s()
        wait_until(lambda: latest_s() > start_s + 70)
        offered = call(link, "GET", "/api/decisions")
        wait_until(lambda: latest_s() > offered[0]["time"] + 120)
        explained = [call(link, "GET", f"/api/explain?time={own['time']}") for own in offered]
    assert len(offered) > 10
    assert [own["decision"] for own in explained] == offered
    assert len({len(own["signal"]) for own in explained}) == 1
