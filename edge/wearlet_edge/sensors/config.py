"""What a user can say about one sensor."""

from msgspec import Struct, field
from msgspec.structs import replace

from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.custom import Layout


class SensorConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The file given with `--sensor`. See docs/sensors.md."""

    layout: Layout = field(default_factory=Layout)

    def layout_for(self, recipe: Recipe) -> Layout:
        """Fill what the layout leaves open from the recipe."""
        channels = [f"{name} ({unit})" for name, unit in recipe.channels.items()]
        return replace(
            self.layout,
            channels=self.layout.channels or channels,
            rate_hz=self.layout.rate_hz or recipe.rate_hz,
        )
