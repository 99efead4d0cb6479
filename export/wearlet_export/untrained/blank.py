"""Make a bundle that knows no class, but knows how its kind of signal varies."""

import re
from dataclasses import replace

import numpy as np

from wearlet_calibrate.background import cluster
from wearlet_calibrate.geometry import Floats, within_covariance
from wearlet_calibrate.population import Population
from wearlet_edge.digests import digest
from wearlet_edge.errors import RecipeError
from wearlet_edge.model.bundle import LITERT, Bundle, EncoderShape, Manifest, Output, Variant
from wearlet_edge.model.encoder import Encoder
from wearlet_edge.model.encoders import open_encoder
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal, tiles
from wearlet_edge.signal.scale import SignalProfile
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.everyday import everyday_signals, measured_channels, read_clips
from wearlet_export.heads.smoothing import overlapping_windows, smoothing_choices
from wearlet_export.untrained.features import Features
from wearlet_export.untrained.side_features import SideFeatures

# Ten seconds show little of how a movement varies, so this much of everyday movement's is added.
EVERYDAY_VARIANCE_SHARE = 0.4
# The gain of an electrode or a light sensor varies by these shares: each alone, and all together.
OWN_GAIN, COMMON_GAIN = 0.05, 0.1
# So many electrodes that are numbered in order are taken for a band around a limb.
FEWEST_RING_ELECTRODES = 6
EVERYDAY_ROUNDS = 4
# A feature of beat intervals varies by about this beyond what a take shows.
INTERVAL_FEATURE_SPREAD = 0.3
# About the share of errors that learning on removes for movement, in `benchmarks.teaching`. For EMG
# it harms some wearers, so there it is done only on request.
MOTION_LEARNING_GAIN = 0.15


def _turns(recipe: Recipe, features: Features) -> np.ndarray:
    """Return [turn, size], the embedding's order when a band sits one electrode further round."""
    count = features.channels
    numbers = [int(digits) for name in recipe.channels for digits in re.findall(r"\d+$", name)]
    is_numbered = len(numbers) == count and set(np.diff(numbers)) == {1}
    if set(recipe.signal_kinds()) != {"emg"} or count < FEWEST_RING_ELECTRODES or not is_numbered:
        return np.empty((0, features.size), np.intp)
    return np.array([features.reordered(np.roll(np.arange(count), step)) for step in (1, -1)])


def _everyday_embeddings(recipe: Recipe, encoder: Encoder, clips: Signal) -> list[Floats]:
    """Return [window, size] for each clip, with zeros in the channels that are not motion."""
    if not (windower_for(recipe).keeps_units and measured_channels(recipe)):
        return []
    random = np.random.default_rng(0)
    return [
        encoder.embed_each(tiles(signal, recipe.window)).astype(float)
        for _ in range(EVERYDAY_ROUNDS)
        for signal in everyday_signals(recipe, clips, random)
    ]


def _blank_population(recipe: Recipe, features: Features, everyday: list[Floats]) -> Population:
    gains = features.gain_directions()
    if everyday:
        gains[measured_channels(recipe)] = 0
    common = gains.sum(axis=0)
    variation = OWN_GAIN**2 * gains.T @ gains + COMMON_GAIN**2 * np.outer(common, common)
    if everyday:
        variation += EVERYDAY_VARIANCE_SHARE * within_covariance(everyday)
    blank = Population.empty(features.size, overlapping_windows(recipe), recipe.output)
    blank = replace(blank, variation=variation, turns=_turns(recipe, features))
    is_all_motion = len(measured_channels(recipe)) == features.channels
    if everyday and is_all_motion and windower_for(recipe).has_lasting_classes:
        blank = replace(blank, tuning=replace(blank.tuning, learning_gain=MOTION_LEARNING_GAIN))
    if not (everyday and is_all_motion and recipe.training.everyday_background):
        return blank
    scale = np.sqrt(np.diag(variation))
    background = cluster(np.concatenate(everyday) / scale) * scale
    return replace(blank, background=background, margins=np.zeros(len(background)))


def _blank_for_intervals(recipe: Recipe, size: int) -> Population:
    blank = Population.empty(size, overlapping_windows(recipe), recipe.output)
    return replace(blank, variation=INTERVAL_FEATURE_SPREAD**2 * np.eye(size))


def blank_bundle(recipe: Recipe, clips: Signal | None = None) -> Bundle:
    """Return a model with no classes. `clips` replaces the packaged everyday movement."""
    windower = windower_for(recipe)
    if not windower.stands_alone:
        raise RecipeError(f"the recipe '{recipe.name}' needs whole nights, so it must be trained")
    features = SideFeatures.of(recipe) if recipe.has_intervals else Features.of(recipe)
    graph = features.graph()
    shape = EncoderShape.of_whole_windows(windower.length, windower.step, features.size)
    encoder = open_encoder(LITERT, graph, shape)
    everyday = _everyday_embeddings(recipe, encoder, read_clips() if clips is None else clips)
    views, smoothings = recipe.views(), smoothing_choices(recipe)
    manifest = Manifest(
        recipe=recipe,
        encoder_id=digest(graph),
        encoder=shape,
        smoothing=smoothings[len(smoothings) * 3 // 4],
        profile=SignalProfile.unknown(recipe),
        outputs=[Output(view.label_column, [], {}) for view in views],
        variants=[Variant.unmeasured(LITERT, "float", graph)],
        wearer_count=0,
    )
    if isinstance(features, Features):
        populations = [_blank_population(view, features, everyday) for view in views]
    else:
        populations = [_blank_for_intervals(view, features.size) for view in views]
    return Bundle(manifest, {manifest.variants[0].file: graph}, populations)
