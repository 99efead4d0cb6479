"""What bleak does not offer on Linux: a pairing agent, stale links, and notification sockets."""

import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from bleak.exc import BleakDBusError
from dbus_fast import BusType, Message, MessageType
from dbus_fast.aio import MessageBus

AGENT_PATH = "/org/wearlet/agent"


class Connected(NamedTuple):
    """A device that BlueZ holds a link to, for some process or for none."""

    path: str
    address: str
    name: str


class BlueZ:
    """A connection of our own to bluetoothd. What is acquired through it ends with it."""

    def __init__(self, bus: MessageBus) -> None:
        self._bus = bus

    async def _call(self, path: str, member: str, signature: str = "", *body: Any) -> Message:
        interface, _, name = member.rpartition(".")
        reply = await self._bus.call(
            Message("org.bluez", path, interface, name, signature=signature, body=list(body))
        )
        if reply.message_type == MessageType.ERROR:
            raise BleakDBusError(reply.error_name or "", reply.body)
        return reply

    async def _objects(self, interface: str) -> dict[str, dict[str, Any]]:
        reply = await self._call("/", "org.freedesktop.DBus.ObjectManager.GetManagedObjects")
        return {path: own[interface] for path, own in reply.body[0].items() if interface in own}

    async def adapters(self) -> dict[str, bool]:
        """Return whether each adapter is powered, by its name."""
        adapters = await self._objects("org.bluez.Adapter1")
        return {
            path.rpartition("/")[2]: adapter["Powered"].value for path, adapter in adapters.items()
        }

    async def connected_devices(self) -> list[Connected]:
        """Return the devices that are connected, and so do not advertise."""
        return [
            Connected(path, device["Address"].value, device["Alias"].value)
            for path, device in (await self._objects("org.bluez.Device1")).items()
            if device["Connected"].value
        ]

    async def disconnect(self, device: Connected) -> None:
        """End a link."""
        await self._call(device.path, "org.bluez.Device1.Disconnect")

    async def acquire_notify(self, characteristic_path: str) -> socket.socket | None:
        """Subscribe with a socket in which packets wait, if the characteristic allows that."""
        try:
            reply = await self._call(
                characteristic_path, "org.bluez.GattCharacteristic1.AcquireNotify", "a{sv}", {}
            )
        except BleakDBusError:
            return None
        return socket.socket(fileno=reply.unix_fds[0])

    @contextlib.asynccontextmanager
    async def pairing_agent(self, device_path: str) -> AsyncIterator[None]:
        """Meanwhile, accept Just Works pairing with this one device, and refuse all else."""

        def answer(message: Message) -> Message | None:
            if message.message_type != MessageType.METHOD_CALL or message.path != AGENT_PATH:
                return None
            asked = message.member in ("RequestAuthorization", "RequestConfirmation")
            if message.member in ("Release", "Cancel") or (
                asked and message.body[0] == device_path
            ):
                return Message.new_method_return(message)
            return Message.new_error(message, "org.bluez.Error.Rejected", "not a configured sensor")

        manager = "org.bluez.AgentManager1"
        self._bus.add_message_handler(answer)
        await self._call(
            "/org/bluez", f"{manager}.RegisterAgent", "os", AGENT_PATH, "NoInputNoOutput"
        )
        await self._call("/org/bluez", f"{manager}.RequestDefaultAgent", "o", AGENT_PATH)
        # After a failure the caller closes this connection, which removes the agent too.
        yield
        await self._call("/org/bluez", f"{manager}.UnregisterAgent", "o", AGENT_PATH)


@contextlib.asynccontextmanager
async def open_bluez() -> AsyncIterator[BlueZ]:
    """Connect to the system bus."""
    bus = MessageBus(bus_type=BusType.SYSTEM, negotiate_unix_fd=True)
    await bus.connect()
    try:
        yield BlueZ(bus)
    finally:
        bus.disconnect()
        with contextlib.suppress(OSError, EOFError):
            await bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
