"""Bouts as the database holds them."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.bouts.settings import BoutSettings
from wearlet_edge.model.bouts.tracker import BoutTracker, Pace
from wearlet_edge.model.decisions import Decision
from wearlet_edge.signal.samples import Flags, Times

BOUT_COLUMNS = (
    "id, number, start_s, end_s, label, confidence, repetitions, pace, decisions, value, is_class"
)
TABLE_COLUMNS = "id, start_s, end_s, label, coalesce(repetitions, 0), is_class"
# Earlier releases did not store the window, which in most recipes has about so many hops.
USUAL_WINDOW_HOPS, USUAL_PAUSE_HOPS = 8, 12
PACE_DECISIONS = 100

log = logging.getLogger("wearlet")


class BoutRow(NamedTuple):
    """`id` names a wearer's bout, and `number` is the journal's at its end, by which it expires."""

    id: int
    number: int
    bout: Bout

    @classmethod
    def read(cls, columns: Sequence[Any]) -> "BoutRow":
        """Return the row that has these BOUT_COLUMNS."""
        row_id, number, *fields, is_class = columns
        return cls(row_id, number, Bout(*fields)._replace(is_class=bool(is_class)))

    def as_dict(self) -> dict[str, Any]:
        """Return it as the HTTP API gives it."""
        return {"id": self.id} | self.bout.as_dict()

    def columns(self) -> tuple[object, ...]:
        """Return its BOUT_COLUMNS."""
        return self.id, self.number, *self.bout[: Bout._fields.index("is_class") + 1]

    def table_columns(self) -> tuple[object, ...]:
        """Return its TABLE_COLUMNS."""
        bout = self.bout
        return self.id, bout.start, bout.end, bout.label, bout.repetitions or 0, bout.is_class


class BoutTable(NamedTuple):
    """What is needed to sum up many bouts, as an array for each of TABLE_COLUMNS."""

    id: NDArray[np.int64]
    start_s: Times
    end_s: Times
    label: NDArray[np.object_]
    repetitions: NDArray[np.int64]
    is_class: Flags

    @classmethod
    def of(cls, rows: Iterable[tuple[object, ...]]) -> "BoutTable":
        """Return the table of some rows."""
        records = np.fromiter(rows, np.dtype("i8, f8, f8, O, i8, ?"))
        return cls._make(records[name] for name in records.dtype.names or ())

    def only(self, chosen: Flags | NDArray[np.intp]) -> "BoutTable":
        """Return some of the rows."""
        return BoutTable._make(column[chosen] for column in self)

    def by_label(self) -> dict[str, "BoutTable"]:
        """Return each label's rows."""
        places: dict[str, list[int]] = defaultdict(list)
        for place, label in enumerate(self.label.tolist()):
            places[label].append(place)
        return {label: self.only(np.array(own)) for label, own in places.items()}


def write_bouts(db: sqlite3.Connection, wearer_id: int, rows: Iterable[BoutRow]) -> None:
    """Store rows, each in place of any with its id."""
    placeholders = ", ?" * len(BOUT_COLUMNS.split(","))
    statement = f"INSERT OR REPLACE INTO bouts (wearer, {BOUT_COLUMNS}) VALUES (?{placeholders})"
    db.executemany(statement, ((wearer_id, *row.columns()) for row in rows))


def derive_bouts(db: sqlite3.Connection) -> None:
    """Give the decisions of an earlier release their bouts. There is no signal to count."""
    for (wearer_id,) in db.execute("SELECT wearer FROM journals").fetchall():
        log.info("Upgrading a wearer's history, which can take minutes for a month of it")
        numbered = enumerate(_derived(db, wearer_id), 1)
        write_bouts(db, wearer_id, (BoutRow(row_id, *own) for row_id, own in numbered))


def _derived(db: sqlite3.Connection, wearer_id: int) -> Iterator[tuple[int, Bout]]:
    """Give each bout after its number. The hop is measured afresh wherever the decisions break off."""
    decisions = db.execute(
        "SELECT number, time_s, label, confidence, status, value FROM decisions "
        "WHERE wearer = ? ORDER BY number",
        [wearer_id],
    )
    tracker, number = _tracker_from(db, wearer_id, 0), 0
    for number, *fields in decisions:
        decision, ended = Decision(*fields), []
        if not tracker.follows_on(decision.time):
            ended, tracker = tracker.finish(), _tracker_from(db, wearer_id, number)
        for bout in ended + tracker.push(decision.time, decision):
            yield number, bout
    for bout in tracker.finish():
        yield number, bout


def _tracker_from(db: sqlite3.Connection, wearer_id: int, number: int) -> BoutTracker:
    steps = db.execute(
        "SELECT time_s - lag(time_s) OVER () FROM "
        "(SELECT time_s FROM decisions WHERE wearer = ? AND number >= ? ORDER BY number LIMIT ?)",
        [wearer_id, number, PACE_DECISIONS],
    )
    hop_s = median([step_s for (step_s,) in steps if step_s and step_s > 0] or [1.0])
    settings = BoutSettings(USUAL_WINDOW_HOPS * hop_s, USUAL_PAUSE_HOPS * hop_s)
    return BoutTracker(Pace(hop_s, hop_s, delay_s=0.0), lambda label: settings)
