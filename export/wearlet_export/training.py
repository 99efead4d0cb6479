"""From a dataset to a run: validate across wearers, then train on all of them."""

import copy
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from wearlet_calibrate.population import Population
from wearlet_edge.bundle import Output
from wearlet_edge.errors import RecordingError, WearletError
from wearlet_edge.inference.encoder import EncoderShape
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.windows import encoder_hop
from wearlet_export.architecture import plan_layers, streaming_shape, with_workable_hop
from wearlet_export.corpus import Corpus
from wearlet_export.dataset import Dataset, deal
from wearlet_export.loop import fit_encoder
from wearlet_export.network import OwnEncoder, Standardised, StreamingEncoder, embed
from wearlet_export.run import Run, RunRecord, RunSamples, traced
from wearlet_export.sampler import Sampler
from wearlet_export.selection import select
from wearlet_export.validation import HeldOutWearer, embedder, hold_out, summarise

INNER_FOLDS = 3
# The validation encoders only choose a few settings, so together they get the final one's steps.
INNER_STEP_SHARE = 1 / 3
RANGE_WINDOWS = 512
CHECK_WINDOWS = 2000
MAX_SAMPLE_BYTES = 16 << 20
MAX_EMBEDDING = 2048

log = logging.getLogger("wearlet")


@dataclass(frozen=True)
class Start:
    """What training starts from: a user's `module`, or else a fresh built-in encoder."""

    module: nn.Module | None = None
    frozen: bool = False

    def encoder(self, recipe: Recipe, sampler: Sampler) -> Standardised:
        """Return a new encoder, on a GPU if there is one."""
        encoder: Standardised
        if self.module is None:
            encoder = StreamingEncoder(plan_layers(recipe), sampler.mean, sampler.spread)
            encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif self.frozen:  # it was trained elsewhere, on signal in the recipe's units
            ones = np.ones_like(sampler.mean)
            encoder = OwnEncoder(copy.deepcopy(self.module), 0 * ones, ones)
        else:
            encoder = OwnEncoder(copy.deepcopy(self.module), sampler.mean, sampler.spread)
        return encoder.to("cuda" if torch.cuda.is_available() else "cpu")


def _shape(recipe: Recipe, encoder: Standardised) -> EncoderShape:
    if isinstance(encoder, StreamingEncoder):
        return streaming_shape(recipe, encoder.plan)
    example = np.zeros((2, recipe.window, len(encoder.mean)), np.float32)
    try:
        size = embed(encoder, example).shape[1]
    except Exception as error:  # the user's code may raise anything
        raise WearletError(
            f"the encoder must turn [batch, {example.shape[2]}, {recipe.window}] "
            f"(channel, time) into [batch, embedding], but: {error}"
        ) from error
    if size > MAX_EMBEDDING:
        raise WearletError(
            f"the encoder gives {size} numbers a window; the limit is {MAX_EMBEDDING}"
        )
    hop = encoder_hop(recipe)
    return EncoderShape(False, recipe.window, hop, recipe.window - hop, hop, 1, size)


@contextmanager
def _side_by_side(own_module: bool) -> Iterator[ThreadPoolExecutor]:
    """These networks are too small to share among cores, so each core trains one of its own.

    One thread each also makes the result independent of the number of cores. A user's module
    may draw on torch's shared random state, so those train in turn.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if own_module else 1)
    try:
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            ThreadPoolExecutor(1 if own_module else threads) as pool,
        ):
            yield pool
    finally:
        torch.set_num_threads(threads)


def train(
    dataset: Dataset, seed: int = 0, start: Start | None = None, progress: bool = True
) -> Run:
    """Train on every wearer, with the head's settings chosen on folds of held-out wearers."""
    start = start or Start()
    if start.module is None:
        dataset = replace(dataset, recipe=with_workable_hop(dataset.recipe))
    recipe, profile = dataset.recipe, dataset.profile()
    corpus = Corpus.of(dataset, profile)
    labelled = np.unique(corpus.wearers).tolist()
    if len(labelled) < 2:
        raise RecordingError(
            f"only '{labelled[0]}' has labelled windows. Validation holds wearers out, so training "
            "needs two or more, each in a folder of their own"
        )
    for wearer in sorted(dataset.wearers.keys() - set(labelled)):
        log.warning("Wearer %s has no labelled window", wearer)
    learnt, check = corpus.split_off_check(np.random.default_rng(seed))
    folds = deal(labelled, INNER_FOLDS)
    parts = [learnt, *(corpus.part(~np.isin(corpus.wearers, fold)) for fold in folds)]
    samplers = [Sampler(part, seed) for part in parts]
    steps = 0 if start.frozen else recipe.training.steps
    budgets = [steps, *[round(steps * INNER_STEP_SHARE)] * len(folds)]
    stopped = Event()

    def fit(index: int, tick: Callable[[], object]) -> Population:
        if budgets[index]:
            fit_encoder(encoders[index], shape.size, samplers[index], budgets[index], tick)
        return summarise(encoders[index], samplers[index])

    def validate(index: int, tick: Callable[[], object]) -> list[HeldOutWearer]:
        embed_segment = embedder(encoders[index], shape, dataset, profile)
        return hold_out(dataset.only(folds[index - 1]), fit(index, tick), embed_segment)

    with (
        torch.random.fork_rng(),
        tqdm(
            total=sum(budgets), desc="Training", unit="step", disable=not progress, mininterval=0.5
        ) as bar,
        _side_by_side(start.module is not None) as pool,
    ):
        torch.manual_seed(seed)
        encoders = [start.encoder(recipe, sampler) for sampler in samplers]
        shape = _shape(recipe, encoders[0])

        def tick() -> None:
            if stopped.is_set():
                raise InterruptedError
            with bar.get_lock():
                bar.update()

        try:
            final = pool.submit(fit, 0, tick)
            jobs = [pool.submit(validate, index, tick) for index in range(1, len(parts))]
            selection = select(recipe, [wearer for job in jobs for wearer in job.result()])
            population = replace(final.result(), tuning=selection.tuning)
        finally:
            stopped.set()
        encoder = encoders[0]
        samples = _samples(encoder, samplers[0], check, seed)

    built_in = encoder.cpu() if isinstance(encoder, StreamingEncoder) else None
    record = RunRecord(
        recipe=recipe,
        seed=seed,
        wearers=list(dataset.wearers),
        layers=built_in.plan if built_in else [],
        encoder=shape,
        smoothing=selection.smoothing,
        profile=profile,
        outputs=[Output("label", list(corpus.classes), selection.scores)],
    )
    return Run(record, built_in or traced(encoder, shape), [population], samples)


def _samples(encoder: Standardised, sampler: Sampler, check: Corpus, seed: int) -> RunSamples:
    """The check's windows also come varied: near a class's edge is where int8 goes wrong."""
    plain = check.windows()
    room = max(MAX_SAMPLE_BYTES // plain[0].nbytes, 64)
    varied, targets = Sampler(check, seed).draw(max(min(CHECK_WINDOWS, room) - len(plain), 1))
    windows = np.concatenate([plain[:room], varied]).astype(np.float32)
    return RunSamples(
        range_windows=sampler.draw(min(RANGE_WINDOWS, room))[0].astype(np.float32),
        check_windows=windows,
        check_targets=np.concatenate([check.targets[:room], targets]),
        check_embeddings=embed(encoder, windows),
    )
