"""A task as data: its channels, rate, window and what is decided. See docs/recipes.md."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field
from msgspec.structs import force_setattr, replace

from wearlet_edge import units
from wearlet_edge.errors import RecipeError
from wearlet_edge.names import canonical
from wearlet_edge.settings import read_settings

BUILT_IN = Path(__file__).with_name("recipes")
MIN_WINDOW_SAMPLES = 8
MAX_WINDOW_SAMPLES = 65_536
MAX_CHANNELS = 256
MAX_OUTPUTS = 16
MAX_RATE_HZ = 20_000

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Share = Annotated[float, Meta(gt=0, le=1)]
SignalKind = Literal["motion", "emg", "ppg", "other"]

_EMG_WORD = re.compile(r"s?emg")
# `emg_rms` never goes below zero, so it is not a signal whose sign can be flipped.
_ENVELOPE_WORD = re.compile(r"env|envelope|rms|mav|abs|rect|rectified|amplitude|power|level")


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    """The recipe's `[training]` table. The gateway carries it, but does not use it.

    Attributes:
        steps: Gradient steps for the final encoder.
        width: A factor on the number of channels in each layer of the built-in encoder.
        rotation_deg: The typical angle by which motion sensors are turned at random.
        value_is_rate: Whether the value outputs scale with time, as a pulse rate does.
        signal: The kind of all channels, or of some by name; it decides their augmentation.
        everyday_background: Whether motion is set against the packaged everyday movement.
        statistics_weight: How much the loss asks the embedding to keep of the signal itself.
    """

    steps: Annotated[int, Meta(ge=10, le=10_000_000)] = 1500
    width: Annotated[float, Meta(ge=0.25, le=8)] = 1.0
    rotation_deg: Annotated[float, Meta(ge=0, le=180)] = 30.0
    value_is_rate: bool = False
    signal: SignalKind | dict[str, SignalKind] | UnsetType = UNSET
    everyday_background: bool = True
    statistics_weight: Annotated[float, Meta(ge=0, le=100)] = 2.0


class Bouts(Struct, frozen=True, forbid_unknown_fields=True):
    """The recipe's `[bouts]` table. What it leaves out follows from each class's labelled signal."""

    shortest_s: Annotated[float, Meta(ge=0, le=600)] | None = None
    longest_pause_s: Annotated[float, Meta(ge=0, le=600)] | None = None


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """What a model listens to and what it decides. docs/recipes.md describes each key.

    With several `outputs`, `label_column` and `output` are those of the first; see `views`.

    Raises:
        ValueError: The keys contradict each other. `load_recipe` turns this into a `RecipeError`.
    """

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    rate_hz: Annotated[float, Meta(gt=0, le=MAX_RATE_HZ)]
    window_s: Seconds
    hop_s: Seconds
    channels: Annotated[dict[str, str], Meta(min_length=1, max_length=MAX_CHANNELS)]
    output: Literal["class", "value"] = "class"
    label_column: str = "label"
    outputs: Annotated[dict[str, Literal["class", "value"]], Meta(max_length=MAX_OUTPUTS)] = {}
    trigger: Literal["hop", "beat", "intervals"] = "hop"
    normalise_s: Seconds | None = None
    smoothing_s: Annotated[float, Meta(ge=0, le=600)] | None = None
    label_share: Annotated[float, Meta(ge=0.5, le=1)] = 1.0
    sensitivity: dict[str, Share] = {}
    training: Training = field(default_factory=Training)
    unsure_share: Annotated[float, Meta(ge=0, le=0.5)] | None = None
    bouts: Bouts = field(default_factory=Bouts)
    overnight: bool = False
    anti_alias: bool = True
    notice: Annotated[str, Meta(max_length=300)] = ""
    # How many inputs describe a beat, if not all. Only models of format version 1 have fewer.
    beat_inputs: Literal[6] | None = None

    def __post_init__(self) -> None:
        if self.outputs:
            first_column = next(iter(self.outputs))
            force_setattr(self, "label_column", first_column)
            force_setattr(self, "output", self.outputs[first_column])
        self._check_window()
        self._check_channels()
        self._check_beat_trigger()
        self._check_intervals_trigger()
        if self.sensitivity and self.output != "class":
            raise ValueError('sensitivity applies to output = "class" only')

    def _check_window(self) -> None:
        if not MIN_WINDOW_SAMPLES <= self.window <= MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window_s gives {self.window} samples at rate_hz; "
                f"it must give {MIN_WINDOW_SAMPLES} to {MAX_WINDOW_SAMPLES}"
            )
        if not 1 <= self.hop <= self.window:
            raise ValueError("hop_s must be at least one sample and at most window_s")

    def _check_channels(self) -> None:
        label_columns = list(self.outputs) or [self.label_column]
        names = [canonical(name) for name in [*self.channels, *label_columns]]
        if len(set(names)) < len(names) or "" in names or "time" in names:
            raise ValueError("channels and label columns need distinct names, other than 'time'")
        if not all(unit.strip() for unit in self.channels.values()):
            raise ValueError('every channel needs a unit; use "count" for raw sensor values')
        if isinstance(self.training.signal, dict):
            for name in self.training.signal:
                if name not in self.channels:
                    raise ValueError(
                        f"signal names '{name}', but the channels are {', '.join(self.channels)}"
                    )

    def _check_beat_trigger(self) -> None:
        if self.trigger != "beat":
            return
        if len(self.outputs) > 1:
            raise ValueError('trigger = "beat" has one output')
        if len(self.channels) != 1 or self.output != "class":
            raise ValueError('trigger = "beat" needs one ECG channel and output = "class"')
        if self.training.signal is not UNSET:
            raise ValueError('trigger = "beat" already says that the signal is ECG: remove signal')

    def _check_intervals_trigger(self) -> None:
        if self.trigger != "intervals":
            if self.overnight:
                raise ValueError('overnight needs trigger = "intervals"')
            return
        if [units.quantity(unit) for unit in self.channels.values()] != [units.TIME]:
            raise ValueError('trigger = "intervals" needs one channel of time, such as rr = "ms"')
        if self.normalise_s or self.training.signal is not UNSET:
            raise ValueError('trigger = "intervals" goes with neither normalise_s nor signal')
        if self.rate_hz < 4 or self.window_s < 15:
            raise ValueError('trigger = "intervals" needs rate_hz of 4 and window_s of 15, or more')

    def as_of_version(self, format_version: int) -> "Recipe":
        """Return it as a bundle or a run of that format version means it."""
        is_old_beat = format_version == 1 and self.trigger == "beat"
        return replace(self, beat_inputs=6) if is_old_beat else self

    def check_for_training(self) -> None:
        """Refuse settings that training cannot follow.

        This is no part of reading a recipe, because stored runs and bundles must always open.

        Raises:
            RecipeError: `value_is_rate` is set, but no output is a value.
        """
        has_value = self.output == "value" or "value" in self.outputs.values()
        if self.training.value_is_rate and not has_value:
            raise RecipeError(
                f"the recipe '{self.name}' sets value_is_rate, but it decides only classes. "
                'Remove value_is_rate, or set output = "value"'
            )

    @property
    def window(self) -> int:
        """The window in samples."""
        return round(self.window_s * self.rate_hz)

    @property
    def hop(self) -> int:
        """The hop in samples."""
        return round(self.hop_s * self.rate_hz)

    @property
    def has_intervals(self) -> bool:
        """Whether its signal is a row for each heartbeat, and not samples at a steady rate."""
        return self.trigger == "intervals"

    def views(self) -> list["Recipe"]:
        """Return a recipe for each output, starting with this one for the first.

        Each has a name of its own, and so its own calibration.
        """
        views = [self]
        for column, kind in list(self.outputs.items())[1:]:
            name = f"{self.name}/{column}"
            views.append(replace(self, name=name, outputs={column: kind}, sensitivity={}))
        return views

    def triads(self, *quantities: str) -> list[list[int]]:
        """Return the channel indices of each x, y, z triple, optionally of some quantities only."""
        index_of = {canonical(name): index for index, name in enumerate(self.channels)}
        channel_units = list(self.channels.values())
        triads = []
        for name, index in index_of.items():
            axes = [name[:-1] + axis for axis in "xyz"]
            if name != axes[0] or not all(axis in index_of for axis in axes):
                continue
            if not quantities or units.quantity(channel_units[index]) in quantities:
                triads.append([index_of[axis] for axis in axes])
        return triads

    def signal_kinds(self) -> list[SignalKind]:
        """Return each channel's kind: as `[training] signal` declares it, or else by its name."""
        declared = self.training.signal
        if isinstance(declared, str):
            return [declared] * len(self.channels)
        by_channel = {} if declared is UNSET else declared
        in_triads = {index for triad in self.triads() for index in triad}
        return [
            by_channel.get(name) or _kind_by_name(name, in_triad=index in in_triads)
            for index, name in enumerate(self.channels)
        ]


def _kind_by_name(channel: str, *, in_triad: bool) -> SignalKind:
    words = [canonical(word) for word in re.findall(r"[^\W\d_]+", channel)]
    if any(_EMG_WORD.fullmatch(word) for word in words):
        is_envelope = any(_ENVELOPE_WORD.fullmatch(word) for word in words)
        return "other" if is_envelope else "emg"
    if in_triad:
        return "motion"
    return "ppg" if "ppg" in words else "other"


def built_in_recipes() -> list[str]:
    """Return the names that `load_recipe` accepts in place of a path."""
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(recipe: Recipe | str | Path) -> Recipe:
    """Read a recipe from a built-in name or a TOML file. A `Recipe` is returned as it is.

    Raises:
        RecipeError: There is no such recipe, or it is not valid. The message names the key.
    """
    if isinstance(recipe, Recipe):
        return recipe
    if recipe in built_in_recipes():
        return read_settings(BUILT_IN / f"{recipe}.toml", Recipe)
    if not Path(recipe).is_file():
        raise RecipeError(
            f"'{recipe}' is neither a file nor a built-in recipe ({', '.join(built_in_recipes())})"
        )
    return read_settings(Path(recipe), Recipe)
