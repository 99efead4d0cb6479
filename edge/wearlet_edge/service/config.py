"""gateway.toml."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.settings import read_settings
from wearlet_edge.sources.kinds import kind_of, split_prefix

MAX_WEARERS = 64
Port = Annotated[int, Meta(ge=0, le=65535)]


class WearerConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[wearers]]` table. With several named sources, `sensors` has a table for each."""

    name: str
    model: str
    source: str | dict[str, str]
    sensor: SensorConfig | None = None
    sensors: dict[str, SensorConfig] = {}
    columns: list[str] | dict[str, str] | None = None
    engine: str | None = None
    speed: Annotated[float, Meta(gt=0)] = 1.0


class MqttConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[mqtt]` table. TLS is on unless the broker is on this machine, or `tls` is false."""

    host: Annotated[str, Meta(min_length=1)]
    port: Port | None = None
    tls: bool | None = None
    ca_file: str | None = None
    username: str | None = None
    password: str | None = None
    topic: Annotated[str, Meta(pattern=r"^[^#+$/\x00][^#+\x00]{0,200}$")] = "wearlet"
    discovery: bool = True

    @property
    def uses_tls(self) -> bool:
        """Whether the connection is encrypted."""
        if self.tls is not None:
            return self.tls
        return bool(self.ca_file) or self.host not in ("localhost", "127.0.0.1", "::1")


class GatewayConfig(Struct, frozen=True, forbid_unknown_fields=True):
    """The whole file."""

    wearers: Annotated[list[WearerConfig], Meta(min_length=1, max_length=MAX_WEARERS)]
    retention_days: Annotated[float, Meta(gt=0)] = 30.0
    keep_signal: bool = False
    learn_on: bool = True
    port: Port | None = None
    lan: bool = False
    mqtt: MqttConfig | None = None
    lsl: bool = False

    def __post_init__(self) -> None:
        if len({wearer.name for wearer in self.wearers}) < len(self.wearers):
            raise ValueError("each wearer may be listed once")


def read_config(path: Path) -> GatewayConfig:
    """Read the file. Paths in it are relative to its folder. Raises RecipeError."""
    config = read_settings(path, GatewayConfig)

    def located(text: str) -> str:
        prefix, rest = split_prefix(text)
        if text == "-" or not kind_of([text]).has_recording:
            return text
        return prefix + str(path.parent / Path(rest).expanduser())

    wearers = []
    for wearer in config.wearers:
        source: str | dict[str, str]
        if isinstance(wearer.source, str):
            source = located(wearer.source)
        else:
            source = {name: located(text) for name, text in wearer.source.items()}
        wearers.append(replace(wearer, model=located(wearer.model), source=source))
    mqtt = config.mqtt
    if mqtt and mqtt.ca_file:
        mqtt = replace(mqtt, ca_file=located(mqtt.ca_file))
    return replace(config, wearers=wearers, mqtt=mqtt)
