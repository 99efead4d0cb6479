import numpy as np

from tests.calibrate.people import Person, new_people
from wearlet_calibrate.guard import judge
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take

DIFFERENCE = 0.6


def test_right_takes_are_rarely_questioned(population):
    verdicts = [judge(population, [], person.takes()) for person in new_people(DIFFERENCE)]
    assert sum(len(verdict.set_aside) for verdict in verdicts) <= 0.05 * 5 * len(verdicts)


def test_only_the_take_of_the_wrong_movement_is_set_aside(population):
    caught = []
    for person in new_people(DIFFERENCE):
        takes = person.takes()
        takes[0] = person.takes()[1]._replace(label="a")
        caught.append(list(judge(population, [], takes).set_aside) == [0])
    assert np.mean(caught) >= 0.9


def test_two_takes_of_one_wrong_movement_do_not_vouch_for_each_other(population):
    person = Person(100, DIFFERENCE)
    wrong = [person.takes()[1]._replace(label="a") for _ in range(2)]
    assert set(judge(population, [], wrong + person.takes()[1:]).set_aside) == {0, 1}


def test_a_head_that_is_worse_on_the_ends_of_the_takes_is_declined(population):
    takes = Person(100, DIFFERENCE).takes(40)
    # Each take begins as its neighbour's class, as when a wearer is slow to follow the prompts.
    slow = [
        take._replace(embeddings=np.vstack([takes[i - 1].embeddings[:24], take.embeddings[24:]]))
        for i, take in enumerate(takes)
    ]
    verdict = judge(population, [], slow, screened=False)
    assert (verdict.adopted, verdict.verified) == (False, True)
    assert verdict.after < verdict.before


def test_a_redone_class_keeps_its_earlier_right_take(population):
    person = Person(100, DIFFERENCE)
    verdict = judge(population, person.takes(), person.takes()[:1])
    assert verdict.adopted
    assert not verdict.replaced


def test_a_take_of_a_value_from_a_loose_sensor_is_set_aside():
    random = np.random.default_rng(0)
    embeddings = random.normal(size=(500, 8))
    population = Population.fit((), embeddings, embeddings[:, 0])
    takes = [Take("", part, part[:, 0] + 1) for part in random.normal(size=(3, 20, 8))]
    takes[1] = takes[1]._replace(embeddings=takes[1].embeddings + 8)
    assert list(judge(population, [], takes).set_aside) == [1]
