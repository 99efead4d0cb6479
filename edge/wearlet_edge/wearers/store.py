"""Wearers, the changes made to their calibration, and the takes that each change added."""

import logging
import math
import secrets
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.errors import DamagedError
from wearlet_calibrate.head import Head, HeadParameters, head_of
from wearlet_edge.digests import digest
from wearlet_edge.errors import WearerError
from wearlet_edge.sensors.devices import Device
from wearlet_edge.wearers.database import Database
from wearlet_edge.wearers.stored_take import StoredTake, take_key

MAX_NAME_CHARACTERS = 100
TOKEN_BYTES = 24
# A head is fitted on the newest takes of each class, so its cost is bounded.
TAKES_PER_CLASS = 16
# Signal without labels has all the classes in it.
UNLABELLED_TAKES = 256
# A take is known to users by the start of its digest.
TAKE_ID_CHARACTERS = 8
# Older takes are kept only as long as one of this many undos could bring them back.
UNDOABLE_CHANGES = 20
# Finished takes of a guided calibration wait under this kind until they are judged.
PENDING = "pending"

log = logging.getLogger("wearlet")


def most_takes(role: str) -> int:
    """Return how many takes of one role and label a head is fitted on."""
    return UNLABELLED_TAKES if role == "unlabelled" else TAKES_PER_CLASS


class TakeEntry(NamedTuple):
    """One stored take, without its signal. `time_s` and `task` are those of its change."""

    id: str
    task: str
    time_s: float
    label: str
    role: str
    seconds: float
    in_use: bool


class Change(NamedTuple):
    """One calibration, correction or adaptation. `takes` gives (label, seconds) of each."""

    id: int
    task: str
    kind: str
    time_s: float
    summary: str
    takes: list[tuple[str, float]]


