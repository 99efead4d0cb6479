"""One served wearer: their source, pipeline and journal. It shares nothing with another's."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from wearlet_calibrate.drift import DRIFT_ADVICE
from wearlet_calibrate.head import Head
from wearlet_edge.errors import PairingError, RecordingError, WearletError
from wearlet_edge.files.writing import signal_header
from wearlet_edge.model.bouts.bout import Bout
from wearlet_edge.model.decisions import Decision
from wearlet_edge.model.pipeline import RECENT_S, Pipeline
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.sensors.bluetooth import Adapter
from wearlet_edge.sensors.status import SourceStatus
from wearlet_edge.service.bouts import BoutLog
from wearlet_edge.service.learning import Learner
from wearlet_edge.service.models import PersonalModel
from wearlet_edge.signal.path import recipe_takes
from wearlet_edge.signal.samples import Block
from wearlet_edge.sources import Source
from wearlet_edge.sources.contract import LiveSource
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.sensors import WearerSensors

# A refused sensor may be the wrong one, on its charger, or reflashed in a minute.
REFUSED_RETRY_S = 15.0
# Pairing needs a person to mend it, and each failure makes BlueZ drop the link.
PAIRING_RETRY_S = 300.0
# A bout is ended without further signal once the sensor has been in trouble for so long.
BOUT_PATIENCE_S = 20.0
UPDATE_REFUSED = "refused; the old model goes on"

log = logging.getLogger("wearlet")

# Is given new signal with its decisions; or neither, when only the status has changed.
Listener = Callable[[Sequence[Block], Sequence[Decision]], None]


class Served(NamedTuple):
    """A wearer to serve.

    Attributes:
        name: The wearer, who is created if they are new, but not if they were forgotten.
        model: The path of a bundle, which may be replaced while it is served.
        source: Their sensors, or a recording.
        engine: The variant to run, if not the fastest.
    """

    name: str
    model: Path
    source: Source
    engine: str | None = None


class DecidedBatch(NamedTuple):
    """Some decisions, the head that made them, and how far their times are ahead of the source's."""

    decisions: Sequence[Decision]
    head: Head
    clock_offset_s: float

    @property
    def end_s(self) -> float:
        """The last decision's time on the source's own clock."""
        return self.decisions[-1].time - self.clock_offset_s


