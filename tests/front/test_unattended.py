"""A gateway to which no one listens, and the history that it leaves."""

import asyncio
import csv
import json
import threading
import urllib.request
import zipfile
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wearlet
from tests.helpers import wait_until
from tests.rigs.serving import ask, call, history, serving_here
from wearlet.demo_data import MODEL
from wearlet_edge.errors import WearerError
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.decisions import Decision
from wearlet_edge.page import routes
from wearlet_edge.service import storage
from wearlet_edge.service.gateway import running
from wearlet_edge.wearers import history_csv
from wearlet_edge.wearers.bout_rows import BoutRow, BoutTable
from wearlet_edge.wearers.decision_rows import DecisionTable, decision_columns
from wearlet_edge.wearers.history import History
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.retention import Retention
from wearlet_edge.wearers.store import WearerStore
from wearlet_edge.wearers.timeline import TIMELINE_SLOTS, timeline

START_S = 1.8e9


@pytest.fixture
def never_storing(monkeypatch):
    monkeypatch.setattr(storage, "BATCH_S", 10**9)


@pytest.mark.usefixtures("never_storing")
def test_signal_waits_undecided_and_gives_its_files_decisions_at_the_end(model, exercises, device):
    served = wearlet.Served("ann", MODEL, wearlet.Source(f"ble:{device.values['Address']}"))

    async def scenario():
        async with running(wearlet.Plan([served]), WearerStore()) as gateway:
            while device.samples_sent < 300:
                await asyncio.sleep(0.05)
            return gateway.sessions[0].decided

    assert asyncio.run(scenario()) == 0
    stored = [(row["label"], row["status"]) for row in history("ann")]
    expected = [(own.label, own.status) for own in model.decide(exercises["pendulum"])]
    assert len(stored) >= 10
    assert stored == expected[: len(stored)]


@pytest.mark.usefixtures("never_storing")
def test_a_request_sees_what_was_waiting_and_a_page_then_gets_each_decision(device):
    with serving_here({"ann": wearlet.Source(f"ble:{device.values['Address']}")}) as links:
        wait_until(lambda: device.samples_sent > 200)
        assert call(links["ann"], "GET", "/api/state")["current"]
        with urllib.request.urlopen(links["ann"].replace("/?", "/api/events?")) as events:
            next(line for line in events if line == b"event: decision\n")
            assert json.loads(next(events).removeprefix(b"data: "))["label"] == "pendulum"


texts = st.none() | st.text(st.characters(exclude_categories=["Cs"]), max_size=5)
numbers = st.floats(allow_nan=False)
statuses = st.sampled_from(["ok", "unsure", "bad_signal"])
plain = st.builds(Decision, numbers, texts, numbers, statuses, st.none() | numbers, st.none())
further = st.none() | st.dictionaries(st.just("size"), plain, min_size=1)
decisions = st.builds(lambda first, outputs: first._replace(outputs=outputs), plain, further)


@given(st.lists(st.tuples(st.integers(1, 2**62), decisions), min_size=1, max_size=20))
def test_a_pack_gives_back_exactly_its_decisions(numbered):
    table = DecisionTable.of([(number, *decision_columns(own)) for number, own in numbered])
    assert DecisionTable.unpacked(table.packed()).numbered() == numbered


@given(
    st.lists(st.tuples(st.floats(-1e9, 4e9), st.floats(0, 1, width=32)), min_size=1, max_size=20),
    st.sampled_from([UTC, ZoneInfo("Europe/Oslo"), ZoneInfo("Africa/Monrovia")]),
)
def test_the_quick_lines_are_those_that_the_csv_module_would_write(moments, zone):
    rows = [(1, time_s, '=a,"b"', confidence, "ok", None, None) for time_s, confidence in moments]
    lines = history_csv.decision_lines(DecisionTable.of(rows), zone).splitlines()
    for cells, (time_s, confidence) in zip(csv.reader(lines), moments, strict=True):
        time = datetime.fromtimestamp(time_s, zone).isoformat(timespec="milliseconds")
        assert cells == [time, '\'=a,"b"', str(round(confidence, 4)), "ok", "", ""]


def store_rows(decided, publishing=False):
    """Store decisions as rows, as every release has done."""
    store = WearerStore()
    journal = Journal(store.database, store.id_of("ann", create=True), publishing)
    journal.add_decisions(decided)
    journal.written(journal.write())
    return journal, Retention(store.database, 86_400, [journal.wearer_id])


