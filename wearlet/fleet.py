"""Many gateways improve the shared head. Rounds need the `fleet` extra."""

from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from wearlet_calibrate.merging import Method, shareable_takes
from wearlet_edge.errors import FleetError, import_extra
from wearlet_edge.files.table import ReadOptions
from wearlet_edge.fleet import adoption, defaults, keys
from wearlet_edge.fleet.terms import Terms
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.settings import validation_message
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.store import WearerStore

if TYPE_CHECKING:
    from wearlet_edge.fleet.coordinator import FleetResult


def make_keys(
    folder: Path | str, host: str, gateways: int, port: int = defaults.DEFAULT_PORT
) -> list[Path]:
    """Make the coordinator's key in `folder` if there is none, and add keys for more gateways.

    Args:
        folder: Where the coordinator keeps the keys.
        host: The name or IPv4 address by which gateways reach the coordinator.
        gateways: How many gateways to add.
        port: The port that the coordinator will listen on.

    Returns:
        The new key files. Move one to each gateway.

    Raises:
        WearletError: The host is not valid, the fleet would be too large, or the folder has keys
            for another host or port.
    """
    return keys.make_keys(Path(folder), host, port, gateways)


def coordinate(
    model: Path | str,
    key_folder: Path | str,
    data: Path | str,
    out: Path | str,
    *,
    method: Method | None = None,
    rounds: int | None = None,
    minimum: int = defaults.DEFAULT_MINIMUM,
    epsilon: float | None = None,
    wait_s: float = defaults.COORDINATOR_WAIT_S,
    timeout_s: float = defaults.ANSWER_TIMEOUT_S,
    options: ReadOptions | None = None,
) -> "FleetResult":
    """Hold the rounds, and write the new bundle to `out` if it is no worse on the dataset `data`.

    Args:
        model: The bundle that the gateways run.
        key_folder: The folder that `make_keys` filled.
        data: Labelled recordings of people who are in neither the model nor the fleet.
        out: The bundle to write.
        method: By default "statistics", or "fedprox" with an epsilon or several rounds.
        rounds: By default 1, or 3 for "fedavg" and "fedprox" without an epsilon.
        minimum: The fewest gateways that a sum may hold.
        epsilon: The differential privacy budget of all the rounds together, or None for no noise.
        wait_s: The longest wait for all gateways to join.
        timeout_s: The longest wait for a gateway's answer, after which it is left out.
        options: How to read the files in `data`.

    Raises:
        WearletError: The arguments do not fit together, too few gateways took part, or a round
            was void.
    """
    import_extra("wearlet_edge.fleet.deployment", "fleet")
    from wearlet_edge.fleet import coordinator, deployment
    from wearlet_export.data.loading import load_dataset

    runtime = Runtime(read_bundle(Path(model)))
    if not runtime.population.is_measured:
        raise FleetError(
            "a fleet improves a population, so train the model or import it with --data"
        )
    terms = _checked_terms(runtime.manifest.encoder_id, method, rounds, epsilon)
    key_count = len(keys.admitted(Path(key_folder)))
    if not defaults.LOWEST_MINIMUM <= minimum <= key_count:
        raise FleetError(
            f"the minimum of {minimum} gateways must be at least {defaults.LOWEST_MINIMUM}, "
            f"and at most the number of keys in {key_folder}"
        )
    if Path(out).is_dir():
        raise FleetError(f"{out} is a folder, but the result is a file")
    segments = load_dataset(Path(data), runtime.recipe, options).segments()
    held_out = [take for segment in segments for take in runtime.embed(segment).takes()]
    if not shareable_takes(runtime.population, held_out):
        raise FleetError(f"{data} has no window that is labelled with one of the model's classes")
    with deployment.coordinating(Path(key_folder), wait_s, timeout_s) as grid:
        result, bundle = coordinator.coordinate(grid, runtime.bundle, held_out, terms, minimum)
    if result.published:
        bundle.save(Path(out))
    return result


def _checked_terms(
    encoder_id: str, method: Method | None, rounds: int | None, epsilon: float | None
) -> Terms:
    """Choose the method and the rounds where they are not given, and check the whole."""
    if not method:
        several_rounds = rounds is not None and rounds > 1
        method = "fedprox" if epsilon or several_rounds else "statistics"
    if not rounds:
        # Each further round would need more noise for the same epsilon.
        rounds = 1 if method == "statistics" or epsilon else defaults.DEFAULT_ROUNDS
    fields = {"method": method, "rounds": rounds, "epsilon": epsilon, "encoder_id": encoder_id}
    try:
        return msgspec.convert(fields, Terms)
    except msgspec.ValidationError as error:
        raise FleetError(validation_message(error)) from error


def join(
    model: Path | str,
    key: Path | str,
    *,
    minimum: int = defaults.DEFAULT_MINIMUM,
    epsilon: float | None = None,
    wait_s: float = defaults.GATEWAY_WAIT_S,
    home: Path | str | None = None,
) -> Calibration:
    """Take part for the wearers who opted in, and then `adopt` the result.

    Args:
        model: This gateway's bundle. The file is replaced if the result is adopted.
        key: This gateway's file from `make_keys`.
        minimum: Refuse a sum of fewer gateways than this.
        epsilon: Refuse rounds with a larger privacy budget than this, or with no noise.
        wait_s: Give up after this long without word from the coordinator.
        home: The folder of stored wearers, if not the usual one.

    Returns:
        Whether the fleet's head was adopted, and why.

    Raises:
        WearletError: No calibrated wearer has opted in, the coordinator was silent, or this
            gateway refused its terms.
    """
    import_extra("wearlet_edge.fleet.deployment", "fleet")
    from wearlet_edge.fleet.deployment import take_part
    from wearlet_edge.fleet.participant import Participant

    participant = Participant(Path(model), WearerStore(home), minimum, epsilon)
    return take_part(participant, keys.read_key(Path(key)), wait_s)


def adopt(model: Path | str, offered: Path | str, *, home: Path | str | None = None) -> Calibration:
    """Replace `model` with the fleet's bundle `offered`, unless it is worse for a wearer in `home`.

    Returns:
        Whether it was adopted, and why. If it was, the old file is kept for `revert`.

    Raises:
        WearletError: A bundle cannot be read, or the two have different encoders.
    """
    return adoption.adopt(Path(model), read_bundle(Path(offered)), WearerStore(home))


def revert(model: Path | str) -> None:
    """Go back to the bundle from before the last adoption.

    Raises:
        WearletError: There is no earlier bundle, or it is damaged.
    """
    adoption.revert(Path(model))
