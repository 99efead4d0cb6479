"""How a source is doing, as the log, the page, MQTT and the health check tell it."""

from typing import Literal, NamedTuple

from wearlet_edge.sensors.driver import LinkCounts

State = Literal["connecting", "streaming", "lost", "ended"]


class LinkStatus(NamedTuple):
    """One sensor. `name` is the user's for it, if there are several, and `target` what they wrote."""

    name: str
    target: str
    state: State
    detail: str
    counts: LinkCounts


class SourceStatus(NamedTuple):
    """All sensors of one source.

    Attributes:
        links: The status of each sensor.
        fault: Why there are no decisions although the sensors are there; empty if all is well.
        packet_interval_s: The longest normal wait for the next packet, where that is long.
        acting: What a simulated wearer is doing, where that is known.
    """

    links: list[LinkStatus]
    fault: str = ""
    packet_interval_s: float = 0.0
    acting: str = ""

    @property
    def is_streaming(self) -> bool:
        """Whether every sensor sends, and all that they send can be used."""
        return not self.fault and all(link.state == "streaming" for link in self.links)

    @property
    def problem(self) -> str:
        """The fault, or else why a sensor is lost; empty if there is neither."""
        return self.fault or "; ".join(link.detail for link in self.links if link.state == "lost")
