"""Why the model decided so: which moments and which channels counted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wearlet_calibrate.head import Head
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.decisions import Decision
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.model.moments import Moment, MomentPicker
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.samples import Signal

BLANKED_STRETCHES = 12
# A channel whose level is this many spreads from zero has an offset, and zero would be absurd.
OFFSET_SPREADS = 3


@dataclass(frozen=True)
class Example:
    """The window of a wearer's calibration that is most like a decision's.

    It lies `offset_s` into its take, and `signal` is its [time, channel].
    """

    label: str
    offset_s: float
    distance: float
    signal: Signal


@dataclass(frozen=True)
class Explanation:
    """What one decision rests on.

    Attributes:
        decision: The decision.
        score: Its class's logit, or its value.
        start_s: When `signal` begins.
        rate_hz: The rate of `signal`.
        signal: All that the decision saw, as [time, channel].
        moments: A number for each sample. If `exact`, they sum to `score`; otherwise they are by
            how much the decision's lead falls when that stretch is blanked.
        strength: `moments` without the weighting that the windows give to their middle. If `exact`,
            it is the score that each moment would give by itself.
        exact: See `moments`.
        channels: By how much the lead falls when each channel is blanked.
        nearest: The most similar window of the wearer's calibration, if they have one.
    """

    decision: Decision
    score: float
    start_s: float
    rate_hz: float
    signal: Signal
    moments: Signal
    strength: Signal
    exact: bool
    channels: dict[str, float]
    nearest: Example | None = None

    def as_dict(self) -> dict[str, object]:
        """Return it as plain data."""
        nearest = None
        if self.nearest:
            nearest = vars(self.nearest) | {"signal": _rounded_rows(self.nearest.signal)}
        return vars(self) | {
            "decision": self.decision.as_dict(),
            "signal": _rounded_rows(self.signal),
            "moments": self.moments.tolist(),
            "strength": self.strength.tolist(),
            "nearest": nearest,
        }


def _rounded_rows(signal: Signal) -> object:
    return signal.astype(float).round(5).tolist()


class _Case:
    """The decision on one valid window, and what becomes of it when its signal is changed."""

    def __init__(self, runtime: Runtime, head: Head, moment: Moment) -> None:
        if not head.is_taught:
            raise RecordingError("nothing has been taught yet, so there is no decision to explain")
        self._runtime, self._head = runtime, head
        self.signal, self.embedding, label = moment.signal, moment.embedding, moment.decision.label
        self._placement = head.place(self.embedding[None])
        self.scores = head.scores(self.embedding[None], self._placement)[0]
        self.output = head.classes.index(label) if label else 0
        self._blank = np.zeros(self.signal.shape[1], np.float32)
        if runtime.windower.keeps_units:
            level = self.signal.mean(axis=0)
            has_offset = np.abs(level) > OFFSET_SPREADS * runtime.spread
            self._blank[has_offset] = level[has_offset]

    def _loss_without(self, samples: slice, channels: slice) -> float:
        changed = self.signal.copy()
        changed[samples, channels] = self._blank[channels]
        embedding = self._runtime.encoder.embed(changed).mean(axis=0, keepdims=True)
        reduced = self._head.scores(embedding, self._placement)[0]
        return self._head.loss(self.scores, reduced, self.output)

    def channel_losses(self) -> dict[str, float]:
        return {
            name: self._loss_without(slice(None), slice(channel, channel + 1))
            for channel, name in enumerate(self._runtime.windower.input_names)
        }

    def exact_moments(self) -> Signal | None:
        weights = self._head.linear_form(self.embedding, self.output)
        return self._runtime.encoder.contributions(self.signal, weights[:-1], float(weights[-1]))

    def weighting(self) -> Signal:
        """Return each sample's share in the moments of a score that is the same throughout."""
        no_weights = np.zeros_like(self.embedding)
        shares = self._runtime.encoder.contributions(self.signal, no_weights, 1.0)
        if shares is None:
            return np.full(len(self.signal), 1 / len(self.signal), np.float32)
        return shares

    def blanked_moments(self) -> Signal:
        moments = np.empty(len(self.signal), np.float32)
        edges = np.unique(np.linspace(0, len(moments), BLANKED_STRETCHES + 1).astype(int))
        for start, end in pairwise(edges):
            moments[start:end] = self._loss_without(slice(start, end), slice(None)) / (end - start)
        return moments


def _nearest_example(
    runtime: Runtime, head: Head, examples: Sequence[Embedded], embedding: Signal
) -> Example | None:
    whitening = head.parameters.whitening[:-1]
    candidates = []
    for part in examples:
        if not part.usable.any():
            continue
        distances = np.linalg.norm((part.embeddings - embedding) @ whitening, axis=1)
        index = int(np.where(part.usable, distances, np.inf).argmin())
        windows = part.windows
        signal = windows.signal[index * windows.hop :][: runtime.windower.length]
        label, offset_s = str(windows.targets[index]), float(windows.time_s[index])
        candidates.append(Example(label, offset_s, float(distances[index]), signal))
    return min(candidates, key=lambda example: example.distance, default=None)


def channel_importance(
    runtime: Runtime, head: Head, picker: MomentPicker
) -> dict[str, dict[str, float]]:
    """Return, for each class that is decided, each channel's share of what its decisions rest on."""
    importance = {}
    for label, moments in picker.samples().items():
        losses = [list(_Case(runtime, head, own).channel_losses().values()) for own in moments]
        mean_losses = np.maximum(np.mean(losses, axis=0), 0)
        shares = (mean_losses / (mean_losses.sum() or 1)).round(4).tolist()
        importance[label] = dict(zip(runtime.windower.input_names, shares, strict=True))
    return importance


def explain(
    runtime: Runtime, head: Head, moment: Moment, examples: Sequence[Embedded] = ()
) -> Explanation:
    """Explain a decision. `examples` are the wearer's takes, in which the nearest window is sought."""
    case, decision = _Case(runtime, head, moment), moment.decision
    rate_hz = runtime.windower.input_rate_hz
    exact_moments = case.exact_moments()
    moments = case.blanked_moments() if exact_moments is None else exact_moments
    return Explanation(
        decision=decision,
        score=float(case.scores[case.output]),
        start_s=decision.time - runtime.windower.share_before_time * len(case.signal) / rate_hz,
        rate_hz=rate_hz,
        signal=case.signal,
        moments=moments,
        strength=moments / case.weighting(),
        exact=exact_moments is not None,
        channels=case.channel_losses(),
        nearest=_nearest_example(runtime, head, examples, case.embedding),
    )


@dataclass(frozen=True)
class Explainer:
    """Explains the moments that were picked from a recording. Its methods raise RecordingError."""

    runtime: Runtime
    head: Head
    picker: MomentPicker
    examples: Sequence[Embedded] = ()

    def explanation(self) -> Explanation:
        """Explain the decision that was asked for."""
        return explain(self.runtime, self.head, self.picker.nearest(), self.examples)

    def channel_importance(self) -> dict[str, dict[str, float]]:
        """Return, for each class that is decided, each channel's share in those decisions."""
        return channel_importance(self.runtime, self.head, self.picker)
