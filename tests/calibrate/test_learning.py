import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.calibrate.people import OVERLAP, SIZE, Person, delivered, held_out, new_people
from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.learning import MEANS_PER_CLASS, Heard
from wearlet_calibrate.takes import stretch_means
from wearlet_calibrate.tuning import learning_gain


def hearing(head, takes, heard=None):
    means = stretch_means([take.embeddings for take in takes], OVERLAP)
    return (heard or Heard.nothing(SIZE)).then(head, means)


@pytest.mark.parametrize("shown", [0, 5], ids=["without takes", "on top of takes"])
def test_hearing_every_class_makes_up_for_a_moved_sensor(population, shown):
    before, after = [], []
    for person in new_people(difference=0.7):
        takes = person.takes()[:shown]
        head = fit_head(population, takes)
        person.move_sensor()
        heard = hearing(head, person.takes(80))
        before.append(delivered(head, person))
        after.append(delivered(fit_head(population, takes, heard=heard), person))
    assert 1 - np.mean(after) < 0.7 * (1 - np.mean(before))


def test_hearing_one_class_for_days_changes_nothing(population):
    for person in new_people()[:10]:
        head, heard = population.head(), None
        for _ in range(10):
            heard = hearing(head, person.takes(2000)[:1], heard)
        assert not len(fit_head(population, [], heard=heard).parameters.owners)


def test_unfamiliar_signal_is_not_kept(population):
    far = [take._replace(embeddings=take.embeddings + 50) for take in Person(1).takes()]
    assert not len(hearing(population.head(), far).means)


def test_a_long_spell_of_one_class_leaves_the_others_their_means(population):
    person, head = Person(1, difference=0.3), population.head()
    heard = hearing(head, person.takes(5000)[:1], hearing(head, person.takes(40)))
    assert np.bincount(head.apply(heard.means).best).tolist() == [MEANS_PER_CLASS, 10, 10, 10, 10]


@given(st.lists(st.integers(0, 50), min_size=1, max_size=5), st.integers(0, 9))
def test_the_means_of_constant_stretches_are_those_constants(lengths, overlap):
    stretches = [np.full((length, 2), float(number)) for number, length in enumerate(lengths)]
    means = stretch_means(stretches, overlap)
    assert set(means[:, 0]) == {number for number, length in enumerate(lengths) if length}


def test_the_gain_is_measured_on_held_out_wearers(population):
    episodes = held_out(population)
    without_takes = [type(e)(population, [], e.embeddings, e.targets) for e in episodes]
    assert learning_gain(without_takes) > 0.3
