"""Datasets, folds and each task's rule for what a wearer calibrates on."""

import argparse
import functools
import logging
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from sklearn.metrics import accuracy_score

import wearlet
from wearlet import demo_data
from wearlet_edge.signal.labels import UNLABELLED
from wearlet_export.data import everyday
from wearlet_export.data.dataset import assign_folds, build_dataset, segments_of
from wearlet_export.data.loading import load_dataset
from wearlet_export.evaluation.scoring import score_head

FOLDERS = {
    "activity": "hapt",
    "gestures": "emg_gestures",
    "heartbeats": "mitdb",
    "freezing": "daphnet",
    "pulse": "bidmc",
    "vitals": "bidmc",
    "rhythm": "rhythm/study",
    "sleep": "sleep/study",
}
# These come with a recipe.toml, beside a folder `study` of wearers.
STUDIES = ("emg_shift", "everyday")
CLASS_TASKS = ("shoulder", "activity", "gestures", *STUDIES)
FOLDS = 3
SHOULDER_TAKE_S = 8
SHOULDER_SCORED_FROM_S = 11
TAKE_S = 10
PAUSE_S = 5


class Bench:
    """The command line that all accuracy benchmarks share, and the models that they train."""

    def __init__(self, description, choices):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("task", choices=choices)
        parser.add_argument(
            "--data",
            type=Path,
            default=Path("data"),
            help=f"holds {', '.join([*FOLDERS.values(), *STUDIES])}",
        )
        parser.add_argument("--models", type=Path, help="keep trained models here, and reuse them")
        parser.add_argument("--seeds", type=int, default=3)
        arguments = parser.parse_args()
        self.task = arguments.task
        self.data = arguments.data
        self.seeds = range(arguments.seeds)
        self._scratch = tempfile.TemporaryDirectory()
        self.models = arguments.models or Path(self._scratch.name)
        logging.getLogger("wearlet").setLevel(logging.ERROR)

    @functools.cache  # noqa: B019
    def dataset(self, task):
        """Return all wearers of a task's dataset."""
        if task in STUDIES:
            recipe = wearlet.load_recipe(self.data / task / "recipe.toml")
            return load_dataset(self.data / task / "study", recipe)
        recipe = wearlet.load_recipe(task)
        if task == "shoulder":
            return build_dataset(recipe, demo_data.shoulder_recordings())
        return load_dataset(self.data / FOLDERS[task], recipe)

    def model(self, name, training, seed, **options):
        """Return the int8 model trained on a dataset, with an empty wearer store."""
        path = self.models / f"{name}-{seed}.wearlet"
        if not path.exists():
            run = wearlet.train(
                training.recipe,
                training,
                path.with_suffix(""),
                seed=seed,
                progress=False,
                **options,
            )
            wearlet.export(run, path)
        return wearlet.load(path, "litert-int8", home=tempfile.mkdtemp(dir=self._scratch.name))

    def folds(self, task, variant="", *, recipe=None, clips=None):
        """Give (model, held-out part of the dataset) for three folds and each seed.

        A `variant` has another `recipe`, or as its background only the packaged `clips` for which
        a mask is true.
        """
        dataset = self.dataset(task)
        dataset = replace(dataset, recipe=recipe or dataset.recipe)
        for seed in self.seeds:
            for number, fold in enumerate(assign_folds(dataset.wearers, FOLDS)):
                training, start = dataset.without(fold), None
                if task == "everyday":  # the packaged background has some of these very people
                    with np.load(everyday.CLIPS) as file:
                        clips = ~np.isin(file["person"], fold)
                if clips is not None:
                    training, start = _with_clips(training, clips, seed)
                model = self.model(f"{task}{variant}-{number}", training, seed, start=start)
                yield model, dataset.only(fold)


def _with_clips(dataset, chosen, seed):
    """Return the dataset and the start with which training gets only some of the packaged clips."""
    settings = msgspec.structs.replace(dataset.recipe.training, everyday_background=False)
    dataset = replace(dataset, recipe=msgspec.structs.replace(dataset.recipe, training=settings))
    if not chosen.any():
        return dataset, None
    clips = everyday.read_clips()[chosen]
    background = everyday.everyday_background(dataset, dataset.profile(), clips, seed)
    return dataset, wearlet.StartFrom(background=background)


