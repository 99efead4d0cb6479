"""The kinds of source, by the prefix that names them. Each is imported only when it is used."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path

from wearlet_edge.files.text_input import is_pipe
from wearlet_edge.sources.contract import SignalSource

SOURCE_KINDS = {
    "ble:": "wearlet_edge.sources.bluetooth:BluetoothSource",
    "sim:": "wearlet_edge.sources.simulated:SimulatedSource",
    "lsl:": "wearlet_edge.sources.lsl:LslSource",
    "": "wearlet_edge.sources.recorded:RecordedSource",
}
PHONE, PHONE_KIND = "phone", "wearlet_edge.sources.phone:PhoneSource"
PIPE_KIND = "wearlet_edge.sources.piped:PipedSource"


def split_prefix(text: str) -> tuple[str, str]:
    """Split `ble:Polar` into its kind's prefix and the rest. A file's prefix is empty."""
    prefix = max((prefix for prefix in SOURCE_KINDS if text.lower().startswith(prefix)), key=len)
    return prefix, text[len(prefix) :]


def kind_of(locations: Sequence[str]) -> type[SignalSource]:
    """Return the implementation for locations that have one prefix."""
    prefix, _ = split_prefix(locations[0])
    name = SOURCE_KINDS[prefix]
    if list(locations) == [PHONE] and not Path(PHONE).exists():
        name = PHONE_KIND
    elif not prefix and any(is_pipe(Path(location)) for location in locations):
        name = PIPE_KIND
    kind: type[SignalSource] = pkgutil.resolve_name(name)
    return kind
