"""A flipped bit in what is stored of one wearer."""

import contextlib
import sqlite3

import numpy as np
import pytest

import wearlet
from tests.helpers import wait_until
from tests.rigs.serving import call, serving_here
from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.errors import DamagedError
from wearlet_calibrate.learning import Heard
from wearlet_edge.wearers.heard import HeardStore
from wearlet_edge.wearers.store import WearerStore


def flipped(data, place, bit=0):
    changed = bytearray(data)
    changed[place] ^= 1 << bit
    return bytes(changed)


@pytest.fixture
def damage(model, takes, home):
    """Calibrate Ann, and give a function that flips a bit in the first row of a table."""
    model.calibrate(takes(model.classes), "ann")
    manifest = model.runtime.manifest
    heard = HeardStore(WearerStore(), "ann", "shoulder", manifest.encoder_id)

    def flip_in(table):
        if table == "heard":
            heard.write(Heard(np.zeros((1, manifest.encoder.size), "f4"), np.ones(1, "f4")))
        with contextlib.closing(sqlite3.connect(home / "wearlet.db")) as db, db:
            row, data = db.execute(f"SELECT rowid, data FROM {table}").fetchone()
            db.execute(f"UPDATE {table} SET data = ? WHERE rowid = ?", [flipped(data, 400), row])

    return flip_in


@pytest.mark.parametrize("table", ["heads", "heard"])
def test_a_damaged_head_is_fitted_again(damage, model, swinging, table, caplog):
    whole = model.head("ann").parameters.own_weights
    damage(table)
    with serving_here({"ann": wearlet.Source(swinging, speed=20)}, learn_on=False) as links:
        wait_until(lambda: call(links["ann"], "GET", "/api/state")["current"])
    np.testing.assert_array_equal(model.head("ann").parameters.own_weights, whole)
    assert "damaged" in caplog.text


def test_a_damaged_take_is_named_and_skipped_by_calibrate(damage, model, takes, caplog):
    damage("takes")
    assert model.calibrate(takes(["upright_row"], start_s=9), "ann").adopted
    assert f"{wearlet.Wearers().takes('ann')[0]['id']} of 'abduction' is damaged" in caplog.text


def test_a_damaged_take_is_named_and_left_out_of_an_export(damage, cli, tmp_path):
    damage("takes")
    assert (
        "'abduction' is damaged" in cli("wearer", "export", "ann", "--out", tmp_path / "a").stderr
    )
    wearers = wearlet.Wearers()
    wearers.import_(tmp_path / "a", "copy")
    assert len(wearers.takes("copy")) == len(wearers.takes("ann")) - 1


def test_stored_arrays_come_back_whole_or_not_at_all():
    heard = Heard(np.arange(3000, dtype="f4").reshape(30, 100), np.ones(30, "f4"))
    data, random = pack(heard), np.random.default_rng(0)
    for place in [*range(450), *range(len(data) - 500, len(data))]:
        with contextlib.suppress(DamagedError):
            found = unpack(flipped(data, place, random.integers(8)), Heard)
            assert np.array_equal(found.means, heard.means)


def test_a_damaged_export_is_imported_whole_or_refused(model, takes, tmp_path):
    model.calibrate(takes(["pendulum"], seconds=3), "ann")
    wearers, path = wearlet.Wearers(), tmp_path / "ann.zip"
    wearers.export("ann", path)
    data, random = path.read_bytes(), np.random.default_rng(0)
    for place in [*range(60), *range(len(data) - 800, len(data), 3)]:
        path.write_bytes(flipped(data, place, random.integers(8)))
        with contextlib.suppress(wearlet.WearletError):
            assert wearers.show(wearers.import_(path, str(place))) == wearers.show("ann")
