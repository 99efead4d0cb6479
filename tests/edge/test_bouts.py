"""Bouts and their repetitions, from decisions and from real sets."""

import functools
import itertools

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

import wearlet
from tests.helpers import everyday_clips, push_in_pieces
from wearlet import demo_data
from wearlet_edge.model.bouts.settings import BoutSettings, measure_settings
from wearlet_edge.model.bouts.tracker import BoutTracker, Pace
from wearlet_edge.model.decisions import Decision
from wearlet_edge.recipe import Bouts
from wearlet_edge.signal.cycles import find_cycles
from wearlet_edge.signal.labels import Segment

STATUSES = {".": "unsure", "!": "bad_signal"}


def tracked(text):
    """Each letter is a second's decision. A bout needs three, and outlasts a pause of four."""
    tracker, bouts = BoutTracker(Pace(1, 1, 0), lambda label: BoutSettings(3, 4)), []
    for second, letter in enumerate(text, 1):
        if letter != " ":
            bouts += tracker.push(second, Decision(second, letter, 1.0, STATUSES.get(letter, "ok")))
    return bouts + tracker.finish()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("..aaaa......", [("a", 2, 6)]),
        ("aaaa...aaaa", [("a", 0, 11)]),
        ("aaaabbaaaa", [("a", 0, 10)]),
        ("aaaa!aaaa", [("a", 0, 9)]),
        ("aaaa  aaaa", [("a", 0, 10)]),
        ("....aa.......b....", []),
        ("aaaabbbb", [("a", 0, 4), ("b", 4, 8)]),
        ("aaaa......aaaa", [("a", 0, 4), ("a", 10, 14)]),
        ("aaaa        aaaa", [("a", 0, 4), ("a", 12, 16)]),
    ],
)
def test_a_doubt_splits_no_bout_and_a_flicker_makes_none(text, expected):
    assert [(own.label, own.start, own.end) for own in tracked(text) if own.is_class] == expected


def test_decisions_for_another_class_lower_a_bouts_confidence():
    assert tracked("aaaabbaaaa")[0].confidence == pytest.approx(0.8)


@given(st.lists(st.tuples(st.sampled_from("ab.! "), st.integers(1, 9)), max_size=20))
def test_bouts_never_overlap_and_hold_every_decision_once(runs):
    text = "".join(letter * count for letter, count in runs)
    bouts = tracked(text)
    assert all(own.start < own.end for own in bouts)
    assert all(first.end <= second.start for first, second in itertools.pairwise(bouts))
    assert sum(own.decisions for own in bouts) == len(text.replace(" ", ""))


def rest(like, seconds, rate_hz=50):
    noise = np.random.default_rng(len(like)).normal(0, 0.004, (round(seconds * rate_hz), 6))
    return (noise + np.append(like[0, :3], [0, 0, 0])).astype(np.float32)


def lifts(count, period_s, rate_hz=50, hold_share=0.0):
    """An arm that is raised by a radian and lowered again, and may wait at each end."""
    phase = np.arange(round(count * period_s * rate_hz)) / (period_s * rate_hz) % 1
    height = np.clip((1 - np.abs(2 * phase - 1) - hold_share / 2) / (1 - hold_share), 0, 1)
    angle = (1 - np.cos(np.pi * height)) / 2
    zeros, speed = np.zeros(len(angle)), np.gradient(angle) * rate_hz
    return np.column_stack([np.sin(angle), zeros, np.cos(angle), zeros, speed, zeros]).astype("f")


@given(
    count=st.integers(3, 30),
    period_s=st.floats(0.6, 8),
    rate_hz=st.sampled_from([20, 25, 50, 104]),
    hold_share=st.floats(0, 0.6),
    channels=st.sampled_from([3, 6]),
)
def test_every_repetition_has_two_strokes(count, period_s, rate_hz, hold_share, channels):
    moving = lifts(count, period_s, rate_hz, hold_share)
    pause = rest(moving, 5, rate_hz)
    signal = np.concatenate([pause, moving, pause])[:, :channels]
    cycles = find_cycles(signal, rate_hz, slice(len(pause), len(pause) + len(moving)))
    assert (len(cycles.stroke_s) + 1) // 2 == count


