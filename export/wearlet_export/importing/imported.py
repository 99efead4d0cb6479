"""From a model's file to a bundle that decides as the file does."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.population import Population
from wearlet_edge.digests import digest
from wearlet_edge.errors import BundleError
from wearlet_edge.model.bundle import (
    LITERT,
    ONNXRUNTIME,
    Bundle,
    EncoderShape,
    Manifest,
    Output,
    Variant,
)
from wearlet_edge.model.encoders import open_encoder
from wearlet_edge.model.engines import open_session
from wearlet_edge.model.foreign import ForeignModel, engine_failure, open_foreign
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import clean_label
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.dataset import Dataset
from wearlet_export.heads.smoothing import overlapping_windows, smoothing_choices
from wearlet_export.importing.layout import Layout, Order, find_layout
from wearlet_export.importing.measuring import measured_on, some_windows
from wearlet_export.importing.onnx_rewriting import OnnxRewriter
from wearlet_export.importing.rewriting import Rewriter
from wearlet_export.importing.tflite_rewriting import TfliteRewriter

REWRITERS: dict[str, type[Rewriter]] = {ONNXRUNTIME: OnnxRewriter, LITERT: TfliteRewriter}
MAX_FEATURES = 2048
PROBE_WINDOWS = 200
# Sums in another order, and integers rounded another way, may turn a window at a class's very edge.
LEAST_AGREEMENT = 0.98
VALUE_TOLERANCE = 0.02
# Of equal logits, as int8 gives them, the model's first class must win in any order of the names.
TIE_BREAK = 2e-5

log = logging.getLogger("wearlet")


class _Answers(NamedTuple):
    """Which of a model's outputs decides, and its [window, score] for the probes."""

    output: int
    scores: np.ndarray


def _probes(recipe: Recipe, dataset: Dataset | None) -> Signal:
    """Return [window, time, channel] on which the import is checked: real ones, if there are any."""
    if dataset:
        return some_windows(dataset, PROBE_WINDOWS)
    random = np.random.default_rng(0)
    shape = PROBE_WINDOWS, windower_for(recipe).length, len(windower_for(recipe).input_names)
    sizes = 10 ** random.uniform(-2, 1.5, (PROBE_WINDOWS, 1, 1))
    levels = random.normal(0, 0.5, (PROBE_WINDOWS, 1, shape[2]))
    return (levels + sizes * random.normal(size=shape)).astype(np.float32)


def _answers(model: ForeignModel, layout: Layout, probes: Signal, class_count: int) -> _Answers:
    by_window = [model.run(layout.arranged(window)) for window in probes]
    outputs = [np.array([own.ravel() for own in column]) for column in zip(*by_window, strict=True)]
    sizes = {index: own.shape[1] for index, own in enumerate(outputs) if own.dtype.kind == "f"}
    # Two classes may share one output, which is then the second's.
    for wanted in [class_count or 1, *([1] if class_count == 2 else [])]:
        for index, size in sizes.items():
            if size == wanted:
                return _Answers(index, outputs[index].astype(float))
    given = " and ".join(map(str, sizes.values())) or "no"
    need = f"--classes names {class_count}" if class_count else "the recipe asks for one value"
    raise BundleError(f"the model gives {given} scores, but {need}")


def _checked_names(recipe: Recipe, classes: Sequence[str]) -> list[str]:
    names = [clean_label(name) for name in classes]
    if len(recipe.outputs) > 1:
        raise BundleError("an imported model has one output, but this recipe has several")
    if recipe.output == "value" and names:
        raise BundleError("this recipe estimates a value, so leave out --classes")
    distinct = {name.casefold() for name in filter(None, names)}
    if recipe.output == "class" and not 2 <= len(distinct) == len(names):
        raise BundleError(
            "give --classes two or more different names, in the order of the model's scores. For a "
            'regressor, set output = "value" in the recipe'
        )
    return names


