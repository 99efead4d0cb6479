"""Score one held-out wearer with a fold's models, before and after calibrating to them."""

import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from wearlet_calibrate.head import Head
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.explain import channel_importance
from wearlet_edge.model.moments import MomentPicker
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.labels import Segment
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import WearerStore
from wearlet_export.data.calibration_split import (
    CalibrationSplit,
    calibration_seconds,
    split_wearer,
)
from wearlet_export.data.dataset import Dataset
from wearlet_export.evaluation.bouts import BoutScore, score_bouts
from wearlet_export.evaluation.forest import Forest
from wearlet_export.evaluation.scoring import Scored, score_head

# The calibration curve's points, as shares of a full calibration.
CURVE_SHARES = (0.125, 0.3, 0.5, 0.75, 1.0)


class FoldModels(NamedTuple):
    """A fold's models for one output: the variant that is scored, each precision, and the baseline."""

    runtime: Runtime
    by_precision: dict[str, Runtime]
    forest: Forest


class WearerResult(NamedTuple):
    """One held-out wearer's decisions, all on the same windows.

    Attributes:
        scored: By model: `population`, `personalised` and `random_forest`.
        by_precision: The population head's, in `float` and `int8`.
        curve: By seconds of calibration.
        calibration: The verdict on the full calibration.
        importance: For each class, each channel's share.
        split: Which of their signal calibrated, and which was scored.
        unknown_classes: The classes that they recorded but the fold's model lacks. These are
            neither calibrated nor scored, since learning one would pass for a gain.
        bouts: By model: `population` on all their recordings, and `personalised` on those that gave
            no calibration. It is empty unless the classes last.
    """

    name: str
    scored: dict[str, Scored]
    by_precision: dict[str, Scored]
    curve: dict[float, Scored]
    calibration: Calibration
    importance: dict[str, dict[str, float]]
    split: CalibrationSplit
    unknown_classes: list[str]
    bouts: dict[str, BoutScore]


class LeftOut(NamedTuple):
    """A wearer who is not scored, and why."""

    name: str
    reason: str


def score_wearer(models: FoldModels, name: str, own: Dataset) -> WearerResult | LeftOut:
    """Return the result for the one wearer in `own`, or why they have none."""
    runtime = models.runtime
    recipe, manifest = runtime.recipe, runtime.manifest
    labels = {label for segment in own.segments() for label in segment.names}
    if not labels:
        return LeftOut(name, "their recordings have no labels")
    unknown = sorted(labels - set(runtime.head.classes)) if recipe.output == "class" else []
    if len(unknown) == len(labels):
        return LeftOut(name, "no training wearer recorded any of their classes")
    recordings = own.without_classes(unknown).wearers[name]
    full_s = calibration_seconds(recipe)
    split = split_wearer(recipe, recordings, full_s)
    segments = split.scored
    parts = [runtime.embed(segment) for segment in segments]
    if not any(part.windows.labelled.any() for part in parts):
        return LeftOut(name, "no labelled window is left after their calibration")

    # Less calibration is the start of the same takes, so every point is scored on the same windows.
    curve = {0.0: score_head(parts, runtime.head, manifest)}
    verdicts, heads = {}, {}
    for share in CURVE_SHARES:
        length_s = share * full_s
        if length_s >= recipe.window_s:
            takes = split_wearer(recipe, recordings, length_s).calibration
            heads[length_s], verdicts[length_s] = _calibrate(runtime, takes)
            curve[length_s] = score_head(parts, heads[length_s], manifest)
    scored = {
        "population": curve[0.0],
        "personalised": curve[full_s],
        "random_forest": models.forest.score([part.windows for part in parts]),
    }
    by_precision = {}
    for precision, variant in models.by_precision.items():
        variant_parts = [variant.embed(segment) for segment in segments]
        by_precision[precision] = score_head(variant_parts, variant.head, manifest)
    importance = channel_importance(
        runtime, runtime.head, MomentPicker.of(runtime, runtime.head, parts)
    )
    bouts = {}
    if runtime.windower.has_lasting_classes:
        later = [own for own in recordings if own.name not in split.calibrated_on]
        by_model = {
            "population": (runtime.head, recordings),
            "personalised": (heads[full_s], later),
        }
        for model, (head, played) in by_model.items():
            bouts[model] = score_bouts(runtime, head, [own.segments for own in played])
    return WearerResult(
        name, scored, by_precision, curve, verdicts[full_s], importance, split, unknown, bouts
    )


def _calibrate(runtime: Runtime, segments: Sequence[Segment]) -> tuple[Head, Calibration]:
    """Calibrate as the gateway does, in a store that is thrown away."""
    with tempfile.TemporaryDirectory() as home:
        personaliser = Personaliser(runtime, WearerStore(home), "held out")
        try:
            verdict = personaliser.calibrate(segments)
        except RecordingError as error:
            return runtime.head, Calibration(False, str(error))
        return personaliser.head(), verdict
