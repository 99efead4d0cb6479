"""From a run to a bundle, with every variant checked against torch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.digests import digest
from wearlet_edge.errors import BundleError
from wearlet_edge.model.bundle import (
    FEATURES_FILE,
    LARGEST_LOSS_POINTS,
    ONNXRUNTIME,
    Bundle,
    Manifest,
    Variant,
)
from wearlet_edge.model.encoder import Encoder
from wearlet_edge.model.encoders import open_encoder
from wearlet_edge.model.joined_encoder import JoinedEncoder
from wearlet_edge.signal.samples import Signal
from wearlet_export.encoders.contract import ExportedEncoder
from wearlet_export.heads.agreement import head_score, hop_times_us
from wearlet_export.runs.run import Run, RunSamples


class _Agreement(NamedTuple):
    """How a variant did on one output: its score, and by how many points that trails torch's."""

    loss_points: float
    score: float


def export(run: Run) -> Bundle:
    """Write the graphs, run each on windows that the run was not trained on, and record how it did.

    Raises:
        BundleError: The run has no head, or none of the graphs agrees with torch.
        WearletError: A user's own encoder cannot be converted.
    """
    if not run.populations:
        raise BundleError(
            "this run was only pretrained. Give it a task with `wearlet train --from`"
        )
    record = run.record
    exported = run.encoder.export(record.encoder, run.samples[0].range_windows)
    factors = np.concatenate([exported.factors, np.ones(record.features_size, np.float32)])
    exported = exported._replace(factors=factors)
    populations = [each.for_embeddings_over(exported.factors) for each in run.populations]
    variants = _measure_variants(run, exported, [population.head() for population in populations])
    if not any(variant.valid for variant in variants):
        raise BundleError("no exported graph agrees with torch; is the encoder deterministic?")
    manifest = Manifest(
        recipe=record.recipe,
        encoder_id=digest(exported.graphs[ONNXRUNTIME, "float"]),
        encoder=record.encoder,
        smoothing=record.smoothing,
        profile=record.profile,
        outputs=record.outputs,
        variants=variants,
        wearer_count=len(record.wearers),
        features_size=record.features_size,
    )
    files = {each.file: exported.graphs[each.engine, each.precision] for each in variants}
    if record.features_size:
        files[FEATURES_FILE] = run.features_graph
    return Bundle(manifest, files, populations)


def _measure_variants(run: Run, exported: ExportedEncoder, heads: Sequence[Head]) -> list[Variant]:
    graphs, shape = exported.graphs, run.record.encoder
    encoders = [open_encoder(engine, graph, shape) for (engine, _), graph in graphs.items()]
    if size := run.record.features_size:
        encoders = [JoinedEncoder(encoder, run.features_graph, size) for encoder in encoders]
    times_us = hop_times_us(encoders, run.samples[0].check_windows[0])
    variants = []
    for (engine, precision), encoder, hop_us in zip(graphs, encoders, times_us, strict=True):
        # With several outputs, the one that loses most speaks for the variant.
        worst = max(
            _agreement(encoder, head, samples, exported.factors)
            for head, samples in zip(heads, run.samples, strict=True)
        )
        variant = Variant(
            engine=engine,
            precision=precision,
            size_bytes=len(graphs[engine, precision]),
            score=round(worst.score, 2),
            loss_points=round(worst.loss_points, 2),
            hop_us=hop_us,
            valid=worst.loss_points <= LARGEST_LOSS_POINTS,
        )
        variants.append(variant)
    return variants


def _agreement(encoder: Encoder, head: Head, samples: RunSamples, factors: Signal) -> _Agreement:
    torch_score = head_score(head, samples.check_embeddings / factors, samples.check_targets)
    score = head_score(head, encoder.embed_each(samples.check_windows), samples.check_targets)
    return _Agreement(torch_score - score, score)
