"""Delete a wearer's data for good, even when the disk is full."""

import functools
import logging
import shutil
import sqlite3
from collections.abc import Iterator

from wearlet_edge.errors import DiskFullError
from wearlet_edge.wearers.database import Database
from wearlet_edge.wearers.store import WearerStore

# So many rows of each table change about 100 kB of the file, which the reserve has room for.
ROWS_PER_STEP = {"packs": 10, "decisions": 2000, "events": 500, "signals": 200, "bouts": 200}
ALL_NUMBERS = 2**62

log = logging.getLogger("wearlet")


def _execute(statement: str, arguments: list[int], db: sqlite3.Connection) -> int:
    return db.execute(statement, arguments).rowcount


def _steps(database: Database, statement: str, arguments: list[int]) -> Iterator[None]:
    while database.delete_even_if_full(functools.partial(_execute, statement, arguments)):
        yield


def deleting_history(database: Database, wearer_id: int, last_number: int) -> Iterator[None]:
    """Delete a wearer's rows up to a number. Each step of the iterator is one short transaction."""
    for table, count in ROWS_PER_STEP.items():
        oldest = f"SELECT number FROM {table} WHERE wearer = ? AND number <= ? ORDER BY number"
        statement = f"DELETE FROM {table} WHERE wearer = ? AND number IN ({oldest} LIMIT ?)"
        yield from _steps(database, statement, [wearer_id, wearer_id, last_number, count])


def _deleting_takes(database: Database, wearer_id: int) -> Iterator[None]:
    first = (
        "SELECT takes.id FROM takes JOIN changes ON change = changes.id WHERE wearer = ? LIMIT 1"
    )
    return _steps(database, f"DELETE FROM takes WHERE id IN ({first})", [wearer_id])


def forget(store: WearerStore, wearer: str) -> None:
    """Delete a wearer, and leave none of their bytes in the database's files.

    Raises WearerError if the wearer is unknown or the database cannot be used.
    """
    database, wearer_id = store.database, store.id_of(wearer)

    def delete_wearer(db: sqlite3.Connection) -> None:
        db.execute("DELETE FROM wearers WHERE id = ?", [wearer_id])
        db.execute("INSERT OR IGNORE INTO forgotten VALUES (?)", [store.name_hash(wearer)])
        db.execute("UPDATE gateway SET needs_rewriting = 1")

    try:
        with database.transaction(write=True) as db:
            delete_wearer(db)
    except DiskFullError:
        for _ in deleting_history(database, wearer_id, ALL_NUMBERS):
            pass
        for _ in _deleting_takes(database, wearer_id):
            pass
        database.delete_even_if_full(delete_wearer)
    if not rewrite_if_needed(database):
        log.warning(
            "The wearer is deleted, but the disk is too full to rewrite the database, so fragments "
            "of a few rows may linger in it. `wearlet serve` rewrites it once there is room"
        )


def rewrite_if_needed(database: Database) -> bool:
    """Rewrite the file after a wearer was forgotten. Return False if there is no room to yet.

    Deleted pages are zeroed, but copies of rows can linger in pages that were split or merged.
    """
    with database.transaction() as db:
        is_needed, used_bytes = db.execute(
            "SELECT needs_rewriting, (page_count - freelist_count) * page_size "
            "FROM gateway, pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
    if not is_needed:
        return True
    if shutil.disk_usage(database.path).free < used_bytes:
        return False
    try:
        with database.connection(create=False) as db:
            db.execute("VACUUM")
            db.execute("UPDATE gateway SET needs_rewriting = 0")
    except DiskFullError:
        return False
    return True
