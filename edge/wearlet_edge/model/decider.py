"""All that follows the embedding: smoothing, familiarity and the heads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.familiarity import Placement
from wearlet_calibrate.head import Head, Outcome
from wearlet_edge.model.bundle import Manifest
from wearlet_edge.model.decisions import Decisions
from wearlet_edge.signal.samples import Flags, Signal, Times, equal_runs, span_means


class NamedHead(NamedTuple):
    """One output: the name of its label column, and the head that decides it."""

    name: str
    head: Head


class MovingAverage:
    """Averages each row with up to `count - 1` rows before it."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._earlier: Signal | None = None
        self._seen = 0

    def push(self, rows: Signal) -> Signal:
        """Return the averages of the next [row, column]."""
        if self._count == 1:
            return rows
        if self._earlier is None:
            self._earlier = np.zeros((self._count - 1, rows.shape[1]), np.float32)
        joined = np.concatenate([self._earlier, rows])
        self._earlier = joined[len(rows) :]
        averages = span_means(joined, self._count, 1)
        # The first rows were averaged with zeros that stood in for earlier ones.
        for row in range(min(self._count - 1 - self._seen, len(rows))):
            averages[row] *= self._count / (self._seen + row + 1)
        self._seen += len(rows)
        return averages


def smoothed(rows: Signal, bad: Flags, count: int) -> Signal:
    """Average a whole signal's [window, column] as a `Decider` does: never across bad windows."""
    return np.concatenate([MovingAverage(count).push(rows[run]) for run in equal_runs(bad)])


class Decider:
    """Decides the consecutive windows of one stream, for each output.

    Familiarity costs more than all else in a decision, and windows that overlap by half say the
    same. So it is measured every half window, and held in between.
    """

    def __init__(self, outputs: Sequence[NamedHead], smoothing: int, measure_every: int) -> None:
        self.outputs = outputs
        self._smoothing = smoothing
        self._measure_every = measure_every
        self.restart()

    @classmethod
    def of(cls, manifest: Manifest, outputs: Sequence[NamedHead]) -> "Decider":
        """Return the decider that a bundle describes."""
        return cls(outputs, manifest.smoothing, manifest.encoder.half_window_hops)

    def restart(self) -> None:
        """Forget the windows so far, as after a gap or bad signal."""
        self._average = MovingAverage(self._smoothing)
        self._since_measured = 0
        self._held_placements: dict[str, Placement] = {}

    def use(self, outputs: Sequence[NamedHead]) -> None:
        """Decide with other heads from the next window on."""
        if outputs != self.outputs:
            self.outputs = outputs
            self._since_measured = 0

    def decide(self, time_s: Times, embeddings: Signal, bad: Flags) -> Decisions:
        """Decide [window, size]. The result is the first output's, and holds the others'."""
        outcomes_by_run = []
        for run in equal_runs(bad):
            outcomes_by_run.append(self._follow(embeddings[run]))
            if len(bad) and bad[run.start]:
                self.restart()
        decided = {}
        for number, (name, head) in enumerate(self.outputs):
            outcome = Outcome.joined([outcomes[number] for outcomes in outcomes_by_run])
            decided[name] = Decisions(time_s, head, outcome, bad)
        first = decided.pop(self.outputs[0].name)
        first.outputs = decided
        return first

    def _follow(self, embeddings: Signal) -> list[Outcome]:
        averages = self._average.push(embeddings)
        outcomes = [
            output.head.apply(averages, self._placement(output, averages))
            for output in self.outputs
        ]
        self._since_measured = (self._since_measured + len(averages)) % self._measure_every
        return outcomes

    def _placement(self, output: NamedHead, averages: Signal) -> Placement:
        every = self._measure_every
        first_due = -self._since_measured % every
        if first_due == 0:
            measured = output.head.place(averages[::every])
        else:
            measured = self._held_placements[output.name]
            if first_due < len(averages):
                measured = measured.followed_by(output.head.place(averages[first_due::every]))
        if len(averages) == 1:  # the usual live case, in which nothing need be repeated
            self._held_placements[output.name] = measured
            return measured
        self._held_placements[output.name] = measured.rows(slice(-1, None))
        return measured.rows((self._since_measured + np.arange(len(averages))) // every)