@pytest.mark.parametrize("activity", ["sitting", "standing", "typing", "writing"])
def test_what_does_not_repeat_has_no_count(activity):
    signal = everyday_clips()[activity]
    assert find_cycles(signal, 50, slice(0, len(signal)), least_size=0.02) is None


@pytest.fixture(scope="module")
def workout(tmp_path_factory):
    path = tmp_path_factory.mktemp("workout") / "workout.csv"
    done = demo_data.write_workout(path, "1", from_s=0)
    return np.loadtxt(path, np.float32, delimiter=",", skiprows=1, usecols=range(1, 7)), done


def test_a_new_wearers_sets_are_found_and_counted_among_everyday_movement(model, workout):
    signal, done = workout
    bouts = list(model.bouts(wearlet.Arrays(signal)))
    assert len(bouts) == len(done.labels)
    assert [own.start for own in bouts] == pytest.approx(done.start_s, abs=3)
    assert [own.end for own in bouts] == pytest.approx(done.end_s, abs=6)
    assert [own.repetitions for own in bouts] == pytest.approx([20] * len(bouts), abs=1)
    paces = 60 * 20 / (done.end_s - done.start_s)
    assert np.median(np.abs([own.pace for own in bouts] / paces - 1)) < 0.03


@functools.cache
def packaged():
    return wearlet.load(demo_data.MODEL, "litert-int8")


def streamed(signal, sizes):
    stream = packaged().stream(bouts=True)
    push_in_pieces(stream, signal, sizes)
    return [own._replace(confidence=round(own.confidence, 2)) for own in stream.ended_bouts()]


@settings(max_examples=6)
@given(st.lists(st.integers(5, 3000), min_size=1, max_size=4))
def test_the_size_of_the_pieces_changes_no_bout(workout, exercises, sizes):
    gap = np.full((40, 6), np.nan, np.float32)
    long_set = np.tile(exercises["pendulum"], (7, 1))
    signal = np.concatenate([workout[0][:3000], gap, workout[0][3000:6000], long_set])
    whole = streamed(signal, [len(signal)])
    assert len(whole) >= 3
    assert streamed(signal, sizes) == whole


def test_the_count_runs_live_and_includes_the_repetitions_before_the_class_was_known(
    model, workout
):
    signal, done = workout
    stream, counts = model.stream(bouts=True), {}
    for end in range(50, round(50 * done.end_s[0]), 50):
        stream.push(signal[end - 50 : end])
        if (bout := stream.current_bout()) and bout.repetitions:
            counts[end / 50] = bout.repetitions
    assert min(counts) < 8
    made = 20 * np.array(list(counts)) / done.end_s[0]
    assert list(counts.values()) == pytest.approx(made, abs=1.5)


def test_another_exercise_at_the_same_pace_straight_after_is_another_set(model, exercises):
    names = ["abduction", "upright_row", "internal_rotation"]
    bouts = list(model.bouts(wearlet.Arrays(np.concatenate([exercises[name] for name in names]))))
    assert [own.label for own in bouts] == names


def test_a_lost_second_does_not_split_a_set(model, exercises):
    signal = exercises["abduction"].copy()
    signal[1000:1050] = np.nan
    (bout,) = model.bouts(wearlet.Arrays(signal))
    assert bout.repetitions == pytest.approx(20, abs=1)


def taught(tmp_path, recipe, takes):
    model = wearlet.Model(wearlet.new(recipe, tmp_path / "new.wearlet"))
    for label, values in takes.items():
        model.calibrate(wearlet.Arrays(values, labels=label), "ann")
    return model


def test_an_hours_repetitions_are_counted_in_bounded_memory(tmp_path):
    stream = taught(tmp_path, "movement", {"lift": lifts(5, 2.1)}).stream("ann", bouts=True)
    for minute in np.split(lifts(1700, 2.1), 60):
        stream.push(minute)
    assert sum(map(len, stream._bouts._counter._pieces)) < 300 * 50
    stream.finish()
    (bout,) = stream.ended_bouts()
    assert bout.repetitions == pytest.approx(1700, rel=0.005)


