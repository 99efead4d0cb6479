"""Publish decisions at least once. The journal is the outbox, so an outage loses nothing."""

import asyncio
import contextlib
import functools
import json
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Sequence

from wearlet_edge.digests import digest
from wearlet_edge.errors import WearletError
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.decisions import Decision
from wearlet_edge.service.broker import BrokerConnection, tls_context
from wearlet_edge.service.config import MqttConfig
from wearlet_edge.service.session import WearerSession
from wearlet_edge.service.topics import RETAINED_KINDS, Topics
from wearlet_edge.signal.samples import Block
from wearlet_edge.wearers.store import WearerStore

IDLE_S = 5.0
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 0.5, 15.0
MESSAGES_IN_FLIGHT = 100
# A decision that has waited longer than this is history, and no longer what the wearer is doing.
LIVE_S = 2.0
MAX_LIVE_BATCHES = 256
# During an outage so many bouts wait in memory. The wearer's history has them all.
MAX_WAITING_BOUTS = 20_000

log = logging.getLogger("wearlet")


def _process_id(sessions: Sequence[WearerSession]) -> str:
    """Tell apart the gateways that have one database: cloned cards, and processes side by side."""
    first_wearer = min((session.journal.wearer_id for session in sessions), default=0)
    return digest(f"{uuid.getnode()} {first_wearer}".encode())[:4]


