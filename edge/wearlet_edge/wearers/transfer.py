"""Move a wearer's calibration between gateways, as one zip."""

import zipfile
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import numpy as np
from msgspec import Meta, Struct

from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.learning import Heard
from wearlet_edge.errors import WearerError
from wearlet_edge.wearers.heard import HeardStore
from wearlet_edge.wearers.history import History
from wearlet_edge.wearers.journal import Unstored
from wearlet_edge.wearers.store import WearerStore
from wearlet_edge.wearers.stored_take import StoredTake

FORMAT_VERSION = 2
MAX_ARCHIVE_BYTES = 1 << 30
INDEX = "wearer.json"


class _Change(Struct):
    task: str
    kind: str
    time_s: Annotated[float, Meta(ge=0, le=1e11)]
    summary: str
    takes: list[str]
    replaces: list[str] = []


class _Heard(Struct):
    task: str
    encoder_id: str
    file: str


class _Index(Struct):
    format_version: int
    name: str = ""
    changes: list[_Change] = []
    heard: list[_Heard] = []


class _Outlet:
    """A file that cannot seek, and that holds what was written only until it is taken."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._pieces.append(data)
        return len(data)

    def flush(self) -> None:
        """There is nothing to wait for."""

    def close(self) -> None:
        """There is nothing to let go of."""

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def export_wearer(
    store: WearerStore, wearer: str, unstored: Unstored | None = None, zone: tzinfo = UTC
) -> Iterator[bytes]:
    """Give a zip in pieces, some of them empty, each of which takes only a moment to make.

    It has a wearer's changes, takes and sums, which give the heads again, and their history. What
    is damaged is named in the log, and left out.
    """
    outlet, history = _Outlet(), History(store, wearer, unstored=unstored)
    # At the usual level, compressing would take longer than all the rest.
    with zipfile.ZipFile(outlet, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        _write_calibration(zipped, store, wearer)
        for kind in ("decisions", "bouts", "events", "signal"):
            with zipped.open(f"{kind}.csv", "w", force_zip64=True) as file:
                for text in history.csv(kind, zone):
                    file.write(text.encode())
                    yield outlet.take()
    yield outlet.take()


def _write_calibration(zipped: zipfile.ZipFile, store: WearerStore, wearer: str) -> None:
    changes, heard = [], []
    with store.database.transaction():
        for number, change in enumerate(store.changes(wearer)):
            takes = {f"takes/{number}-{i}.npz": t for i, t in enumerate(store.takes_of(change))}
            for name, take in takes.items():
                zipped.writestr(name, pack(take))
            replaces = store.keys_replaced_by(change)
            changes.append(
                _Change(change.task, change.kind, change.time_s, change.summary, [*takes], replaces)
            )
        for number, own in enumerate(HeardStore.all_of(store, wearer)):
            if sums := own.read():
                heard.append(_Heard(own.task, own.encoder_id, f"heard/{number}.npz"))
                zipped.writestr(heard[-1].file, pack(sums))
    zipped.writestr(INDEX, msgspec.json.encode(_Index(FORMAT_VERSION, wearer, changes, heard)))


def _checked(take: StoredTake) -> StoredTake:
    is_valid = (
        take.values.shape == (len(take.codes), len(take.channels))
        and (take.values.dtype.name, take.codes.dtype.name) == ("float32", "int32")
        and np.isfinite(take.values).all()
        and -1 <= take.codes.min() <= take.codes.max() < len(take.names)
        and take.rate_hz > 0
    )
    if not is_valid:
        raise ValueError("a take is inconsistent")
    return take


def _checked_sums(heard: Heard) -> Heard:
    is_valid = (
        heard.means.ndim == 2
        and heard.weights.shape == (len(heard.means),)
        and np.isfinite(heard.means).all()
        and np.isfinite(heard.weights).all()
        and (heard.weights >= 0).all()
    )
    if not is_valid:
        raise ValueError("the sums of what was heard are inconsistent")
    return heard


def _read_export(file: BinaryIO) -> tuple[_Index, list[list[StoredTake]], list[Heard]]:
    """Return the index, each change's takes, and the sums."""
    with zipfile.ZipFile(file) as zipped:
        # The history is not imported, however long it is.
        members = [member for member in zipped.infolist() if not member.filename.endswith(".csv")]
        if sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
            raise WearerError(f"{file.name} unpacks to over {MAX_ARCHIVE_BYTES >> 30} GB")
        index = msgspec.json.decode(zipped.read(INDEX), type=_Index)
        if index.format_version > FORMAT_VERSION:
            raise WearerError(f"{file.name} has a newer format. Upgrade wearlet to import it")
        takes = [
            [_checked(unpack(zipped.read(take), StoredTake)) for take in change.takes]
            for change in index.changes
        ]
        sums = [_checked_sums(unpack(zipped.read(own.file), Heard)) for own in index.heard]
    return index, takes, sums


def import_wearer(store: WearerStore, path: Path, name: str | None = None) -> str:
    """Add the wearer in an export, under another name if given, and return the name.

    Raises WearerError for a damaged or newer file, and if that wearer is calibrated already.
    """
    with path.open("rb") as file:
        try:
            index, takes, sums = _read_export(file)
        except WearerError:
            raise
        except Exception as error:  # zipfile has a dozen kinds, by which bit is wrong
            raise WearerError(f"{path} is damaged, or not a wearer's export ({error})") from error
    name = name or index.name
    with store.database.transaction(write=True):
        if name in store.names() and store.changes(name):
            raise WearerError(
                f"'{name}' is calibrated already. Import under another name, with --as"
            )
        store.id_of(name, create=True)
        for change, own in zip(index.changes, takes, strict=True):
            store.add(
                name, change.task, change.kind, change.summary, own, change.time_s, change.replaces
            )
        for entry, heard in zip(index.heard, sums, strict=True):
            HeardStore(store, name, entry.task, entry.encoder_id).write(heard)
    return name
