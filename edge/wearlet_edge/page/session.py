"""What one wearer's page can see and do. It listens to their session only while it must."""

import asyncio
import contextlib
import json
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from wearlet_edge.errors import RecordingError, WearletError
from wearlet_edge.model.decisions import Decision
from wearlet_edge.page.calibrating import Calibrating
from wearlet_edge.page.prompts import Prompts
from wearlet_edge.page.recent import USUAL_CORRECTION_S, Snapshot
from wearlet_edge.sensors.status import SourceStatus
from wearlet_edge.service.models import PersonalModel
from wearlet_edge.service.session import WearerSession
from wearlet_edge.service.storage import StorageWorker
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Block
from wearlet_edge.sources.phone import PhoneSource
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.guided import PendingTakes, take_seconds
from wearlet_edge.wearers.personal import Personaliser

# A viewer that falls this far behind misses the oldest events; nothing ever waits for it.
MAX_WAITING_EVENTS = 256
# The page draws at most this many samples a second, of this many channels.
TRACE_RATE_HZ = 260
TRACE_CHANNELS = 16
# A decision is stale after this many hops and a margin, which is doubled where they come unevenly.
STALE_HOPS = 2
STALE_MARGIN_S = 2.0
# Prompts go on through a reload, but no longer than this without a page to show them.
UNSEEN_PROMPTS_S = 5.0
# A decision that was offered can be explained until this many later lists have been given out.
KEPT_SNAPSHOTS = 8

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

    def __init__(self, wearer: WearerSession, storage: StorageWorker) -> None:
        self.wearer = wearer
        self.viewers: list[Viewer] = []
        self.calibrating = Calibrating()
        self._storage = storage
        self._turn = asyncio.Lock()
        self._prompts: Prompts | None = None
        self._prompts_need_a_viewer = False
        self._last_viewed_s = 0.0
        self._keeping: set[asyncio.Task[None]] = set()
        self._take_problem = ""
        self._offered: deque[Snapshot] = deque(maxlen=KEPT_SNAPSHOTS)
        self._run_id = secrets.token_hex(4)
        self._changes = 0

    def _listen_if_needed(self) -> None:
        if self.viewers or self._prompts:
            self.wearer.add_listener(self._on_news)
        else:
            self.wearer.remove_listener(self._on_news)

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
            self._last_viewed_s = time.monotonic()
            self._listen_if_needed()

    def _on_news(self, blocks: Sequence[Block], decisions: Sequence[Decision]) -> None:
        if self._prompts:
            self._record(self._prompts, blocks)
        if self.viewers:
            events = [event("signal", self._trace(block)) for block in blocks]
            events += [event("decision", own.as_dict()) for own in decisions[-MAX_WAITING_EVENTS:]]
            self._broadcast(events)

    def _record(self, prompts: Prompts, blocks: Sequence[Block]) -> None:
        is_unseen = not self.viewers and time.monotonic() - self._last_viewed_s > UNSEEN_PROMPTS_S
        if is_unseen and self._prompts_need_a_viewer:
            self.stop_recording("no page was open to show the prompts")
        elif not self.wearer.status().is_streaming:
            prompts.start_take_over()
        elif take := prompts.push(blocks):
            keeping = asyncio.create_task(self._keep(take))
            self._keeping.add(keeping)
            keeping.add_done_callback(self._keeping.discard)
            self._set_prompts(prompts if prompts.label else None)

    def _set_prompts(self, prompts: Prompts | None) -> None:
        self._prompts = prompts
        self.wearer.prompt(prompts.label if prompts else None)
        self._listen_if_needed()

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
        model_keys = f"{wearer.model.runtime.key[:8]}-{wearer.model.state[:8]}"
        bout, last_bout = wearer.current_bout(), wearer.bouts.latest
        return {
            "bout": bout and bout.as_dict(),
            "last_bout": last_bout and last_bout.as_dict(),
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
            "faulty_channels": wearer.pipeline.faults,
            "drifted": wearer.pipeline.has_drifted,
            "acting": status.acting,
            "storing": not self._storage.problem,
            "lost_decisions": wearer.journal.lost_decisions,
            "take": self._prompts.progress() if self._prompts else None,
            "run": self._run_id,
            "revision": f"{self._run_id}-{model_keys}-{self._changes}",
            "forgotten": wearer.forgotten,
        }

    async def work(self, job: Callable[[Personaliser], T]) -> T:
        """Run a job on the wearer's data. Raises WearletError if they were forgotten."""
        async with self._turn:
            personaliser = self.wearer.model.personaliser

            def checked() -> T:
                self._check_enrolled(personaliser)
                return job(personaliser)

            return await asyncio.to_thread(checked)

    def _check_enrolled(self, own: Personaliser) -> None:
        # Forgotten from the command line a moment ago, the name might be someone else's now.
        if self.wearer.forgotten or own.store.id_of(own.wearer) != self.wearer.journal.wearer_id:
            raise WearletError("this wearer was forgotten")

    async def change(self, job: Callable[[Personaliser], T]) -> T:
        """Run a job that may change the head or the takes, all or nothing, and apply that at once."""

        def change_and_read(own: Personaliser) -> tuple[T, PersonalModel]:
            with own.store.database.transaction(write=True):
                self._check_enrolled(own)  # or else storing a take would enrol them again
                result = job(own)
            return result, PersonalModel.read(own, self.wearer.model)

        result, model = await self.work(change_and_read)
        if model.runtime is self.wearer.model.runtime:
            self.wearer.adopt(model)
        self._announce_change()
        return result

    def _announce_change(self) -> None:
        self._changes += 1
        self._broadcast()

    async def describe(self) -> dict[str, Any]:
        """Return what changes rarely: the model, the classes and the calibration."""
        calibration = await self.work(self.calibrating.describe)
        model = self.wearer.model
        recipe, windower = model.runtime.recipe, model.runtime.windower
        return calibration | {
            "wearer": self.wearer.name,
            "model": recipe.name,
            "channels": recipe.channels,
            "rate_hz": recipe.rate_hz,
            "window_s": recipe.window_s,
            "classes": model.heads[0].head.classes,
            "output": recipe.output,
            "is_taught": model.heads[0].head.is_taught,
            "wants_phone": isinstance(self.wearer.source, PhoneSource),
            "can_calibrate": windower.is_periodic and windower.stands_alone,
            "overnight": recipe.overnight,
            "notice": recipe.notice,
            "take_s": take_seconds(recipe.window_s),
            "take_problem": self._take_problem,
        }

    async def start_recording(
        self, names: Sequence[str], seconds: float | None, *, needs_viewer: bool
    ) -> None:
        """Count down to a take of each class in turn, unless just that is going on already.

        Raises RecordingError without a class or a signal.
        """
        labels = await self.work(lambda own: self.calibrating.spelt(own, names))
        recipe, status = self.wearer.model.runtime.recipe, self.wearer.status()
        length_s = max(seconds or take_seconds(recipe.window_s), recipe.window_s)
        if self._prompts and (self._prompts.labels, self._prompts.seconds) == (labels, length_s):
            return
        if not status.is_streaming:
            raise RecordingError(status.fault or "the sensor is not streaming")
        self._set_prompts(Prompts(labels, length_s, recipe.rate_hz, status.packet_interval_s))
        self._prompts_need_a_viewer, self._last_viewed_s = needs_viewer, time.monotonic()
        self._take_problem = ""
        self._announce_change()

    def stop_recording(self, problem: str = "") -> None:
        """Drop the take that is being recorded, and those still to come. Finished ones stay."""
        self._set_prompts(None)
        self._take_problem = problem
        self._announce_change()

    async def _keep(self, take: Segment) -> None:
        try:
            await self.change(lambda own: PendingTakes(own).keep(take))
        except WearletError as error:
            self.stop_recording(str(error))

    async def correct(
        self, label: str | None, time_s: float | None, seconds: float | None
    ) -> Calibration:
        """Learn that the signal up to a decision, or up to now, was `label`, or with None no class.

        Raises RecordingError if that signal is gone.
        """
        if time_s is not None:
            values = Snapshot(self.wearer).signal_to_correct(time_s, seconds)
        elif self._has_current_decision(self.wearer.status()):
            values = self.wearer.pipeline.last(seconds or USUAL_CORRECTION_S)
        else:
            raise RecordingError("there is no current decision to correct")
        return await self.change(lambda own: own.correct(values, label))

    def offer_decisions(self) -> list[Decision]:
        """Return recent decisions, and keep their signal so that each can still be explained later."""
        self._offered.append(Snapshot(self.wearer))
        return self._offered[-1].offered()

    def snapshot_with(self, time_s: float | None) -> Snapshot:
        """Return the signal from which the decision at that time, or the latest, can be explained."""
        kept = (own for own in self._offered if time_s is not None and own.can_explain(time_s))
        return next(kept, None) or Snapshot(self.wearer)

    def forget(self) -> None:
        """Stop serving the wearer, and let go of their signal."""
        self._set_prompts(None)
        self._offered.clear()
        self.wearer.forget()
