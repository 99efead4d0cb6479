"""Put sessions, storage and publishing together, and keep them running."""

import asyncio
import contextlib
import logging
import os
import shlex
import socket
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wearlet_edge.digests import digest
from wearlet_edge.errors import WearerError
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.sensors.bluetooth import Adapter
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.service.config import GatewayConfig, MqttConfig
from wearlet_edge.service.models import ModelCache, PersonalModel
from wearlet_edge.service.session import Served, WearerSession
from wearlet_edge.service.storage import StorageWorker
from wearlet_edge.sources import Source
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import WearerStore

CLOSE_TIMEOUT_S = 5.0
DAY_S = 86_400

log = logging.getLogger("wearlet")


@dataclass(frozen=True)
class Plan:
    """What to serve, and how.

    Attributes:
        wearers: Who is served, each with a model and a source.
        retention_days: For how many days a wearer's history is kept.
        keep_signal: Whether the raw signal is stored too.
        port: The page's port. Without one, it takes its usual port or else any that is free.
        lan: Whether the page is open to the home network, over TLS.
        mqtt: The broker to publish to, if any.
        new_links: Whether all wearers' tokens are replaced, so that old links stop working.
        learn_on: Whether heads learn from the served signal, where that helped in training.
        lsl: Whether decisions are also published to the Lab Streaming Layer, for anyone to read.
    """

    wearers: Sequence[Served]
    retention_days: float = 30.0
    keep_signal: bool = False
    port: int | None = None
    lan: bool = False
    mqtt: MqttConfig | None = None
    new_links: bool = False
    learn_on: bool = True
    lsl: bool = False

    @classmethod
    def of(cls, config: GatewayConfig) -> "Plan":
        """Return the plan that a gateway.toml describes."""
        wearers = []
        for wearer in config.wearers:
            names = [""] if isinstance(wearer.source, str) else list(wearer.source)
            sensors = {
                name: wearer.sensors.get(name) or wearer.sensor or SensorConfig() for name in names
            }
            source = Source(wearer.source, ReadOptions(wearer.columns), sensors, wearer.speed)
            wearers.append(Served(wearer.name, Path(wearer.model), source, wearer.engine))
        return cls(
            wearers,
            config.retention_days,
            config.keep_signal,
            config.port,
            config.lan,
            config.mqtt,
            learn_on=config.learn_on,
            lsl=config.lsl,
        )


@dataclass(frozen=True)
class Gateway:
    """A gateway that is running."""

    store: WearerStore
    sessions: list[WearerSession]
    storage: StorageWorker


def notify_systemd(message: str) -> None:
    """Tell the service manager, if there is one."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
            contextlib.suppress(OSError),
        ):
            manager.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)


@contextlib.contextmanager
def _sole_server(store: WearerStore, wearer: str) -> Iterator[None]:
    """Two processes would number one wearer's rows alike."""
    if sys.platform != "linux":
        yield
        return
    name = digest(f"{store.database.path.resolve()} {wearer}".encode(errors="replace"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as claim:
        try:
            claim.bind(f"\0wearlet wearer {name}")
        except OSError:
            raise WearerError(f"'{wearer}' is being served by another process") from None
        yield


async def _feed_watchdog() -> None:
    """It runs on the loop that decides, so it falls silent exactly when that is stuck."""
    if microseconds := os.environ.get("WATCHDOG_USEC"):
        while True:
            notify_systemd("WATCHDOG=1")
            await asyncio.sleep(int(microseconds) / 3e6)


@contextlib.asynccontextmanager
async def running(plan: Plan, store: WearerStore) -> AsyncIterator[Gateway]:
    """Serve for the duration. On the way out, streams stop first and the last batch is written."""
    models, adapter = ModelCache(store.database.path.parent), Adapter()
    async with contextlib.AsyncExitStack() as stack:
        sessions, forgotten = [], []
        # If one of them cannot be served, none is created.
        with store.database.transaction(write=True):
            for served in plan.wearers:
                if store.was_forgotten(served.name):
                    log.warning(
                        "%s was forgotten, and is not served. To start afresh, run "
                        "`wearlet wearer enrol %s`, and start again",
                        served.name,
                        shlex.quote(served.name),
                    )
                    forgotten.append(served.name)
                    continue
                runtime = models.get(served.model, served.engine)
                stack.enter_context(_sole_server(store, served.name))
                wearer_id = store.id_of(served.name, create=True)
                journal = Journal(store.database, wearer_id, publishing=plan.mqtt is not None)
                model = PersonalModel.read(Personaliser(runtime, store, served.name))
                session = WearerSession(
                    served,
                    model,
                    journal,
                    adapter,
                    keep_signal=plan.keep_signal,
                    learn_on=plan.learn_on,
                )
                sessions.append(session)
        storage = StorageWorker(store, models, sessions, plan.retention_days * DAY_S)
        stack.push_async_callback(asyncio.to_thread, storage.close, CLOSE_TIMEOUT_S)
        if plan.mqtt:
            from wearlet_edge.service.mqtt import Publisher

            publisher = Publisher(plan.mqtt, store, sessions, forgotten)
            stack.push_async_callback(asyncio.to_thread, publisher.close, CLOSE_TIMEOUT_S)
        if plan.lsl:
            from wearlet_edge.service.lsl_outlet import DecisionOutlet

            for session in sessions:
                stack.callback(DecisionOutlet(session).close)
        tasks = [asyncio.create_task(session.run()) for session in sessions]
        tasks.append(asyncio.create_task(_feed_watchdog()))
        try:
            yield Gateway(store, sessions, storage)
        finally:
            notify_systemd("STOPPING=1")
            storage.catch_up()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
