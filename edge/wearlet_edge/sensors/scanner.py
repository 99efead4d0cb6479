"""The one scanner of a process. It runs only while someone is looking for a device."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from bleak import BleakScanner
from bleak.backends.device import BLEDevice
from bleak.backends.scanner import AdvertisementData
from bleak.exc import BleakError

from wearlet_edge.errors import LinkLostError

# A restarted bluetoothd has forgotten our scan, and says nothing.
RESTART_S = 10.0
CALL_TIMEOUT_S = 10.0


class Sighting(NamedTuple):
    """One advertisement."""

    device: BLEDevice
    name: str
    services: list[str]
    rssi: int


Listener = Callable[[Sighting | LinkLostError], None]


class SharedScanner:
    """Two scans at once make BlueZ answer `InProgress`."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []
        self._idle = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def listening(self, listener: Listener) -> AsyncIterator[None]:
        """Meanwhile, pass on each advertisement, or the reason why there can be none."""
        self._listeners.append(listener)
        self._idle.clear()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._scan())
        task = self._task
        try:
            yield
        finally:
            self._listeners.remove(listener)
            if not self._listeners:
                self._idle.set()
                await asyncio.wait([task], timeout=1.0)

    def _tell(self, news: Sighting | LinkLostError) -> None:
        for listener in self._listeners:
            listener(news)

    def _seen(self, device: BLEDevice, advert: AdvertisementData) -> None:
        name = advert.local_name or device.name or ""
        self._tell(Sighting(device, name, advert.service_uuids, advert.rssi))

    async def _scan(self) -> None:
        while self._listeners:
            try:
                scanner = BleakScanner(self._seen)
                await asyncio.wait_for(scanner.start(), CALL_TIMEOUT_S)
            except (BleakError, OSError, EOFError) as error:
                cause = error.args[0] if isinstance(error, BleakError) and error.args else error
                problem = f"Bluetooth is not available ({cause}). `wearlet doctor` says why"
                return self._tell(LinkLostError(problem))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._idle.wait(), RESTART_S)
            with contextlib.suppress(BleakError, OSError, EOFError):
                await asyncio.wait_for(scanner.stop(), CALL_TIMEOUT_S)
        return None
