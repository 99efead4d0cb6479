"""Forgetting, links, and how long history is kept."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

import wearlet
from tests.helpers import FROZEN, wait_until
from tests.rigs.serving import ask, history, serving_here
from wearlet_edge.model.decisions import Decision
from wearlet_edge.wearers import clocks
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.retention import Retention
from wearlet_edge.wearers.store import WearerStore

HOUR_S, DAY_S = 3600, 86_400


@pytest.fixture
def source(swinging, quick_storage):
    return wearlet.Source(swinging, speed=20)


def test_a_forgotten_wearer_stays_gone_until_they_are_enrolled(source, cli, caplog):
    with serving_here({"ann": source}):
        wearlet.Wearers().forget("ann")
    with serving_here({"ann": source, "bob": source}) as links:
        assert (list(links), wearlet.Wearers().names()) == (["bob"], ["bob"])
    assert "wearlet wearer enrol ann" in caplog.text
    cli("wearer", "enrol", "ann")
    with serving_here({"ann": source}):
        wait_until(lambda: history("ann"))


def test_new_links_also_end_the_link_of_a_wearer_who_is_not_served(source):
    with serving_here({"ann": source}) as old:
        pass
    with serving_here({"bob": source}, new_links=True):
        pass
    with serving_here({"ann": source}) as links:
        old_token = old["ann"].partition("?")[2]
        assert ask(links["ann"], "GET", f"/api/state?{old_token}", token=False)[0] == 401


def test_the_gateway_expires_a_wearer_whom_it_no_longer_serves(source):
    retention_days = 2 / DAY_S
    with serving_here({"ann": source}, retention_days=retention_days):
        wait_until(lambda: history("ann"))
    assert history("ann")
    with serving_here({"bob": source}, retention_days=retention_days):
        wait_until(lambda: not history("ann"))


@pytest.fixture
def machine(monkeypatch):
    """Its clocks are set by the test. It follows a time server."""
    machine = SimpleNamespace(uptime_s=60.0, date_s=1.8e9, is_synchronised=True)
    monkeypatch.setattr(clocks, "since_boot_s", lambda: machine.uptime_s)
    monkeypatch.setattr(
        clocks, "trusted_date_s", lambda: machine.date_s if machine.is_synchronised else None
    )
    return machine


def serve_for(machine, seconds, wearer="ann", label="any", days=30):
    """Store one decision, let time pass, and expire, as `serve` does."""
    store = WearerStore()
    journal = Journal(store.database, store.id_of(wearer, create=True), publishing=False)
    retention = Retention(store.database, days * DAY_S, [journal.wearer_id])
    journal.add_decisions([Decision(5.0, label, 1.0, "ok")])
    journal.write()
    retention.mark()
    retention.pack()
    machine.uptime_s += seconds
    machine.date_s += seconds
    while not retention.expire():
        pass
    retention.mark()


def switch_off_for(machine, seconds):
    machine.uptime_s = 60.0
    machine.date_s += seconds


def labels(wearer="ann"):
    return [row["label"] for row in history(wearer)]


def test_an_hour_a_day_keeps_thirty_days(machine):
    for day in range(35):
        serve_for(machine, HOUR_S, label=str(day))
        switch_off_for(machine, DAY_S - HOUR_S)
    assert labels() == [str(day) for day in range(5, 35)]


def test_a_jump_of_the_clock_deletes_nothing(machine):
    serve_for(machine, HOUR_S)
    machine.date_s += 400 * DAY_S
    serve_for(machine, HOUR_S)
    assert len(labels()) == 2


def test_a_date_that_no_one_vouches_for_deletes_nothing(machine):
    serve_for(machine, HOUR_S)
    switch_off_for(machine, 400 * DAY_S)
    machine.is_synchronised = False
    serve_for(machine, HOUR_S)
    assert len(labels()) == 2


def test_rows_from_before_the_clock_was_set_are_dated_when_it_is(machine):
    serve_for(machine, HOUR_S, label="old")
    switch_off_for(machine, 40 * DAY_S)
    machine.is_synchronised = False
    serve_for(machine, 60, label="undated")
    machine.is_synchronised = True
    serve_for(machine, HOUR_S, label="new")
    assert labels() == ["undated", "new"]


def test_without_a_time_server_the_uptimes_add_up(machine):
    machine.is_synchronised = False
    for label in "abc":
        serve_for(machine, 12 * DAY_S, label=label)
        switch_off_for(machine, DAY_S)
    assert labels() == ["b", "c"]


def test_a_trial_with_a_shorter_retention_deletes_nothing_of_others(machine):
    serve_for(machine, 100 * DAY_S, days=365)
    serve_for(machine, HOUR_S, wearer="guest")
    assert labels() == ["any"]


def test_history_from_a_release_ages_from_the_upgrade(machine, home):
    home.mkdir()
    shutil.copy(FROZEN / "wearlet.db", home)
    released = history("bo")
    machine.uptime_s, machine.date_s = 900 * DAY_S, 3e9
    serve_for(machine, 29 * DAY_S)
    assert history("bo") == released != []
    serve_for(machine, 2 * DAY_S)
    assert history("bo") == []


@pytest.fixture
def fill_disk(home):
    """Put the home on a small file system, and give a function that fills that to the last byte."""
    home.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", home], check=True)

    def fill():
        with (home / "filler").open("ab") as file:
            os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(home).free)

    yield fill
    subprocess.run(["umount", home], check=True)


def store_history(wearer, label):
    store = WearerStore()
    journal = Journal(store.database, store.id_of(wearer, create=True), publishing=False)
    for _ in range(5):
        journal.add_decisions([Decision(5.0, label, 1.0, "ok")] * 20_000)
        journal.written(journal.write())


@pytest.mark.full_disk
@pytest.mark.parametrize("has_been_served", [False, True])
def test_a_wearer_is_forgotten_on_a_full_disk(
    fill_disk, model, takes, source, home, cli, has_been_served
):
    model.calibrate(takes(model.classes), "Annabel")
    store_history("Annabel", "secret")
    store_history("bob", "kept")
    if has_been_served:
        with serving_here({"Annabel": source}):
            pass
    fill_disk()
    assert "too full to rewrite" in cli("wearer", "forget", "Annabel").stderr
    stored = (home / "wearlet.db").read_bytes()
    assert b"Annabel" not in stored
    assert stored.count(b"secret") < 500
    (home / "filler").unlink()
    with serving_here({"cy": source}):
        wait_until(lambda: b"secret" not in (home / "wearlet.db").read_bytes())
    assert (len(history("bob")), WearerStore().database.damage()) == (100_000, "")


@pytest.mark.full_disk
def test_on_a_full_disk_old_rows_make_room_for_new_ones(fill_disk, source, machine):
    store_history("ann", "old")
    with serving_here({"ann": source}):
        pass
    fill_disk()
    machine.uptime_s += 31 * DAY_S
    with serving_here({"ann": source}) as links:
        wait_until(lambda: len(labels()) > 300 and "old" not in labels())
        assert ask(links["ann"], "GET", "/healthz")[0] == 200