class Publisher:
    """Runs on a thread of its own. `forgotten` are the wearers in the plan who are not served.

    Raises RecipeError if the `ca_file` cannot be used.
    """

    def __init__(
        self,
        config: MqttConfig,
        store: WearerStore,
        sessions: Sequence[WearerSession],
        forgotten: Sequence[str],
    ) -> None:
        self._config, self._store, self._sessions = config, store, list(sessions)
        self._forgotten = forgotten
        self._database_id = store.gateway_id()
        self._topics = Topics(config.topic, f"{self._database_id}-{_process_id(sessions)}")
        self._tls = tls_context(config)
        self._wake, self._closing = threading.Event(), threading.Event()
        self._loop = asyncio.get_running_loop()
        # When the retained messages are next compared with how things stand.
        self._retain_at_s = 0.0
        # When each batch was decided, and for whom.
        self._live: deque[tuple[float, WearerSession, Sequence[Decision]]]
        self._live = deque(maxlen=MAX_LIVE_BATCHES)
        self._bouts: deque[tuple[float, WearerSession, Bout]] = deque(maxlen=MAX_WAITING_BOUTS)
        for session in sessions:
            session.add_listener(functools.partial(self._on_news, session))
            session.bouts.listeners.append(functools.partial(self._on_bout, session))
        self._thread = threading.Thread(target=self._run, name="wearlet-mqtt", daemon=True)
        self._thread.start()

    def _on_news(
        self, session: WearerSession, blocks: Sequence[Block], decisions: Sequence[Decision]
    ) -> None:
        if decisions:
            self._live.append((time.monotonic(), session, decisions))
        if not blocks:
            self._retain_at_s = 0.0
        if decisions or not blocks:
            self._wake_soon()

    def _wake_soon(self) -> None:
        """Wake the thread once for all the wearers who are decided in this turn of the event loop."""
        self._loop.call_soon(self._wake.set)

    def _on_bout(self, session: WearerSession, bout: Bout) -> None:
        self._bouts.append((time.monotonic(), session, bout))
        self._wake_soon()

    def close(self, timeout_s: float) -> None:
        """Publish what is waiting, if the broker is there, and say goodbye."""
        self._closing.set()
        self._wake.set()
        self._thread.join(timeout_s)

    def _run(self) -> None:
        back_off_s, problem, host = 0.0, "", self._config.host
        while not self._closing.wait(back_off_s):
            # A connection has one last will, and two topics need one.
            own, shared = BrokerConnection(), BrokerConnection()
            try:
                with contextlib.closing(own), contextlib.closing(shared):
                    own.open(self._config, self._tls, self._topics.this_gateway)
                    shared.open(self._config, self._tls, self._topics.any_gateway)
                    log.info("MQTT: connected to %s", host)
                    self._clear_forgotten(own)
                    back_off_s, problem = 0.0, ""
                    self._publish_until_closed(own, shared)
            except (OSError, ValueError, RuntimeError, WearletError) as error:
                if str(error) != problem:
                    log.warning("MQTT: %s. Decisions are held back until %s answers", error, host)
                problem = str(error)
            back_off_s = min(max(2 * back_off_s, FIRST_BACK_OFF_S), LONGEST_BACK_OFF_S)

    def _clear_forgotten(self, broker: BrokerConnection) -> None:
        """The database no longer has their names, so the broker is asked which it retains."""
        # A wearer who was forgotten during an outage must not have their held-back decisions sent.
        stored_wearers = self._store.revisions()
        for session in self._sessions:
            session.forgotten |= session.journal.wearer_id not in stored_wearers
        if not self._store.has_forgotten_anyone():
            return
        topics = self._topics
        retained = broker.retained([topics.of_anyone(kind) for kind in RETAINED_KINDS])
        for name in {*self._forgotten, *map(topics.wearer_in, retained)}:
            gateway_id = retained.get(topics.of(name, "gateway"), b"").decode(errors="replace")
            has_moved = gateway_id and not gateway_id.startswith(self._database_id)
            if self._store.was_forgotten(name) and not has_moved:
                cleared = topics.cleared(name, discovery=self._config.discovery)
                broker.deliver(cleared.items(), retain=True)

    def _publish_until_closed(self, own: BrokerConnection, shared: BrokerConnection) -> None:
        any_gateway = self._topics.any_gateway
        shared.deliver([(any_gateway, "online")], retain=True)
        shared.subscribe(any_gateway)
        retained: dict[str, str] = {}
        while True:
            is_closing = self._closing.is_set()
            self._wake.clear()
            if is_closing or not retained or time.monotonic() >= self._retain_at_s:
                self._retain_at_s = time.monotonic() + IDLE_S
                wanted = self._retained_messages(is_closing)
                changed = [pair for pair in wanted.items() if pair not in retained.items()]
                own.deliver(changed, retain=True)
                retained = wanted
            self._publish_live(own)
            self._publish_bouts(own)
            published = self._publish_decisions(own)
            if is_closing and not published:
                break
            shared.exchange()
            if shared.received.pop(any_gateway, None) == b"offline":  # another one has stopped
                shared.deliver([(any_gateway, "online")], retain=True)
            if published < MESSAGES_IN_FLIGHT and not is_closing and not self._wake.wait(IDLE_S):
                own.exchange()
        shared.deliver([(any_gateway, "offline")], retain=True)
        own.say_goodbye()
        shared.say_goodbye()

    def _publish_live(self, broker: BrokerConnection) -> None:
        while self._live:
            decided_at_s, session, decisions = self._live.popleft()
            if time.monotonic() - decided_at_s < LIVE_S and not session.forgotten:
                topic = self._topics.of(session.name, "live")
                for decision in decisions:
                    broker.send_now_or_never(topic, json.dumps(decision.as_dict()))

    def _publish_bouts(self, broker: BrokerConnection) -> None:
        while self._bouts:
            ended_at_s, session, bout = self._bouts[0]
            if not session.forgotten:
                if time.monotonic() - ended_at_s < LIVE_S:
                    event = json.dumps({"event_type": bout.label} | bout.as_dict())
                    broker.send_now_or_never(self._topics.of(session.name, "event"), event)
                topic = self._topics.of(session.name, "bout")
                broker.deliver([(topic, json.dumps(bout.as_dict()))])
            self._bouts.popleft()

    def _publish_decisions(self, broker: BrokerConnection) -> int:
        """Deliver each wearer's oldest unpublished decisions, and return how many there were."""
        messages, last_numbers = [], {}
        for session in self._sessions:
            if not session.forgotten and session.journal.has_unpublished:
                topic = self._topics.of(session.name, "decision")
                for number, decision in session.journal.unpublished(MESSAGES_IN_FLIGHT):
                    messages.append((topic, json.dumps(decision.as_dict())))
                    last_numbers[session] = number
        broker.deliver(messages)
        for session, number in last_numbers.items():
            session.journal.published = number
        return len(messages)

    def _retained_messages(self, is_closing: bool) -> dict[str, str]:
        """Return the gateway's and the wearers' status, and the discovery entries, by topic."""
        topics, discovery = self._topics, self._config.discovery
        messages = {topics.this_gateway: "offline" if is_closing else "online"}
        for session in self._sessions:
            name, status = session.name, session.status()
            if session.forgotten:
                messages |= topics.cleared(name, discovery=discovery)
                continue
            is_online = status.is_streaming and not is_closing
            messages[topics.of(name, "gateway")] = topics.gateway_id
            messages[topics.of(name, "availability")] = "online" if is_online else "offline"
            messages[topics.of(name, "problem")] = status.problem
            if discovery:
                recipe, classes = session.model.runtime.recipe, session.model.heads[0].head.classes
                messages |= topics.discovery_entries(name, recipe, classes)
        return messages
