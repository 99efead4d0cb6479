"""Train, export and score fold by fold. A fold's wearers are seen by nothing before its scoring."""

import logging
from dataclasses import replace
from typing import Any

from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bundle import LITERT, Bundle
from wearlet_edge.model.runtime import Runtime
from wearlet_export.data.corpus import Corpus
from wearlet_export.data.dataset import Dataset, assign_folds
from wearlet_export.data.one_wearer import in_parts, labelled_wearers
from wearlet_export.evaluation.forest import Forest
from wearlet_export.evaluation.summary import FoldResult, summarise
from wearlet_export.evaluation.wearer import FoldModels, LeftOut, WearerResult, score_wearer
from wearlet_export.runs.exporting import export
from wearlet_export.runs.lineage import Lineage
from wearlet_export.training.start import Start
from wearlet_export.training.supervised import train

log = logging.getLogger("wearlet")


def cross_validate(
    dataset: Dataset, folds: int | None, seed: int, start: Start, progress: bool
) -> dict[str, Any]:
    """Return the data of report.json. `folds=None` leaves one wearer out at a time.

    Raises:
        RecordingError: There are too few wearers who are new to the source, or none can be scored.
    """
    seen = start.lineage.seen(dataset)
    if seen:
        log.warning(
            "The source has seen %s, by name or by recording: trained on, but never scored",
            ", ".join(seen),
        )
    is_one_person = len(dataset.wearers) == 1 and not seen and bool(labelled_wearers(dataset))
    if is_one_person:
        (wearer,) = dataset.wearers
        start = _without_recordings_of(dataset, start)
        dataset = in_parts(dataset, wearer, folds or len(dataset.wearers[wearer]))
    groups = _held_out_groups(dataset, seen, folds)
    by_fold = []
    for number, held_out in enumerate(groups, 1):
        log.info("Fold %d of %d: holding out %s", number, len(groups), "; ".join(held_out))
        by_fold.append(_run_fold(dataset, held_out, seed, start, progress))
    reports: list[dict[str, Any]] = []
    for output_results in zip(*by_fold, strict=True):
        summary = summarise(dataset, output_results, seed)
        reports.append(summary | {"seen_by_source": seen, "one_person": is_one_person})
    first, *others = reports
    return first | {"outputs": {other["recipe"]["label_column"]: other for other in others}}


def _held_out_groups(dataset: Dataset, seen: list[str], folds: int | None) -> list[list[str]]:
    groups = assign_folds(dataset.without(seen).wearers, folds or len(dataset.wearers))
    if not groups:
        raise RecordingError(
            "the source has seen every wearer. If they are other people, rename their folders"
        )
    if len(dataset.wearers) == len(groups[0]):
        raise RecordingError("no recording has labels, so there is nothing to score")
    return groups


def _run_fold(
    dataset: Dataset, held_out: list[str], seed: int, start: Start, progress: bool
) -> list[FoldResult]:
    """Train without some wearers, and return their results for each output."""
    start = _without_recordings_of(dataset.only(held_out), start)
    run = train(dataset.without(held_out), seed, start, progress)
    bundle = export(run)
    results = []
    for output, view in enumerate(dataset.views()):
        corpus = Corpus.of(view.without(held_out), run.record.profile)
        models = _fold_models(bundle, output, Forest(corpus, seed, run.record.smoothing))
        outcomes = [score_wearer(models, name, view.only([name])) for name in held_out]
        scored = [outcome for outcome in outcomes if isinstance(outcome, WearerResult)]
        left_out = [outcome for outcome in outcomes if isinstance(outcome, LeftOut)]
        for name, reason in left_out:
            log.warning("Wearer %s is not scored: %s", name, reason)
        for wearer in scored:
            for label in wearer.unknown_classes:
                message = "The class '%s' of wearer %s is not scored: their fold's model lacks it"
                log.warning(message, label, wearer.name)
        results.append(FoldResult(run.record, held_out, models.runtime, scored, left_out))
    return results


def _without_recordings_of(held_out: Dataset, start: Start) -> Start:
    """Held-out wearers must not reach training as unlabelled signal or background either."""

    def rest_of(recordings: Dataset | None) -> Dataset | None:
        if recordings is None:
            return None
        rest = recordings.without(Lineage.of(held_out).seen(recordings))
        return rest if rest.wearers else None

    return replace(
        start, unlabelled=rest_of(start.unlabelled), background=rest_of(start.background)
    )


def _fold_models(bundle: Bundle, output: int, forest: Forest) -> FoldModels:
    """Timing noise must not choose what is scored: it is LiteRT if there, and int8 if accurate."""
    names: dict[str, str] = {}
    for variant in bundle.manifest.variants:
        if variant.engine == LITERT or variant.precision not in names:
            names[variant.precision] = variant.name
    by_precision = {precision: Runtime(bundle, name, output) for precision, name in names.items()}
    int8 = by_precision.get("int8")
    runtime = int8 if int8 and int8.variant.valid else by_precision["float"]
    return FoldModels(runtime, by_precision, forest)