def rows_left():
    with WearerStore().database.transaction() as db:
        return db.execute("SELECT count(*) FROM decisions").fetchone()[0]


@pytest.fixture
def an_hour(model, exercises):
    signal = np.resize(np.concatenate(list(exercises.values())), (180_000, 6))
    return [own._replace(time=START_S + own.time) for own in model.decide(signal)]


def test_packing_changes_no_part_of_the_history_and_saves_two_thirds(an_hour):
    def read_and_weigh():
        spans_s = (-np.inf, np.inf), (START_S + 600, START_S + 700), (START_S + 3500, np.inf)
        store = WearerStore()
        with store.database.transaction() as db:
            query = (
                "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
            )
            (pages,) = db.execute(query).fetchone()
        return ["".join(History(store, "ann", *span).csv("decisions")) for span in spans_s], pages

    store_rows([])
    _, empty_pages = read_and_weigh()
    _, retention = store_rows(an_hour[:-100])
    retention.mark()
    store_rows(an_hour[-100:])
    as_rows, row_pages = read_and_weigh()
    assert (retention.pack(), rows_left()) == (True, 100)
    packed, packed_pages = read_and_weigh()
    assert packed == as_rows
    assert [text.count("\n") - 1 for text in packed[:2]] == [len(an_hour), 313]
    assert packed_pages - empty_pages < (row_pages - empty_pages) / 3


def test_decisions_that_were_packed_during_an_outage_are_still_published(an_hour):
    journal, retention = store_rows(an_hour[:2500], publishing=True)
    retention.mark()
    retention.pack()
    journal.add_decisions(an_hour[2500:2600])
    published = []
    while journal.has_unpublished:
        numbered = journal.unpublished(70)
        published += [decision for _, decision in numbered]
        journal.published = numbered[-1][0]
    assert published == an_hour[:2600]


@pytest.mark.usefixtures("quick_storage")
def test_the_gateway_packs_the_rows_that_it_finds(an_hour, swinging):
    store_rows(an_hour)
    before = history("ann")
    with serving_here({"bob": wearlet.Source(swinging)}):
        wait_until(lambda: rows_left() < 100)
    assert history("ann") == before


def test_a_damaged_pack_is_reported(an_hour):
    _, retention = store_rows(an_hour[:10])
    retention.mark()
    retention.pack()
    with WearerStore().database.transaction(write=True) as db:
        db.execute("UPDATE packs SET data = substr(data, 1, 40)")
    with pytest.raises(WearerError, match="damaged"):
        history("ann")


def test_other_requests_are_answered_during_an_export(an_hour, swinging, monkeypatch, tmp_path):
    store_rows(an_hour)
    order, is_exporting, lines = [], threading.Event(), history_csv.decision_lines

    def slow_lines(*arguments):
        is_exporting.set()
        threading.Event().wait(0 if "answered" in order else 0.5)
        order.append("piece")
        return lines(*arguments)

    monkeypatch.setattr(history_csv, "decision_lines", slow_lines)
    monkeypatch.setattr(routes, "DOWNLOAD_TURN_S", 0)
    with serving_here({"ann": wearlet.Source(swinging)}) as links:
        arguments = links["ann"].replace("/?", "/api/export?"), tmp_path / "ann.zip"
        export = threading.Thread(target=urllib.request.urlretrieve, args=arguments)
        export.start()
        is_exporting.wait(30)
        assert ask(links["ann"], "GET", "/api/wearer")[0] == 200
        order.append("answered")
        export.join()
    assert order[-1] == "piece"
    with zipfile.ZipFile(tmp_path / "ann.zip") as zipped:
        assert zipped.read("decisions.csv").count(b"\n") > len(an_hour)


def test_each_slot_of_the_timeline_has_the_label_with_most_of_it():
    spans = [("a", 0, 10.6), ("b", 10.6, 20), ("b", 30.9, 31), ("a", 700, TIMELINE_SLOTS)]
    bouts = [
        Bout(START_S + start_s, START_S + end_s, label, 1.0) for label, start_s, end_s in spans
    ]
    summary = timeline(BoutTable.of(BoutRow(0, 0, bout).table_columns() for bout in bouts))
    assert summary["timeline"] == [*"a" * 11, *"b" * 9, *[None] * 10, "b", *[None] * 669, *"a" * 20]
    assert summary["seconds"] == pytest.approx({"a": 30.6, "b": 9.5})
