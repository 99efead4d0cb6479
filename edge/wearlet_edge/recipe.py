"""A task as data: its channels, rate, window and what is decided. See docs/recipes.md."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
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


class Training(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[training]` table."""

    steps: Annotated[int, Meta(ge=10, le=10_000_000)] = 1500
    width: Annotated[float, Meta(ge=0.25, le=8)] = 1.0
    rotation_deg: Annotated[float, Meta(ge=0, le=180)] = 30.0
    value_is_rate: bool = False


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    """What a model listens to and what it decides. Of several `outputs`, it stands for the first."""

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    rate_hz: Annotated[float, Meta(gt=0, le=MAX_RATE_HZ)]
    window_s: Seconds
    hop_s: Seconds
    channels: Annotated[dict[str, str], Meta(min_length=1, max_length=MAX_CHANNELS)]
    output: Literal["class", "value"] = "class"
    label_column: str = "label"
    outputs: Annotated[dict[str, Literal["class", "value"]], Meta(max_length=MAX_OUTPUTS)] = {}
    trigger: Literal["hop", "beat"] = "hop"
    normalise_s: Seconds | None = None
    smoothing_s: Annotated[float, Meta(ge=0, le=600)] | None = None
    label_share: Annotated[float, Meta(ge=0.5, le=1)] = 1.0
    sensitivity: dict[str, Share] = {}
    training: Training = field(default_factory=Training)

    def __post_init__(self) -> None:
        for column, kind in list(self.outputs.items())[:1]:
            force_setattr(self, "label_column", column)
            force_setattr(self, "output", kind)
        if self.trigger == "beat" and len(self.outputs) > 1:
            raise ValueError('trigger = "beat" has one output')
        if not MIN_WINDOW_SAMPLES <= self.window <= MAX_WINDOW_SAMPLES:
            raise ValueError(
                f"window_s gives {self.window} samples at rate_hz; "
                f"it must give {MIN_WINDOW_SAMPLES} to {MAX_WINDOW_SAMPLES}"
            )
        if not 1 <= self.hop <= self.window:
            raise ValueError("hop_s must be at least one sample and at most window_s")
        names = [
            canonical(name) for name in (*self.channels, *(self.outputs or [self.label_column]))
        ]
        if len(set(names)) < len(names) or {"", "time"} & set(names):
            raise ValueError("channels and label columns need distinct names, other than 'time'")
        if not all(unit.strip() for unit in self.channels.values()):
            raise ValueError('every channel needs a unit; use "count" for raw sensor values')
        if self.trigger == "beat" and (len(self.channels) != 1 or self.output != "class"):
            raise ValueError('trigger = "beat" needs one ECG channel and output = "class"')
        if self.sensitivity and self.output != "class":
            raise ValueError('sensitivity applies to output = "class" only')

    @property
    def window(self) -> int:
        """The window in samples."""
        return round(self.window_s * self.rate_hz)

    @property
    def hop(self) -> int:
        """The hop in samples."""
        return round(self.hop_s * self.rate_hz)

    def views(self) -> list["Recipe"]:
        """Return a recipe for each output. Each has a name of its own, and so its own calibration."""
        return [self] + [
            replace(self, name=f"{self.name}/{column}", outputs={column: kind}, sensitivity={})
            for column, kind in list(self.outputs.items())[1:]
        ]

    def triads(self, *quantities: str) -> list[list[int]]:
        """Return the channel indices of each x, y, z triple, optionally of some quantities only."""
        index = {canonical(name): i for i, name in enumerate(self.channels)}
        unit = list(self.channels.values())
        return [
            [index[name[:-1] + axis] for axis in "xyz"]
            for name in index
            if name.endswith("x")
            and all(name[:-1] + axis in index for axis in "yz")
            and (not quantities or units.quantity(unit[index[name]]) in quantities)
        ]


def built_in_recipes() -> list[str]:
    """Return the names that `load_recipe` accepts in place of a path."""
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(recipe: Recipe | str | Path) -> Recipe:
    """Read a recipe from a built-in name or a TOML file."""
    if isinstance(recipe, Recipe):
        return recipe
    if recipe in built_in_recipes():
        return read_settings(BUILT_IN / f"{recipe}.toml", Recipe)
    if not Path(recipe).is_file():
        raise RecipeError(
            f"'{recipe}' is neither a file nor a built-in recipe ({', '.join(built_in_recipes())})"
        )
    return read_settings(Path(recipe), Recipe)
