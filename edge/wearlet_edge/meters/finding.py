"""The meters that Linux and a Raspberry Pi 5 offer."""

import contextlib
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wearlet_edge.meters.meter import Meter

SYSFS_CLASSES = Path("/sys/class")
_RAIL = re.compile(r"(\w+)_([AV]) (?:current|volt)\(\d+\)=([-\d.]+)")
COMMAND_TIMEOUT_S = 5.0


def _number(path: Path) -> int:
    return int(path.read_text())


def _text(path: Path) -> str:
    return path.read_text().strip() if path.is_file() else ""


@dataclass
class Gauge:
    """A meter that tells the power of the moment."""

    name: str
    blind_to: str
    read: Callable[[], float]

    def watts(self) -> float:
        return self.read()


class Rapl:
    """x86's energy counters, one per package. Their sub-zones are parts of them, and are left out."""

    name = "rapl"
    blind_to = (
        "everything outside the processor: the radio, most memory, storage and the supply's losses"
    )

    def __init__(self, zones: list[Path], clock: Callable[[], float] = time.monotonic) -> None:
        self._zones, self._clock = zones, clock
        self._ranges_uj = [_number(zone / "max_energy_range_uj") + 1 for zone in zones]
        self._last = self._read()

    def _read(self) -> tuple[float, list[int]]:
        return self._clock(), [_number(zone / "energy_uj") for zone in self._zones]

    def watts(self) -> float:
        (then_s, before_uj), self._last = self._last, self._read()
        now_s, after_uj = self._last
        used_uj = sum(
            (a - b) % wrap for a, b, wrap in zip(after_uj, before_uj, self._ranges_uj, strict=True)
        )
        return used_uj / 1e6 / max(now_s - then_s, 1e-9)


def _pmic_watts(command: str) -> float:
    done = subprocess.run(
        [command, "pmic_read_adc"], capture_output=True, text=True, timeout=COMMAND_TIMEOUT_S
    )
    readings = {(rail, unit): float(value) for rail, unit, value in _RAIL.findall(done.stdout)}
    rails = [rail for rail, unit in readings if unit == "A" and (rail, "V") in readings]
    if not rails:
        raise OSError("vcgencmd reads no rails; only a Pi 5 has them")
    return sum(readings[rail, "A"] * readings[rail, "V"] for rail in rails)


def _battery_watts(folder: Path) -> float:
    if _text(folder / "status") != "Discharging":
        raise OSError("on mains power, a battery's current says nothing of the load")
    if (folder / "power_now").exists():
        return abs(_number(folder / "power_now")) / 1e6
    return abs(_number(folder / "voltage_now") * _number(folder / "current_now")) / 1e12


def _candidates(classes: Path) -> Iterator[Meter]:
    def inline(folder: Path) -> Gauge:
        shunt_ohm = int(_text(folder / "shunt_resistor") or 0) / 1e6
        blind_to = f"the supply's losses. It takes its shunt for {shunt_ohm:g} ohm: check the board"
        return Gauge(
            _text(folder / "name"), blind_to, lambda: _number(folder / "power1_input") / 1e6
        )

    def battery(folder: Path) -> Gauge:
        blind_to = "short changes, since a fuel gauge averages over seconds"
        return Gauge(f"battery {folder.name}", blind_to, lambda: _battery_watts(folder))

    hwmon = sorted(classes.glob("hwmon/hwmon*"))
    yield from (
        inline(folder) for folder in hwmon if _text(folder / "name") in ("ina219", "ina226")
    )
    if command := shutil.which("vcgencmd"):
        blind_to = "USB, HAT and NVMe power, and the board's own converter losses"
        yield Gauge("pmic", blind_to, lambda: _pmic_watts(command))
    supplies = sorted(classes.glob("power_supply/*"))
    # A mouse or a chest strap has a battery too.
    yield from (
        battery(f)
        for f in supplies
        if _text(f / "type") in ("Battery", "UPS") and _text(f / "scope") != "Device"
    )
    if zones := [
        z
        for z in sorted(classes.glob("powercap/intel-rapl:*"))
        if _text(z / "name").startswith("package")
    ]:
        with contextlib.suppress(OSError, ValueError):  # only root may read it
            yield Rapl(zones)


def find_meters(classes: Path | None = None) -> list[Meter]:
    """Return the meters that give a reading, the one that sees most first."""
    meters = []
    for meter in _candidates(classes or SYSFS_CLASSES):
        with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
            meter.watts()
            meters.append(meter)
    return meters
