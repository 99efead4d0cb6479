"""Look after the wearers that a gateway stores."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wearlet_edge.atomic import write_atomically
from wearlet_edge.wearers.erasing import forget
from wearlet_edge.wearers.heard import HeardStore
from wearlet_edge.wearers.history import History, Kind
from wearlet_edge.wearers.store import Change, TakeEntry, WearerStore
from wearlet_edge.wearers.study import write_study
from wearlet_edge.wearers.transfer import export_wearer, import_wearer


def _iso_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="seconds")


def _described_take(take: TakeEntry) -> dict[str, Any]:
    described = take._asdict()
    described["time"] = _iso_time(described.pop("time_s"))
    return described


def _described(change: Change) -> dict[str, Any]:
    return {
        "time": _iso_time(change.time_s),
        "task": change.task,
        "kind": change.kind,
        "summary": change.summary,
        "takes": [{"label": label, "seconds": seconds} for label, seconds in change.takes],
    }


class Wearers:
    """The wearers under `home`, or else under WEARLET_HOME. Each change is one transaction."""

    def __init__(self, home: Path | str | None = None) -> None:
        self._store = WearerStore(home)

    def names(self) -> list[str]:
        """Return everyone who is stored."""
        return self._store.names()

    def enrol(self, wearer: str) -> None:
        """Add a wearer with no calibration, so that one who was forgotten can be served again."""
        self._store.id_of(wearer, create=True)

    def show(self, wearer: str) -> list[dict[str, Any]]:
        """Return a wearer's calibrations and corrections, oldest first."""
        return [_described(change) for change in self._store.changes(wearer)]

    def takes(self, wearer: str) -> list[dict[str, Any]]:
        """Return each stored take's `id`, `time`, `task`, `label`, `role`, `seconds` and `in_use`."""
        return [_described_take(take) for take in self._store.take_entries(wearer)]

    def remove_take(self, wearer: str, take_id: str) -> dict[str, Any]:
        """Delete one take for good, by the `id` that `takes` gives, and return it."""
        return _described_take(self._store.remove_take(wearer, take_id))

    def learnt_on(self, wearer: str) -> list[str]:
        """Return the tasks for which `serve` has heard the wearer and keeps sums."""
        return [heard.task for heard in HeardStore.all_of(self._store, wearer)]

    def unlearn(self, wearer: str) -> None:
        """Take back all that `serve` has learnt by itself. The wearer's takes stay."""
        for heard in HeardStore.all_of(self._store, wearer):
            heard.clear()

    def sensors(self, wearer: str) -> list[dict[str, str]]:
        """Return the `name` and `address` of each device that is remembered as the wearer's own."""
        self._store.id_of(wearer)
        return [{"name": own.name, "address": own.address} for own in self._store.sensors(wearer)]

    def forget_sensors(self, wearer: str) -> None:
        """Let the wearer change sensors: the next device that streams for them becomes their own."""
        self._store.forget_sensors(wearer)

    def undo(self, wearer: str) -> dict[str, Any]:
        """Take back a wearer's latest change, and return it."""
        return _described(self._store.undo(wearer))

    def history(self, wearer: str, kind: Kind = "decisions") -> Iterator[str]:
        """Give what `serve` stored as CSV, in pieces: decisions, bouts, events or signal."""
        return History(self._store, wearer).csv(kind)

    def export(self, wearer: str, path: Path | str) -> None:
        """Write a wearer's calibration to a file that only this user can read."""
        write_atomically(Path(path), export_wearer(self._store, wearer), mode=0o600)

    def write_study(self, wearer: str, study: Path | str, task: str | None = None) -> Path:
        """Write a wearer's labelled takes into a study for `train`, and return their folder in it.

        `task` is the name of the model's recipe, if they have takes for several.
        """
        return write_study(self._store, wearer, Path(study), task)

    def import_(self, path: Path | str, name: str | None = None) -> str:
        """Add the wearer in an exported file, and return their name."""
        return import_wearer(self._store, Path(path), name)

    def opted_in(self) -> list[str]:
        """Return those who take part in a fleet."""
        return self._store.opted_in()

    def opt_in(self, wearer: str) -> None:
        """Let a wearer's calibration count in a fleet's rounds."""
        self._store.opt(wearer, into=True)

    def opt_out(self, wearer: str) -> None:
        """Keep a wearer out of all later rounds."""
        self._store.opt(wearer, into=False)

    def forget(self, wearer: str) -> None:
        """Delete all that is stored of a wearer. `serve` leaves them out until they are enrolled."""
        forget(self._store, wearer)
