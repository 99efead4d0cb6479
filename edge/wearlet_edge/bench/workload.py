"""Made-up signal of the right shape and scale. The model's time does not depend on its values."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.guard import judge
from wearlet_calibrate.takes import Take
from wearlet_edge import units
from wearlet_edge.model.decider import NamedHead
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.model.stream import Stream
from wearlet_edge.signal.beat_intervals import seconds_per_unit
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Signal, tiles
from wearlet_edge.signal.scale import UNKNOWN_SPREAD
from wearlet_edge.wearers.guided import take_seconds

LOOP_HOPS = 64
WARM_UP_WINDOWS = 8
TAUGHT_CLASSES = ("1", "2", "3", "4", "5", "6", "7")


def made_up_signal(runtime: Runtime, samples: int) -> Signal:
    """Return [time, channel] noise that passes the checks for units, gravity and faults."""
    recipe = runtime.recipe
    if recipe.has_intervals:  # a beat about every second
        is_beat = np.arange(samples) % round(recipe.rate_hz) == 0
        intervals_s = is_beat * np.random.default_rng(0).normal(1, 0.01, samples)
        return np.asarray(intervals_s[:, None] / seconds_per_unit(recipe), np.float32)
    recipe_units = list(recipe.channels.values())
    spread = np.where(runtime.spread < UNKNOWN_SPREAD / 2, runtime.spread, 1)
    signal = np.random.default_rng(0).normal(0, 0.1, (samples, len(recipe_units))) * spread
    triads = recipe.triads(units.ACCELERATION)
    for (_, _, z), has_gravity in zip(triads, runtime.manifest.profile.gravity, strict=True):
        if has_gravity is not False:
            signal[:, z] += units.factor("g", recipe_units[z]) or 0
    if not runtime.windower.is_periodic:  # it waits for events, so give it a pulse in each hop
        signal[recipe.hop // 2 :: recipe.hop] += 20 * spread
    return signal.astype(np.float32)


def endless_hops(runtime: Runtime) -> Iterator[Signal]:
    """Give one hop of made-up signal after another."""
    hop = runtime.recipe.hop
    return itertools.cycle(tiles(made_up_signal(runtime, LOOP_HOPS * hop), hop))


def streaming_call(runtime: Runtime) -> Callable[[], object]:
    """Return what makes one decision from one new hop, through the pipeline that `run` uses."""
    recipe, hops = runtime.recipe, endless_hops(runtime)
    stream = Stream(runtime, usual_heads(runtime))
    for _ in range(WARM_UP_WINDOWS * recipe.window // recipe.hop + runtime.manifest.smoothing):
        stream.push(next(hops))
    return lambda: stream.push(next(hops))


def _made_up_takes(runtime: Runtime) -> list[Segment]:
    recipe, population = runtime.recipe, runtime.population
    taught = TAUGHT_CLASSES if recipe.output == "class" else TAUGHT_CLASSES[:1]
    labels = population.classes or taught
    length = round(take_seconds(recipe.window_s) * recipe.rate_hz)
    signals = tiles(made_up_signal(runtime, len(labels) * length), length)
    return [
        Segment(0.0, signal, np.zeros(length, np.int32), [label])
        for signal, label in zip(signals, labels, strict=True)
    ]


def _embedded(runtime: Runtime, segments: list[Segment]) -> list[Take]:
    return [take for segment in segments for take in runtime.embed(segment).takes()]


def usual_heads(runtime: Runtime) -> list[NamedHead]:
    """Return the population's heads. Where there is no population, made-up takes teach one."""
    heads = []
    for output in runtime.outputs:
        takes = _embedded(output, _made_up_takes(output)) if output.population.is_blank else []
        heads.append(NamedHead(output.recipe.label_column, fit_head(output.population, takes)))
    return heads


def calibration_call(runtime: Runtime) -> Callable[[], object]:
    """Return what embeds a take of each class, judges them and fits a head. It stores nothing."""
    population, segments = runtime.population, _made_up_takes(runtime)

    def calibrate() -> object:
        takes = _embedded(runtime, segments)
        return judge(population, [], takes, screened=False), fit_head(population, takes)

    return calibrate
