"""Turn the folds' decisions into the plain data of report.json."""

import dataclasses
import platform
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
import numpy as np
from sklearn.metrics import confusion_matrix, roc_curve

from wearlet_edge.errors import RecordingError
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.names import natural_order
from wearlet_edge.recipe import Recipe
from wearlet_export.data.calibration_split import calibration_seconds
from wearlet_export.data.dataset import Dataset
from wearlet_export.evaluation.bouts import BoutScore
from wearlet_export.evaluation.figures import (
    Figures,
    class_rates,
    figures,
    headline_figure,
    interval,
)
from wearlet_export.evaluation.scoring import NO_LABEL, Scored, pooled
from wearlet_export.evaluation.wearer import LeftOut, WearerResult
from wearlet_export.runs.run import RunRecord

FORMAT_VERSION = 2
PACKAGES = ("wearlet", "torch", "numpy", "onnxruntime", "ai-edge-litert", "scikit-learn")
ROC_POINTS = np.append(0, np.geomspace(1e-3, 1, 50))
SCATTER_POINTS = 1500
COMPARED_MODELS = (("personalised", "population"), ("population", "random_forest"))
# All other figures are at most 1.
UNBOUNDED_FIGURES = ("mae", "rmse")


class FoldResult(NamedTuple):
    """One fold's training, and its results for one output."""

    record: RunRecord
    held_out: list[str]
    runtime: Runtime
    wearers: list[WearerResult]
    left_out: list[LeftOut]


def summarise(dataset: Dataset, folds: Sequence[FoldResult], seed: int) -> dict[str, Any]:
    """Return the report's data for one output; docs/evaluation.md explains each key.

    Raises:
        RecordingError: No wearer was scored.
    """
    by_name = {wearer.name: wearer for fold in folds for wearer in fold.wearers}
    wearers = [by_name[name] for name in natural_order(by_name)]
    if not wearers:
        raise RecordingError("no wearer has enough labelled signal to be scored")
    recipe = folds[0].runtime.recipe
    headline = "delivered" if recipe.output == "class" else "mae"
    rows = {wearer.name: _wearer_row(wearer, recipe, headline) for wearer in wearers}
    summary, pooled_details = {}, {}
    for model in wearers[0].scored:
        summary[model] = _intervals([row[model] for row in rows.values()])
        pooled_details[model] = _details(pooled([wearer.scored[model] for wearer in wearers]))
    versions = {name: version(name) for name in PACKAGES}
    return {
        "format_version": FORMAT_VERSION,
        "recipe": msgspec.to_builtins(recipe),
        "seed": seed,
        "versions": {"python": platform.python_version(), **versions},
        "headline": headline,
        "calibration_s": calibration_seconds(recipe),
        "calibration_by_class": folds[0].runtime.windower.has_lasting_classes,
        "summary": summary,
        "differences": _paired_differences(list(rows.values()), headline),
        "bouts": {
            model: sum((wearer.bouts[model] for wearer in wearers), BoutScore()).figures()
            for model in wearers[0].bouts
        },
        "wearers": rows,
        "left_out": dict(wearer for fold in folds for wearer in fold.left_out),
        "pooled": pooled_details,
        "calibration_curve": _calibration_curve(wearers, headline),
        "precision": _by_precision(wearers, headline),
        "channel_importance": _mean_importance(wearers),
        "folds": [_fold_row(fold) for fold in folds],
        "quality": _quality_rows(dataset),
    }


def _wearer_row(wearer: WearerResult, recipe: Recipe, headline: str) -> dict[str, Any]:
    by_model = {model: figures(scored) for model, scored in wearer.scored.items()}
    before, after = by_model["population"][headline], by_model["personalised"][headline]
    split = wearer.split
    samples = sum(len(segment.values) for segment in split.calibration)
    return {
        "windows": len(wearer.scored["population"].truth),
        **by_model,
        "change": None if before is None or after is None else after - before,
        "calibration": dataclasses.asdict(wearer.calibration),
        "split": {
            "calibration_s": samples / recipe.rate_hz,
            "calibrated_on": split.calibrated_on,
            "scored_on": split.scored_on,
            "same_recording": split.same_recording,
            "unknown_classes": wearer.unknown_classes,
        },
    }


def _interval_of(key: str, by_wearer: Sequence[Figures]) -> Figures:
    ceiling = np.inf if key in UNBOUNDED_FIGURES else 1
    return interval([own[key] for own in by_wearer], ceiling)


