"""Find drivers: the built-in ones, and those that other packages add."""

import importlib
import logging
from collections.abc import Iterator

from wearlet_edge.errors import SensorError
from wearlet_edge.sensors.driver import Driver

ENTRY_POINT_GROUP = "wearlet.drivers"
_BUILT_IN = {
    "custom": "custom:CustomDriver",
    "polar": "polar:PolarDriver",
    "movesense": "movesense:MovesenseDriver",
    "myo": "myo:MyoDriver",
    "uart": "custom:UartDriver",
    "heart-rate": "standard:HeartRateDriver",
}

log = logging.getLogger("wearlet")


def drivers() -> Iterator[type[Driver]]:
    """Give each driver, importing it only when it is reached."""
    for location in _BUILT_IN.values():
        module, _, name = location.partition(":")
        yield getattr(importlib.import_module(f"{__package__}.{module}"), name)
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            yield entry.load()
        except (ImportError, AttributeError) as error:
            log.warning("The driver '%s' cannot be loaded: %s", entry.name, error)


def driver_named(name: str) -> type[Driver]:
    """Return one driver."""
    for driver in drivers():
        if driver.name == name:
            return driver
    raise SensorError(f"there is no driver '{name}', only {', '.join(d.name for d in drivers())}")
