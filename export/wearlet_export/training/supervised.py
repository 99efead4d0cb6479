"""From a labelled dataset to a run: validate across wearers, then train on all of them."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import torch

from wearlet_calibrate.population import Population
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.settings import BoutSettings, measure_settings
from wearlet_edge.model.bundle import Output
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.check_split import split_off_checks
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.dataset import Dataset, assign_folds
from wearlet_export.data.everyday import everyday_background, read_clips
from wearlet_export.data.one_wearer import in_parts, labelled_wearers
from wearlet_export.data.sampler import Sampler
from wearlet_export.data.scarce_classes import without_tiny_classes
from wearlet_export.encoders.architecture import with_workable_hop
from wearlet_export.heads.selection import Selection, held_out_error, select
from wearlet_export.runs.lineage import Lineage
from wearlet_export.runs.run import Run, RunRecord, RunSamples
from wearlet_export.training.start import Start
from wearlet_export.training.trainer import HeldOutByOutput, Trainer
from wearlet_export.training.workers import workers
from wearlet_export.transfer.adaptation import DomainAdaptation
from wearlet_export.transfer.strategies import HEAD, SCRATCH
from wearlet_export.untrained.features import Features, FixedFeatures
from wearlet_export.untrained.side_features import SideFeatures

INNER_FOLDS = 3
# The validation encoders only choose a few settings, so together they get the final one's steps.
INNER_STEP_SHARE = 1 / 3
# With up to so many wearers, fixed features go beside the learnt ones. They cost the gateway time.
MOST_WEARERS_WITH_FEATURES = 3
# A source is used only if it removes this share of the held-out errors.
LEAST_TRANSFER_GAIN = 0.1
RANGE_WINDOWS = 512
CHECK_WINDOWS = 2000
FEWEST_SAMPLE_WINDOWS = 64
MAX_SAMPLE_BYTES = 16 << 20

log = logging.getLogger("wearlet")


def train(
    dataset: Dataset, seed: int = 0, start: Start | None = None, progress: bool = True
) -> Run:
    """Train on every wearer, with the strategy and the heads' settings chosen on held-out ones.

    Of a single wearer, recordings are held out.

    Raises:
        RecordingError: There are too few labelled wearers, windows or classes.
        WearletError: `start` does not suit the recipe.
    """
    start = start or Start()
    if start.module is None:
        dataset = replace(dataset, recipe=with_workable_hop(dataset.recipe))
    recipe = dataset.recipe
    profile = dataset.profile()
    given, people = dataset, labelled_wearers(dataset)
    dataset = without_tiny_classes(dataset, profile)
    if len(labelled_wearers(dataset)) == 1:
        dataset = in_parts(dataset, labelled_wearers(dataset)[0], INNER_FOLDS)
    features = _features(recipe, start, len(people))
    corpora = [Corpus.of(view, profile) for view in dataset.views()]
    backgrounds = _backgrounds(dataset, start, profile, seed)
    folds = _inner_folds(dataset, corpora, start.lineage)
    adaptation = _adaptation(start, recipe, profile, seed)
    splits = split_off_checks(corpora, np.random.default_rng(seed))
    steps = recipe.training.steps
    inner_steps = round(steps * INNER_STEP_SHARE)
    total_steps = _total_steps(start.strategies, steps, inner_steps * len(folds))
    in_turn = start.module is not None

    with workers(total_steps, in_turn=in_turn, progress=progress) as (pool, after_step):

        def submit_final(strategy: str) -> tuple[Trainer, Future[list[Population]]]:
            """Train on all wearers."""
            training = [split.training for split in splits]
            trainer = Trainer(start, strategy, training, backgrounds, seed, features)
            return trainer, pool.submit(trainer.fit, steps, after_step, adaptation)

        def submit_fold(strategy: str, held_out: list[str]) -> Future[HeldOutByOutput]:
            """Train without the `held_out` wearers, then embed them."""
            training = [corpus.without(held_out) for corpus in corpora]
            trainer = Trainer(start, strategy, training, backgrounds, seed, features)
            wearers = dataset.only(held_out)
            return pool.submit(trainer.validate, inner_steps, after_step, wearers, profile)

        torch.manual_seed(seed)
        strategy = start.strategies[0]
        # With nothing to choose, the final training need not wait for the validation.
        started_early = submit_final(strategy) if len(start.strategies) == 1 else None
        jobs = {name: [submit_fold(name, fold) for fold in folds] for name in start.strategies}
        held_out = {name: _join_folds(own, len(corpora)) for name, own in jobs.items()}
        errors: dict[str, float] = {}
        if start.source:
            errors = {name: held_out_error(by_output[0]) for name, by_output in held_out.items()}
            strategy = _best_strategy(errors)
        final, fitting = started_early or submit_final(strategy)
        selections = _select_settings(recipe, held_out[strategy])
        populations = [
            replace(population, tuning=selection.tuning)
            for population, selection in zip(fitting.result(), selections, strict=True)
        ]
        samples = [
            _samples(final, sampler, split.check, seed)
            for sampler, split in zip(final.samplers, splits, strict=True)
        ]

    encoder = final.encoder.trained(final.shape)
    outputs = [
        Output(
            view.recipe.label_column, list(corpus.classes), selection.scores, _bouts(view, corpus)
        )
        for view, corpus, selection in zip(given.views(), corpora, selections, strict=True)
    ]
    record = RunRecord(
        recipe=recipe,
        seed=seed,
        wearers=list(given.wearers),
        layers=encoder.plan,
        encoder=final.shape,
        smoothing=selections[0].smoothing,
        profile=profile,
        outputs=outputs,
        lineage=_lineage(given, start, strategy),
        strategy=strategy,
        strategy_errors=errors,
        features_size=features.size if features else 0,
    )
    return Run(record, encoder, populations, samples, features.graph() if features else b"")


def _bouts(view: Dataset, corpus: Corpus) -> dict[str, BoutSettings]:
    measured = measure_settings(view.recipe, view.segments())
    return {label: own for label, own in measured.items() if label in corpus.classes}


def _features(recipe: Recipe, start: Start, wearer_count: int) -> FixedFeatures | None:
    """Return what goes beside the learnt embedding, for the tasks on which that was found to help."""
    if start.module is not None or recipe.beat_inputs:
        return None
    if not windower_for(recipe).takes_channels:
        return SideFeatures.of(recipe)
    has_classes = all(view.output == "class" for view in recipe.views())
    return (
        Features.of(recipe) if has_classes and wearer_count <= MOST_WEARERS_WITH_FEATURES else None
    )


def _best_strategy(errors: dict[str, float]) -> str:
    """The least of several noisy errors is too low, so a source must beat scratch clearly."""
    handicapped = {
        name: error if name == SCRATCH else error / (1 - LEAST_TRANSFER_GAIN)
        for name, error in errors.items()
    }
    return min(handicapped, key=lambda name: (handicapped[name], name != SCRATCH))


def _inner_folds(dataset: Dataset, corpora: Sequence[Corpus], source: Lineage) -> list[list[str]]:
    """Return whom to hold out in turn: labelled wearers, and if possible ones new to the source."""
    labelled = set(dataset.wearers)
    for corpus in corpora:
        labelled &= set(corpus.owners[np.unique(corpus.segment_numbers())].tolist())
    if len(labelled) < 2:
        raise RecordingError(
            "there is too little labelled signal to hold any out. Record each class twice, or for "
            "several windows on end"
        )
    for wearer in sorted(dataset.wearers.keys() - labelled):
        log.warning("Wearer %s has no labelled window", wearer)
    new = labelled - set(source.seen(dataset))
    if not new:
        log.warning("The source has seen all these wearers, so the held-out scores flatter it")
    return assign_folds(sorted(new or labelled), INNER_FOLDS)


def _backgrounds(dataset: Dataset, start: Start, profile: SignalProfile, seed: int) -> list[Corpus]:
    """Return the packaged everyday movement, where it suits the recipe, and the user's own."""
    backgrounds = []
    if dataset.recipe.training.everyday_background:
        backgrounds.append(everyday_background(dataset, profile, read_clips(), seed))
    if start.background:
        backgrounds.append(replace(start.background, recipe=dataset.recipe))
    return [Corpus.of(own, profile, labelled=False) for own in backgrounds if own]


