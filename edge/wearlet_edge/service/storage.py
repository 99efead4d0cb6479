"""A gateway's routine disk work, on one thread, so that a slow or full disk never stops inference."""

import asyncio
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Sequence

from wearlet_edge.errors import WearletError
from wearlet_edge.service.models import ModelCache, PersonalModel
from wearlet_edge.service.session import UPDATE_REFUSED, WearerSession
from wearlet_edge.wearers.erasing import rewrite_if_needed
from wearlet_edge.wearers.journal import Journal, Progress
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.reserve import keep_reserve
from wearlet_edge.wearers.retention import Retention
from wearlet_edge.wearers.store import WearerStore

# A crash loses at most this much, and an SD card sees one commit in this time.
BATCH_S = 4.0
EXPIRE_EVERY_S = 600.0

log = logging.getLogger("wearlet")


class StorageWorker:
    """Writes the journals, packs and expires rows, learns on, and looks for new heads and models.

    It also sets the pace of the wearers to whom no one listens. They are decided together, just
    before each commit. `problem` says why nothing is being stored, and is empty while storing works.
    """

    def __init__(
        self,
        store: WearerStore,
        models: ModelCache,
        sessions: Sequence[WearerSession],
        retention_s: float,
    ) -> None:
        self.problem = ""
        self._store, self._models, self._sessions = store, models, list(sessions)
        served = [session.journal.wearer_id for session in sessions]
        self._retention = Retention(store.database, retention_s, served)
        self._expire_every_s = min(EXPIRE_EVERY_S, retention_s / 10)
        keep_reserve(store.database.reserve_path)
        self._loop = asyncio.get_running_loop()
        self._wake = threading.Event()
        self._is_closing = False
        self._expire_at_s = 0.0
        self._has_rows_to_pack = False
        self._revisions: dict[int, object] = {}
        # For each session, the wearer's revision and the model that its heads were read for.
        self._read_for: dict[WearerSession, object] = {}
        for session in sessions:
            session.journal.on_filling_up = self._hurry
        self._thread = threading.Thread(target=self._run, name="wearlet-storage", daemon=True)
        self._thread.start()
        self._plan_next_round()

    def _plan_next_round(self) -> None:
        # On a multiple of the period, where the links' own wake-ups fall too.
        # A timer may fire a moment early, which must not plan the same round again.
        rounds = math.floor(self._loop.time() / BATCH_S + 0.01)
        self._loop.call_at((rounds + 1) * BATCH_S, self._begin_round)

    def _begin_round(self) -> None:
        if not self._is_closing:
            self._plan_next_round()
            self.catch_up()
            self._wake.set()

    def catch_up(self) -> None:
        """On the event loop, decide the signal that has been waiting."""
        for session in self._sessions.copy():
            session.catch_up()

    def _hurry(self) -> None:
        if not self.problem:
            self._wake.set()

    def close(self, timeout_s: float) -> None:
        """Write what is left, and wait up to `timeout_s` for that."""
        self._is_closing = True
        self._wake.set()
        self._thread.join(timeout_s)

    def _run(self) -> None:
        # Opening the database costs about as much as a commit does.
        with self._store.database.kept_open():
            self._do_rounds()

    def _do_rounds(self) -> None:
        while True:
            self._wake.wait()
            self._wake.clear()
            is_last_round = self._is_closing
            self._try_to_write(is_last_round)
            if is_last_round:
                return
            for session in self._sessions:
                if not session.forgotten:
                    self._learn(session)
                    self._refresh(session)

    def _try_to_write(self, is_last_round: bool) -> None:
        try:
            self._write(is_last_round)
        except (WearletError, OSError) as error:
            if str(error) != self.problem:
                log.error("Decisions go on, but are not being stored: %s", error)
            self.problem = str(error)
        else:
            if self.problem:
                log.warning("Storing works again")
            self.problem = ""

    def _write(self, is_last_round: bool) -> None:
        is_time_to_expire = time.monotonic() >= self._expire_at_s
        # Expiring comes first, since on a full disk it makes the room for new rows.
        if is_time_to_expire and self._retention.expire():
            self._expire_at_s = time.monotonic() + self._expire_every_s
        try:
            for journal, progress in self._store.database.write_even_if_full(self._write_journals):
                journal.written(progress)
        finally:
            if is_time_to_expire or is_last_round:
                self._retention.mark()
        if is_time_to_expire:
            self._has_rows_to_pack = True
            rewrite_if_needed(self._store.database)
        if self._has_rows_to_pack and not is_last_round:
            self._has_rows_to_pack = not self._retention.pack()

    def _write_journals(self, db: sqlite3.Connection) -> list[tuple[Journal, Progress]]:
        self._revisions = self._store.revisions()
        self._drop_forgotten_wearers()
        journals = [session.journal for session in self._sessions]
        return [(journal, journal.write()) for journal in journals if journal.has_news]

    def _drop_forgotten_wearers(self) -> None:
        for session in self._sessions.copy():
            if session.journal.wearer_id not in self._revisions:
                log.info("A wearer was forgotten, and is no longer served")
                self._sessions.remove(session)
                self._loop.call_soon_threadsafe(session.forget)

    def _learn(self, session: WearerSession) -> None:
        """What is learnt here is taken up in the next round, as any other change to the head is."""
        if self.problem:
            return
        try:
            session.learner.learn_if_due()
        except Exception as error:  # the journals must go on being written
            self._loop.call_soon_threadsafe(session.note, "learning", "failed", str(error))

    def _refresh(self, session: WearerSession) -> None:
        revision = self._revisions.get(session.journal.wearer_id)
        if revision is None:
            return
        try:
            runtime = self._models.get(session.served.model, session.served.engine)
            if runtime is session.refused_runtime:
                runtime = session.model.runtime
            if self._read_for.get(session) != (revision, runtime):
                personaliser = Personaliser(runtime, self._store, session.name)
                model = PersonalModel.read(personaliser, session.model)
                self._read_for[session] = revision, runtime
                self._loop.call_soon_threadsafe(session.adopt, model)
        except Exception as error:  # whatever is wrong with the new, the old goes on
            arguments = "update", UPDATE_REFUSED, str(error), logging.WARNING
            self._loop.call_soon_threadsafe(session.note, *arguments)
