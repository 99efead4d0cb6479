"""`rhythm` and `sleep` from end to end, on made-up hearts."""

import json
from datetime import datetime

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import wearlet
from tests.helpers import h10, json_lines, quick, wait_until, write_csv
from tests.rigs.serving import ask, call, serving_here
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.store import WearerStore

EPISODES = [("other", 400), ("fibrillation", 500), ("other", 400)]
NIGHT = [("wake", 900), ("nrem", 1800), ("rem", 900)] * 2


def heart(stages, seed):
    """Return the time, the interval in ms and the label of each beat. Some are missed or doubled."""
    random, rows = np.random.default_rng(seed), []
    usual_s, time_s = random.uniform(0.7, 1.0), 0.0
    for label, seconds in stages:
        end_s = time_s + seconds
        while time_s < end_s:
            breath, drift = np.sin(1.6 * time_s), np.sin(time_s / 9)
            change = {
                "fibrillation": random.normal(-0.2, 0.2),
                "wake": -0.15 + 0.06 * drift + random.normal(0, 0.03),
                "rem": -0.03 + 0.07 * drift,
            }.get(label, 0.04 * breath)
            interval_s = usual_s * np.exp(change + random.normal(0, 0.008))
            for share in {0: [2], 1: [0.4, 0.6]}.get(random.integers(60), [1]):
                interval_ms = round(1000 * share * interval_s)
                time_s += interval_ms / 1000
                rows.append((time_s, interval_ms, label))
    return [np.array(column) for column in zip(*rows, strict=True)]


def write_heart(path, stages, seed):
    time_s, intervals_ms, labels = heart(stages, seed)
    return write_csv(path, intervals_ms[:, None], names=["rr (ms)"], time_s=time_s, label=labels)


def trained_on(name, stages, folder):
    for seed in range(4):
        write_heart(folder / "study" / f"p{seed}" / "a.csv", stages, seed)
    run = wearlet.train(quick(wearlet.load_recipe(name)), folder / "study", progress=False)
    wearlet.export(run, folder / "model.wearlet")
    return folder / "model.wearlet", write_heart(folder / "new.csv", stages, 9)


@pytest.fixture(scope="module")
def rhythm(tmp_path_factory):
    return trained_on("rhythm", EPISODES, tmp_path_factory.mktemp("rhythm"))


@pytest.fixture(scope="module")
def sleep(tmp_path_factory):
    return trained_on("sleep", NIGHT, tmp_path_factory.mktemp("sleep"))


def test_an_episode_of_fibrillation_is_one_bout(cli, rhythm):
    bouts = json_lines(cli("run", rhythm[0], "--source", rhythm[1], "--bouts", "--json").stdout)
    assert [own["label"] for own in bouts] == [label for label, _ in EPISODES]
    assert (bouts[1]["start"], bouts[1]["end"]) == pytest.approx((400, 900), abs=45)
    assert bouts[1]["repetitions"] is None


def test_a_simulated_strap_gives_the_decisions_of_its_file(rhythm):
    model = wearlet.load(rhythm[0])
    from_file = list(model.run(rhythm[1]))
    live = list(model.run(wearlet.Source(f"sim:{rhythm[1]}", speed=400)))
    assert len(from_file) - 1 <= len(live) <= len(from_file)
    assert [own.label for own in live] == [own.label for own in from_file[: len(live)]]
    assert live[5].time == pytest.approx(from_file[5].time, abs=1.5)


def test_an_h10_gives_its_intervals_and_not_its_ecg(bluez):
    recipe = wearlet.load_recipe("rhythm")
    intervals_ms = np.tile([300.0, 410.0, 350.0], 40)
    h10(recipe, bluez, wearlet.Arrays(intervals_ms).segments(recipe)[0].values)
    with wearlet.Source("ble:Polar").open_live(recipe).blocks() as batches:
        values = np.concatenate([block.values for block in next(iter(batches))])
    received_ms = values[values > 0]
    assert len(received_ms) >= 8
    assert received_ms[3:] == pytest.approx(received_ms[:-3])
    assert sorted(received_ms[:3]) == pytest.approx([300, 350, 410], abs=1)


