"""What one wearer's page can see and do. It listens to their session only while it must."""

import asyncio
import contextlib
import json
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from wearlet_edge.errors import RecordingError, WearletError
from wearlet_edge.model.decisions import Decision
from wearlet_edge.sensors.status import SourceStatus
from wearlet_edge.service.models import PersonalModel
from wearlet_edge.service.session import WearerSession
from wearlet_edge.signal.labels import Segment, clean_label
from wearlet_edge.signal.samples import Block
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.guided import PendingTakes, TakeRecorder, take_seconds
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import PENDING

# A viewer that falls this far behind misses the oldest events; nothing ever waits for it.
MAX_WAITING_EVENTS = 256
# The page draws at most this many samples a second, of this many channels.
TRACE_RATE_HZ = 260
TRACE_CHANNELS = 16
# A decision is stale after this many hops and a margin, which is doubled where they come unevenly.
STALE_HOPS = 2
STALE_MARGIN_S = 2.0

T = TypeVar("T")


def event(kind: str, data: object) -> bytes:
    """Return one server-sent event."""
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n".encode()


class Viewer:
    """One open event stream."""

    def __init__(self) -> None:
        self.events: deque[bytes] = deque(maxlen=MAX_WAITING_EVENTS)
        self.wake = asyncio.Event()


