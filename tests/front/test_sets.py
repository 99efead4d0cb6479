"""Sets wherever decisions appear: the command, the history, MQTT and the page."""

import csv
import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest
from playwright.sync_api import expect

import wearlet
from tests.front.test_phone import post
from tests.helpers import FROZEN, everyday_clips, json_lines, wait_until, write_csv
from tests.rigs.serving import ask, call, history, serving, serving_here
from wearlet.demo_data import MODEL
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.service import bouts, session
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.store import WearerStore

pytestmark = pytest.mark.usefixtures("quick_storage")
DONE = ["pendulum", "abduction"]


@pytest.fixture
def workout(exercises, tmp_path):
    pause = everyday_clips()["typing"][:900]
    parts = [part for name in DONE for part in (exercises[name], pause)]
    return write_csv(tmp_path / "workout.csv", np.concatenate(parts))


def sets_of(link):
    return call(link, "GET", "/api/bouts")["bouts"]


@pytest.fixture
def after_workout(workout, request):
    source = wearlet.Source(f"sim:{workout}", speed=60)
    with serving_here({"ann": source}, **getattr(request, "param", {})) as links:
        wait_until(lambda: call(links["ann"], "GET", "/api/state")["links"][0]["state"] == "ended")
        yield links["ann"]


def stored_sets(wearer="ann"):
    return [row for row in history(wearer, "bouts") if row["label"] != "unsure"]


def test_run_prints_a_line_for_each_set(cli, workout):
    lines = json_lines(cli("run", MODEL, "--source", workout, "--bouts", "--json").stdout)
    assert [line["label"] for line in lines] == DONE
    assert [line["repetitions"] for line in lines] == pytest.approx([20, 20], abs=1)
    assert "repetitions" in cli("run", MODEL, "--source", workout, "--bouts").stdout


