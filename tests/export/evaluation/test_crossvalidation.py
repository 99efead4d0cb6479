import json
import os
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

import wearlet
from tests.helpers import quick, write_csv
from wearlet_export.data.dataset import assign_folds
from wearlet_export.data.loading import load_dataset
from wearlet_export.evaluation import crossvalidation


@pytest.fixture(scope="module")
def dataset(study):
    return load_dataset(study / "data", quick(wearlet.load_recipe("shoulder"), 30))


@pytest.fixture(scope="module")
def report(cli, study, exercises, tmp_path_factory):
    """A leave-one-out evaluation with a name like markup, scarce classes and an unlabelled wearer."""
    folder = tmp_path_factory.mktemp("report")
    shutil.copytree(study / "data", folder / "data")
    (folder / "data" / "p1").rename(folder / "data" / "<script>$p_1^$")
    write_csv(folder / "data" / "p3" / "row.csv", exercises["upright_row"], label="row")
    write_csv(folder / "data" / "p3" / "tiny.csv", exercises["pendulum"][:130], label="tiny")
    shutil.rmtree(folder / "data" / "p4")
    write_csv(folder / "data" / "unlabelled" / "a.csv", exercises["abduction"])
    arguments = ["--data", folder / "data", "--out", folder, "--leave-one-out"]
    environment = os.environ | {"WEARLET_HOME": str(folder / "home")}
    done = cli("evaluate", study / "recipe.toml", *arguments, env=environment)
    return SimpleNamespace(
        printed=done.stdout,
        warnings=done.stderr,
        results=json.loads((folder / "report.json").read_text()),
        page=(folder / "report.html").read_text(),
    )


def test_the_command_prints_the_baseline(report):
    assert "random forest" in report.printed


def test_leave_one_out_has_a_fold_for_each_wearer(report):
    assert [len(fold["held_out"]) for fold in report.results["folds"]] == [1] * 4


def test_no_fold_trains_on_whom_it_holds_out(report):
    for fold in report.results["folds"]:
        assert set(fold["held_out"]).isdisjoint(fold["trained_on"])


@pytest.mark.parametrize(("name", "least"), [("personalised", 0.9), ("random_forest", 0.7)])
def test_the_models_are_accurate_on_new_wearers(report, name, least):
    assert report.results["summary"][name]["accuracy"]["mean"] > least


def test_both_precisions_are_scored(report):
    assert set(report.results["precision"]) == {"float", "int8"}


def test_a_wearers_name_stays_text_on_the_page(report):
    assert "&lt;script&gt;" in report.page
    assert "<script" not in report.page


def test_the_page_needs_no_other_file(report):
    assert report.page.count('src="') == report.page.count('src="data:') == 6


def test_nothing_of_a_held_out_wearer_reaches_their_folds_model(dataset, monkeypatch):
    bundles = []

    class FirstFoldDone(Exception):
        pass

    def capture(run):
        bundles.append(wearlet.export(run))
        raise FirstFoldDone

    def poisoned(recorded):
        segments = [
            replace(s, values=5 * s.values[::-1] + 1, names=["other"]) for s in recorded.segments
        ]
        return recorded._replace(segments=segments)

    monkeypatch.setattr(crossvalidation, "export", capture)
    for changed in ([], assign_folds(dataset.wearers, 2)[0], ["p2"]):
        wearers = {
            w: [*map(poisoned, own)] if w in changed else own for w, own in dataset.wearers.items()
        }
        with pytest.raises(FirstFoldDone):
            wearlet.evaluate(
                dataset.recipe, replace(dataset, wearers=wearers), folds=2, progress=False
            )
    clean, held_out_changed, training_changed = (
        (b.graphs, b.manifest.profile, b.manifest.smoothing, wearlet.Model(b).runtime.key)
        for b in bundles
    )
    assert clean == held_out_changed
    assert clean != training_changed


def test_the_report_leads_with_what_is_delivered(report):
    assert report.printed.split()[:2] == ["model", "delivered"]
    assert list(report.results["summary"]["personalised"])[:2] == ["delivered", "misled"]


def test_each_wearers_split_seconds_and_gain_are_given(report):
    row = report.results["wearers"]["p2"]
    assert row["split"]["calibration_s"] == 30
    assert set(row["split"]["calibrated_on"]).isdisjoint(row["split"]["scored_on"])
    assert row["change"] == row["personalised"]["delivered"] - row["population"]["delivered"]


def test_a_wearer_without_labels_is_named_with_the_reason(report):
    assert report.results["left_out"] == {"unlabelled": "their recordings have no labels"}
    assert "Wearer unlabelled is not scored" in report.page


def test_a_class_of_one_wearer_does_not_pass_for_a_gain(report):
    assert report.results["wearers"]["p3"]["split"]["unknown_classes"] == ["row", "tiny"]
    assert "row" not in report.results["pooled"]["personalised"]["classes"]
    assert "Only wearer p3 recorded the class 'row'" in report.warnings


def test_a_class_of_one_window_is_left_out_of_the_model(report):
    assert "The class 'tiny' is left out" in report.warnings
    assert "tiny" not in report.results["channel_importance"]