def test_intervals_in_memory_need_no_times(rhythm):
    model, (_, intervals_ms, _) = wearlet.load(rhythm[0]), heart(EPISODES, 9)
    expected = [own.label for own in model.run(rhythm[1])]
    stream = model.stream()
    pushed = [own for piece in np.array_split(intervals_ms, 300) for own in stream.push(piece)]
    assert [own.label for own in pushed + stream.finish()] == expected
    assert model.decide(intervals_ms).label.tolist() == expected
    assert [own.label for own in model.run(wearlet.Arrays(intervals_ms))] == expected


def test_a_rhythm_is_calibrated_and_explained(rhythm):
    model = wearlet.load(rhythm[0])
    assert model.calibrate(rhythm[1], "ann").adopted
    explanation = model.explain(rhythm[1], "ann", time_s=700)
    assert explanation.decision.label == explanation.nearest.label == "fibrillation"
    assert explanation.start_s == pytest.approx(700 - 30, abs=15)


def test_a_model_of_intervals_can_be_benchmarked(rhythm):
    assert wearlet.bench([rhythm[0]] * 2, seconds=0.1)["variants"]


def test_states_of_the_heart_can_be_taught_from_nothing(rhythm, tmp_path):
    model = wearlet.Model(wearlet.new("rhythm", tmp_path / "m.wearlet"))
    model.calibrate(write_heart(tmp_path / "a.csv", EPISODES, 3), "ann")
    bouts = model.bouts(write_heart(tmp_path / "b.csv", EPISODES[::-1], 3), "ann")
    assert [own.label for own in bouts] == [label for label, _ in EPISODES]


def test_a_value_can_be_learnt_from_intervals(tmp_path):
    for seed in range(5):
        time_s, intervals_ms, labels = heart(NIGHT[:2], seed)
        path = tmp_path / f"p{seed}" / "a.csv"
        write_csv(
            path, intervals_ms[:, None], names=["rr"], time_s=time_s, label=5 * (labels == "wake")
        )
    recipe = replace(quick(wearlet.load_recipe("rhythm")), output="value")
    model = wearlet.Model(wearlet.export(wearlet.train(recipe, tmp_path, progress=False)))
    values = model.decide(heart(NIGHT[:2], 9)[1]).value
    assert (np.median(values[:50]), np.median(values[70:])) == pytest.approx((5, 0), abs=0.7)


def test_a_night_is_staged_every_30_s(sleep):
    decisions = list(wearlet.load(sleep[0]).run(sleep[1]))
    time_s, _, labels = heart(NIGHT, 9)
    truth = labels[np.searchsorted(time_s, [own.time - 15 for own in decisions])]
    np.testing.assert_allclose(np.diff([own.time for own in decisions]), 30)
    assert np.mean(truth == [own.label for own in decisions]) > 0.85


def test_a_model_of_nights_refuses_calibration(sleep):
    with pytest.raises(wearlet.WearletError, match="each night"):
        wearlet.load(sleep[0]).calibrate(sleep[1], "ann")


def test_sleep_is_evaluated_without_calibration(sleep, tmp_path):
    recipe, study = quick(wearlet.load_recipe("sleep")), sleep[0].with_name("study")
    summary = wearlet.evaluate(recipe, study, tmp_path, folds=2)["summary"]
    assert summary["personalised"]["accuracy"] == summary["population"]["accuracy"]
    assert summary["population"]["accuracy"]["mean"] > 0.8


def test_the_page_draws_a_night_across_midnight_and_says_what_it_is_for(page, sleep):
    store = WearerStore()
    journal = Journal(store.database, store.id_of("ann", create=True), publishing=False)
    start_s = datetime.fromisoformat("2026-03-01T23:00+05:30").timestamp()
    for label, hours in [("wake", 0.5), ("nrem", 5), ("rem", 1)]:
        journal.add_bout(Bout(start_s, start_s + 3600 * hours, label, 1.0))
        start_s += 3600 * hours
    journal.write()
    with serving_here({"ann": wearlet.Source(f"sim:{sleep[1]}", speed=100)}, sleep[0]) as links:
        page.goto(links["ann"] + "#history")
        expect(page.locator("#model-notice")).to_contain_text("for research")
        page.get_by_label("Day", exact=True).fill("2026-03-02")
        expect(page.locator(".lane")).to_have_text(
            ["wake30 min 0 s", "rem1 h 0 min", "nrem5 h 0 min"]
        )
        wait_until(lambda: call(links["ann"], "GET", "/api/state")["decision"])
        status, text = ask(links["ann"], "GET", "/api/explain")
    assert (status, "whole night" in json.loads(text)["error"]) == (400, True)
