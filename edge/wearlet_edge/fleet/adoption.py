"""Adopt a fleet's bundle if it is no worse for this gateway's wearers, and revert it."""

from pathlib import Path

import numpy as np

from wearlet_calibrate.arrays import unpack
from wearlet_calibrate.guard import is_no_worse_for_wearer
from wearlet_calibrate.population import Population
from wearlet_edge.atomic import write_atomically
from wearlet_edge.errors import FleetError
from wearlet_edge.model.bundle import Bundle, read_bundle
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import WearerStore


def _previous(model: Path) -> Path:
    return model.with_name(f"{model.name}.previous")


def received_population(data: bytes, own: Population) -> Population:
    """Read a population from the network. It may differ from `own` only in its numbers.

    Raises:
        FleetError: Its classes, settings or shapes differ, or a number is not finite.
    """
    received = unpack(data, Population)
    if not _differs_only_in_numbers(received, own):
        raise FleetError("the coordinator's head does not fit this model")
    return received


def _differs_only_in_numbers(received: Population, own: Population) -> bool:
    if (received.output, received.classes, received.tuning) != (
        own.output,
        own.classes,
        own.tuning,
    ):
        return False
    arrays = {
        name: value for name, value in vars(received).items() if isinstance(value, np.ndarray)
    }
    return all(
        array.shape == getattr(own, name).shape and np.isfinite(array).all()
        for name, array in arrays.items()
    )


def adopt(model: Path, offered: Bundle, store: WearerStore) -> Calibration:
    """Replace the file `model`, unless the offered head is worse for a wearer in `store`.

    The old file is kept beside it, for `revert`.

    Raises:
        FleetError: The offered bundle has another encoder.
        BundleError: `model` cannot be read.
    """
    runtime = Runtime(read_bundle(model))
    if offered.manifest.encoder_id != runtime.manifest.encoder_id:
        raise FleetError(
            f"that bundle has another encoder than {model}, so it is no fleet's result"
        )
    if Runtime(offered).key == runtime.key:
        return Calibration(True, f"{model} has this head already")
    checked_count = 0
    for name in store.names():
        takes = Personaliser(runtime, store, name).labelled_takes()
        if not takes:
            continue
        if not is_no_worse_for_wearer(runtime.population, offered.populations[0], takes):
            reason = "the fleet's head is worse on a wearer's own data"
            return Calibration(False, reason, verified=True)
        checked_count += 1
    write_atomically(_previous(model), model.read_bytes())
    offered.save(model)
    if not checked_count:
        return Calibration(True, "the fleet's head is unchecked: no one is calibrated")
    reason = f"the fleet's head is no worse for {checked_count} wearer(s)"
    return Calibration(True, reason, verified=True)


def revert(model: Path) -> None:
    """Bring back the bundle from before the last adoption.

    Raises:
        FleetError: There is no earlier bundle.
        BundleError: The earlier bundle is damaged.
    """
    if not _previous(model).exists():
        raise FleetError(f"{model} has no earlier version to go back to")
    read_bundle(_previous(model))  # a damaged file must not replace one that works
    _previous(model).replace(model)
