"""Made-up embeddings, for tests of the arithmetic."""

import functools
from dataclasses import replace

import numpy as np

from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take
from wearlet_calibrate.tuning import Episode, tune

CLASSES = tuple("abcde")
SIZE = 16
OVERLAP = 3
CENTRES = np.random.default_rng(0).normal(0, 1.1, (5, SIZE))


class Person:
    """Classes are clouds; a person shifts all of them together, and each a little by itself."""

    def __init__(self, seed, difference=1.0):
        self.random = np.random.default_rng(seed)
        shifts = self.random.normal(0, 1.1, SIZE) + self.random.normal(0, 0.6, (5, SIZE))
        self.centres = CENTRES + difference * shifts

    def windows(self, count=60):
        targets = np.repeat(np.arange(5), count)
        return self.centres[targets] + self.random.normal(0, 0.8, (5 * count, SIZE)), targets

    def takes(self, count=20):
        embeddings, _ = self.windows(count)
        by_class = np.split(embeddings, 5)
        return [Take(name, part) for name, part in zip(CLASSES, by_class, strict=True)]

    def move_sensor(self):
        self.centres = self.centres + self.random.normal(0, 1.1, SIZE)


@functools.cache
def training_windows():
    embeddings, targets = zip(*(Person(seed).windows() for seed in range(40)), strict=True)
    return np.concatenate(embeddings), np.concatenate(targets)


def held_out(population):
    return [Episode(population, p.takes(), *p.windows()) for p in map(Person, range(40, 70))]


def tuned(sensitivity=None, unsure_share=0.02):
    population = Population.fit(CLASSES, *training_windows())
    tuning = tune(held_out(population), OVERLAP, sensitivity or {}, unsure_share)
    return replace(population, tuning=tuning)


def new_people(difference=1.0):
    return [Person(seed, difference) for seed in range(100, 130)]


def delivered(head, person):
    embeddings, targets = person.windows(200)
    outcome = head.apply(embeddings)
    return np.mean((outcome.best == targets) & outcome.sure)
