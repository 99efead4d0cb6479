"""Record takes from a live sensor, one class at a time."""

import logging
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Protocol

import numpy as np

from wearlet_edge.errors import SensorError
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Block
from wearlet_edge.signal.scale import check_scale
from wearlet_edge.sources.contract import LiveSource
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.spellings import Spellings
from wearlet_edge.wearers.store import PENDING, Change
from wearlet_edge.wearers.stored_take import StoredTake

if TYPE_CHECKING:
    from wearlet_edge.sources.threaded import ThreadedSource

COUNTDOWN_S = 3.0
TAKE_S = 10.0

log = logging.getLogger("wearlet")


def take_seconds(window_s: float) -> float:
    """Return a take's usual length: enough windows to hold some out."""
    return max(min(TAKE_S, 15 * window_s), 3 * window_s)


class TakeRecorder:
    """Counts down and then records, by the signal's own clock. After a gap it starts over.

    Signal arrives up to `delay_s` late, so that much after the countdown is still from before it.
    """

    def __init__(
        self,
        label: str,
        seconds: float,
        rate_hz: float,
        delay_s: float,
        countdown_s: float = COUNTDOWN_S,
    ) -> None:
        self.label = label
        self.was_restarted = False
        self._rate_hz, self._delay_s, self._countdown_s = rate_hz, delay_s, countdown_s
        self._wanted = round(seconds * rate_hz)
        self._start()

    def _start(self) -> None:
        self._countdown = round(self._countdown_s * self._rate_hz)
        self._too_early = round(self._delay_s * self._rate_hz)
        self._parts: list[np.ndarray] = []

    def start_over(self) -> None:
        """Count down again, if any signal has come yet."""
        if self._parts:
            self.was_restarted = True
            self._start()

    @property
    def progress(self) -> tuple[str, float]:
        """The phase (`countdown`, `recording` or `done`), and its remaining seconds."""
        if self._countdown:
            return "countdown", self._countdown / self._rate_hz
        left = max(self._too_early + self._wanted - sum(map(len, self._parts)), 0)
        return "recording" if left else "done", left / self._rate_hz

    def push(self, blocks: Sequence[Block]) -> Segment | None:
        """Take signal; return the take once it is complete."""
        for block in blocks:
            if block.fresh:
                self.start_over()
            after_countdown = block.values[self._countdown :]
            self._parts.append(after_countdown[self._too_early :])
            self._countdown = max(self._countdown - len(block.values), 0)
            self._too_early = max(self._too_early - len(after_countdown), 0)
            if self.progress[0] == "done":
                values = np.concatenate(self._parts)[: self._wanted]
                return Segment(0.0, values, np.zeros(len(values), np.int32), [self.label])
        return None


class PendingTakes:
    """Finished takes wait in the store, so that not even a power cut loses them."""

    def __init__(self, personaliser: Personaliser) -> None:
        self._personaliser = personaliser
        self._store, self._wearer = personaliser.store, personaliser.wearer
        self._recipe = personaliser.runtime.recipe

    def changes(self) -> list[Change]:
        """Return the waiting takes, one to a change."""
        changes = self._store.changes(self._wearer, self._recipe.name)
        return [change for change in changes if change.kind == PENDING]

    def keep(self, take: Segment) -> None:
        """Keep a take, in place of an earlier one of its class."""
        profile = self._personaliser.runtime.manifest.profile
        check_scale(self._recipe, "the sensor", profile, [take.values])
        with self._store.database.transaction(write=True):
            self.drop(take.names[0])
            stored = StoredTake.of(take, self._recipe, "labelled")
            self._store.add(self._wearer, self._recipe.name, PENDING, stored.label, [stored])

    def drop(self, label: str | None = None) -> None:
        """Discard the take of one class, or all."""
        for change in self.changes():
            if label in (None, change.summary):
                self._store.remove(change)

    def conclude(self, changes: Sequence[Change], *, insist: bool = False) -> Calibration:
        """Calibrate on some waiting takes. Those set aside keep waiting, to be redone or insisted on."""
        with self._store.database.transaction(write=True):
            takes = [take for change in changes for take in self._store.takes_of(change)]
            if not takes:
                return Calibration(False, "no take was finished")
            segments = [segment for take in takes for segment in take.segments(self._recipe)]
            result = self._personaliser.calibrate(segments, insist=insist)
            doubted = [take.label for take in result.set_aside]
            spellings = Spellings(doubted)
            for change in changes:
                if result.adopted and spellings.of(change.summary) not in doubted:
                    self._store.remove(change)
        return result


class Guide(Protocol):
    """Talks to the wearer during a guided calibration."""

    def ready(self, label: str) -> bool:
        """Announce a class; return False to skip it."""

    def progress(self, label: str, phase: str, left_s: float) -> None:
        """Show the countdown or the recording."""

    def satisfied(self, label: str) -> bool:
        """Return False to redo the take that just ended."""

    def insists(self, result: Calibration) -> bool:
        """Return True to learn the takes that were set aside or declined all the same."""


def guided_calibration(
    personaliser: Personaliser,
    source: LiveSource,
    classes: Sequence[str],
    seconds: float,
    guide: Guide,
) -> Calibration:
    """Prompt for each class, and calibrate on the takes that were finished. A new wearer is created.

    Raises SensorError if the source gives no signal at all.
    """
    personaliser.store.id_of(personaliser.wearer, create=True)
    pending = PendingTakes(personaliser)
    finished = sorted(change.summary for change in pending.changes())
    with source.blocks() as signal:
        next(iter(signal), None)  # no prompt before the sensor is there
        if finished:
            log.warning("Keeping the takes of an interrupted calibration: %s", ", ".join(finished))
        rate_hz, delay_s = personaliser.runtime.recipe.rate_hz, source.status().packet_interval_s
        try:
            for label in classes:
                while label not in finished and guide.ready(label):
                    pending.keep(
                        _record(TakeRecorder(label, seconds, rate_hz, delay_s), signal, guide)
                    )
                    if guide.satisfied(label):
                        break
                    pending.drop(label)
        except (KeyboardInterrupt, SensorError) as error:
            log.warning("Stopped early (%s); using the finished takes", str(error) or "interrupted")
    result = pending.conclude(pending.changes())
    if pending.changes() and guide.insists(result):
        result = pending.conclude(pending.changes(), insist=True)
    pending.drop()
    return result


def _record(recorder: TakeRecorder, signal: "ThreadedSource[Block]", guide: Guide) -> Segment:
    # What has piled up while the wearer was being asked is no part of the take.
    for blocks in islice(signal, signal.waiting(), None):
        take = recorder.push(blocks)
        guide.progress(recorder.label, *recorder.progress)
        if take:
            return take
    raise SensorError("the signal ended")
