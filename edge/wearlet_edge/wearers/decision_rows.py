"""Decisions as the database holds them: the latest as rows, and all earlier ones in packs."""

import json
import math
import sqlite3
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from wearlet_edge.errors import WearerError
from wearlet_edge.model.decisions import Decision

DECISION_COLUMNS = "time_s, label, confidence, status, value, outputs"
# About ten minutes of the usual recipes. Packing them takes one short transaction.
PACK_DECISIONS = 2000
WORD = np.dtype("<i8")


def decision_columns(decision: Decision) -> tuple[object, ...]:
    """Return a decision as its DECISION_COLUMNS. Further outputs are JSON, each as such a list."""
    outputs = json.dumps(decision.outputs) if decision.outputs else None
    return *decision[:-1], outputs


def outputs_from_column(text: str | None) -> dict[str, Decision] | None:
    """Return the further outputs that the last of DECISION_COLUMNS holds."""
    if not text:
        return None
    return {name: Decision._make(own) for name, own in json.loads(text).items()}


def decision_from_columns(columns: Sequence[Any]) -> Decision:
    """Undo `decision_columns`."""
    *fields, outputs = columns
    return Decision._make([*fields, outputs_from_column(outputs)])


class DecisionTable(NamedTuple):
    """Some stored decisions, as their numbers and an array for each of DECISION_COLUMNS.

    A missing value is NaN, and a missing text None.
    """

    number: NDArray[np.int64]
    time_s: NDArray[np.float64]
    label: NDArray[np.object_]
    confidence: NDArray[np.float64]
    status: NDArray[np.object_]
    value: NDArray[np.float64]
    outputs: NDArray[np.object_]

    @classmethod
    def of(cls, rows: Sequence[Sequence[Any]]) -> "DecisionTable":
        """Return the table of one or more rows, each a number and DECISION_COLUMNS."""
        kinds = np.int64, np.float64, object, np.float64, object, np.float64, object
        columns = zip(*rows, strict=True)
        return cls._make(np.array(own, kind) for own, kind in zip(columns, kinds, strict=True))

    def only(self, chosen: NDArray[np.bool_] | slice) -> "DecisionTable":
        """Return some of the rows."""
        return DecisionTable._make(column[chosen] for column in self)

    def numbered(self) -> list[tuple[int, Decision]]:
        """Return each decision after its number."""
        values = np.where(np.isnan(self.value), np.array(None), self.value)
        columns = [column.tolist() for column in self._replace(value=values)]
        return [(row[0], decision_from_columns(row[1:])) for row in zip(*columns, strict=True)]

    def packed(self) -> bytes:
        """Return it without loss in few bytes. docs/formats.md describes them."""
        codes: dict[str | None, int] = {}

        def coded(texts: NDArray[np.object_]) -> list[int]:
            return [codes.setdefault(text, len(codes)) for text in texts.tolist()]

        columns = [
            np.diff(self.number, prepend=0),
            np.diff(self.time_s.view(np.int64), prepend=0),
            coded(self.label),
            self.confidence.view(np.int64),
            coded(self.status),
            self.value.view(np.int64),
            coded(self.outputs),
        ]
        # Most bytes of a word hardly change from row to row, so each gets a run of its own.
        by_byte = np.array(columns, WORD).reshape(-1, 1).view(np.uint8).T
        return zlib.compress(msgspec.msgpack.encode([list(codes), by_byte.tobytes()]))

    @classmethod
    def unpacked(cls, data: bytes) -> "DecisionTable":
        """Undo `packed`. Raises WearerError if the bytes are damaged."""
        try:
            texts, by_byte = msgspec.msgpack.decode(zlib.decompress(data))
        except (zlib.error, TypeError) as error:
            raise WearerError(f"some stored decisions are damaged ({error})") from error
        by_word = np.frombuffer(by_byte, np.uint8).reshape(WORD.itemsize, -1).T.copy()
        words = by_word.view(WORD).astype(np.int64).reshape(len(cls._fields), -1)
        number, time_s, label, confidence, status, value, outputs = words
        text_of = np.array(texts, object)
        return cls(
            np.cumsum(number),
            np.cumsum(time_s).view(np.float64),
            text_of[label],
            confidence.view(np.float64),
            text_of[status],
            value.view(np.float64),
            text_of[outputs],
        )


def stored_after(
    db: sqlite3.Connection,
    wearer_id: int,
    number: int,
    span_s: tuple[float, float] = (-math.inf, math.inf),
) -> DecisionTable | None:
    """Return the next one or more decisions after a number; or None at the end.

    Most of those that lie outside `span_s` are passed over.
    """
    arguments = [wearer_id, number, *span_s]
    pack = db.execute(
        "SELECT data FROM packs WHERE wearer = ? AND number > ? AND last_s >= ? AND first_s < ? "
        "ORDER BY number LIMIT 1",
        arguments,
    ).fetchone()
    if pack:
        table = DecisionTable.unpacked(pack[0])
        return table.only(table.number > number)
    rows = db.execute(
        f"SELECT number, {DECISION_COLUMNS} FROM decisions "
        "WHERE wearer = ? AND number > ? AND time_s >= ? AND time_s < ? ORDER BY number LIMIT ?",
        [*arguments, PACK_DECISIONS],
    ).fetchall()
    return DecisionTable.of(rows) if rows else None


def pack_oldest(db: sqlite3.Connection) -> bool:
    """Make one pack of some wearer's oldest rows, and return whether there were any to pack.

    A pack expires whole, so it ends at the next mark, and rows after the last mark stay as they are.
    """
    due = db.execute(
        "SELECT id, (SELECT min(number) FROM marks WHERE wearer = id AND number >= "
        "(SELECT min(number) FROM decisions WHERE wearer = id)) AS mark "
        "FROM wearers WHERE mark IS NOT NULL LIMIT 1"
    ).fetchone()
    if due is None:
        return False
    wearer_id, mark = due
    rows = db.execute(
        f"SELECT number, {DECISION_COLUMNS} FROM decisions "
        "WHERE wearer = ? AND number <= ? ORDER BY number LIMIT ?",
        [wearer_id, mark, PACK_DECISIONS],
    ).fetchall()
    table, last_number = DecisionTable.of(rows), rows[-1][0]
    db.execute("DELETE FROM decisions WHERE wearer = ? AND number <= ?", [wearer_id, last_number])
    db.execute(
        "INSERT INTO packs VALUES (?, ?, ?, ?, ?)",
        [wearer_id, last_number, table.time_s.min(), table.time_s.max(), table.packed()],
    )
    return True
