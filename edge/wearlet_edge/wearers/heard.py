"""What `serve` has heard of a wearer: bounded sums of embeddings, and no raw signal."""

import logging
from typing import NamedTuple

from wearlet_calibrate.arrays import pack, unpack
from wearlet_calibrate.errors import DamagedError
from wearlet_calibrate.learning import Heard
from wearlet_edge.digests import digest
from wearlet_edge.wearers.store import WearerStore

log = logging.getLogger("wearlet")


class HeardStore(NamedTuple):
    """One wearer's sums for one task. They mean nothing to another encoder, which ignores them."""

    store: WearerStore
    wearer: str
    task: str
    encoder_id: str

    @classmethod
    def all_of(cls, store: WearerStore, wearer: str) -> list["HeardStore"]:
        """Return one for each task of which something has been heard."""
        with store.database.transaction() as db:
            query = "SELECT task, encoder_id FROM heard WHERE wearer = ? ORDER BY task"
            return [cls(store, wearer, *row) for row in db.execute(query, [store.id_of(wearer)])]

    def _row(self) -> tuple[str, bytes] | None:
        with self.store.database.transaction() as db:
            row: tuple[str, bytes] | None = db.execute(
                "SELECT digest, data FROM heard WHERE wearer = ? AND task = ? AND encoder_id = ?",
                [self.store.id_of(self.wearer), self.task, self.encoder_id],
            ).fetchone()
        return row

    def key(self) -> str:
        """Return a text that changes with the sums; empty if there are none."""
        row = self._row()
        return row[0] if row else ""

    def read(self) -> Heard | None:
        """Return the sums, if there are any and they are whole."""
        row = self._row()
        try:
            return unpack(row[1], Heard) if row else None
        except DamagedError:
            log.warning("%s: what was learnt on is damaged, so learning starts again", self.wearer)
            return None

    def write(self, heard: Heard) -> None:
        """Store these sums in place of the task's last."""
        key = digest(heard.means.tobytes() + heard.weights.tobytes())
        with self.store.database.transaction(write=True) as db:
            row = [self.store.id_of(self.wearer), self.task, self.encoder_id, key, pack(heard)]
            db.execute("INSERT OR REPLACE INTO heard VALUES (?, ?, ?, ?, ?)", row)

    def clear(self) -> None:
        """Delete the task's sums, and the head that was fitted on them."""
        with self.store.database.transaction(write=True) as db:
            self.store.drop_derived(db, self.store.id_of(self.wearer), self.task)
