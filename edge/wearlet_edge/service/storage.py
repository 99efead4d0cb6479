"""A gateway's routine disk work, on one thread, so that a slow or full disk never stops inference."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence

from wearlet_edge.errors import WearletError
from wearlet_edge.service.models import ModelCache, PersonalModel
from wearlet_edge.service.session import WearerSession
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import WearerStore

# A crash loses at most this much, and an SD card sees one commit in this time.
BATCH_S = 4.0
EXPIRE_EVERY_S = 600.0

log = logging.getLogger("wearlet")


class StorageWorker:
    """Writes the journals, expires old rows, learns on, and looks for new calibrations and bundles.

    `problem` says why nothing is being stored, and is empty while storing works.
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
        self._retention_s = retention_s
        self._loop = asyncio.get_running_loop()
        self._wake = threading.Event()
        self._is_closing = False
        self._expire_at_s = 0.0
        self._revisions: dict[int, object] = {}
        # For each session, the wearer's revision and the model that its heads were read for.
        self._read_for: dict[WearerSession, object] = {}
        for session in sessions:
            self._watch_for_a_full_journal(session)
        self._thread = threading.Thread(target=self._run, name="wearlet-storage", daemon=True)
        self._thread.start()

    def _watch_for_a_full_journal(self, session: WearerSession) -> None:
        def hurry_if_full(*news: object) -> None:
            if session.journal.is_filling_up and not self.problem:
                self._wake.set()

        session.listeners.append(hurry_if_full)

    def close(self, timeout_s: float) -> None:
        """Write what is left, and wait up to `timeout_s` for that."""
        self._is_closing = True
        self._wake.set()
        self._thread.join(timeout_s)

    def _run(self) -> None:
        while True:
            self._wake.wait(BATCH_S)
            self._wake.clear()
            is_last_round = self._is_closing
            self._try_to_write()
            if is_last_round:
                return
            for session in self._sessions:
                if not session.forgotten:
                    self._learn(session)
                    self._refresh(session)

    def _try_to_write(self) -> None:
        try:
            self._write()
        except (WearletError, OSError) as error:
            if str(error) != self.problem:
                log.error("Decisions go on, but are not being stored: %s", error)
            self.problem = str(error)
        else:
            if self.problem:
                log.warning("Storing works again")
            self.problem = ""

    def _write(self) -> None:
        is_time_to_expire = time.monotonic() >= self._expire_at_s
        written = []
        with self._store.database.transaction(write=True):
            self._revisions = self._store.revisions()
            self._drop_forgotten_wearers()
            for session in self._sessions:
                if is_time_to_expire:
                    session.journal.expire(self._retention_s)
                if session.journal.has_news or is_time_to_expire:
                    written.append((session.journal, session.journal.write()))
        for journal, progress in written:
            journal.written(progress)
        if is_time_to_expire:
            self._expire_at_s = time.monotonic() + min(EXPIRE_EVERY_S, self._retention_s / 10)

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
            if self._read_for.get(session) != (revision, runtime):
                model = PersonalModel.read(Personaliser(runtime, self._store, session.name))
                self._read_for[session] = revision, runtime
                self._loop.call_soon_threadsafe(session.adopt, model)
        except Exception as error:  # whatever is wrong with the new, the old goes on
            state = "refused; the old model goes on"
            self._loop.call_soon_threadsafe(session.note, "update", state, str(error))