def _population(
    recipe: Recipe, names: list[str], size: int, answers: _Answers, are_logits: bool
) -> Population:
    """Return a head that reads the model's own scores, with which the embedding begins."""
    blank = Population.empty(size, overlapping_windows(recipe), recipe.output)
    weights = np.zeros((size + 1, len(names) or 1))
    score_count = answers.scores.shape[1]
    weights[:score_count, -score_count:] = np.eye(score_count)
    if not names:
        return blank.with_weights((), weights)
    are_probabilities = not are_logits and 0 <= answers.scores.min() <= answers.scores.max() <= 1
    if are_probabilities and score_count == 1:
        weights[[0, -1], 0] = -1, 1
    sharpness = blank.tuning.sharpness
    if not are_probabilities:
        weights /= sharpness
    weights[-1] -= TIE_BREAK / sharpness * np.arange(len(names))
    return blank.with_weights(sorted(names), weights[:, np.argsort(names)])


def _check(
    bundle: Bundle, names: list[str], probes: Signal, answers: _Answers, are_logits: bool
) -> None:
    (variant,), (population,) = bundle.manifest.variants, bundle.populations
    encoder = open_encoder(variant.engine, bundle.graphs[variant.file], bundle.manifest.encoder)
    outcome, scores = population.head().apply(encoder.embed_each(probes)), answers.scores
    if not names:
        tolerance = VALUE_TOLERANCE * scores.std() + 1e-4 * np.abs(scores).max()
        agrees = np.abs(outcome.scores - scores)[:, 0] <= tolerance
    else:
        if scores.shape[1] == 1:
            is_probability = are_logits or 0 <= scores.min() <= scores.max() <= 1
            scores = np.hstack([(1 if is_probability else 0) - scores, scores])
        chosen = [names.index(population.classes[best]) for best in outcome.best]
        agrees = scores[np.arange(len(scores)), chosen] == scores.max(axis=1)
    if agrees.mean() < LEAST_AGREEMENT:
        raise BundleError(
            f"the imported model agrees with the original on only {agrees.mean():.0%} of the "
            "windows. Does the original keep a state, or give NaN?"
        )
    log.info("It agrees with the original on %d of %d windows", agrees.sum(), len(agrees))


def import_model(
    path: Path,
    recipe: Recipe,
    classes: Sequence[str],
    dataset: Dataset | None = None,
    order: Order | None = None,
) -> Bundle:
    """Return a bundle for an ONNX or TFLite file, having checked that it decides as the file does.

    Raises:
        WearletError: The file cannot be run, or does not suit the recipe, classes or dataset.
    """
    names, model = _checked_names(recipe, classes), open_foreign(path)
    windower = windower_for(recipe)
    window, channels = windower.length, len(windower.input_names)
    layout, probes = (
        find_layout(model.input_shape, window, channels, order),
        _probes(recipe, dataset),
    )
    log.info("It is given %s, %s", layout.shape, layout.order)
    try:
        answers = _answers(model, layout, probes, len(names))
    except BundleError:
        raise
    except Exception as error:  # the engines' errors share no other base
        raise engine_failure(path, error) from error

    rewriter = REWRITERS[model.engine](model.graph, answers.output, is_classifier=bool(names))
    score_count = answers.scores.shape[1]
    for with_features in (rewriter.has_features, False):
        graph = rewriter.encoder(layout, window, channels, with_features=with_features)
        size = open_session(model.engine, graph, window).outputs[0].size
        if size <= score_count + MAX_FEATURES:
            break
    if size > score_count:
        log.info("Calibration refits its last dense layer, on %d features", size - score_count)
    else:
        log.info("It has no last dense layer of a usable size, so calibration uses its outputs")

    variant = Variant.unmeasured(model.engine, model.precision, graph)
    manifest = Manifest(
        recipe=recipe,
        encoder_id=digest(graph),
        encoder=EncoderShape.of_whole_windows(window, windower.step, size),
        smoothing=smoothing_choices(recipe)[0],
        profile=dataset.profile() if dataset else SignalProfile.unknown(recipe),
        outputs=[Output(recipe.label_column, sorted(names), {})],
        variants=[variant],
        wearer_count=0,
    )
    population = _population(recipe, names, size, answers, rewriter.are_logits)
    bundle = Bundle(manifest, {variant.file: graph}, [population])
    _check(bundle, names, probes, answers, rewriter.are_logits)
    return measured_on(bundle, dataset) if dataset else bundle
