from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.calibrate.people import (
    CENTRES,
    OVERLAP,
    SIZE,
    Person,
    delivered,
    new_people,
    training_windows,
    tuned,
)
from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.background import with_background
from wearlet_calibrate.drift import DriftWatch
from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.head import HeadParameters, head_of
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take

ELSEWHERE = CENTRES[0] + np.random.default_rng(1).normal(0, 1.1, SIZE)


def cloud(centre, count=200, seed=2):
    return centre + np.random.default_rng(seed).normal(0, 0.8, (count, SIZE))


@pytest.fixture(scope="module")
def delivered_by_classes_shown(population):
    scores = {0: [], 2: [], 5: []}
    for person in new_people():
        for count in scores:
            scores[count].append(delivered(fit_head(population, person.takes()[:count]), person))
    return {count: np.mean(each) for count, each in scores.items()}


def test_takes_of_every_class_halve_what_is_not_delivered(delivered_by_classes_shown):
    assert 1 - delivered_by_classes_shown[5] < (1 - delivered_by_classes_shown[0]) / 2


def test_takes_of_two_classes_forget_nothing(delivered_by_classes_shown):
    assert delivered_by_classes_shown[2] >= delivered_by_classes_shown[0]


def test_takes_still_help_when_the_sensor_has_moved(population):
    gains = []
    for person in new_people():
        head = fit_head(population, person.takes())
        person.move_sensor()
        gains.append(delivered(head, person) - delivered(population.head(), person))
    assert np.mean(gains) > 0


@given(st.integers(0, 1000), st.integers(1, 5), st.booleans(), st.floats(0.5, 3))
def test_calibrating_never_makes_familiar_signal_unfamiliar(
    population, seed, shown, insisted, difference
):
    takes = [take._replace(insisted=insisted) for take in Person(seed, difference).takes()[:shown]]
    embeddings, _ = Person(seed + 1, difference).windows()
    was_familiar = population.head().place(embeddings).is_familiar
    assert fit_head(population, takes).place(embeddings).is_familiar[was_familiar].all()


def test_takes_alone_teach_a_head_without_a_population():
    nobody = Population.empty(SIZE, OVERLAP)
    assert np.mean([delivered(fit_head(nobody, p.takes()), p) for p in new_people()]) > 0.95


def test_a_head_without_a_population_does_not_depend_on_the_features_units():
    person, units = Person(1), np.geomspace(1e-3, 1e3, SIZE)
    takes, (embeddings, _) = person.takes(), person.windows()
    scaled = [take._replace(embeddings=take.embeddings * units) for take in takes]
    nobody = Population.empty(SIZE, OVERLAP)
    expected = fit_head(nobody, takes).apply(embeddings).scores
    found = fit_head(nobody, scaled).apply(embeddings * units).scores
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_head_without_a_population_is_unsure_of_what_it_was_not_taught():
    head = fit_head(Population.empty(SIZE, OVERLAP), Person(1).takes())
    assert not head.apply(cloud(CENTRES[0] + 5)).sure.any()


@given(st.integers(0, 1000))
def test_the_linear_form_gives_the_score(population, seed):
    person = Person(seed)
    head = fit_head(population, person.takes()[:3] + person.takes()[:1])
    embedding = person.windows(1)[0][seed % 5]
    scores = head.scores(embedding[None], head.place(embedding[None]))[0]
    by_form = [np.append(embedding, 1) @ head.linear_form(embedding, own) for own in range(5)]
    np.testing.assert_allclose(by_form, scores, atol=1e-3)


def test_of_two_corrections_that_disagree_the_later_holds(population):
    signal = Person(1).takes()[0].embeddings
    corrections = [Take(label, signal, insisted=True) for label in "bc"]
    assert np.mean(fit_head(population, corrections).apply(signal).best == 2) >= 0.9


