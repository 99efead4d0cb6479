"""The one SQLite file that holds all wearers' data. docs/formats.md has the schema's rules."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from wearlet_edge.errors import DiskFullError, WearerError
from wearlet_edge.wearers.bout_rows import derive_bouts
from wearlet_edge.wearers.reserve import reserve_released

FILE_NAME = "wearlet.db"
RESERVE_NAME = "reserve"
BUSY_TIMEOUT_S = 20.0

T = TypeVar("T")

# AUTOINCREMENT: the id of a forgotten wearer must never come to mean someone else.
_VERSION_1 = """
CREATE TABLE wearers (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    task TEXT NOT NULL, kind TEXT NOT NULL, time_s REAL NOT NULL, summary TEXT NOT NULL);
CREATE TABLE takes (
    id INTEGER PRIMARY KEY,
    change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
    digest TEXT NOT NULL, label TEXT NOT NULL, role TEXT NOT NULL, seconds REAL NOT NULL,
    data BLOB NOT NULL);
CREATE INDEX takes_by_change ON takes (change);
CREATE TABLE heads (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    task TEXT NOT NULL, key TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (wearer, task));
CREATE TABLE tokens (
    wearer INTEGER PRIMARY KEY REFERENCES wearers ON DELETE CASCADE, token TEXT NOT NULL);
CREATE TABLE consents (wearer INTEGER PRIMARY KEY REFERENCES wearers ON DELETE CASCADE);
CREATE TABLE journals (
    wearer INTEGER PRIMARY KEY REFERENCES wearers ON DELETE CASCADE,
    last_number INTEGER NOT NULL, served_s REAL NOT NULL, published INTEGER);
CREATE TABLE decisions (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    number INTEGER NOT NULL, served_s INTEGER NOT NULL,
    time_s REAL NOT NULL, label TEXT, confidence REAL NOT NULL, status TEXT NOT NULL, value REAL,
    outputs TEXT,
    PRIMARY KEY (wearer, number)) WITHOUT ROWID;
CREATE TABLE events (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    number INTEGER NOT NULL, served_s INTEGER NOT NULL,
    time_s REAL NOT NULL, subject TEXT NOT NULL, state TEXT NOT NULL, detail TEXT NOT NULL,
    PRIMARY KEY (wearer, number)) WITHOUT ROWID;
CREATE TABLE signals (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    number INTEGER NOT NULL, served_s INTEGER NOT NULL,
    time_s REAL NOT NULL, rate_hz REAL NOT NULL, header TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (wearer, number));
"""
_VERSION_2 = """
CREATE TABLE sensors (
    id INTEGER PRIMARY KEY,
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    address TEXT NOT NULL, name TEXT NOT NULL, rotates INTEGER NOT NULL);
"""
# The cached heads of earlier versions have other arithmetic. They are fitted again from the takes.
_VERSION_3 = """
ALTER TABLE takes ADD COLUMN replaced_by INTEGER REFERENCES changes ON DELETE SET NULL;
CREATE TABLE heard (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    task TEXT NOT NULL, encoder_id TEXT NOT NULL, digest TEXT NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (wearer, task));
DELETE FROM heads;
"""
# Rows now age by `marks`. Dropping their `served_s` would rewrite all history, so it stays, as zero.
_VERSION_4 = """
CREATE TABLE gateway (
    id TEXT NOT NULL, salt TEXT NOT NULL,
    before_boot_s REAL NOT NULL, since_boot_s REAL NOT NULL, needs_rewriting INTEGER NOT NULL);