class WearerStore:
    """Each method is one transaction. A `task` is a recipe's name.

    Methods raise WearerError if the wearer is unknown or the database cannot be used.
    """

    def __init__(self, home: Path | str | None = None) -> None:
        self.database = Database(home)

    def names(self) -> list[str]:
        """Return all wearers."""
        with self.database.transaction() as db:
            return [name for (name,) in db.execute("SELECT name FROM wearers ORDER BY name")]

    def id_of(self, wearer: str, *, create: bool = False) -> int:
        """Return a wearer's id. An unknown or forgotten one is enrolled, or else an error."""
        if not (0 < len(wearer) <= MAX_NAME_CHARACTERS and wearer.isprintable() and wearer.strip()):
            raise WearerError(f"a wearer's name is 1 to {MAX_NAME_CHARACTERS} printable characters")
        with self.database.transaction(write=create) as db:
            if row := db.execute("SELECT id FROM wearers WHERE name = ?", [wearer]).fetchone():
                return int(row[0])
            if create:
                db.execute("DELETE FROM forgotten WHERE name_hash = ?", [self.name_hash(wearer)])
                return db.execute("INSERT INTO wearers (name) VALUES (?)", [wearer]).lastrowid or 0
        raise WearerError(
            f"unknown wearer '{wearer}' in {self.database.path}. `wearlet calibrate` creates one, "
            "and `wearlet wearer list` shows who there is"
        )

    def gateway_id(self) -> str:
        """Return a random text that tells this database from others."""
        with self.database.transaction(write=True) as db:
            return str(db.execute("SELECT id FROM gateway").fetchone()[0])

    def name_hash(self, wearer: str) -> str:
        """Return all that is kept of a forgotten wearer. It can only confirm a guess of the name."""
        with self.database.transaction() as db:
            (salt,) = db.execute("SELECT salt FROM gateway").fetchone()
        return digest(f"{salt} {wearer}".encode(errors="replace"))

    def was_forgotten(self, wearer: str) -> bool:
        """Tell whether someone of this name was forgotten, and has not been enrolled since."""
        with self.database.transaction() as db:
            query = "SELECT 1 FROM forgotten WHERE name_hash = ?"
            return db.execute(query, [self.name_hash(wearer)]).fetchone() is not None

    def has_forgotten_anyone(self) -> bool:
        """Tell whether `was_forgotten` is true of any name."""
        with self.database.transaction() as db:
            return db.execute("SELECT 1 FROM forgotten").fetchone() is not None

    def revisions(self) -> dict[int, object]:
        """Return, by the id of every wearer, a value that changes whenever their head may."""
        with self.database.transaction() as db:
            rows = db.execute(
                "SELECT wearers.id, count(takes.id), max(changes.id), "
                "(SELECT group_concat(digest) FROM heard WHERE heard.wearer = wearers.id) "
                "FROM wearers LEFT JOIN changes ON changes.wearer = wearers.id "
                "LEFT JOIN takes ON change = changes.id GROUP BY wearers.id"
            )
            return {wearer_id: revision for wearer_id, *revision in rows}

    def token(self, wearer_id: int) -> str:
        """Return the token of a wearer's page. It is kept, so that a bookmark outlasts a restart."""
        with self.database.transaction(write=True) as db:
            new_token = secrets.token_urlsafe(TOKEN_BYTES)
            db.execute("INSERT OR IGNORE INTO tokens VALUES (?, ?)", [wearer_id, new_token])
            (token,) = db.execute(
                "SELECT token FROM tokens WHERE wearer = ?", [wearer_id]
            ).fetchone()
        return str(token)

    def drop_tokens(self) -> None:
        """Make every wearer's link invalid, whether or not they are being served."""
        with self.database.transaction(write=True) as db:
            db.execute("DELETE FROM tokens")

    def opted_in(self) -> list[str]:
        """Return the wearers who take part in a fleet."""
        with self.database.transaction() as db:
            query = "SELECT name FROM wearers JOIN consents ON wearer = id ORDER BY name"
            return [name for (name,) in db.execute(query)]

    def opt(self, wearer: str, *, into: bool) -> None:
        """Record whether a wearer takes part in a fleet."""
        wearer_id = self.id_of(wearer)
        with self.database.transaction(write=True) as db:
            db.execute("DELETE FROM consents WHERE wearer = ?", [wearer_id])
            if into:
                db.execute("INSERT INTO consents VALUES (?)", [wearer_id])

    def sensors(self, wearer: str) -> list[Device]:
        """Return the devices that have streamed for a wearer, the most recently used first."""
        with self.database.transaction() as db:
            rows = db.execute(
                "SELECT address, sensors.name, rotates FROM sensors "
                "JOIN wearers ON wearer = wearers.id WHERE wearers.name = ? ORDER BY sensors.id DESC",
                [wearer],
            )
            return [Device(address, name, bool(rotates)) for address, name, rotates in rows]

    def remember_sensor(self, wearer: str, device: Device) -> None:
        """Make a device the one that a wearer used most recently."""
        with self.database.transaction(write=True) as db:
            wearer_id = self.id_of(wearer)
            for known in self.sensors(wearer):
                if known.is_same(device):
                    query = "DELETE FROM sensors WHERE wearer = ? AND address = ?"
                    db.execute(query, [wearer_id, known.address])
            db.execute("INSERT INTO sensors VALUES (NULL, ?, ?, ?, ?)", [wearer_id, *device])

    def forget_sensors(self, wearer: str) -> None:
        """Let a wearer take the next device that is found."""
        wearer_id = self.id_of(wearer)
        with self.database.transaction(write=True) as db:
            db.execute("DELETE FROM sensors WHERE wearer = ?", [wearer_id])

    def changes(self, wearer: str, task: str | None = None) -> list[Change]:
        """Return a wearer's changes, of one task if given, oldest first."""
        changes = []
        with self.database.transaction() as db:
            rows = db.execute(
                "SELECT id, task, kind, time_s, summary FROM changes WHERE wearer = ? ORDER BY id",
                [self.id_of(wearer)],
            )
            for change_id, own_task, kind, time_s, summary in rows.fetchall():
                if task in (None, own_task):
                    query = "SELECT label, seconds FROM takes WHERE change = ? ORDER BY id"
                    takes = db.execute(query, [change_id]).fetchall()
                    changes.append(Change(change_id, own_task, kind, time_s, summary, takes))
        return changes

    def in_use(self, wearer: str, task: str, up_to_change: float = math.inf) -> dict[int, str]:
        """Return the keys of the takes that the head is fitted on, by id, oldest first."""
        with self.database.transaction() as db:
            rows = db.execute(
                "SELECT takes.id, digest, role, label FROM takes JOIN changes ON change = changes.id "
                "WHERE wearer = ? AND task = ? AND kind != ? AND change <= ? "
                "AND (replaced_by IS NULL OR replaced_by > ?) ORDER BY takes.id DESC",
                [self.id_of(wearer), task, PENDING, up_to_change, up_to_change],
            ).fetchall()
        # Corrections have their own allowance, so that they never push the calibration out.
        counts: Counter[tuple[str, str]] = Counter()
        used = {}
        for take_id, take_digest, role, label in rows:
            counts[role, label] += 1
            if counts[role, label] <= most_takes(role):
                used[take_id] = take_key(take_digest, role)
        return dict(reversed(used.items()))

    def take_entries(self, wearer: str) -> list[TakeEntry]:
        """Return a wearer's takes, oldest first, with those that only an undo could bring back."""
        with self.database.transaction() as db:
            rows = db.execute(
                "SELECT takes.id, digest, task, time_s, label, role, seconds FROM takes "
                "JOIN changes ON change = changes.id WHERE wearer = ? AND kind != ? ORDER BY takes.id",
                [self.id_of(wearer), PENDING],
            ).fetchall()
            in_use: set[int] = set()
            for task in {row[2] for row in rows}:
                in_use.update(self.in_use(wearer, task))
        return [
            TakeEntry._make([take_digest[:TAKE_ID_CHARACTERS], *details, row_id in in_use])
            for row_id, take_digest, *details in rows
        ]

    def remove_take(self, wearer: str, take_id: str) -> TakeEntry:
        """Delete a take for good, with any copies of it, and return it."""
        wearer_id = self.id_of(wearer)
        with self.database.transaction(write=True) as db:
            entries = [entry for entry in self.take_entries(wearer) if entry.id == take_id]
            if not entries:
                raise WearerError(
                    f"'{wearer}' has no take '{take_id}'. `wearlet wearer takes` lists their takes"
                )
            own_changes = "SELECT id FROM changes WHERE wearer = :wearer"
            emptied = f"{own_changes} AND id NOT IN (SELECT change FROM takes)"
            for statement in (
                "DELETE FROM takes WHERE substr(digest, 1, length(:take)) = :take "
                f"AND change IN ({own_changes})",
                # Deleting a change would bring back the wrong takes that it replaced.
                f"DELETE FROM takes WHERE replaced_by IN ({emptied})",
                f"DELETE FROM changes WHERE id IN ({emptied})",
            ):
                db.execute(statement, {"wearer": wearer_id, "take": take_id})
            for entry in entries:
                self.drop_derived(db, wearer_id, entry.task)
        return entries[-1]

    def keys_replaced_by(self, change: Change) -> list[str]:
        """Return the keys of the earlier takes that a change has put out of use."""
        with self.database.transaction() as db:
            rows = db.execute("SELECT digest, role FROM takes WHERE replaced_by = ?", [change.id])
            return [take_key(*row) for row in rows]

    def take(self, take_id: int) -> StoredTake | None:
        """Read one take. If it is damaged, name it in the log and return None."""
        with self.database.transaction() as db:
            data, take_digest, label, wearer = db.execute(
                "SELECT data, digest, label, name FROM takes JOIN changes ON change = changes.id "
                "JOIN wearers ON wearer = wearers.id WHERE takes.id = ?",
                [take_id],
            ).fetchone()
        try:
            return unpack(data, StoredTake)
        except DamagedError:
            log.warning(
                "%s: the take %s of '%s' is damaged, and is skipped. Record it again, and delete "
                "this one with `wearlet wearer remove-take`",
                wearer,
                take_digest[:TAKE_ID_CHARACTERS],
                label or "signal",
            )
            return None

    def takes_of(self, change: Change) -> list[StoredTake]:
        """Read the takes that a change added, but for damaged ones."""
        with self.database.transaction() as db:
            rows = db.execute("SELECT id FROM takes WHERE change = ? ORDER BY id", [change.id])
            return [take for (take_id,) in rows if (take := self.take(take_id))]

    def add(
        self,
        wearer: str,
        task: str,
        kind: str,
        summary: str,
        takes: Sequence[StoredTake],
        time_s: float | None = None,
        replaced_keys: Sequence[str] = (),
    ) -> None:
        """Record a change, and drop takes that are out of use and beyond undoing.

        The takes with `replaced_keys` go out of use, until this change is undone.
        """
        with self.database.transaction(write=True) as db:
            wearer_id = self.id_of(wearer, create=True)
            in_use = self.in_use(wearer, task)
            change = db.execute(
                "INSERT INTO changes (wearer, task, kind, time_s, summary) VALUES (?, ?, ?, ?, ?)",
                [wearer_id, task, kind, time_s or time.time(), summary],
            ).lastrowid
            db.executemany(
                "INSERT INTO takes (change, digest, label, role, seconds, data) VALUES (?,?,?,?,?,?)",
                [(change, t.digest, t.label, t.role, t.seconds, pack(t)) for t in takes],
            )
            replaced = [
                (change, take_id) for take_id, key in in_use.items() if key in replaced_keys
            ]
            db.executemany("UPDATE takes SET replaced_by = ? WHERE id = ?", replaced)
            self._prune(db, wearer, task)

    def _prune(self, db: sqlite3.Connection, wearer: str, task: str) -> None:
        judged = [change for change in self.changes(wearer, task) if change.kind != PENDING]
        beyond_undoing = judged[:-UNDOABLE_CHANGES]
        if not beyond_undoing:
            return
        # Were all later changes undone, the head would be fitted on these.
        needed = self.in_use(wearer, task, beyond_undoing[-1].id)
        for change in beyond_undoing:
            rows = db.execute("SELECT id FROM takes WHERE change = ?", [change.id]).fetchall()
            unneeded = [(take_id,) for (take_id,) in rows if take_id not in needed]
            db.executemany("DELETE FROM takes WHERE id = ?", unneeded)
            if len(unneeded) == len(rows):
                db.execute("DELETE FROM changes WHERE id = ?", [change.id])

    def remove(self, change: Change) -> None:
        """Delete a change with its takes, and what was derived from them."""
        with self.database.transaction(write=True) as db:
            query = "SELECT wearer, task FROM changes WHERE id = ? AND kind != ?"
            if owner := db.execute(query, [change.id, PENDING]).fetchone():
                self.drop_derived(db, *owner)
            db.execute("DELETE FROM changes WHERE id = ?", [change.id])

    def drop_derived(self, db: sqlite3.Connection, wearer_id: int, task: str) -> None:
        """Delete a task's cached head, and the sums that `serve` built on its takes."""
        for table in ("heads", "heard"):
            db.execute(f"DELETE FROM {table} WHERE wearer = ? AND task = ?", [wearer_id, task])

    def undo(self, wearer: str, task: str | None = None) -> Change:
        """Take back the latest change, of one task if given, and return it."""
        self.id_of(wearer)
        with self.database.transaction(write=True):
            changes = self.changes(wearer, task)
            if not changes:
                raise WearerError(f"'{wearer}' has no calibration to undo")
            self.remove(changes[-1])
        return changes[-1]

    def cached_head(self, wearer: str, task: str, key: str) -> Head | None:
        """Return the stored head, if it is whole and was fitted for this model and these takes."""
        with self.database.transaction() as db:
            query = "SELECT data FROM heads WHERE wearer = ? AND task = ? AND key = ?"
            row = db.execute(query, [self.id_of(wearer), task, key]).fetchone()
        try:
            return head_of(unpack(row[0], HeadParameters)) if row else None
        except DamagedError:
            log.warning("%s: the cached head is damaged, so it is fitted again", wearer)
            return None

    def cache_head(self, wearer: str, task: str, key: str, head: Head) -> None:
        """Store a head in place of the task's last."""
        with self.database.transaction(write=True) as db:
            row = [self.id_of(wearer), task, key, pack(head.parameters)]
            db.execute("INSERT OR REPLACE INTO heads VALUES (?, ?, ?, ?)", row)