@pytest.mark.parametrize("fidget_size", [0.0, 0.5])
def test_slow_sets_at_another_rate_are_apart_although_the_rest_between_is_ok(tmp_path, fidget_size):
    recipe = msgspec.structs.replace(wearlet.load_recipe("movement"), rate_hz=25)
    one_set = lifts(5, 6, 25, hold_share=0.6)
    pause = rest(one_set, 35, 25)
    jolts = np.random.default_rng(0).normal(0, fidget_size, (len(pause), 6))
    pause += (jolts * (np.arange(len(pause)) % 100 < 10)[:, None] / 3).astype(np.float32)
    model = taught(tmp_path, recipe, {"lift": np.concatenate([one_set[:450], pause[:100]])})
    session = np.concatenate([one_set, pause, one_set, pause, one_set])
    counts = [own.repetitions for own in model.bouts(wearlet.Arrays(session), "ann")]
    assert list(filter(None, counts)) == pytest.approx([5, 5, 5], abs=1)


def test_a_taught_gesture_that_is_made_once_is_one_bout_without_a_count(tmp_path):
    flick = lifts(1, 0.8)
    take = np.concatenate([flick, rest(flick, 1.2)] * 5)
    model = taught(tmp_path, "movement", {"flick": take, "turn": take[:, [1, 0, 2, 4, 3, 5]]})
    signal = np.concatenate([rest(flick, 12), flick, rest(flick, 12), flick, rest(flick, 12)])
    bouts = model.bouts(wearlet.Arrays(signal), "ann")
    assert [(own.label, own.repetitions) for own in bouts] == [("flick", None)] * 2


def test_each_brief_muscle_gesture_is_one_bout(tmp_path):
    random = np.random.default_rng(0)

    def emg(gains, seconds):
        return random.normal(0, gains, (round(200 * seconds), 8)).astype(np.float32)

    fist, quiet = np.arange(8) * 5.0 + 10, np.full(8, 2.0)
    model = taught(tmp_path, "armband", {"fist": emg(fist, 10), "rest": emg(quiet, 10)})
    signal = np.concatenate([emg(quiet, 2), emg(fist, 0.6)] * 3 + [emg(quiet, 2)])
    labels = [own.label for own in model.bouts(wearlet.Arrays(signal), "ann")]
    assert labels == ["rest", "fist"] * 3 + ["rest"]


def test_a_real_set_is_counted_at_another_rate_without_a_gyroscope(tmp_path, exercises):
    recipe = msgspec.structs.replace(wearlet.load_recipe("acceleration"), rate_hz=20)
    signal = resample_poly(exercises["abduction"][:, :3], 2, 5, padtype="line").astype(np.float32)
    (bout,) = taught(tmp_path, recipe, {"lift": signal[:200]}).bouts(wearlet.Arrays(signal), "ann")
    assert bout.repetitions == pytest.approx(20, abs=1)


def test_briefer_classes_need_less_to_make_a_bout():
    recipe, signal = wearlet.load_recipe("armband"), np.zeros((2000, 8), np.float32)
    codes = np.repeat(np.int32([0, 1]), [100, 1900])
    measured = measure_settings(recipe, [Segment(0.0, signal, codes, ["snap", "hold"])])
    assert measured["snap"].shortest_s < recipe.window_s < measured["hold"].shortest_s


def test_a_recipe_overrides_the_settings(tmp_path):
    one_set = lifts(5, 2)
    session = wearlet.Arrays(np.concatenate([one_set, rest(one_set, 15), one_set]))
    counts = []
    for given_bouts in (Bouts(), Bouts(shortest_s=30), Bouts(longest_pause_s=30)):
        recipe = msgspec.structs.replace(wearlet.load_recipe("movement"), bouts=given_bouts)
        bouts = taught(tmp_path, recipe, {"lift": one_set}).bouts(session, "ann")
        counts.append([own.repetitions for own in bouts])
    assert counts == [[5, 5], [], [10]]
