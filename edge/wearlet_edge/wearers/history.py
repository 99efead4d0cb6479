"""Read back what was stored while a wearer was served."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import islice
from typing import Any, Literal

import numpy as np

from wearlet_edge.files.writing import csv_text, signal_header, signal_text
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.decisions import Decision
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.samples import Signal
from wearlet_edge.wearers.bout_rows import BOUT_COLUMNS, BoutRow
from wearlet_edge.wearers.journal import DECISION_COLUMNS, Unstored, decision_from_columns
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

    def decisions(self) -> Iterator[Decision]:
        """Give the decisions."""
        return map(decision_from_columns, self._rows("decisions", DECISION_COLUMNS))

    def bouts(self) -> list[BoutRow]:
        """Return the bouts, with the time between them. No decision is read.

        One that crosses an end of the span is cut there, and has its count where it began.
        """
        span = [self._since_s, self._until_s]
        rows = self._bout_rows("end_s >= ? AND start_s < ?", span)
        return [
            row._replace(bout=_cut(row.bout, *span))
            for _, row in sorted(rows.items())
            if row.bout.end > self._since_s and row.bout.start < self._until_s
        ]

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
            rows = (_decision_row(decision, zone) for decision in self.decisions())
            return _table("time,label,confidence,status,value,outputs", rows)
        if kind == "bouts":
            rows = (_bout_row(row.bout, zone) for row in self.bouts())
            return _table(
                "start,end,seconds,label,decisions,confidence,value,repetitions,pace", rows
            )
        if kind == "signal":
            return self._signal_csv()
        events = self._rows("events", "time_s, subject, state, detail")
        rows = ((_iso(time_s, zone), *rest) for time_s, *rest in events)
        return _table("time,subject,state,detail", rows)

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
    yield header + "\n"
    remaining = iter(rows)
    while text := csv_text(islice(remaining, PAGE_ROWS)):
        yield text


def _iso(time_s: float, zone: tzinfo) -> str:
    return datetime.fromtimestamp(time_s, zone).isoformat(timespec="milliseconds")


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.6g}")


def _decision_row(decision: Decision, zone: tzinfo) -> Sequence[object]:
    others = [
        f"{name}: {other.label or _rounded(other.value)} ({other.status})"
        for name, other in (decision.outputs or {}).items()
    ]
    return (
        _iso(decision.time, zone),
        decision.label,
        round(decision.confidence, 4),
        decision.status,
        _rounded(decision.value),
        "; ".join(others),
    )


def _bout_row(bout: Bout, zone: tzinfo) -> Sequence[object]:
    return (
        _iso(bout.start, zone),
        _iso(bout.end, zone),
        round(bout.seconds, 3),
        bout.label,
        bout.decisions,
        round(bout.confidence, 4),
        _rounded(bout.value),
        bout.repetitions,
        bout.pace and round(bout.pace, 1),
    )