def _adaptation(
    start: Start, recipe: Recipe, profile: SignalProfile, seed: int
) -> DomainAdaptation | None:
    if start.unlabelled is None:
        return None
    corpus = Corpus.of(replace(start.unlabelled, recipe=recipe), profile, labelled=False)
    return DomainAdaptation(corpus, start.adapt, seed)


def _total_steps(strategies: Sequence[str], final_steps: int, validation_steps: int) -> int:
    """Count the steps for the progress bar. Fitting only a head takes none."""
    with_steps = [strategy for strategy in strategies if strategy != HEAD]
    if not with_steps:
        return 0
    return final_steps + validation_steps * len(with_steps)


def _join_folds(jobs: Sequence[Future[HeldOutByOutput]], outputs: int) -> HeldOutByOutput:
    """Wait for the folds, and gather their wearers by output."""
    joined: HeldOutByOutput = [[] for _ in range(outputs)]
    for job in jobs:
        for gathered, wearers in zip(joined, job.result(), strict=True):
            gathered.extend(wearers)
    return joined


def _select_settings(recipe: Recipe, held_out: HeldOutByOutput) -> list[Selection]:
    """One embedding serves all heads, so the first output's smoothing is everyone's."""
    first = select(recipe, held_out[0])
    selections = [first]
    for view, wearers in zip(recipe.views()[1:], held_out[1:], strict=True):
        selections.append(select(view, wearers, first.smoothing))
    return selections


def _lineage(dataset: Dataset, start: Start, strategy: str) -> Lineage:
    lineage = Lineage.of(dataset)
    if start.unlabelled:
        lineage += Lineage.of(start.unlabelled)
    if strategy != SCRATCH:
        lineage += start.lineage
    return lineage


def _samples(trainer: Trainer, sampler: Sampler, check: Corpus, seed: int) -> RunSamples:
    """The check's windows also come augmented: near a class's edge is where int8 goes wrong."""
    plain = check.windows()
    most = max(MAX_SAMPLE_BYTES // plain[0].nbytes, FEWEST_SAMPLE_WINDOWS)
    augmented_count = max(min(CHECK_WINDOWS, most) - len(plain), 1)
    augmented, augmented_targets = Sampler(check, seed).draw(augmented_count)
    check_windows = np.concatenate([plain[:most], augmented])
    range_windows, _ = sampler.draw(min(RANGE_WINDOWS, most))
    return RunSamples(
        range_windows=range_windows,
        check_windows=check_windows,
        check_targets=np.concatenate([check.targets[:most], augmented_targets]),
        check_embeddings=trainer.embed(check_windows),
    )