@pytest.mark.parametrize("shown", [0, 5], ids=["uncalibrated", "calibrated"])
def test_confidence_matches_how_often_a_decision_is_right(population, shown):
    excess = []
    for person in new_people():
        embeddings, targets = person.windows()
        outcome = fit_head(population, person.takes()[:shown]).apply(embeddings)
        excess.append(outcome.confidence - (outcome.best == targets))
    assert abs(np.mean(excess)) < 0.03


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_about_the_stated_share_of_known_input_is_unsure(share):
    head = tuned(unsure_share=share).head()
    unsure = np.mean([~head.apply(person.windows()[0]).sure for person in new_people()])
    assert share / 2 < unsure < 2 * share


def test_unfamiliar_input_is_unsure(population):
    assert not population.head().apply(Person(1).windows()[0] + 5 * np.sign(CENTRES[0])).sure.any()


def test_a_required_sensitivity_is_met(population):
    def sensitivity(head):
        return np.mean([head.apply(p.takes(100)[0].embeddings).best == 0 for p in new_people()])

    assert sensitivity(population.head()) < 0.97 < sensitivity(tuned({"a": 0.99}).head())


def with_other(population, other):
    embeddings, targets = training_windows()
    by_class = [embeddings[targets == index] for index in range(5)]
    return with_background(population, other, by_class, claim_share=0.002)


def test_a_background_makes_other_signal_unsure(population):
    other = CENTRES[0] + 1.6 * (ELSEWHERE - CENTRES[0])
    before = population.head().apply(cloud(other)).sure.mean()
    after = with_other(population, cloud(other, seed=3)).head().apply(cloud(other)).sure.mean()
    assert after < before / 3


def test_a_background_that_holds_a_real_class_leaves_it_its_windows(population):
    embeddings, targets = training_windows()
    head = with_other(population, embeddings[targets == 0][:100]).head()
    otherness = [head.place(person.takes()[0].embeddings).otherness for person in new_people()]
    assert np.mean(np.array(otherness) > 1) < 0.03


def test_a_background_holds_no_single_embedding(population):
    outlier = np.full((1, SIZE), 30.0)
    background = with_other(population, np.vstack([cloud(ELSEWHERE), outlier])).background
    assert np.abs(background - population.whiten(outlier)).max(axis=1).min() > 1


def test_a_marked_stretch_becomes_unsure_and_the_takes_stay_sure(population):
    takes = Person(1).takes()
    head = fit_head(population, takes, marked=[cloud(ELSEWHERE, 40)])
    assert head.apply(cloud(ELSEWHERE, seed=3)).sure.mean() < 0.3
    assert np.mean([head.apply(take.embeddings).sure for take in takes]) > 0.95


def test_a_value_head_learns_a_wearers_offset():
    embeddings, _ = training_windows()
    population = Population.fit([], embeddings, embeddings[:, 0])
    population = replace(population, tuning=replace(population.tuning, value_noise=0.1))
    own, _ = Person(1).windows()
    head = fit_head(population, [Take("", own[:60], own[:60, 0] + 3)])
    np.testing.assert_allclose(head.apply(own).scores[:, 0], own[:, 0] + 3, atol=0.1)


@given(st.integers(1, 60), st.integers(0, 12))
def test_held_out_windows_share_no_sample_with_the_fitted_ones(count, overlap):
    parts = Take("a", np.arange(count)[:, None]).split_in_time(overlap)
    assert (parts is None) == (count < overlap + 4)
    assert parts is None or parts[1].embeddings.min() - parts[0].embeddings.max() > overlap


def test_a_population_and_a_head_survive_packing(population):
    takes, (embeddings, _) = Person(1).takes(), Person(1).windows()
    head = fit_head(unpack(pack(population), Population), takes)
    found = head_of(unpack(pack(head.parameters), HeadParameters)).apply(embeddings)
    np.testing.assert_array_equal(
        found.scores, fit_head(population, takes).apply(embeddings).scores
    )


def test_drift_is_told_once_and_only_when_doubt_lasts():
    watch = DriftWatch(1.0)
    assert not any(watch.update(second % 60 < 15) for second in range(600))
    assert sum(watch.update(True) for _ in range(600)) == 1
