import copy
import json
import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest

import wearlet
from tests.export.signals import (
    trained_with,
)
from tests.helpers import (
    quick,
)
from wearlet_edge.signal.samples import spans
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.loading import load_dataset
from wearlet_export.data.sampler import Sampler
from wearlet_export.transfer.source import Pretrained

RECIPE = quick(wearlet.load_recipe("shoulder"), 60)


def test_a_copied_source_computes_what_it_did_even_in_other_units_and_order(
    trained, study, exercises
):
    channels = {"gyro_z": "deg/s", "gyro_y": "deg/s", "gyro_x": "deg/s"} | {
        f"acc_{a}": "m/s^2" for a in "xyz"
    }
    dataset = load_dataset(study / "data", RECIPE)
    factors, order = np.float32([*[180 / np.pi] * 3, *[9.80665] * 3]), [5, 4, 3, 0, 1, 2]
    corpus = Corpus.of(dataset, dataset.profile())
    corpus = replace(
        corpus,
        recipe=msgspec.structs.replace(RECIPE, channels=channels),
        signal=corpus.signal[:, order] * factors,
    )
    copied = Pretrained.of_run(trained, "run").new_encoder(Sampler(corpus, 0))
    windows = spans(exercises["abduction"], 128, 64)
    np.testing.assert_allclose(
        copied.embed(windows[:, :, order] * factors), trained.encoder.embed(windows), atol=1e-3
    )


def filter_directions(run):
    directions = []
    for conv in run.encoder.convs:
        filters = conv.weight.detach().flatten(1).numpy()
        directions.append(filters / np.linalg.norm(filters, axis=1)[:, None])
    return directions


@pytest.fixture(scope="module")
def untrained_directions(trained, others):
    return filter_directions(trained_with(others, source=trained, strategy="head"))


@pytest.mark.parametrize(
    ("strategy", "changed"), [("head", []), ("last", [3, 4]), ("progressive", [0, 1, 2, 3, 4])]
)
def test_a_strategy_trains_only_its_layers(
    trained, others, untrained_directions, strategy, changed
):
    before = untrained_directions
    after = filter_directions(trained_with(others, source=trained, strategy=strategy))
    assert [i for i in range(5) if not np.allclose(before[i], after[i], atol=1e-5)] == changed


@pytest.fixture(scope="module")
def from_motion(cli, study, tmp_path_factory):
    """What `train --from motion` prints, and its run, at another rate and with fewer channels."""
    folder = tmp_path_factory.mktemp("from_motion")
    (folder / "r.toml").write_text(
        'name = "r"\nrate_hz = 25\nwindow_s = 4\nhop_s = 1\n'
        '[channels]\nacc_x = "g"\nacc_y = "g"\nacc_z = "g"\n[training]\nsteps = 30\n'
    )
    arguments = ["--data", study / "data", "--out", folder / "run", "--from", "motion"]
    return cli("train", folder / "r.toml", *arguments).stdout, folder / "run"


def test_the_command_lists_the_strategies_that_it_tried(from_motion):
    printed, _ = from_motion
    assert all(name in printed for name in ("progressive", "by-depth", "scratch", "chosen"))


def test_the_packaged_model_serves_another_rate_and_fewer_channels(from_motion, exercises):
    _, run = from_motion
    model = wearlet.Model(wearlet.export(run))
    assert np.mean(model.decide(exercises["pendulum"][::2, :3]).label == "pendulum") > 0.9


def test_the_packaged_models_wearers_are_known_by_their_recordings(study):
    seen = load_dataset(study / "data", RECIPE).only(["p2", "p3"])
    with pytest.raises(wearlet.WearletError, match="has seen every wearer"):
        wearlet.evaluate(RECIPE, seen, start=wearlet.StartFrom("motion"))


@pytest.fixture(scope="module")
def from_ruined(trained, others):
    ruined = replace(trained, encoder=copy.deepcopy(trained.encoder))
    ruined.encoder.norms[0].bias.data -= 100  # no unit of the first layer ever fires
    return trained_with(others, source=ruined)


def test_negative_transfer_is_caught(from_ruined):
    assert from_ruined.record.strategy == "scratch"


def test_a_source_that_was_not_used_leaves_no_lineage(from_ruined):
    assert from_ruined.record.lineage.wearers == ["5", "6", "7"]


def test_evaluation_never_scores_a_wearer_whom_the_source_has_seen(study, tmp_path):
    dataset = load_dataset(study / "data", quick(RECIPE, 10))
    grandparent = trained_with(dataset.only(["p1", "p2"]))
    source = trained_with(replace(dataset.only(["p2", "p3"])), source=grandparent, strategy="head")
    shutil.copytree(study / "data", tmp_path, dirs_exist_ok=True)
    (tmp_path / "p1").rename(tmp_path / "renamed")
    results = wearlet.evaluate(
        dataset.recipe, tmp_path, start=wearlet.StartFrom(source, "head"), progress=False
    )
    assert (list(results["wearers"]), results["seen_by_source"]) == (
        ["p4"],
        ["p2", "p3", "renamed"],
    )


def test_both_scores_rank_a_trained_source_above_a_poor_one(study, others, tmp_path):
    wearlet.train(quick(RECIPE, 10), study / "data", tmp_path / "poor", progress=False)
    first, second = wearlet.rank(RECIPE, others, [tmp_path / "poor", "motion"])
    assert first.source == "motion"
    assert first.leep > second.leep


def test_the_rank_command_gives_json(cli, study):
    (row,) = json.loads(
        cli("rank", "shoulder", "motion", "--data", study / "data", "--json").stdout
    )
    assert row["leep"] < 0
