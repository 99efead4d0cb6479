"""Expire every wearer's history, served or not, without trusting a clock that may be wrong.

A row's own time cannot tell its age: it may be a recording's, or that of a clock that was not set.
So a mark is made now and then, which says that all rows up to a number existed at that moment.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from wearlet_edge.errors import DiskFullError
from wearlet_edge.wearers import clocks
from wearlet_edge.wearers.database import Database
from wearlet_edge.wearers.decision_rows import pack_oldest
from wearlet_edge.wearers.erasing import deleting_history

# A long backlog is deleted over several rounds, so that new rows are stored in between.
STEPS_PER_ROUND = 50


class _Now(NamedTuple):
    """The present. Running time is the sum of the machine's uptimes, so it never runs ahead."""

    before_boot_s: float
    since_boot_s: float
    date_s: float | None

    @property
    def running_s(self) -> float:
        return self.before_boot_s + self.since_boot_s

    @classmethod
    def read(cls, db: sqlite3.Connection) -> "_Now":
        query = "SELECT before_boot_s, since_boot_s FROM gateway"
        before_boot_s, last_since_boot_s = db.execute(query).fetchone()
        since_boot_s = clocks.since_boot_s()
        if since_boot_s < last_since_boot_s:
            before_boot_s += last_since_boot_s
        return cls(before_boot_s, since_boot_s, clocks.trusted_date_s())


class Retention:
    """Keeps the history of the `served` wearers, by id, for `retention_s`.

    Every other wearer keeps the retention with which they were last served, so that a short trial
    with other settings deletes nothing of theirs.
    """

    def __init__(self, database: Database, retention_s: float, served: Sequence[int]) -> None:
        self._database, self._retention_s, self._served = database, retention_s, served

    def mark(self) -> None:
        """Note the present against the rows that were stored since the last mark."""
        self._database.write_even_if_full(self._mark)

    def _mark(self, db: sqlite3.Connection) -> None:
        now = _Now.read(db)
        db.execute("UPDATE gateway SET before_boot_s = ?, since_boot_s = ?", now[:2])
        db.executemany(
            "UPDATE journals SET retention_s = ? WHERE wearer = ?",
            [(self._retention_s, wearer_id) for wearer_id in self._served],
        )
        db.execute(
            "INSERT OR IGNORE INTO marks SELECT wearer, last_number, ?, NULL FROM journals",
            [now.running_s],
        )
        if now.date_s is not None:
            db.execute(
                "UPDATE marks SET date_s = running_s + ? WHERE date_s IS NULL",
                [now.date_s - now.running_s],
            )

    def expire(self) -> bool:
        """Delete rows that are past their retention, and return whether that was all of them."""
        steps = list(islice(self._deleting_expired(), STEPS_PER_ROUND))
        return len(steps) < STEPS_PER_ROUND

    def pack(self) -> bool:
        """Pack the decisions that have been marked, and return whether that was all of them."""
        try:
            return not all(self._pack_some() for _ in range(STEPS_PER_ROUND))
        except DiskFullError:  # they are whole as they are
            return True

    def _pack_some(self) -> bool:
        with self._database.transaction(write=True) as db:
            return pack_oldest(db)

    def _deleting_expired(self) -> Iterator[None]:
        for wearer_id, last_number in self._last_expired().items():
            yield from deleting_history(self._database, wearer_id, last_number)
            self._drop_marks_before(wearer_id, last_number)

    def _drop_marks_before(self, wearer_id: int, number: int) -> None:
        statement = "DELETE FROM marks WHERE wearer = ? AND number < ?"
        self._database.delete_even_if_full(lambda db: db.execute(statement, [wearer_id, number]))

    def _last_expired(self) -> dict[int, int]:
        """Return the number of each wearer's latest row that is too old."""
        last_expired = {}
        with self._database.transaction() as db:
            now = _Now.read(db)
            marks = db.execute(
                "SELECT wearer, number, running_s, date_s, retention_s "
                "FROM marks JOIN journals USING (wearer) ORDER BY number"
            )
            for wearer_id, number, running_s, date_s, retention_s in marks:
                age_s = now.running_s - running_s
                # Only the date can tell for how long the machine was off.
                if running_s <= now.before_boot_s and now.date_s and date_s:
                    age_s = max(age_s, now.date_s - date_s)
                if wearer_id in self._served or retention_s is None:
                    retention_s = self._retention_s
                if age_s > retention_s:
                    last_expired[wearer_id] = number
        return last_expired