class WearerSession:
    """Feeds one wearer's source to their pipeline. All but the constructor runs on the event loop.

    Attributes:
        source: Where the signal comes from now.
        bouts: Notes their bouts.
        learner: Learns on from what the pipeline hears.
        latest: The latest decision, if there was one.
        latest_at_s: When that was made, on the steady clock; long ago after any trouble.
        latest_batches: The decisions on the pipeline's recent signal, and perhaps some before it.
        decided: How many decisions were made in this run.
        refused_runtime: A new model that the wearer's sensors turned out not to suit.
        forgotten: Whether the wearer was deleted, and so is no longer served.
    """

    def __init__(
        self,
        served: Served,
        model: PersonalModel,
        journal: Journal,
        adapter: Adapter,
        *,
        keep_signal: bool,
        learn_on: bool,
    ) -> None:
        self.served, self.name = served, served.name
        self.model, self.journal = model, journal
        self._listeners: tuple[Listener, ...] = ()
        self.bouts = BoutLog(journal)
        self.latest: Decision | None = None
        self.latest_at_s = -math.inf
        self.decided = 0
        self.forgotten = False
        self._adapter, self._keep_signal, self._learn_on = adapter, keep_signal, learn_on
        self._sensors = WearerSensors(model.personaliser.store, served.name)
        self._refusal = ""
        self.refused_runtime: Runtime | None = None
        # The model to go back to, until a new one has made its first decision.
        self._proven: PersonalModel | None = None
        self._must_reopen = asyncio.Event()
        self.source = self._open_source(model)
        self._start_pipeline()

    def _open_source(self, model: PersonalModel) -> LiveSource:
        recipe = model.runtime.recipe
        return self.served.source.open_for_serving(recipe, self._sensors, self._adapter)

    def _start_pipeline(self) -> None:
        runtime, store = self.model.runtime, self.model.personaliser.store
        self.learner = Learner(runtime, store, self.name, enabled=self._learn_on)
        self.latest_batches = deque[DecidedBatch](maxlen=math.ceil(RECENT_S / runtime.recipe.hop_s))
        self._bout_stage = runtime.bout_stage(self.model.bout_settings)
        self.pipeline = Pipeline(
            runtime,
            self.model.heads,
            self.source,
            self._drift_listener(),
            self.learner.queue,
            self._bout_stage,
        )

    def current_bout(self) -> Bout | None:
        """Return the bout under way, with its repetitions so far."""
        return self.latest and self.bouts.current(self._bout_stage, self.latest.time)

    def _end_bout(self) -> None:
        if not self.forgotten:
            self._bout_stage.finish()
            self.bouts.collect(self.pipeline, self._bout_stage)

    def _end_bout_if_silent(self, decided_before: int) -> None:
        if self.decided == decided_before:
            self._end_bout()
            self._tell([], [])

    def _drift_listener(self) -> Callable[[], None] | None:
        if not self.model.state:
            return None
        return lambda: self.note("signal", "drifted", DRIFT_ADVICE)

    def status(self) -> SourceStatus:
        """Return how the wearer's sensors are doing."""
        status = self.source.status()
        if not self._refusal:
            return status
        links = [link._replace(state="lost") for link in status.links]
        return status._replace(links=links, fault=self._refusal)

    def public_fault(self) -> str:
        """Return the status's fault in words that name neither the wearer nor their device."""
        return "a sensor was refused; the log says why" if self._refusal else self.status().fault

    def prompt(self, label: str | None) -> None:
        """Tell the source which class the wearer is asked to do, if any."""
        self.source.prompt(label)

    def adopt(self, model: PersonalModel) -> None:
        """Take up new heads or a new model, without dropping the links unless the signal must change."""
        if model.runtime is self.model.runtime:
            self._adopt_heads(model)
        elif model.runtime is not self.refused_runtime:
            self._try_out(model)
        self._tell([], [])

    def _adopt_heads(self, model: PersonalModel) -> None:
        old, self.model = self.model, model
        if model.state != old.state:
            self.pipeline.use(model.heads, self._drift_listener())
            self._bout_stage.use(model.bout_settings)
            self.note("calibration", "taken up")
        elif model.key != old.key:
            self.pipeline.refine(model.heads)

    def _try_out(self, model: PersonalModel) -> None:
        old_recipe = self.model.runtime.recipe
        is_same_signal = recipe_takes(model.runtime.recipe, old_recipe.rate_hz, old_recipe.channels)
        try:
            if not is_same_signal and not self.source.can_reopen:
                raise RecordingError(
                    f"it needs other signal than {self.source.name} was opened for"
                )
            if not is_same_signal:
                self._open_source(model)  # what it can tell without connecting costs no signal
        except WearletError as error:
            self._refuse_update(model, error)
            return
        if not self._refusal:
            self._proven = self._proven or self.model
        self._end_bout()
        if not is_same_signal:
            self.bouts.forget_signal()
        self.model = model
        self.note("model", "taken up", str(self.served.model))
        if is_same_signal:
            self._start_pipeline()
        else:
            self._must_reopen.set()

    def _refuse_update(self, model: PersonalModel, error: Exception) -> None:
        self.refused_runtime = model.runtime
        self.note("update", UPDATE_REFUSED, str(error), level=logging.WARNING)

    def note(self, subject: str, state: str, detail: str = "", level: int = logging.INFO) -> None:
        """Log and store an event."""
        log.log(level, "%s: %s %s%s", self.name, subject, state, f": {detail}" if detail else "")
        self.journal.add_event(subject, state, detail)

    def forget(self) -> None:
        """Stop, and drop what was waiting to be stored or published."""
        self.forgotten, self.latest = True, None
        self.journal.discard()
        self.latest_batches.clear()
        self.bouts.forget_signal()
        self.bouts.latest = None
        self._must_reopen.set()
        self._tell([], [])

    def missing_s(self) -> float:
        """Return how long the source may sleep. Unless someone listens, it waits for `catch_up`."""
        return self.pipeline.missing_s() if self._listeners else math.inf

    def catch_up(self) -> None:
        """Decide the signal that has been waiting."""
        self.source.catch_up()

    def add_listener(self, listener: Listener) -> None:
        """Decide promptly from now on, and pass on new signal, decisions and changes of status."""
        if listener in self._listeners:
            return
        was_unattended = not self._listeners
        if was_unattended:
            self.catch_up()  # what has been waiting is no news
        self._listeners += (listener,)
        if was_unattended:
            self.catch_up()  # so that the source hears that it is awaited

    def remove_listener(self, listener: Listener) -> None:
        """Pass nothing on to it any more, if it was listening."""
        self._listeners = tuple(own for own in self._listeners if own != listener)

    def feed(self, blocks: Sequence[Block]) -> list[Decision]:
        """Decide the source's next blocks, note them down and pass them on."""
        if not blocks or self._must_reopen.is_set():
            return []
        decisions = self.pipeline.feed(blocks)
        if self._keep_signal:
            recipe = self.model.runtime.recipe
            for block in blocks:
                start_s = self.source.shown_s(block.start_s(recipe.rate_hz))
                self.journal.add_signal(
                    start_s, recipe.rate_hz, signal_header(recipe.channels), block.values
                )
        self._deliver(blocks, decisions)
        return decisions

    def _deliver(self, blocks: Sequence[Block], decisions: list[Decision]) -> None:
        if decisions:
            self.journal.add_decisions(decisions)
            self.bouts.collect(self.pipeline, self._bout_stage)
            self.latest, self.latest_at_s = decisions[-1], time.monotonic()
            self._keep_as_recent(decisions)
            self.decided += len(decisions)
            self._proven = None
            if self._refusal:
                self._refusal = ""
                self._tell([], [])
        self._tell(blocks, decisions)

    def _keep_as_recent(self, decisions: Sequence[Decision]) -> None:
        batches, clock_offset_s = self.latest_batches, self.source.shown_s(0.0)
        batches.append(DecidedBatch(decisions, self.model.heads[0].head, clock_offset_s))
        # The first is not needed once the second ends before the recent signal begins.
        oldest_s = batches[-1].end_s - RECENT_S - self.model.runtime.recipe.window_s
        while len(batches) > 1 and batches[1].end_s < oldest_s:
            batches.popleft()

    def _tell(self, blocks: Sequence[Block], decisions: Sequence[Decision]) -> None:
        for listener in self._listeners:
            listener(blocks, decisions)

    def _on_event(self, subject: str, state: str, detail: str) -> None:
        self.latest_at_s = -math.inf  # what was decided before a drop is not current after it
        if state == "lost":  # the device that was refused is no longer the trouble
            self._refusal = ""
        if not self.forgotten:
            self.journal.add_event(subject, state, detail)
        patience_s = BOUT_PATIENCE_S + self.model.runtime.recipe.window_s
        asyncio.get_running_loop().call_later(patience_s, self._end_bout_if_silent, self.decided)
        self._tell([], [])

    async def run(self) -> None:
        """Serve until cancelled or forgotten."""
        is_open = True
        while not self.forgotten:
            self._must_reopen.clear()
            streaming = asyncio.create_task(self._stream(is_open))
            try:
                await self._must_reopen.wait()
            finally:
                streaming.cancel()
                await asyncio.wait([streaming])
                self._end_bout()
            is_open = False

    async def _stream(self, is_open: bool) -> None:
        try:
            if not is_open:
                self.source = self._open_source(self.model)
                self._start_pipeline()
            await self.source.run(self, patient=True, on_event=self._on_event)
            self._deliver([], self.pipeline.finish())
            self._end_bout()
        except Exception as error:  # one wearer's trouble must not end the others' service
            if self._proven and not isinstance(error, PairingError):
                self._refuse_update(self.model, error)
                self.model, self._proven = self._proven, None
                self._must_reopen.set()
                return
            self._refuse(error)
            # A recording would only be refused again.
            if not self.source.has_recording:
                is_pairing = isinstance(error, PairingError)
                await asyncio.sleep(PAIRING_RETRY_S if is_pairing else REFUSED_RETRY_S)
                self._must_reopen.set()

    def _refuse(self, error: Exception) -> None:
        if str(error) != self._refusal:
            log.error("%s: %s", self.name, error, exc_info=not isinstance(error, WearletError))
            self.journal.add_event(self.source.name, "refused", str(error))
        self._refusal = str(error)
        self._tell([], [])
