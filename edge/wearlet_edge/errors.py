"""What can go wrong on the gateway, by the thing that the user has to mend."""

import importlib
from types import ModuleType

from wearlet_calibrate.errors import WearletError as WearletError


class RecipeError(WearletError):
    """A recipe, or another settings file, cannot be used."""


class RecordingError(WearletError):
    """A file or a live signal cannot be read, or does not suit the recipe."""


class BundleError(WearletError):
    """A model file is damaged, too new, or has no engine here to run it."""


class SensorError(WearletError):
    """A Bluetooth sensor cannot be found, reached or understood."""


class LinkLostError(SensorError):
    """The sensor cannot be reached now, but may be later."""


class PairingError(SensorError):
    """A sensor will not stream unpaired, and pairing failed. Trying again soon would not help."""


class WearerError(WearletError):
    """A wearer is unknown, or their stored data cannot be used."""


class DiskFullError(WearerError):
    """There is no room for a change to the wearer database."""


class FleetError(WearletError):
    """A fleet's round cannot be held or joined."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs one of wearlet's extras, or say how to install that."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise WearletError(
            f"this needs wearlet's '{extra}' extra ({error.name} is missing). "
            f'In the wearlet checkout, run: pip install ".[{extra}]"'
        ) from error
