"""Real Bluetooth LE sensors, as `ble:NAME` or `ble:ADDRESS`."""

from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.bluetooth import Adapter, BluetoothRadio
from wearlet_edge.sensors.devices import RunMemory
from wearlet_edge.sensors.link import Link
from wearlet_edge.sources.contract import LiveSource, SourceRequest
from wearlet_edge.sources.linked import LinkedSource, sensors_of


class BluetoothSource(LinkedSource):
    """A link for each sensor, all on one adapter."""

    settings = frozenset({"sensor"})

    @classmethod
    def open_live(cls, request: SourceRequest, recipe: Recipe) -> LiveSource:
        adapter = request.adapter or Adapter()
        links = []
        for name, target, config, own_recipe in sensors_of(request, recipe):
            radio = BluetoothRadio(target, adapter, request.memory or RunMemory())
            links.append(Link(name, target, radio, config, own_recipe))
        return cls(recipe, links, adapter.awaited)
