"""The coordinator's side of the rounds: it sees sums, and never one gateway's update."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from wearlet_calibrate.arrays import pack
from wearlet_calibrate.geometry import Floats
from wearlet_calibrate.guard import score_on
from wearlet_calibrate.merging import merged, shareable_takes
from wearlet_calibrate.population import Population
from wearlet_calibrate.takes import Take
from wearlet_edge.errors import FleetError
from wearlet_edge.fleet.aggregation import secure_mean
from wearlet_edge.fleet.terms import RECORD, Terms
from wearlet_edge.model.bundle import Bundle

# An error also says why this many gateways were turned away.
_LISTED_REASONS = 3

log = logging.getLogger("wearlet")


@dataclass(frozen=True)
class FleetResult:
    """How a fleet's rounds went.

    Attributes:
        published: The new head is no worse on the coordinator's data, so the gateways got it.
        reason: That comparison in words.
        before: The old head's mean recall on that data or, for a value, its mean error.
        after: The same for the new head.
        participants: How many gateways were in each round's sum.
        seconds: How long each round took.
        epsilon: The privacy budget of all the rounds together, or None if there was no noise.
        turned_away: The reason that each gateway gave which refused the terms.
    """

    published: bool
    reason: str
    before: float
    after: float
    participants: list[int]
    seconds: list[float]
    epsilon: float | None = None
    turned_away: list[str] = field(default_factory=list)


def coordinate(
    grid: Grid, bundle: Bundle, held_out: Sequence[Take], terms: Terms, minimum: int
) -> tuple[FleetResult, Bundle]:
    """Run the rounds with the gateways that are there, and send them the result if it is no worse.

    Args:
        grid: Reaches the gateways.
        bundle: The model to improve. Only its first output changes.
        held_out: Labelled takes of people who are in neither the model nor the fleet.
        terms: What to ask of the gateways.
        minimum: The fewest gateways that a sum may hold. A gateway may raise it.

    Returns:
        How it went, and the new bundle, whether or not that was published.

    Raises:
        FleetError: Too few gateways took part, or a round was void.
    """
    minimum_by_node, turned_away = _propose_terms(grid, terms)
    agreed_nodes = list(minimum_by_node)
    nodes = []
    for node, node_minimum in minimum_by_node.items():
        # One that asks for more gateways than there are is left out, and cannot stop the others.
        if isinstance(node_minimum, int) and node_minimum <= len(agreed_nodes):
            nodes.append(node)
            minimum = max(minimum, node_minimum)

    start = bundle.populations[0]
    population = start
    participants = []
    seconds = []
    try:
        for number in range(1, terms.rounds + 1):
            started_s = time.monotonic()
            mean, nodes = secure_mean(grid, nodes, population, terms, minimum)
            fleet_share = len(nodes) / (len(nodes) + bundle.manifest.wearer_count)
            population = _merge(population, mean, terms, fleet_share)
            participants.append(len(nodes))
            seconds.append(round(time.monotonic() - started_s, 2))
            log.info("Round %d: %d gateways, %.0f s", number, len(nodes), seconds[-1])
    except FleetError as error:
        _ask(grid, agreed_nodes, {"reason": str(error)})
        reasons = sorted(set(turned_away))[:_LISTED_REASONS]
        raise FleetError("; ".join([str(error), *reasons])) from error

    scored = shareable_takes(start, held_out)
    before = score_on(start.head(), scored)
    after = score_on(population.head(), scored)
    published = after >= before if start.classes else after <= before
    measure = "mean recall" if start.classes else "mean error"
    reason = f"on the coordinator's data, the {measure} went from {before:.3f} to {after:.3f}"
    wearer_count = bundle.manifest.wearer_count + participants[-1]
    announcement: dict[str, Any] = {"reason": reason}
    if published:
        announcement |= {"population": pack(population), "wearer_count": wearer_count}
    _ask(grid, agreed_nodes, announcement)
    result = FleetResult(
        published, reason, before, after, participants, seconds, terms.epsilon, turned_away
    )
    return result, bundle.with_population(population, wearer_count)


def _ask(grid: Grid, nodes: Sequence[int], record: dict[str, Any]) -> list[Message]:
    """Send each node the same record, and return the replies that come in time."""
    content = RecordDict({RECORD: ConfigRecord(record)})
    return list(grid.send_and_receive([Message(content, node, "query") for node in nodes]))


def _propose_terms(grid: Grid, terms: Terms) -> tuple[dict[int, object], list[str]]:
    """Return the unchecked minimum of each node that agrees, and the reasons of the others."""
    minimum_by_node: dict[int, object] = {}
    reasons = []
    for reply in _ask(grid, list(grid.get_node_ids()), {"terms": msgspec.json.encode(terms)}):
        if reply.has_error():
            # The text comes from the network, so it is escaped and cut short.
            reason = f"{reply.error.reason!r:.300}"
            log.warning("A gateway takes no part: %s", reason)
            reasons.append(reason)
        else:
            answer = reply.content.config_records.get(RECORD, ConfigRecord())
            minimum_by_node[reply.metadata.src_node_id] = answer.get("minimum")
    return minimum_by_node, reasons


def _merge(population: Population, mean: Floats, terms: Terms, fleet_share: float) -> Population:
    try:
        return merged(population, mean, terms.method, fleet_share)
    except np.linalg.LinAlgError:
        raise FleetError("the summed statistics are absurd, so the round is void") from None