def _intervals(by_wearer: Sequence[Figures]) -> dict[str, Figures]:
    return {key: _interval_of(key, by_wearer) for key in by_wearer[0]}


def _paired_differences(rows: Sequence[dict[str, Any]], headline: str) -> dict[str, Figures]:
    intervals = {}
    for model, other in COMPARED_MODELS:
        pairs = [(row[model][headline], row[other][headline]) for row in rows]
        differences = [first - second for first, second in pairs if None not in (first, second)]
        intervals[f"{model} - {other}"] = interval(differences, signed=True)
    return intervals


def _calibration_curve(wearers: Sequence[WearerResult], headline: str) -> list[Figures]:
    points = []
    for seconds in wearers[0].curve:
        by_wearer = [{headline: headline_figure(wearer.curve[seconds])} for wearer in wearers]
        points.append({"seconds": seconds, **_interval_of(headline, by_wearer)})
    return points


def _by_precision(wearers: Sequence[WearerResult], headline: str) -> dict[str, Figures]:
    intervals = {}
    for precision in wearers[0].by_precision:
        if all(precision in wearer.by_precision for wearer in wearers):
            by_wearer = [
                {headline: headline_figure(own.by_precision[precision])} for own in wearers
            ]
            intervals[precision] = _interval_of(headline, by_wearer)
    return intervals


def _details(scored: Scored) -> dict[str, Any]:
    """Describe the pooled windows of one model."""
    if scored.is_value:
        return {"figures": figures(scored), "pairs": _scatter_pairs(scored)}
    names = np.unique(scored.truth).tolist()
    return {
        "figures": figures(scored),
        "classes": {name: class_rates(scored, name) for name in names},
        "confusion": _confusion(scored, names),
        "roc": {name: _roc(scored, name) for name in names} if len(names) > 1 else {},
    }


def _scatter_pairs(scored: Scored) -> Any:
    pairs = np.column_stack([scored.truth, scored.guess])[np.isfinite(scored.guess)]
    step = len(pairs) // SCATTER_POINTS + 1
    return pairs[::step].round(4).tolist()


def _confusion(scored: Scored, names: list[str]) -> dict[str, Any]:
    """The columns go on with guesses that were never true, and end with bad signal."""
    never_true = sorted(set(scored.guess) - set(names), key=lambda name: (name == NO_LABEL, name))
    columns = names + never_true
    counts = confusion_matrix(scored.truth.astype(str), scored.guess.astype(str), labels=columns)
    return {"rows": names, "columns": columns, "counts": counts[: len(names)].tolist()}


def _roc(scored: Scored, name: str) -> list[Any]:
    """Return false positive rates, and the sensitivity at each."""
    false_rates, true_rates, _ = roc_curve(scored.truth == name, scored.chance_of(name))
    sensitivities = np.interp(ROC_POINTS, false_rates, true_rates)
    return [ROC_POINTS.round(5).tolist(), sensitivities.round(4).tolist()]


def _mean_importance(wearers: Sequence[WearerResult]) -> dict[str, dict[str, float]]:
    """Average each class's channel shares over the wearers for whom that class was decided."""
    by_label = defaultdict(list)
    for wearer in wearers:
        for label, shares in wearer.importance.items():
            by_label[label].append(shares)
    means: dict[str, dict[str, float]] = {}
    for label, by_wearer in sorted(by_label.items()):
        means[label] = {}
        for channel in by_wearer[0]:
            means[label][channel] = float(np.mean([shares[channel] for shares in by_wearer]))
    return means


def _fold_row(fold: FoldResult) -> dict[str, Any]:
    return {
        "held_out": fold.held_out,
        "trained_on": fold.record.wearers,
        "strategy": fold.record.strategy,
        "strategy_errors": fold.record.strategy_errors,
        "variant": fold.runtime.variant.name,
        "smoothing": fold.record.smoothing,
        "tuning": msgspec.to_builtins(fold.runtime.population.tuning),
    }


def _quality_rows(dataset: Dataset) -> list[dict[str, Any]]:
    rows = []
    for wearer, recordings in dataset.wearers.items():
        for recorded in recordings:
            samples = sum(len(segment.values) for segment in recorded.segments)
            row = {
                "wearer": wearer,
                "recording": recorded.name,
                "seconds": samples / dataset.recipe.rate_hz,
                **dataclasses.asdict(recorded.report),
            }
            rows.append(row)
    return rows
