"""What a served wearer's gateway writes down, held in memory between batches."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.decisions import Decision
from wearlet_edge.signal.samples import Signal
from wearlet_edge.wearers.bout_rows import BoutRow, write_bouts
from wearlet_edge.wearers.database import Database
from wearlet_edge.wearers.decision_rows import decision_columns, decision_from_columns, stored_after

# While the disk is full, this many rows of each kind wait; older ones are lost.
MAX_WAITING_ROWS = 20_000
TABLES = ("decisions", "events", "signals")


class Row(NamedTuple):
    """One row of a table. Its first column is its time."""

    number: int
    columns: tuple[Any, ...]


class Unstored(NamedTuple):
    """What is still only in memory: the rows by table, and the bouts that are new or have changed."""

    rows: Mapping[str, Sequence[Row]] = {}
    bouts: Sequence[BoutRow] = ()


class _Unfinished(NamedTuple):
    """The bouts that have not ended. They have the ids from `first_id` on, until they do."""

    first_id: int
    number: int
    bouts: Sequence[Bout]

    def rows(self) -> list[BoutRow]:
        numbered = enumerate(self.bouts, self.first_id)
        return [BoutRow(row_id, self.number, bout) for row_id, bout in numbered]


class Progress(NamedTuple):
    """The number of the latest row, and of the latest decision that MQTT has delivered."""

    number: int
    published: int | None


class Journal:
    """One wearer's decisions, bouts, events and signal. One thread adds rows, and another writes them.

    Rows are numbered, so a jump of the clock cannot reorder them.

    Attributes:
        published: The number of the latest decision that was published; None without MQTT.
        lost_decisions: How many were dropped unstored in this run, because storing kept failing.
        on_filling_up: Is called while so much is waiting that it should be written early.
    """

    def __init__(self, database: Database, wearer_id: int, publishing: bool) -> None:
        self.wearer_id = wearer_id
        self._database = database
        with database.transaction() as db:
            query = "SELECT last_number, published FROM journals WHERE wearer = ?"
            number, published = db.execute(query, [wearer_id]).fetchone() or (0, None)
            query = "SELECT coalesce(max(id), 0) + 1 FROM bouts WHERE wearer = ?"
            (self._next_bout_id,) = db.execute(query, [wearer_id]).fetchone()
        self.lost_decisions = 0
        self.on_filling_up: Callable[[], None] = lambda: None
        self._number: int = max(number, published or 0)
        self.published: int | None = None
        if publishing:
            # Turning MQTT on must not pour out what was decided while it was off.
            self.published = self._number if published is None else published
        # No decision with a later number has left memory.
        self._last_stored_decision = self._last_decision = self._number
        self._written: Progress | None = None
        self._waiting = {table: deque[Row](maxlen=MAX_WAITING_ROWS) for table in TABLES}
        # Each bout that has ended or was mended, after the number that this change got.
        self._waiting_bouts = deque[tuple[int, BoutRow]](maxlen=MAX_WAITING_ROWS)
        self._unfinished = _Unfinished(self._next_bout_id, self._number, ())

    def _add(self, table: str, columns: tuple[object, ...]) -> None:
        # The row first: the writer takes every number up to `_number` to be there.
        self._waiting[table].append(Row(self._number + 1, columns))
        self._number += 1
        if len(self._waiting[table]) > MAX_WAITING_ROWS // 8:
            self.on_filling_up()

    def add_decisions(self, decisions: Iterable[Decision]) -> None:
        """Note decisions."""
        for decision in decisions:
            if len(self._waiting["decisions"]) == MAX_WAITING_ROWS:
                self.lost_decisions += 1
            self._add("decisions", decision_columns(decision))
        self._last_decision = self._number

    def add_bout(self, bout: Bout) -> BoutRow:
        """Note a bout that has ended, and return its row."""
        row = BoutRow(self._next_bout_id, self._number, bout)
        self._next_bout_id += 1
        self._unfinished = _Unfinished(self._next_bout_id, self._number, ())
        self.replace_bout(row)
        return row

    def replace_bout(self, row: BoutRow) -> None:
        """Note a bout in place of the one with its id."""
        self._waiting_bouts.append((self._number + 1, row))
        self._number += 1

    @property
    def first_unfinished_id(self) -> int:
        """Each lower id is a bout's for good."""
        return int(self._next_bout_id)

    def set_unfinished(self, bouts: Sequence[Bout]) -> None:
        """Note how far what has not ended has got, so that a crash does not lose it."""
        self._unfinished = _Unfinished(self._next_bout_id, self._number, bouts)

    def add_event(self, subject: str, state: str, detail: str = "") -> None:
        """Note what happened to a link, the signal, the model or the calibration."""
        self._add("events", (time.time(), subject, state, detail))

    def add_signal(self, start_s: float, rate_hz: float, header: str, values: Signal) -> None:
        """Note raw [time, channel] signal, with the CSV header that names its channels."""
        self._add("signals", (start_s, rate_hz, header, values.astype("<f4").tobytes()))

    def discard(self) -> None:
        """Drop all that is waiting to be stored."""
        for rows in self._waiting.values():
            rows.clear()
        self._waiting_bouts.clear()
        self.set_unfinished(())

    @property
    def has_news(self) -> bool:
        """Whether a write would change anything."""
        return self._written != (self._number, self.published)

    def unstored(self) -> Unstored:
        """Return the rows that are still only in memory."""
        rows = {table: rows.copy() for table, rows in self._waiting.items()}
        return Unstored(
            rows, [row for _, row in self._waiting_bouts.copy()] + self._unfinished.rows()
        )

    @property
    def has_unpublished(self) -> bool:
        """Whether `unpublished` may have anything to return."""
        return self._last_decision > (self.published or 0)

    def unpublished(self, most: int) -> list[tuple[int, Decision]]:
        """Return the oldest decisions that MQTT has not delivered, each with its number."""
        published = self.published or 0
        # Copied first, since the writer lets go of rows as soon as they are stored.
        waiting = [row for row in self._waiting["decisions"].copy() if row.number > published]
        if self._last_stored_decision > published:
            with self._database.transaction() as db:
                if stored := stored_after(db, self.wearer_id, published):
                    return stored.only(slice(most)).numbered()
        return [(row.number, decision_from_columns(row.columns)) for row in waiting[:most]]

    def write(self) -> Progress:
        """Insert the waiting rows. Once that is committed, pass the result to `written`."""
        progress = Progress(self._number, self.published)
        with self._database.transaction(write=True) as db:
            for table, waiting in self._waiting.items():
                rows = [
                    (self.wearer_id, number, *columns)
                    for number, columns in waiting.copy()
                    if number <= progress.number
                ]
                if rows:
                    placeholders = "?, ?, 0" + ", ?" * (len(rows[0]) - 2)  # 0 is for `served_s`
                    db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", rows)
            self._write_bouts(db)
            db.execute(
                "INSERT INTO journals VALUES (?, ?, ?, NULL) ON CONFLICT (wearer) DO UPDATE "
                "SET last_number = excluded.last_number, published = excluded.published",
                [self.wearer_id, *progress],
            )
        return progress

    def _write_bouts(self, db: sqlite3.Connection) -> None:
        # Read in this order, a bout that ends meanwhile is written as it ended.
        unfinished = self._unfinished
        ended = [row for _, row in self._waiting_bouts.copy()]
        statement = "DELETE FROM bouts WHERE wearer = ? AND id >= ?"
        db.execute(statement, [self.wearer_id, unfinished.first_id])
        write_bouts(db, self.wearer_id, unfinished.rows() + ended)

    def written(self, progress: Progress) -> None:
        """Let go of the rows that are safely stored."""
        self._written = progress
        for row in self._waiting["decisions"].copy():
            if row.number <= progress.number:
                self._last_stored_decision = row.number
        for rows in self._waiting.values():
            while rows and rows[0].number <= progress.number:
                rows.popleft()
        while self._waiting_bouts and self._waiting_bouts[0][0] <= progress.number:
            self._waiting_bouts.popleft()
