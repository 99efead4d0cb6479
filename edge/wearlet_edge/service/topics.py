"""The MQTT topics of a gateway and its wearers, and their entries for Home Assistant."""

import json
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote

from wearlet_edge.digests import digest
from wearlet_edge.recipe import Recipe

# Home Assistant shows a decision as unavailable after this long without another.
EXPIRE_AFTER_S = 30
RETAINED_KINDS = ("availability", "problem", "gateway")


class Topics(NamedTuple):
    """`root` is the first part of every topic, which several gateways may share."""

    root: str
    gateway_id: str

    @property
    def any_gateway(self) -> str:
        """Where the gateways say that at least one of them is running."""
        return f"{self.root}/availability"

    @property
    def this_gateway(self) -> str:
        """Where this gateway alone says that it is running."""
        return f"{self.root}/gateways/{self.gateway_id}/availability"

    def of(self, wearer: str, kind: str) -> str:
        """Return one of a wearer's topics."""
        return f"{self._base(wearer)}/{kind}"

    def of_anyone(self, kind: str) -> str:
        """Return the filter for that topic of all wearers."""
        return f"{self.root}/+/{kind}"

    def wearer_in(self, topic: str) -> str:
        """Return whose topic it is."""
        return unquote(topic.split("/")[-2])

    def _base(self, wearer: str) -> str:
        return f"{self.root}/{quote(wearer, safe='')}"

    def _unique_id(self, wearer: str) -> str:
        return f"wearlet_{digest(self._base(wearer).encode())[:16]}"

    def discovery(self, wearer: str, component: str) -> str:
        """Return where Home Assistant looks for one of the wearer's entries."""
        return f"homeassistant/{component}/{self._unique_id(wearer)}/config"

    def discovery_entries(
        self, wearer: str, recipe: Recipe, classes: Sequence[str]
    ) -> dict[str, str]:
        """Return the entries by topic. They follow the topics that carry no backlog."""
        key = "label" if recipe.output == "class" else "value"
        availability = self.this_gateway, self.of(wearer, "availability")
        device = {"identifiers": [self._unique_id(wearer)], "name": f"wearlet {wearer}"}
        sensor = {
            "name": recipe.name,
            "unique_id": self._unique_id(wearer),
            "state_topic": self.of(wearer, "live"),
            "value_template": f"{{{{ value_json.{key} if value_json.status == 'ok' else None }}}}",
            "availability": [{"topic": topic} for topic in availability],
            "availability_mode": "all",
            "expire_after": max(EXPIRE_AFTER_S, round(3 * recipe.hop_s)),
            "device": device,
        }
        # A bout may end because the sensor was taken off, so this does not depend on the sensor.
        event = {
            "name": f"{recipe.name} bout",
            "unique_id": f"{self._unique_id(wearer)}_bout",
            "state_topic": self.of(wearer, "event"),
            "event_types": list(classes),
            "availability_topic": self.this_gateway,
            "device": device,
        }
        return {
            self.discovery(wearer, "sensor"): json.dumps(sensor),
            self.discovery(wearer, "event"): json.dumps(event) if classes else "",
        }

    def cleared(self, wearer: str, *, discovery: bool) -> dict[str, str]:
        """Return the empty messages that make the broker drop all that it retains of a wearer."""
        topics = [self.of(wearer, kind) for kind in RETAINED_KINDS]
        if discovery:
            topics += [self.discovery(wearer, component) for component in ("sensor", "event")]
        return dict.fromkeys(topics, "")