def test_ctrl_c_prints_the_set_under_way(workout):
    source = ["--source", f"sim:{workout}", "--speed", "15"]
    command = [sys.executable, "-m", "wearlet", "run", MODEL, *source, "--bouts", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        time.sleep(2.2)
        process.send_signal(signal.SIGINT)
        lines = json_lines(first + process.stdout.read())
    assert ([line["label"] for line in lines], process.returncode) == (DONE, 0)


def test_a_model_of_a_value_has_no_bouts():
    with pytest.raises(wearlet.WearletError, match="no bouts"):
        wearlet.load(FROZEN / "vitals.wearlet").bouts(FROZEN / "ppg.csv.gz")


def test_serve_stores_the_bouts_that_run_gives(model, workout, after_workout):
    expected = [(own.label, str(own.repetitions)) for own in model.bouts(workout)]
    wait_until(lambda: [(row["label"], row["repetitions"]) for row in stored_sets()] == expected)


def test_history_reads_no_decision(after_workout, home):
    before = wait_until(
        lambda: len(stored_sets()) == 2 and call(after_workout, "GET", "/api/history")
    )
    with closing(sqlite3.connect(home / "wearlet.db")) as db, db:
        db.execute("DELETE FROM decisions")
    assert call(after_workout, "GET", "/api/history") == before


@pytest.mark.parametrize(("ending", "is_counted"), [("terminate", True), ("kill", False)])
def test_the_set_under_way_outlasts_the_gateway(swinging, ending, is_counted):
    with serving(MODEL, "--source", swinging, "--speed", 10, "--wearer", "ann") as gateway:
        wait_until(stored_sets)
        getattr(gateway, ending)()
        gateway.wait()
    (row,) = stored_sets()
    assert (row["label"], bool(row["repetitions"])) == ("pendulum", is_counted)


def test_a_set_ends_when_its_sensor_stays_away(exercises, monkeypatch):
    monkeypatch.setattr(session, "BOUT_PATIENCE_S", 0.0)
    with serving_here({"ann": wearlet.Source("phone")}) as links:
        post(links["ann"], exercises["pendulum"][:750])
        (found,) = wait_until(lambda: sets_of(links["ann"]))
    assert found["repetitions"] > 8


def test_mqtt_has_each_set_and_home_assistant_an_event(broker, workout):
    source = wearlet.Source(f"sim:{workout}", speed=20)

    def payloads(topic):
        return [json.loads(payload) for own, payload in broker.messages if own == topic]

    with serving_here({"ann": source}, mqtt=broker.settings):
        wait_until(lambda: len(payloads("wearlet/ann/bout")) == 2)
        retained = broker.retained()
    (entry,) = [json.loads(text) for topic, text in retained.items() if "/event/" in topic]
    events = payloads(entry["state_topic"])
    assert [event["event_type"] for event in events] == DONE
    assert set(DONE) < set(entry["event_types"])
    assert [own["repetitions"] for own in payloads("wearlet/ann/bout")] == [
        event["repetitions"] for event in events
    ]


def test_a_set_from_an_outage_is_recorded_but_sets_nothing_off(broker, workout):
    broker.stop()
    with serving_here({"ann": wearlet.Source(f"sim:{workout}", speed=60)}, mqtt=broker.settings):
        wait_until(lambda: [row["repetitions"] for row in stored_sets()][1:] not in ([], [""]))
        time.sleep(2)
        broker.start()
        wait_until(lambda: [topic for topic, _ in broker.messages].count("wearlet/ann/bout") == 2)
    assert broker.latest("wearlet/ann/event") is None


def test_the_page_counts_up_during_a_set_and_then_shows_it_as_the_last(page, workout):
    with serving_here({"ann": wearlet.Source(f"sim:{workout}", speed=5)}) as links:
        page.goto(links["ann"])
        seen = []
        while page.locator("#set h2").text_content() != "Last set":
            seen.append(page.locator("#repetitions").text_content())
        expect(page.locator("#set-name")).to_have_text("pendulum")
    counts = [int(text) for text in seen if text.isdecimal()]
    assert len(set(counts)) > 8
    assert counts[-1] == pytest.approx(20, abs=1)


def test_the_wearer_mends_a_set_on_the_page_and_the_head_learns_it(
    page, after_workout, model, workout
):
    page.goto(after_workout + "#history")
    page.get_by_role("button", name="Mend pendulum").click()
    page.get_by_label("It was").select_option("upright_row")
    page.get_by_role("spinbutton", name="Repetitions").fill("12")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#message")).to_contain_text("learnt for next time")
    expect(page.locator("#sets li").last).to_contain_text("upright row")
    expect(page.locator("#week tr").last).to_contain_text("121×")
    wait_until(lambda: stored_sets()[0]["repetitions"] == "12")
    assert next(model.bouts(workout, "ann")).label == "upright_row"


def test_mending_a_count_teaches_nothing(after_workout):
    first = sets_of(after_workout)[0]
    mended = call(after_workout, "POST", "/api/bouts", id=first["id"], repetitions=7)
    assert (mended["label"], mended["repetitions"], mended["learnt"]) == ("pendulum", 7, None)
    assert wearlet.Wearers().show("ann") == []


def test_mending_again_replaces_what_the_first_mend_taught(after_workout, model, workout):
    first = sets_of(after_workout)[0]
    for label in ("upright_row", "upright_row", "pendulum"):
        call(after_workout, "POST", "/api/bouts", id=first["id"], label=label)
    assert len(wearlet.Wearers().show("ann")) == 1
    assert next(model.bouts(workout, "ann")).label == "pendulum"


def test_a_bout_that_was_no_set_goes_from_the_list(after_workout):
    first = sets_of(after_workout)[0]
    for _ in range(2):
        call(after_workout, "POST", "/api/bouts", id=first["id"], label=None)
    assert [own["label"] for own in sets_of(after_workout)] == ["abduction"]


@pytest.mark.parametrize(
    ("after_workout", "is_learnt"),
    [({"keep_signal": True}, True), ({}, False)],
    indirect=["after_workout"],
)
def test_an_old_set_teaches_only_if_its_signal_was_kept(after_workout, is_learnt, monkeypatch):
    monkeypatch.setattr(bouts.BoutLog, "excerpt", lambda *arguments: None)
    first = sets_of(after_workout)[0]
    mended = call(after_workout, "POST", "/api/bouts", id=first["id"], label="Upright Row")
    assert (mended["label"], bool(mended["learnt"])) == ("upright_row", is_learnt)


def test_a_bad_mend_is_refused(after_workout):
    before = sets_of(after_workout)
    for fields in ({"id": 999}, {"label": "juggling"}, {"repetitions": 0}, {"repetitions": 2.5}):
        body = json.dumps({"id": before[0]["id"]} | fields)
        assert ask(after_workout, "POST", "/api/bouts", body)[0] == 400
    assert sets_of(after_workout) == before


def test_a_set_across_midnight_counts_once_on_the_wearers_own_day(swinging):
    store = WearerStore()
    journal = Journal(store.database, store.id_of("ann", create=True), publishing=False)
    midnight_s = datetime.fromisoformat("2026-03-02T00:00+05:30").timestamp()
    journal.add_bout(Bout(midnight_s - 10, midnight_s + 20, "row", 1.0, 15, 30.0))
    journal.write()
    with serving_here({"ann": wearlet.Source(swinging)}) as links:
        days = call(links["ann"], "GET", "/api/days?last=2026-03-02&days=2&zone=Asia/Kolkata")
        text = ask(links["ann"], "GET", f"/api/history.csv?kind=bouts&since={midnight_s}")[1]
    totals = {"row": {"bouts": 1, "repetitions": 15, "seconds": 30}}
    assert [day["classes"] for day in days] == [totals, {}]
    rest = next(csv.DictReader(text.splitlines()))
    assert (rest["seconds"], rest["repetitions"]) == ("20.0", "")
