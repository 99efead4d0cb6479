"""Read back what was stored while a wearer was served."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from itertools import chain, islice
from typing import Any, Literal

import numpy as np

from wearlet_edge.files.writing import csv_text, signal_header, signal_text
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_edge.wearers import history_csv
from wearlet_edge.wearers.bout_rows import BOUT_COLUMNS, TABLE_COLUMNS, BoutRow, BoutTable
from wearlet_edge.wearers.decision_rows import DecisionTable, stored_after
from wearlet_edge.wearers.journal import Unstored
from wearlet_edge.wearers.store import WearerStore

# Reading in short transactions lets the gateway write in between.
PAGE_ROWS = 5000

Kind = Literal["decisions", "bouts", "events", "signal"]


class History:
    """One wearer's rows from `since_s` up to `until_s`, in the order in which they were made.

    A running gateway's `unstored` rows follow the stored ones. Raises WearerError for an unknown
    wearer.
    """

    def __init__(
        self,
        store: WearerStore,
        wearer: str,
        since_s: float = -math.inf,
        until_s: float = math.inf,
        unstored: Unstored | None = None,
    ) -> None:
        self._database, self._wearer_id = store.database, store.id_of(wearer)
        self._since_s, self._until_s = since_s, until_s
        self._unstored = unstored or Unstored()

    def _rows(self, table: str, columns: str) -> Iterator[tuple[Any, ...]]:
        unstored = self._unstored.rows.get(table, [])
        # Those rows may have been stored by now, and must not come twice.
        yield from self._stored_rows(table, columns, unstored[0].number if unstored else math.inf)
        for row in unstored:
            if self._since_s <= row.columns[0] < self._until_s:
                yield row.columns

    def _stored_rows(self, table: str, columns: str, below: float) -> Iterator[tuple[Any, ...]]:
        query = (
            f"SELECT number, {columns} FROM {table} WHERE wearer = ? AND number > ? AND number < ? "
            "AND time_s >= ? AND time_s < ? ORDER BY number LIMIT ?"
        )
        number = 0
        while True:
            arguments = [self._wearer_id, number, below, self._since_s, self._until_s, PAGE_ROWS]
            with self._database.transaction() as db:
                page = db.execute(query, arguments).fetchall()
            for row in page:
                yield row[1:]
            if len(page) < PAGE_ROWS:
                return
            number = page[-1][0]

    def _decision_tables(self) -> Iterator[DecisionTable]:
        unstored = self._unstored.rows.get("decisions", [])
        # Those rows may have been stored by now, and must not come twice.
        below = unstored[0].number if unstored else math.inf
        number, span_s = 0, (self._since_s, self._until_s)
        while number < below:
            with self._database.transaction() as db:
                table = stored_after(db, self._wearer_id, number, span_s)
            if table is None:
                break
            number = int(table.number[-1])
            yield table.only(table.number < below)
        if unstored:
            yield DecisionTable.of([(row.number, *row.columns) for row in unstored])

    def _decisions_csv(self, zone: tzinfo) -> Iterator[str]:
        yield history_csv.DECISIONS_HEADER
        for table in self._decision_tables():
            is_within = (table.time_s >= self._since_s) & (table.time_s < self._until_s)
            if is_within.any():
                yield history_csv.decision_lines(table.only(is_within), zone)

    def bouts(self, first_id: int = 0) -> list[BoutRow]:
        """Return the bouts from an id on, with the time between them. No decision is read.

        One that crosses an end of the span is cut there, and has its count where it began.
        """
        span = [self._since_s, self._until_s]
        rows = self._bout_rows("end_s > ? AND start_s < ? AND id >= ?", [*span, first_id])
        return [
            row._replace(bout=_cut(row.bout, *span))
            for _, row in sorted(rows.items())
            if self._overlaps(row.bout) and row.id >= first_id
        ]

    def _overlaps(self, bout: Bout) -> bool:
        return bout.end > self._since_s and bout.start < self._until_s

    def bout_table(self) -> BoutTable:
        """As `bouts`, but in no order, and far quicker for many."""
        unstored = {row.id: row for row in self._unstored.bouts}
        newer = [row.table_columns() for row in unstored.values() if self._overlaps(row.bout)]
        query = (
            f"SELECT {TABLE_COLUMNS} FROM bouts WHERE wearer = ? AND end_s > ? AND start_s < ? "
            "AND id NOT IN (SELECT value FROM json_each(?))"
        )
        arguments = [self._wearer_id, self._since_s, self._until_s, json.dumps(list(unstored))]
        with self._database.transaction() as db:
            table = BoutTable.of(chain(db.execute(query, arguments), newer))
        return table._replace(
            start_s=np.maximum(table.start_s, self._since_s),
            end_s=np.minimum(table.end_s, self._until_s),
            repetitions=np.where(table.start_s < self._since_s, 0, table.repetitions),
        )

    def bout(self, bout_id: int) -> BoutRow | None:
        """Return one whole bout, if there is such."""
        return self._bout_rows("id = ?", [bout_id]).get(bout_id)

    def _bout_rows(self, condition: str, arguments: Sequence[float]) -> dict[int, BoutRow]:
        """Return the stored rows that meet a condition, and all unstored ones, by id."""
        query = f"SELECT {BOUT_COLUMNS} FROM bouts WHERE wearer = ? AND {condition}"
        with self._database.transaction() as db:
            stored = db.execute(query, [self._wearer_id, *arguments]).fetchall()
        return {row.id: row for row in [*map(BoutRow.read, stored), *self._unstored.bouts]}

    def signal(self, recipe: Recipe) -> Signal:
        """Return the raw [time, channel] that was kept for a recipe, end to end."""
        kind = recipe.rate_hz, signal_header(recipe.channels)
        rows = self._rows("signals", "time_s, rate_hz, header, data")
        data = b"".join(row[3] for row in rows if row[1:3] == kind)
        return np.frombuffer(data, "<f4").reshape(-1, len(recipe.channels))

    def csv(self, kind: Kind, zone: tzinfo = UTC) -> Iterator[str]:
        """Give a CSV file in pieces. Raw signal comes as a recording that `train` and `run` read."""
        if kind == "decisions":
            return self._decisions_csv(zone)
        if kind == "bouts":
            return self._bouts_csv(zone)
        if kind == "signal":
            return self._signal_csv()
        events = self._rows("events", "time_s, subject, state, detail")
        rows = ((history_csv.iso_time(time_s, zone), *rest) for time_s, *rest in events)
        return _table(history_csv.EVENTS_HEADER, rows)

    def _bouts_csv(self, zone: tzinfo) -> Iterator[str]:
        rows = (history_csv.bout_cells(row.bout, zone) for row in self.bouts())
        yield from _table(history_csv.BOUTS_HEADER, rows)

    def _signal_csv(self) -> Iterator[str]:
        last_header = None
        for start_s, rate_hz, header, data in self._rows(
            "signals", "time_s, rate_hz, header, data"
        ):
            if header != last_header:
                last_header = header
                yield header
            channels = header.count(",") - 1  # besides the time and the label
            yield signal_text(start_s, rate_hz, np.frombuffer(data, "<f4").reshape(-1, channels))


def _cut(bout: Bout, since_s: float, until_s: float) -> Bout:
    if bout.start < since_s:
        bout = bout._replace(start=since_s, repetitions=None, pace=None)
    return bout._replace(end=until_s) if bout.end > until_s else bout


def _table(header: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield header
    remaining = iter(rows)
    while text := csv_text(islice(remaining, PAGE_ROWS)):
        yield text
