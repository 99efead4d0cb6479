"""Sensors and the unattended gateway."""

import asyncio
import contextlib
import logging
import signal
import sys
import threading
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from wearlet_edge.errors import RecordingError
from wearlet_edge.files.writing import signal_header, signal_text
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.recipe import Recipe, load_recipe
from wearlet_edge.signal.labels import clean_label
from wearlet_edge.sources import Named, Source

if TYPE_CHECKING:
    from wearlet_edge.doctor import Finding
    from wearlet_edge.sensors.survey import Found
    from wearlet_edge.service.gateway import Plan

log = logging.getLogger("wearlet")


def scan(seconds: float = 5.0) -> "list[Found]":
    """Return the devices that are advertising, and what they offer."""
    from wearlet_edge.sensors.survey import survey

    return asyncio.run(survey(seconds))


def doctor(home: Path | str | None = None) -> "list[Finding]":
    """Check this gateway; each finding that is not `ok` has a remedy."""
    from wearlet.demo_data import MODEL
    from wearlet_edge.doctor import examine

    return examine(MODEL, home)


def record(
    recipe: Recipe | str | Path,
    source: Named | Source,
    out: Path | str,
    *,
    seconds: float | None = None,
    label: str | Callable[[], str] = "",
) -> float:
    """Write a sensor's signal to a new CSV file, and return how many seconds were written.

    Args:
        recipe: Gives the channels and the rate. It may be a bundle.
        source: The sensor, as `ble:NAME`, `lsl:NAME`, `sim:FILE` or `-`.
        out: The file to create. It is removed again if nothing was recorded.
        seconds: Stop after this long, and not only at Ctrl-C.
        label: The rows' label, or a function that is asked for it several times a second.

    Raises:
        WearletError: The file exists, or the sensor cannot be found or does not suit.
    """
    path = Path(out)
    described = source if isinstance(source, Source) else Source(source)
    if str(recipe).endswith(".wearlet"):
        loaded = read_bundle(Path(str(recipe))).manifest.recipe
    else:
        loaded = load_recipe(recipe)
    if not described.kind.is_live:
        raise RecordingError("record from ble:NAME, lsl:NAME, sim:FILE or a pipe")
    if path.exists():
        raise RecordingError(
            f"{path} exists. A recording cannot be made again, so choose another name"
        )
    live = described.open_live(loaded)
    wanted = sys.maxsize if seconds is None else round(seconds * loaded.rate_hz)
    written = 0
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    try:
        with path.open("w", encoding="utf-8") as file, live.blocks() as batches:
            file.write(signal_header(loaded.channels))
            offset_s = 0.0
            for block in chain.from_iterable(batches):
                # The wall clock may be set meanwhile, which must not tear an unbroken stretch.
                if block.fresh:
                    offset_s = live.shown_s(0.0)
                values = block.values[: wanted - written]
                start_s = block.start_s(loaded.rate_hz) + offset_s
                text = clean_label(label if isinstance(label, str) else label())
                file.write(signal_text(start_s, loaded.rate_hz, values, text))
                file.flush()
                written += len(values)
                if written == wanted:
                    break
    except KeyboardInterrupt:
        pass  # the ordinary way to stop
    finally:
        if not written:
            path.unlink()
    if findings := live.report.findings():
        log.warning("%s: %s", live.name, "; ".join(findings))
    return written / loaded.rate_hz


def serve(
    plan: "Plan | Path | str",
    *,
    home: Path | str | None = None,
    on_ready: Callable[[dict[str, str]], None] | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Serve a plan or a gateway.toml until SIGTERM, Ctrl-C or `stop`.

    Args:
        plan: What to serve, or the path of a gateway.toml.
        home: The folder of the wearer database, in place of WEARLET_HOME.
        on_ready: Is given the link to each wearer's page, once the pages are being served.
        stop: Ends the service when it is set.

    Raises:
        WearletError: A model, a setting or the port cannot be used, or a wearer is being served.
    """
    from wearlet_edge.page.server import serving_page
    from wearlet_edge.service.config import read_config
    from wearlet_edge.service.gateway import Plan, notify_systemd, running
    from wearlet_edge.wearers.store import WearerStore

    chosen = plan if isinstance(plan, Plan) else Plan.of(read_config(Path(plan)))

    async def run() -> None:
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()

        def await_stop(stop: threading.Event) -> None:
            stop.wait()
            with contextlib.suppress(RuntimeError):  # the loop has ended by itself
                loop.call_soon_threadsafe(stopped.set)

        if stop:
            threading.Thread(target=await_stop, args=[stop], daemon=True).start()
        # Signals cannot be handled off the main thread, nor on Windows.
        with contextlib.suppress(RuntimeError, NotImplementedError):
            for number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(number, stopped.set)
        async with (
            running(chosen, WearerStore(home)) as gateway,
            serving_page(gateway, chosen) as links,
        ):
            notify_systemd("READY=1")
            if on_ready:
                on_ready(links)
            await stopped.wait()

    asyncio.run(run())