INSERT INTO gateway VALUES (lower(hex(randomblob(4))), hex(randomblob(16)), 0, 0, 0);
CREATE TABLE forgotten (name_hash TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE marks (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    number INTEGER NOT NULL, running_s REAL NOT NULL, date_s REAL,
    PRIMARY KEY (wearer, number)) WITHOUT ROWID;
ALTER TABLE journals RENAME TO old_journals;
CREATE TABLE journals (
    wearer INTEGER PRIMARY KEY REFERENCES wearers ON DELETE CASCADE,
    last_number INTEGER NOT NULL, published INTEGER, retention_s REAL);
INSERT INTO journals SELECT wearer, last_number, published, NULL FROM old_journals;
DROP TABLE old_journals;
"""
_VERSION_5 = """
CREATE TABLE bouts (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    id INTEGER NOT NULL, number INTEGER NOT NULL, start_s REAL NOT NULL, end_s REAL NOT NULL,
    label TEXT NOT NULL, confidence REAL NOT NULL, repetitions INTEGER, pace REAL,
    decisions INTEGER NOT NULL, value REAL, is_class INTEGER NOT NULL,
    PRIMARY KEY (wearer, id)) WITHOUT ROWID;
CREATE INDEX bouts_by_end ON bouts (wearer, end_s);
"""
# `serve` packs the rows of earlier versions as it does its own, so the upgrade itself is quick.
_VERSION_6 = """
CREATE TABLE packs (
    wearer INTEGER NOT NULL REFERENCES wearers ON DELETE CASCADE,
    number INTEGER NOT NULL, first_s REAL NOT NULL, last_s REAL NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (wearer, number));
"""
# Each takes the file from the version before it to its own. Released ones never change.
_MIGRATIONS = (_VERSION_1, _VERSION_2, _VERSION_3, _VERSION_4, _VERSION_5, _VERSION_6)
FORMAT_VERSION = len(_MIGRATIONS)


def home_folder(home: Path | str | None = None) -> Path:
    """Return `home`, or else WEARLET_HOME, or else the platform's folder for user data."""
    if chosen := home or os.environ.get("WEARLET_HOME"):
        return Path(chosen).expanduser()
    from platformdirs import user_data_path

    return user_data_path("wearlet", appauthor=False)


class _ThreadState(threading.local):
    """`connection` is in a transaction. `kept` waits for the next one, while `is_keeping`."""

    connection: sqlite3.Connection | None = None
    kept: sqlite3.Connection | None = None
    is_keeping = False


class Database:
    """Can be shared by threads and processes. By default, each transaction opens the file."""

    def __init__(self, home: Path | str | None = None) -> None:
        self.path = home_folder(home) / FILE_NAME
        self.reserve_path = self.path.with_name(RESERVE_NAME)
        self._current = _ThreadState()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. One begun inside another is part of it. Reading creates no file."""
        if connection := self._current.connection:
            yield connection
            return
        begin = "BEGIN IMMEDIATE" if write else "BEGIN"
        keep = self._current.is_keeping and self.path.exists()
        with self.connection(create=write, keep=keep) as connection, self._begun(connection, begin):
            yield connection

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Meanwhile, this thread's transactions use one connection for as long as none fails."""
        self._current.is_keeping = True
        try:
            yield
        finally:
            self._current.is_keeping = False
            if kept := self._take_kept():
                kept.close()

    def _take_kept(self) -> sqlite3.Connection | None:
        kept, self._current.kept = self._current.kept, None
        return kept

    @contextmanager
    def _begun(self, connection: sqlite3.Connection, begin: str) -> Iterator[None]:
        connection.execute(begin)
        self._current.connection = connection
        try:
            yield
            connection.execute("COMMIT")
        finally:
            self._current.connection = None

    def write_even_if_full(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run a job as one transaction. On a full disk it can still reuse the file's free pages."""
        try:
            with self.transaction(write=True) as db:
                return job(db)
        except DiskFullError:
            with reserve_released(self.reserve_path):
                return self._write_in_place(job, journal_mode="DELETE")

    def delete_even_if_full(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """As `write_even_if_full`, and without room for any journal too.

        A power cut during that last resort could damage the file, so it is for deleting only.
        """
        try:
            return self.write_even_if_full(job)
        except DiskFullError:
            return self._write_in_place(job, journal_mode="MEMORY")

    def _write_in_place(self, job: Callable[[sqlite3.Connection], T], journal_mode: str) -> T:
        with self.connection(create=True) as connection:
            connection.execute(f"PRAGMA journal_mode = {journal_mode}")
            with self._begun(connection, "BEGIN IMMEDIATE"):
                connection.execute("PRAGMA max_page_count = 1")  # it is raised to the present size
                return job(connection)

    @contextmanager
    def connection(self, *, create: bool, keep: bool = False) -> Iterator[sqlite3.Connection]:
        """Open the file, or an empty stand-in if there is none and `create` is false."""
        connection = self._take_kept() if keep else None
        try:
            connection = connection or self._connect(create)
            self._prepare(connection)
            yield connection
            if keep:
                self._current.kept, connection = connection, None
        except sqlite3.Error as error:
            is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            kind = DiskFullError if is_full else WearerError
            raise kind(f"cannot use the wearer database {self.path}: {error}") from error
        finally:
            if connection:
                connection.close()

    def damage(self) -> str:
        """Return what is wrong with the file, or an empty text if it is whole."""
        try:
            with self.transaction() as db:
                (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
        except WearerError as error:
            return str(error)
        return "" if verdict == "ok" else str(verdict)

    def _connect(self, create: bool) -> sqlite3.Connection:
        if create and not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(mode=0o600)  # SQLite gives its journal the same mode
        location = self.path if self.path.exists() else ":memory:"
        return sqlite3.connect(location, timeout=BUSY_TIMEOUT_S, isolation_level=None)

    def _prepare(self, connection: sqlite3.Connection) -> None:
        for setting in ("foreign_keys = ON", "secure_delete = ON", "synchronous = FULL"):
            connection.execute(f"PRAGMA {setting}")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise WearerError(
                f"{self.path} has format version {version}. Upgrade wearlet to use it"
            )
        if version < FORMAT_VERSION:
            _migrate(connection)


def _migrate(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN IMMEDIATE")
    # Another process may have got here first.
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    for number, migration in enumerate(_MIGRATIONS[version:], version + 1):
        for statement in migration.split(";"):
            connection.execute(statement)
        if migration is _VERSION_5:
            derive_bouts(connection)
        connection.execute(f"PRAGMA user_version = {number}")
    connection.execute("COMMIT")
