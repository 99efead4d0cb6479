"""One round of secure aggregation, as the coordinator runs it on Flower's SecAgg+."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.common import FitIns, Parameters, parameters_to_ndarrays
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.strategy import FedAvg
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.serverapp import Grid

from wearlet_calibrate.arrays import pack
from wearlet_calibrate.geometry import Floats
from wearlet_calibrate.merging import update_size
from wearlet_calibrate.population import Population
from wearlet_edge.errors import FleetError
from wearlet_edge.fleet.masks import use_strong_masks
from wearlet_edge.fleet.terms import (
    CLIPPING_RANGE,
    MODULUS_RANGE,
    NOISE_DEVIATIONS,
    QUANTISATION_RANGE,
    Terms,
    sharing,
)

# A mean of updates is no longer than 1, but for rounding.
_LONGEST_MEAN = 1.001
_VOID_ROUND = "a gateway sent something absurd, so the round is void"


class _Workflow(SecAggPlusWorkflow):
    def share_keys_stage(self, grid: Grid, context: LegacyContext, state: WorkflowState) -> bool:
        """Forget those who left before sharing keys: Flower would later ask for their shares."""
        enough = super().share_keys_stage(grid, context, state)
        active = set(state.active_node_ids)
        state.sampled_node_ids = active
        state.nid_to_neighbours = {node: state.nid_to_neighbours[node] & active for node in active}
        return enough


class _MeanStrategy(FedAvg):
    """Asks the given nodes, and keeps the mean that secure aggregation reveals."""

    def __init__(self, grid: Grid, nodes: Sequence[int], population: Population) -> None:
        super().__init__()
        self.mean: Floats | None = None
        self.nodes: list[int] = []
        request = FitIns(Parameters([], ""), {"population": pack(population)})
        self._requests = [(GridClientProxy(node, grid, 0), request) for node in nodes]

    def configure_fit(self, server_round: int, parameters: Any, client_manager: Any) -> Any:
        return self._requests

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        self.nodes = [proxy.node_id for proxy, _ in results]
        # Flower puts the same mean into every result.
        _, first_result = results[0]
        (self.mean,) = parameters_to_ndarrays(first_result.parameters)
        return None, {}


def secure_mean(
    grid: Grid, nodes: Sequence[int], population: Population, terms: Terms, minimum: int
) -> tuple[Floats, list[int]]:
    """Ask `nodes` for their updates to `population`, and learn only the mean of them.

    Returns:
        The mean update, of `update_size` numbers, and the nodes whose updates are in it.

    Raises:
        FleetError: There are fewer than `minimum` nodes, too many dropped out, or the mean cannot
            have come from honest updates.
    """
    if len(nodes) < minimum:
        raise FleetError(f"{len(nodes)} gateway(s) can take part, but {minimum} are needed")
    use_strong_masks()
    shares, threshold = sharing(len(nodes), minimum)
    strategy = _MeanStrategy(grid, nodes, population)
    state = RecordDict(
        {
            MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: 1}),
            MAIN_PARAMS_RECORD: ArrayRecord(),
        }
    )
    workflow = _Workflow(
        shares,
        threshold / shares,
        max_weight=1.0,
        clipping_range=CLIPPING_RANGE,
        quantization_range=QUANTISATION_RANGE,
        modulus_range=MODULUS_RANGE,
    )
    try:
        workflow(grid, LegacyContext(Context(0, 0, {}, state, {}), strategy=strategy))
    except (ArithmeticError, EOFError, LookupError, TypeError, ValueError) as error:
        raise FleetError(_VOID_ROUND) from error
    if strategy.mean is None:
        raise FleetError(f"too many gateways dropped out: {threshold} of {shares} must finish")

    mean = strategy.mean * terms.scale(threshold)
    size = update_size(population, terms.method)
    mean_noise = terms.noise(threshold) / len(strategy.nodes) ** 0.5
    longest_noise = mean_noise * (size**0.5 + NOISE_DEVIATIONS)
    is_plausible = mean.shape == (size,) and np.linalg.norm(mean) <= _LONGEST_MEAN + longest_noise
    if not is_plausible:
        raise FleetError(_VOID_ROUND)
    return mean, strategy.nodes
