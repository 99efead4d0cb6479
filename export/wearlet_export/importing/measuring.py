"""Give an imported model what training would have measured: its classes' spread, and its variants."""

import logging
from dataclasses import replace

import msgspec
import numpy as np

from wearlet_calibrate.population import Population
from wearlet_calibrate.teaching import with_scores_of
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.settings import measure_settings
from wearlet_edge.model.bundle import LARGEST_LOSS_POINTS, ONNXRUNTIME, Bundle, Output, Variant
from wearlet_edge.model.encoder import Encoder
from wearlet_edge.model.encoders import open_encoder
from wearlet_edge.signal.samples import Signal
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.dataset import Dataset, assign_folds
from wearlet_export.data.everyday import everyday_background, read_clips
from wearlet_export.data.sampler import Sampler
from wearlet_export.graphs.onnx_tools import quantised
from wearlet_export.heads.agreement import head_score, hop_times_us
from wearlet_export.heads.held_out import hold_out
from wearlet_export.heads.population import fit_population
from wearlet_export.heads.selection import Selection, select

FOLDS = 3
RANGE_WINDOWS, CHECK_WINDOWS = 512, 2000
# Below this share of the way from chance to perfect, the model is not being used as it was trained.
DOUBTFUL_SKILL = 0.25

log = logging.getLogger("wearlet")


def _sample(corpus: Corpus, count: int, seed: int = 0) -> Corpus:
    return corpus.part(np.random.default_rng(seed).permutation(len(corpus.targets))[:count])


def some_windows(dataset: Dataset, count: int) -> Signal:
    """Return up to `count` of a dataset's labelled windows, as [window, time, channel]."""
    return _sample(Corpus.of(dataset, dataset.profile()), count).windows()


def _fitted(
    bundle: Bundle, encoder: Encoder, corpus: Corpus, backgrounds: list[Corpus]
) -> Population:
    samplers = [Sampler(background, 0) for background in backgrounds]
    fitted = fit_population(encoder.embed_each, [Sampler(corpus, 0)], samplers)
    return with_scores_of(bundle.populations[0], fitted)


def _selection(
    bundle: Bundle, encoder: Encoder, dataset: Dataset, corpus: Corpus, backgrounds: list[Corpus]
) -> Selection:
    """Measure each wearer against the others, or a lone one against themselves."""
    manifest, wearers = bundle.manifest, []
    for fold in assign_folds(np.unique(corpus.wearers).tolist(), FOLDS):
        others = corpus.without(fold)
        has_every_class = len(np.unique(others.targets)) >= max(len(corpus.classes), 1)
        population = _fitted(bundle, encoder, others if has_every_class else corpus, backgrounds)
        wearers += hold_out(dataset.only(fold), population, encoder.embed, manifest.profile)
    return select(dataset.recipe, wearers, manifest.smoothing)


def _variants(bundle: Bundle, corpus: Corpus) -> dict[Variant, bytes]:
    """Return the original and, of a float ONNX model, the int8 form, each with its score."""
    (original,), head = bundle.manifest.variants, bundle.populations[0].head()
    graphs = {original: bundle.graphs[original.file]}
    if (original.engine, original.precision) == (ONNXRUNTIME, "float"):
        try:
            graph = quantised(graphs[original], _sample(corpus, RANGE_WINDOWS, seed=1).windows())
            open_encoder(ONNXRUNTIME, graph, bundle.manifest.encoder).embed_each(
                _sample(corpus, 1).windows()
            )
            graphs[Variant.unmeasured(ONNXRUNTIME, "int8", graph)] = graph
        except Exception as error:  # the quantiser's errors share no other base
            log.warning("It could not be quantised: %s", " ".join(str(error).split())[:200])
    check = _sample(corpus, CHECK_WINDOWS)
    windows = check.windows()
    encoders = [
        open_encoder(own.engine, graph, bundle.manifest.encoder) for own, graph in graphs.items()
    ]
    scores = [head_score(head, encoder.embed_each(windows), check.targets) for encoder in encoders]
    times_us = hop_times_us(encoders, windows[0])
    return {
        msgspec.structs.replace(
            variant,
            score=round(score, 2),
            loss_points=round(scores[0] - score, 2),
            hop_us=time_us,
            valid=scores[0] - score <= LARGEST_LOSS_POINTS,
            is_original=variant == original,
        ): graph
        for (variant, graph), score, time_us in zip(graphs.items(), scores, times_us, strict=True)
    }


def measured_on(bundle: Bundle, dataset: Dataset) -> Bundle:
    """Return the bundle with a population from a dataset. The model's own scores still decide.

    Raises:
        RecordingError: The dataset's classes are not the model's, or it is too short.
    """
    manifest, classes = bundle.manifest, bundle.populations[0].classes
    dataset = dataset.respelt(classes)
    corpus = Corpus.of(dataset, manifest.profile)
    if corpus.classes != classes:
        raise RecordingError(
            f"the data has the classes {', '.join(corpus.classes)}, but the model has "
            f"{', '.join(classes)}. They must be the same"
        )
    backgrounds = []
    if dataset.recipe.training.everyday_background and (
        everyday := everyday_background(dataset, manifest.profile, read_clips(), 0)
    ):
        backgrounds.append(Corpus.of(everyday, manifest.profile, labelled=False))
    (original,) = manifest.variants
    encoder = open_encoder(original.engine, bundle.graphs[original.file], manifest.encoder)
    population = _fitted(bundle, encoder, corpus, backgrounds)
    selection = _selection(bundle, encoder, dataset, corpus, backgrounds)
    # Its confidence stays the original's.
    tuning = replace(selection.tuning, sharpness=population.tuning.sharpness)
    variants = _variants(bundle, corpus)

    chance = 1 / max(len(classes), 1)
    if classes and selection.scores["accuracy"] < chance + DOUBTFUL_SKILL * (1 - chance):
        log.warning(
            "It is hardly better than chance on this data. Check the order of --classes, the "
            "recipe's channels and units, and --layout"
        )
    bouts = measure_settings(dataset.recipe, dataset.segments())
    manifest = msgspec.structs.replace(
        manifest,
        outputs=[Output(manifest.outputs[0].name, list(classes), selection.scores, bouts)],
        variants=list(variants),
        wearer_count=len(dataset.wearers),
    )
    graphs = {variant.file: graph for variant, graph in variants.items()}
    return Bundle(manifest, graphs, [replace(population, tuning=tuning)])
