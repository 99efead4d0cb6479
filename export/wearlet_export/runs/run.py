"""A run: a trained encoder and all that export needs, as a folder. See docs/formats.md."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr

from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.population import Population
from wearlet_edge.atomic import write_atomically
from wearlet_edge.digests import digest
from wearlet_edge.errors import WearletError
from wearlet_edge.model.bundle import FEATURES_FILE, EncoderShape, Output, read_population
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_edge.signal.scale import SignalProfile
from wearlet_export.encoders.architecture import LayerPlan
from wearlet_export.encoders.contract import TrainedEncoder
from wearlet_export.encoders.own import TracedEncoder
from wearlet_export.encoders.streaming import StreamingEncoder
from wearlet_export.runs.lineage import Lineage

FORMAT_VERSION = 2
RECORD = "run.json"


class RunRecord(Struct, frozen=True):
    """The contents of run.json.

    Attributes:
        wearers: Whose labelled recordings it was trained on.
        layers: The built-in encoder's layers; empty for a user's own encoder.
        smoothing: How many windows a decision averages.
        outputs: What it decides; empty after pretraining.
        lineage: The `wearers`, the unlabelled ones, and all whom its source has seen.
        strategy_errors: Each strategy's error on held-out wearers, if it started from another run.
        features_size: How many fixed features follow the encoder's embedding.
        checksums: The digest of each other file in the folder.
    """

    recipe: Recipe
    seed: int
    wearers: list[str]
    layers: list[LayerPlan]
    encoder: EncoderShape
    smoothing: int
    profile: SignalProfile
    outputs: list[Output]
    lineage: Lineage = Lineage()
    strategy: str = "scratch"
    strategy_errors: dict[str, float] = {}
    features_size: int = 0
    format_version: int = FORMAT_VERSION
    checksums: dict[str, str] = {}

    def __post_init__(self) -> None:
        force_setattr(self, "recipe", self.recipe.as_of_version(self.format_version))


@dataclass(frozen=True)
class RunSamples:
    """What export needs of one output's data.

    Attributes:
        range_windows: [window, time, channel] from training, which set the int8 ranges.
        check_windows: [window, time, channel] kept out of training, to check each graph on.
        check_targets: [window], their class indices or values.
        check_embeddings: [window, embedding], as torch embeds them.
    """

    range_windows: Signal
    check_windows: Signal
    check_targets: np.ndarray
    check_embeddings: Signal


@dataclass(frozen=True)
class Run:
    """The result of training: an encoder, with a population and samples for each output."""

    record: RunRecord
    encoder: TrainedEncoder
    populations: list[Population]
    samples: list[RunSamples]
    features_graph: bytes = b""

    def save(self, folder: Path | str) -> None:
        """Write the run. The record comes last, so a folder that has one is complete."""
        files = self.encoder.weight_files()
        if self.features_graph:
            files[FEATURES_FILE] = self.features_graph
        for index, samples in enumerate(self.samples):
            files[f"samples.{index}.npz"] = pack(samples)
        for index, population in enumerate(self.populations):
            files[f"head.{index}.npz"] = pack(population)
        checksums = {name: digest(data) for name, data in files.items()}
        record = msgspec.structs.replace(
            self.record, format_version=FORMAT_VERSION, checksums=checksums
        )
        files[RECORD] = msgspec.json.format(msgspec.json.encode(record))
        for name, data in files.items():
            write_atomically(Path(folder) / name, data)


def load_run(folder: Path | str) -> Run:
    """Read a run and verify its files.

    Raises:
        WearletError: The folder is not a run, is damaged, or is from a newer wearlet.
    """
    folder = Path(folder)
    try:
        record = _read_record(folder)
        files = {name: (folder / name).read_bytes() for name in record.checksums}
        for name, data in files.items():
            if digest(data) != record.checksums[name]:
                raise WearletError(f"{folder / name} does not match its checksum. Train again")
        outputs = range(len(record.outputs))
        heads = [files[f"head.{index}.npz"] for index in outputs]
        populations = [read_population(head, record.format_version) for head in heads]
        samples = [unpack(files[f"samples.{index}.npz"], RunSamples) for index in outputs]
        encoder = _load_encoder(record, files)
        return Run(record, encoder, populations, samples, files.get(FEATURES_FILE, b""))
    except (OSError, KeyError, TypeError, msgspec.MsgspecError) as error:
        raise WearletError(f"{folder} is not a run from `wearlet train`: {error}") from error


def _read_record(folder: Path) -> RunRecord:
    text = (folder / RECORD).read_bytes()
    version = msgspec.json.decode(text, type=dict)["format_version"]
    if version > FORMAT_VERSION:
        raise WearletError(f"{folder} has format version {version}. Upgrade wearlet to read it")
    return msgspec.json.decode(text, type=RunRecord)


def _load_encoder(record: RunRecord, files: dict[str, bytes]) -> TrainedEncoder:
    if record.layers:
        return StreamingEncoder.load(record.layers, files[StreamingEncoder.FILE])
    return TracedEncoder.load(files[TracedEncoder.FILE])