class PageSession:
    """Runs on the event loop. Whatever reads the disk or computes goes to a thread, one at a time."""

    def __init__(self, wearer: WearerSession) -> None:
        self.wearer = wearer
        self.viewers: list[Viewer] = []
        self._turn = asyncio.Lock()
        self._recorder: TakeRecorder | None = None
        self._keeping: asyncio.Task[None] | None = None
        self._take_problem = ""
        self._changes = 0

    def _listen_if_needed(self) -> None:
        # A new list, since the session may be going through the old one.
        listeners = [listener for listener in self.wearer.listeners if listener != self._on_news]
        if self.viewers or self._recorder:
            listeners.append(self._on_news)
        self.wearer.listeners = listeners

    @contextlib.contextmanager
    def viewer(self) -> Iterator[Viewer]:
        """Add a viewer for the duration."""
        viewer = Viewer()
        self.viewers.append(viewer)
        self._listen_if_needed()
        try:
            yield viewer
        finally:
            self.viewers.remove(viewer)
            self._listen_if_needed()

    def _on_news(self, blocks: Sequence[Block], decisions: Sequence[Decision]) -> None:
        if self._recorder and (take := self._recorder.push(blocks)):
            self._recorder = None
            self._keeping = asyncio.create_task(self._keep(take))
            self._listen_if_needed()
        if self.viewers:
            events = [event("signal", self._trace(block)) for block in blocks]
            events += [event("decision", own.as_dict()) for own in decisions[-MAX_WAITING_EVENTS:]]
            self._broadcast(events)

    def _trace(self, block: Block) -> dict[str, object]:
        step = int(self.wearer.model.runtime.recipe.rate_hz // TRACE_RATE_HZ) + 1
        first_shown = -block.first % step
        values = block.values[first_shown::step, :TRACE_CHANNELS]
        return {
            "fresh": block.fresh,
            "step": step,
            "values": values.astype(float).round(5).tolist(),
        }

    def _broadcast(self, events: Sequence[bytes] = ()) -> None:
        """Pass events to all viewers, and then the state."""
        if not self.viewers:
            return
        state = event("state", self.state())
        for viewer in self.viewers:
            viewer.events.extend([*events, state])
            viewer.wake.set()

    def _has_current_decision(self, status: SourceStatus) -> bool:
        runtime = self.wearer.model.runtime
        margin_s = STALE_MARGIN_S if runtime.windower.is_periodic else 2 * STALE_MARGIN_S
        stale_after_s = STALE_HOPS * runtime.recipe.hop_s + margin_s + status.packet_interval_s
        age_s = time.monotonic() - self.wearer.latest_at_s
        return self.wearer.latest is not None and status.is_streaming and age_s < stale_after_s

    def state(self) -> dict[str, Any]:
        """Return how things stand now. Its `revision` changes whenever `describe` would."""
        wearer, status = self.wearer, self.wearer.status()
        take = None
        if self._recorder:
            phase, left_s = self._recorder.progress
            take = {"label": self._recorder.label, "phase": phase, "left_s": left_s}
        return {
            "decision": wearer.latest.as_dict() if wearer.latest else None,
            "current": self._has_current_decision(status),
            "links": [
                {
                    "name": link.name,
                    "state": link.state,
                    "detail": link.detail,
                    **asdict(link.counts),
                }
                for link in status.links
            ],
            "problem": status.fault,
            "faulty_channels": wearer.faulty_channels,
            "drifted": wearer.pipeline.has_drifted,
            "take": take,
            "revision": f"{wearer.model.runtime.key[:8]}-{wearer.model.state[:8]}-{self._changes}",
            "forgotten": wearer.forgotten,
        }

    async def work(self, job: Callable[[Personaliser], T]) -> T:
        """Run a job on the wearer's data. Raises WearletError if they were forgotten."""
        async with self._turn:
            if self.wearer.forgotten:
                raise WearletError("this wearer was forgotten")
            personaliser = self.wearer.model.personaliser

            def checked() -> T:
                # Forgotten from the command line a moment ago, the name might be someone else's now.
                if personaliser.store.id_of(personaliser.wearer) != self.wearer.journal.wearer_id:
                    raise WearletError("this wearer was forgotten")
                return job(personaliser)

            return await asyncio.to_thread(checked)

    async def change(self, job: Callable[[Personaliser], T]) -> T:
        """Run a job that may change the head or the takes, and apply that at once."""

        def change_and_read(personaliser: Personaliser) -> tuple[T, PersonalModel]:
            return job(personaliser), PersonalModel.read(personaliser)

        result, model = await self.work(change_and_read)
        if model.runtime is self.wearer.model.runtime:
            self.wearer.adopt(model)
        self._changes += 1
        self._broadcast()
        return result

    async def describe(self) -> dict[str, Any]:
        """Return what changes rarely: the model, the classes and the calibration."""
        model = self.wearer.model
        recipe = model.runtime.recipe
        changes = await self.work(lambda own: own.store.changes(own.wearer, recipe.name))
        return {
            "wearer": self.wearer.name,
            "model": recipe.name,
            "channels": recipe.channels,
            "rate_hz": recipe.rate_hz,
            "window_s": recipe.window_s,
            "classes": model.heads[0].head.classes,
            "can_calibrate": model.runtime.windower.is_periodic,
            "take_s": take_seconds(recipe.window_s),
            "waiting_takes": [change.summary for change in changes if change.kind == PENDING],
            "take_problem": self._take_problem,
            "changes": [change._asdict() for change in changes if change.kind != PENDING],
        }

    def start_take(self, label: str, seconds: float | None) -> None:
        """Count down, then record a take. Raises RecordingError without a class or a signal."""
        recipe, status = self.wearer.model.runtime.recipe, self.wearer.status()
        label = clean_label(label)
        if not label:
            raise RecordingError("a take needs a class")
        if not status.is_streaming:
            raise RecordingError(status.fault or "the sensor is not streaming")
        length_s = max(seconds or take_seconds(recipe.window_s), recipe.window_s)
        self._recorder = TakeRecorder(label, length_s, recipe.rate_hz, status.packet_interval_s)
        self._take_problem = ""
        self._listen_if_needed()
        self._broadcast()

    async def _keep(self, take: Segment) -> None:
        try:
            await self.change(lambda personaliser: PendingTakes(personaliser).keep(take))
        except WearletError as error:
            self._take_problem = str(error)
            self._changes += 1
            self._broadcast()

    async def drop_takes(self, label: str | None) -> None:
        """Stop recording, and discard the waiting take of one class, or all."""
        self._recorder = None
        self._listen_if_needed()
        await self.change(lambda personaliser: PendingTakes(personaliser).drop(label))

    async def correct(self, label: str | None, seconds: float) -> Calibration:
        """Learn that the last seconds were `label`, or with None no class.

        Raises RecordingError if nothing is current.
        """
        if not self._has_current_decision(self.wearer.status()):
            raise RecordingError("there is no current decision to correct")
        values = self.wearer.pipeline.last(seconds)
        return await self.change(lambda personaliser: personaliser.correct(values, label))
