"""What an earlier release stored still opens whole. tests/fixtures/README.md lists the files."""

import dataclasses
import gzip
import json
import shutil
import ssl
from collections import Counter

import pytest
from cryptography.hazmat.primitives import serialization

import wearlet
from tests.helpers import FROZEN
from tests.rigs.serving import history, serving
from wearlet_edge.fleet.keys import read_key

EXPECTED = json.loads(gzip.decompress((FROZEN / "expected.json.gz").read_bytes()))
RECORDINGS = {"motion": "motion", "own_encoder": "motion", "vitals": "ppg", "heartbeats": "ecg"}
# Float arithmetic is the same on every processor, to within the tolerance below.
ENGINE = "onnxruntime-float"


@pytest.fixture
def frozen_database(home):
    home.mkdir()
    shutil.copy(FROZEN / "wearlet.db", home)


def flattened(decisions):
    values = []
    for decision in decisions:
        for output in [decision, *decision.get("outputs", {}).values()]:
            values += [
                output.get(key) for key in ("time", "label", "confidence", "status", "value")
            ]
    return values


def assert_decides_as_released(bundle, name):
    decisions = wearlet.load(bundle, ENGINE).run(FROZEN / f"{RECORDINGS[name]}.csv.gz")
    expected = EXPECTED["decisions"][f"{name}/population"]
    found = [decision.as_dict() for decision in decisions]
    assert flattened(found) == pytest.approx(flattened(expected), abs=0.002)


def assert_ann_keeps_her_calibration():
    """Her head is fitted afresh on her stored takes, so its confidence may differ, but not its use."""
    model = wearlet.load(FROZEN / "motion.wearlet", ENGINE)
    found = list(model.run(FROZEN / "motion.csv.gz", "ann"))
    released = EXPECTED["decisions"]["motion/ann"]
    pairs = [(new, old) for new, old in zip(found, released, strict=True) if old["status"] == "ok"]
    agreeing = [(new.label, new.status) == (old["label"], "ok") for new, old in pairs]
    assert sum(agreeing) >= 0.97 * len(agreeing)
    assert len(model.head("ann").parameters.owners) >= len(model.classes)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_bundle_gives_the_same_decisions(name):
    assert_decides_as_released(FROZEN / f"{name}.wearlet", name)


def test_a_run_exports_to_a_bundle_with_the_same_decisions(tmp_path):
    wearlet.export(FROZEN / "run", tmp_path / "again.wearlet")
    assert_decides_as_released(tmp_path / "again.wearlet", "motion")


@pytest.mark.parametrize("wearer", ["ann", "bo"])
def test_the_database_keeps_every_change(frozen_database, wearer):
    assert wearlet.Wearers().show(wearer) == EXPECTED["wearers"][wearer]["changes"]


@pytest.mark.parametrize("kind", ["decisions", "events", "signal"])
@pytest.mark.parametrize("wearer", ["ann", "bo"])
def test_the_database_keeps_all_history(frozen_database, wearer, kind):
    text = "".join(wearlet.Wearers().history(wearer, kind))
    assert text == EXPECTED["wearers"][wearer]["history"][kind]


def test_the_database_keeps_a_wearers_calibration(frozen_database):
    assert_ann_keeps_her_calibration()


def test_a_released_take_of_a_class_that_the_model_lacks_is_reported(frozen_database, caplog):
    model = wearlet.load(FROZEN / "motion.wearlet", ENGINE)
    population = dataclasses.replace(model.runtime.population, classes=("x", *model.classes[1:]))
    wearlet.Model(model.runtime.bundle.with_population(population, 1)).head("ann")
    assert f"no class '{model.classes[0]}'" in caplog.text


def test_a_bundle_of_version_1_is_saved_again_with_the_same_decisions(tmp_path):
    wearlet.load(FROZEN / "motion.wearlet").runtime.bundle.save(tmp_path / "again.wearlet")
    assert_decides_as_released(tmp_path / "again.wearlet", "motion")


def test_the_database_keeps_consents(frozen_database):
    assert wearlet.Wearers().opted_in() == ["ann"]


def test_the_database_keeps_a_wearers_link(frozen_database):
    source = FROZEN / "motion.csv.gz"
    with serving(FROZEN / "motion.wearlet", "--source", source, "--wearer", "ann") as gateway:
        assert gateway.links["ann"].endswith(f"token={EXPECTED['wearers']['ann']['token']}")


def test_a_wearers_export_imports_with_its_changes_and_calibration():
    assert wearlet.Wearers().import_(FROZEN / "ann.zip") == "ann"
    assert wearlet.Wearers().show("ann") == EXPECTED["wearers"]["ann"]["changes"]
    assert_ann_keeps_her_calibration()


def test_a_gateways_fleet_key_still_matches_the_coordinators_list():
    key = read_key(FROZEN / "fleet" / "gateway-1.key")
    private = serialization.load_ssh_private_key(key.private_key.encode(), None)
    listed = serialization.load_pem_public_key((FROZEN / "fleet" / "gateway-1.pub").read_bytes())
    assert (key.host, key.port, private.public_key()) == ("localhost", 9092, listed)
    assert ssl.create_default_context(cadata=key.certificate).cert_store_stats()["x509"] == 1


def test_a_coordinators_fleet_key_admits_more_gateways(tmp_path):
    folder = shutil.copytree(FROZEN / "fleet", tmp_path / "keys")
    (added,) = wearlet.fleet.make_keys(folder, "localhost", 1)
    assert added.name == "gateway-2.key"
    assert read_key(added).certificate == read_key(folder / "gateway-1.key").certificate


def test_a_saved_benchmark_can_be_compared():
    figures = wearlet.compare_benches(FROZEN / "bench.json", FROZEN / "bench.json")
    assert {figure["ratio"] for figure in figures.values()} == {1}


@pytest.mark.parametrize("wearer", ["ann", "bo"])
def test_the_database_gets_bouts_without_counts_from_its_decisions(frozen_database, wearer):
    decisions, bouts = history(wearer), history(wearer, "bouts")
    assert sum(int(row["decisions"]) for row in bouts) == len(decisions)
    assert {row["repetitions"] for row in bouts} <= {""}
    decided = Counter(row["label"] for row in decisions if row["status"] == "ok")
    for label, count in decided.items():
        spanned = sum(int(row["decisions"]) for row in bouts if row["label"] == (label or "value"))
        assert spanned == pytest.approx(count, abs=12)
