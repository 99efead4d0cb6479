"""The bundle: one zip that is the whole hand-over to a gateway. See docs/formats.md."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import force_setattr

from wearlet_calibrate import version_1
from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.population import Population
from wearlet_edge.atomic import write_atomically
from wearlet_edge.digests import digest
from wearlet_edge.errors import BundleError
from wearlet_edge.model.bouts.settings import BoutSettings
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.scale import SignalProfile

FORMAT_VERSION = 2
MAX_BUNDLE_BYTES = 512 << 20
# A variant whose score is further below the original's than this is not valid.
LARGEST_LOSS_POINTS = 0.5
MANIFEST, MANIFEST_SUM = "manifest.json", "manifest.sha256"
LITERT, ONNXRUNTIME = "litert", "onnxruntime"
FEATURES_FILE = "features.tflite"
STREAMING, WHOLE_WINDOW = "streaming", "whole-window"


class EncoderShape(Struct, frozen=True):
    """How an encoder's graph is fed. All lengths are in samples.

    Attributes:
        streaming: Whether the graph is the built-in one, and not one that takes a whole window.
        window: The length of a window.
        hop: The step from one window to the next.
        context: How many old samples come before the new ones in each call.
        stride: The graph gives a frame for each `stride` new samples.
        frames_per_window: A window's embedding is the mean of this many frames.
        size: The length of an embedding.
        kind: The name under which `encoders.py` lists its implementation.
    """

    streaming: bool
    window: int
    hop: int
    context: int
    stride: int
    frames_per_window: int
    size: int
    kind: str = ""

    def __post_init__(self) -> None:
        if not self.kind:
            force_setattr(self, "kind", STREAMING if self.streaming else WHOLE_WINDOW)

    @classmethod
    def of_whole_windows(cls, window: int, hop: int, size: int) -> "EncoderShape":
        """Return the shape of a graph that takes one window and gives one embedding."""
        return cls(False, window, hop, context=0, stride=hop, frames_per_window=1, size=size)

    @property
    def half_window_hops(self) -> int:
        """The hops in half a window, and at least one."""
        return max(self.window // (2 * self.hop), 1)

    @property
    def lead(self) -> int:
        """The samples of padding that make the first window end on a hop."""
        return -self.window % self.hop

    @property
    def frames_per_hop(self) -> int:
        """The frames that each hop adds."""
        return self.hop // self.stride

    def frames_of(self, windows: int) -> int:
        """Return how many frames so many consecutive windows span."""
        return self.frames_per_window + (windows - 1) * self.frames_per_hop


class Variant(Struct, frozen=True):
    """The encoder for one engine and precision, as it was measured against the original.

    Attributes:
        score: Its accuracy, if there was labelled signal to measure that on.
        loss_points: How far that is below the original's, which is torch's or the imported file's.
        valid: Whether that loss is small enough for it to be a default.
        hop_us: Its time for one hop where the bundle was made.
        is_original: Whether it is an imported file's own arithmetic, which is then the default.
    """

    engine: str
    precision: str
    size_bytes: int
    score: float | None
    loss_points: float
    hop_us: float
    valid: bool = field(name="sound")
    is_original: bool = False

    @classmethod
    def unmeasured(cls, engine: str, precision: str, graph: bytes) -> "Variant":
        """Return the variant for a graph that is its own reference."""
        return cls(engine, precision, len(graph), None, loss_points=0.0, hop_us=0.0, valid=True)

    @property
    def name(self) -> str:
        """The name that `--engine` takes."""
        return f"{self.engine}-{self.precision}"

    @property
    def file(self) -> str:
        """Its name in the zip."""
        return f"encoder.{self.precision}.{'tflite' if self.engine == LITERT else 'onnx'}"


class Output(Struct, frozen=True):
    """One thing that the model decides. `scores` come from held-out wearers; `bouts` by class."""

    name: str
    classes: list[str]
    scores: dict[str, float]
    bouts: dict[str, BoutSettings] = {}


class Manifest(Struct, frozen=True):
    """`encoder_id` names the weights; `smoothing` is how many windows a decision averages.

    If `features_size` is not zero, so many fixed features follow the encoder's embedding.
    """

    recipe: Recipe
    encoder_id: str
    encoder: EncoderShape
    smoothing: int
    profile: SignalProfile
    outputs: list[Output]
    variants: list[Variant]
    wearer_count: int
    features_size: int = 0
    format_version: int = FORMAT_VERSION
    checksums: dict[str, str] = {}

    def __post_init__(self) -> None:
        force_setattr(self, "recipe", self.recipe.as_of_version(self.format_version))


class _Versioned(Struct):
    format_version: int


@dataclass(frozen=True)
class Bundle:
    """A checked bundle: graphs by file name, and a population per output."""

    manifest: Manifest
    graphs: dict[str, bytes]
    populations: list[Population]

    def save(self, path: Path) -> None:
        """Write the zip; a reader sees the old file or the new one, never a part."""
        files = dict(self.graphs)
        for output, population in enumerate(self.populations):
            files[f"head.{output}.npz"] = pack(population)
        checksums = {name: digest(data) for name, data in files.items()}
        manifest = msgspec.structs.replace(
            self.manifest, format_version=FORMAT_VERSION, checksums=checksums
        )
        text = msgspec.json.format(msgspec.json.encode(manifest))
        members = {MANIFEST: text, MANIFEST_SUM: digest(text).encode(), **files}
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as zipped:
            for name, data in members.items():
                zipped.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        write_atomically(path, archive.getvalue())

    def with_population(self, population: Population, wearer_count: int) -> "Bundle":
        """Return the same encoder with another population for its first output."""
        manifest = msgspec.structs.replace(self.manifest, wearer_count=wearer_count)
        return Bundle(manifest, self.graphs, [population, *self.populations[1:]])


def read_bundle(path: Path) -> Bundle:
    """Read a bundle and verify every part of it. Raises BundleError."""
    if path.suffix.lower() in (".onnx", ".tflite"):
        raise BundleError(f"{path} is a bare model. Make a bundle of it with `wearlet import`")
    try:
        with zipfile.ZipFile(path) as zipped:
            if sum(member.file_size for member in zipped.infolist()) > MAX_BUNDLE_BYTES:
                raise BundleError(f"{path} unpacks to over {MAX_BUNDLE_BYTES >> 20} MB")
            text = zipped.read(MANIFEST)
            version = msgspec.json.decode(text, type=_Versioned).format_version
            if version > FORMAT_VERSION:
                raise BundleError(
                    f"{path} has format version {version}, newer than this wearlet reads "
                    f"({FORMAT_VERSION}). Upgrade wearlet"
                )
            _verify(path, MANIFEST, text, zipped.read(MANIFEST_SUM).decode())
            manifest = msgspec.json.decode(text, type=Manifest)
            files = {name: zipped.read(name) for name in manifest.checksums}
        for name, data in files.items():
            _verify(path, name, data, manifest.checksums[name])
        heads = [files[f"head.{index}.npz"] for index in range(len(manifest.outputs))]
        graphs = {variant.file: files[variant.file] for variant in manifest.variants}
        if manifest.features_size:
            graphs[FEATURES_FILE] = files[FEATURES_FILE]
        return Bundle(manifest, graphs, [read_population(head, version) for head in heads])
    except OSError as error:
        hint = ". To make a bundle of a run, use `wearlet export`" if path.is_dir() else ""
        raise BundleError(f"cannot read {path}: {error.strerror}{hint}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        msgspec.MsgspecError,
        EOFError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise BundleError(
            f"{path} is cut short, damaged or not a wearlet bundle ({error}). Copy it again"
        ) from error


def read_population(data: bytes, format_version: int) -> Population:
    """Read a `head.N.npz` of a bundle or a run that has this format version."""
    return version_1.unpack_population(data) if format_version == 1 else unpack(data, Population)


def _verify(path: Path, name: str, data: bytes, checksum: str) -> None:
    if digest(data) != checksum:
        raise BundleError(f"{path} was altered: {name} does not match its checksum. Copy it again")
