"""A wearer's decisions as a stream of the Lab Streaming Layer."""

import json
from collections.abc import Sequence

from wearlet_edge.model.decisions import Decision
from wearlet_edge.service.session import WearerSession
from wearlet_edge.signal.samples import Block
from wearlet_edge.sources.lsl import import_pylsl, wall_clock_offset_s


class DecisionOutlet:
    """Publishes each decision as a marker of JSON, stamped with the end of its window.

    Raises:
        WearletError: The `lsl` extra is not installed.
    """

    def __init__(self, session: WearerSession) -> None:
        pylsl = import_pylsl()
        self._session = session
        name = f"wearlet-{session.name}"
        # With a source id, a recorder takes the stream up again after a restart.
        info = pylsl.StreamInfo(name, "Markers", 1, pylsl.IRREGULAR_RATE, "string", source_id=name)
        info.set_channel_labels(["decision"])
        self._outlet = pylsl.StreamOutlet(info)
        session.add_listener(self._publish)

    def _publish(self, blocks: Sequence[Block], decisions: Sequence[Decision]) -> None:
        if self._session.forgotten:
            self.close()
        if self._outlet is None or not decisions:
            return
        offset_s = wall_clock_offset_s()
        for decision in decisions:
            self._outlet.push_sample([json.dumps(decision.as_dict())], decision.time - offset_s)

    def close(self) -> None:
        """End the stream, which the library does once nothing refers to it."""
        self._outlet = None
