"""A gateway's side of the rounds. It trusts nothing that the coordinator sends."""

import logging
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.common.constant import ErrorCode
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins

from wearlet_calibrate.merging import local_update, shareable_takes
from wearlet_calibrate.takes import Take
from wearlet_edge.errors import FleetError
from wearlet_edge.fleet.adoption import adopt, received_population
from wearlet_edge.fleet.defaults import LOWEST_MINIMUM
from wearlet_edge.fleet.masks import use_strong_masks
from wearlet_edge.fleet.terms import (
    CLIPPING_RANGE,
    MODULUS_RANGE,
    QUANTISATION_RANGE,
    RECORD,
    Terms,
)
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.store import WearerStore

# Any other settings of secure aggregation could leave an update readable.
_REQUIRED_SETTINGS = {
    Key.CLIPPING_RANGE: CLIPPING_RANGE,
    Key.TARGET_RANGE: QUANTISATION_RANGE,
    Key.MOD_RANGE: MODULUS_RANGE,
    Key.MAX_WEIGHT: 1,
}

log = logging.getLogger("wearlet")


class Participant:
    """Answers the terms, then each round's secure aggregation, then the result.

    It is finished when it has an `outcome` or a `refusal`.

    Args:
        model: The gateway's bundle. The file is replaced if the result is adopted.
        store: The gateway's wearers.
        minimum: The fewest gateways that a sum may hold.
        epsilon: The largest privacy budget to accept, or None to accept rounds without noise too.

    Attributes:
        outcome: Whether the fleet's head was adopted, once the rounds are over.
        refusal: Why this gateway stopped, for its own user. It may hold a wearer's name or a
            path, so it is never what the coordinator is sent.

    Raises:
        FleetError: `minimum` is too low, or no calibrated wearer has opted in.
    """

    def __init__(
        self, model: Path, store: WearerStore, minimum: int, epsilon: float | None = None
    ) -> None:
        if minimum < LOWEST_MINIMUM:
            raise FleetError(f"a sum of fewer than {LOWEST_MINIMUM} gateways hides no one")
        use_strong_masks()
        self.outcome: Calibration | None = None
        self.refusal = ""
        self._public_reason = ""
        self._model = model
        self._store = store
        self._minimum = minimum
        self._epsilon = epsilon
        self._runtime = Runtime(read_bundle(model))
        self._terms: Terms | None = None
        self._threshold = 0
        self._rounds_begun = 0
        self._masked_with: set[int] = set()
        self.wearers()  # fail now, before any connection is made

    def wearers(self) -> list[list[Take]]:
        """Return the shareable takes of each wearer who is opted in at this moment.

        Raises:
            FleetError: There are none.
        """
        wearers = []
        for name in self._store.opted_in():
            takes = Personaliser(self._runtime, self._store, name).labelled_takes()
            if shareable := shareable_takes(self._runtime.population, takes):
                wearers.append(shareable)
        if not wearers:
            raise FleetError(
                "no calibrated wearer has opted in here. See `wearlet fleet opt-in --help`"
            )
        return wearers

    def refuse(self, message: Message, reason: str, private_reason: str = "") -> Message:
        """End this gateway's part, and return the reply that gives the coordinator `reason`.

        A `private_reason` takes its place in `refusal`, and stays on the gateway.
        """
        if not self.refusal:
            self.refusal = private_reason or reason
            self._public_reason = reason
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)

    def __call__(self, message: Message, context: Context) -> Message:
        """Return the reply to one of the coordinator's messages. Any error becomes a refusal."""
        if self.refusal:
            return self.refuse(message, self._public_reason)
        try:
            return self._answer(message, context)
        except FleetError as error:
            return self.refuse(message, str(error))
        except Exception as error:  # its text may hold a name or a path
            private_reason = f"cannot answer the coordinator: {error}"
            return self.refuse(message, "it could not answer", private_reason)

    def _answer(self, message: Message, context: Context) -> Message:
        if message.metadata.message_type == "train":
            config = dict(message.content.config_records[RECORD_KEY_CONFIGS])
            self._check_stage(config, context.node_id)
            return secaggplus_mod(message, context, self._contribute)
        record: dict[str, Any] = dict(message.content.config_records[RECORD])
        answer = ConfigRecord()
        if "terms" in record:
            self._agree(record["terms"])
            answer["minimum"] = self._minimum
        else:
            try:
                self.outcome = self._conclude(record)
            except FleetError as error:  # its text may hold the model's path
                return self.refuse(message, "it could not adopt the result", str(error))
        return Message(RecordDict({RECORD: answer}), reply_to=message)

    def _agree(self, encoded_terms: bytes) -> None:
        terms = msgspec.json.decode(encoded_terms, type=Terms)
        own_id = self._runtime.manifest.encoder_id
        if self._terms:
            raise FleetError("the terms cannot be changed once they are agreed")
        if terms.encoder_id != own_id:
            raise FleetError(
                f"the gateway has another encoder ({own_id[:8]}) than the coordinator "
                f"({terms.encoder_id[:8]}). Install the coordinator's bundle on it"
            )
        if self._epsilon and (terms.epsilon is None or terms.epsilon > self._epsilon):
            raise FleetError(f"the gateway asks for an epsilon of at most {self._epsilon:g}")
        self._terms = terms

    def _check_stage(self, config: dict[str, Any], node_id: int) -> None:
        """Flower holds each stage to the threshold, but takes the coordinator's word for the rest."""
        if self._terms is None:
            raise FleetError("no terms were agreed")
        if config[Key.STAGE] == Stage.SETUP:
            self._begin_round(config, self._terms)
        # One that is counted twice, or as both alive and dead, could be unmasked.
        listed = []
        for key in (Key.SOURCE_LIST, Key.ACTIVE_NODE_ID_LIST, Key.DEAD_NODE_ID_LIST):
            listed += config.get(key, [])
        if len(set(listed)) < len(listed):
            raise FleetError("the coordinator lists a gateway twice")
        if config[Key.STAGE] == Stage.COLLECT_MASKED_VECTORS:
            self._masked_with = {node_id, *config[Key.SOURCE_LIST]}
        if config[Key.STAGE] == Stage.UNMASK:
            self._check_survivors(set(config[Key.ACTIVE_NODE_ID_LIST]), node_id)

    def _check_survivors(self, alive: set[int], node_id: int) -> None:
        """Give up no secret unless this gateway is in a sum with enough of those it masked with.

        One that is said to have dropped out would be helping to remove its own masks.
        """
        if node_id not in alive:
            raise FleetError("the coordinator asks this gateway to unmask, but calls it dropped")
        if len(alive & self._masked_with) < self._threshold:
            raise FleetError(
                f"under {self._threshold} of the gateways that it masked with are left"
            )

    def _begin_round(self, config: dict[str, Any], terms: Terms) -> None:
        self._threshold = config[Key.THRESHOLD]
        self._rounds_begun += 1
        # With no more than half, two separate groups could each give up one of a gateway's secrets.
        if self._threshold < self._minimum or 2 * self._threshold <= config[Key.SHARE_NUMBER]:
            raise FleetError(f"the gateway asks for at least {self._minimum} participants")
        settings = {key: config[key] for key in _REQUIRED_SETTINGS}
        if settings != _REQUIRED_SETTINGS:
            raise FleetError("the masks that the coordinator asks for would not hide an update")
        if self._rounds_begun > terms.rounds:
            raise FleetError("the coordinator asks for more rounds than were agreed")

    def _contribute(self, message: Message, context: Context) -> Message:
        """Return this gateway's clipped update with its noise, for Flower to mask."""
        terms = self._terms
        assert terms is not None
        packed = recorddict_to_fitins(message.content, keep_input=True).config["population"]
        assert isinstance(packed, bytes)
        population = received_population(packed, self._runtime.population)
        log.info("Round %d: working out a masked update", self._rounds_begun)
        update = local_update(population, self.wearers(), terms.method)
        if not np.isfinite(update).all():
            raise FleetError("its update is not a number")
        update /= max(float(np.linalg.norm(update)), 1)
        update += np.random.default_rng().normal(0, terms.noise(self._threshold), len(update))
        parameters = ndarrays_to_parameters([update / terms.scale(self._threshold)])
        # The count and the metrics would travel unmasked, so they say nothing.
        result = FitRes(Status(Code.OK, ""), parameters, num_examples=1, metrics={})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)

    def _conclude(self, record: dict[str, Any]) -> Calibration:
        if "population" not in record or not self._terms:
            return Calibration(False, f"the coordinator says {record['reason']!r:.300}")
        population = received_population(record["population"], self._runtime.population)
        offered = self._runtime.bundle.with_population(population, int(record["wearer_count"]))
        return adopt(self._model, offered, self._store)
