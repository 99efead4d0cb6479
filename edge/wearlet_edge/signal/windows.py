"""The contract of a windower, which cuts signal into what the encoder takes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.faults import Faults
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import Flags, Signal, Times


class WindowBatch(NamedTuple):
    """Consecutive windows. With the windower's `step`, window `i` is `signal[i * step :][:length]`.

    `signal` has the windower's `input_names` as its channels, and `time_s` a time per window.
    """

    signal: Signal
    time_s: Times
    faults: Faults


@dataclass(frozen=True)
class Windows:
    """All windows of a labelled segment. Window `i` is `signal[i * hop :][:length]`.

    `targets` has a label per window ("" for none), or for a value recipe a number (NaN for none).
    """

    signal: Signal
    hop: int
    time_s: Times
    bad: Flags
    targets: np.ndarray

    @property
    def labelled(self) -> Flags:
        """Which windows have a target."""
        if self.targets.dtype.kind == "f":
            return np.asarray(np.isfinite(self.targets))
        return np.asarray(self.targets != "")


class WindowCutter(ABC):
    """Cuts one unbroken stretch of signal as it arrives. The size of the pieces changes nothing."""

    @abstractmethod
    def push(self, values: Signal) -> WindowBatch | None:
        """Take the next [time, channel] at the recipe's rate; return the windows now complete."""

    def finish(self) -> WindowBatch | None:
        """Return the windows that were waiting for later samples."""
        return None

    @abstractmethod
    def missing_s(self) -> float:
        """Return about how much more signal the next window needs."""


class Windower(ABC):
    """One way of cutting a recipe's signal into windows. `windowers.py` lists them.

    Attributes:
        is_periodic: Whether windows come at a steady pace over stretches of one label. Only then
            can neighbours be averaged, and a wearer act out a class on a prompt.
        checks_scale: Whether a stream whose scale shows another unit must be refused.
        share_before_time: The share of a window that lies before its decision's time.
        input_names: The channels that the encoder takes.
        step: The samples between two windows in the encoder's input.
        length: The samples of one window there.
        input_rate_hz: The samples of that input in a second of signal.
        takes_channels: Whether that input has the recipe's own channels.
        stands_alone: Whether a decision rests on its own windows, and not on all signal before them.
            Only then can a take or a recent moment be embedded again by itself.
        keeps_units: Whether the encoder's input is in the recipe's units.
        pace: How often it gives a window, in words such as "every 0.32 s".
    """

    is_periodic: ClassVar[bool]
    checks_scale: ClassVar[bool]
    share_before_time: ClassVar[float]
    input_names: tuple[str, ...]
    step: int
    length: int
    takes_channels: ClassVar[bool]
    keeps_units: bool
    pace: str

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.input_rate_hz = recipe.rate_hz
        self.stands_alone = True

    @property
    def has_lasting_classes(self) -> bool:
        """Whether a wearer can keep up each class on request, as they cannot a value or a beat."""
        return self.recipe.output == "class" and self.is_periodic

    @abstractmethod
    def cutter(self, start_s: float, spread: Signal) -> WindowCutter:
        """Return a cutter for signal that begins at `start_s`.

        `spread` is each channel's usual standard deviation, against which faults are judged.
        """

    @abstractmethod
    def cut(
        self,
        segment: Segment,
        spread: Signal,
        *,
        step: int | None = None,
        labelled_beats: bool = False,
    ) -> Windows:
        """Cut a whole segment as a cutter would, and give each window its target.

        `step` asks for windows that lie closer than usual, and `labelled_beats` for beats from the
        labels in place of the detector's; each applies where it has a meaning.
        Raises RecordingError if a value recipe's labels are not numbers.
        """