def split(task, recordings, rate_hz):
    """Return a wearer's takes and their scored segments, or None if they have nothing to score."""
    if task == "shoulder":
        return _split_each_recording(recordings, rate_hz)
    if len(recordings) < 2:
        return None
    return _first_takes(task, recordings[0], rate_hz), segments_of(recordings[1:])


def _split_each_recording(recordings, rate_hz):
    takes, later = [], []
    for recorded in recordings:
        segment = recorded.segments[0]
        takes.append(segment.cut(0, round(SHOULDER_TAKE_S * rate_hz), rate_hz))
        scored_from = round(SHOULDER_SCORED_FROM_S * rate_hz)
        later.append(segment.cut(scored_from, len(segment.values), rate_hz))
    return takes, later


def _first_takes(task, recorded, rate_hz):
    """Take ten seconds of each class, or the first repetition of each gesture."""
    takes, samples_wanted = [], {}
    for segment in recorded.segments:
        for start, end, label in segment.runs():
            in_all = end - start if task == "gestures" else round(TAKE_S * rate_hz)
            length = min(samples_wanted.setdefault(label, in_all), end - start)
            samples_wanted[label] -= length
            if length:
                takes.append(segment.cut(start, start + length, rate_hz))
    return takes


def label_of(take):
    """Return the one label of a take."""
    return take.names[take.codes[0]]


def renamed(take, label):
    """Return a take's signal under another label."""
    return replace(take, codes=np.zeros(len(take.codes), np.int32), names=[label])


def _with_own_codes(segments):
    return [replace(segment, codes=segment.codes.copy()) for segment in segments]


def first_halves(segments, rate_hz):
    """Return the first half of each class's signal, and the segments without those labels."""
    left = Counter()
    for segment in segments:
        for start, end, label in segment.runs():
            left[label] += (end - start) / 2
    heard, rest = [], _with_own_codes(segments)
    for segment, remainder in zip(segments, rest, strict=True):
        for start, run_end, label in segment.runs():
            end = min(run_end, start + int(left[label]))
            left[label] -= end - start
            if end > start:
                heard.append(segment.cut(start, end, rate_hz))
                remainder.codes[start:end] = UNLABELLED
    return heard, rest


def stretch_for_take(segments, label, length, rate_hz):
    """Return the start of a class's first long stretch, and the segments without its labels."""
    places = []
    for number, segment in enumerate(segments):
        for start, end, name in segment.runs():
            if name == label:
                places.append((number, start, min(end, start + length)))
    number, start, end = max(places, key=lambda place: place[2] - place[1])
    rest = _with_own_codes(segments)
    rest[number].codes[start:end] = UNLABELLED
    return segments[number].cut(start, end, rate_hz), rest


def as_arrays(takes, rate_hz):
    """Lay takes end to end with pauses, as one recording."""
    times_s, start_s = [], 0
    for take in takes:
        times_s.append(start_s + np.arange(len(take.values)) / rate_hz)
        start_s = np.ceil(times_s[-1][-1]) + PAUSE_S
    labels = np.repeat([label_of(take) for take in takes], [len(take.values) for take in takes])
    values = np.concatenate([take.values for take in takes])
    return wearlet.Arrays(values, np.concatenate(times_s), labels)


def scored(model, parts, wearer=None):
    """Decide embedded segments with a wearer's stored head."""
    return score_head(parts, model.head(wearer), model.runtime.manifest)


def accuracy(result):
    """Return the percentage of scored windows that are right, or NaN if there are none."""
    if not len(result.truth):
        return np.nan
    return 100 * accuracy_score(result.truth.astype(str), result.guess.astype(str))


def shares(result):
    """Return the percentages of scored windows that are delivered, misled, and rightly guessed."""
    return 100 * result.delivered, 100 * result.misled, accuracy(result)


def population_results(model, dataset):
    """Return the population head's decisions on all of each wearer's signal, by wearer."""
    results = {}
    for wearer, recordings in dataset.wearers.items():
        parts = [model.runtime.embed(segment) for segment in segments_of(recordings)]
        results[wearer] = scored(model, parts)
    return results
