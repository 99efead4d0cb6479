"""Commands for sensors and the unattended gateway."""

import dataclasses
import sys
import threading
from pathlib import Path

import click

import wearlet
from wearlet.cli.common import (
    PATH,
    POSITIVE,
    SOURCE_SETTINGS,
    echo_json,
    echo_table,
    engine_option,
    json_option,
    refuse_unused,
    source_options,
)


@click.command()
@click.option("--seconds", type=click.FloatRange(0, 3600), default=5.0, show_default=True)
@json_option
def scan(seconds: float, as_json: bool) -> None:
    """List Bluetooth LE devices nearby, and what they offer."""
    found = wearlet.scan(seconds)
    if as_json:
        return echo_json([device._asdict() for device in found])
    rows: list[tuple[object, ...]] = [("address", "name", "dBm", "driver: what it can offer")]
    for device in found:
        offers = [f"{driver}: {', '.join(channels)}" for driver, channels in device.offers.items()]
        rows.append((device.address, device.name, device.rssi, "; ".join(offers)))
    return echo_table(rows)


@click.command()
@click.argument("recipe")
@source_options()
@click.option("--out", type=PATH, required=True, help="The CSV file to create.")
@click.option("--label", default="", help="The label at the start.")
@click.option("--seconds", type=POSITIVE, help="Stop after this long, not only at Ctrl-C.")
def record(
    recipe: str, source: "wearlet.Source", out: Path, label: str, seconds: float | None
) -> None:
    """Record the channels of a recipe or a bundle. Type a label and Enter to change it."""
    labels = [label]

    def read_labels() -> None:
        # Unbuffered: a thread that holds stdin's buffer would stop the interpreter from exiting.
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
            for line in typed:
                labels[0] = "".join(filter(str.isprintable, line.decode(errors="replace")))[:100]

    if source.kind.can_reopen or sys.stdin.isatty():  # or else the signal may be coming from there
        threading.Thread(target=read_labels, daemon=True).start()
    if sys.stdin.isatty():
        click.echo(
            "Type a label and Enter to change it, just Enter for none, Ctrl-C to stop.", err=True
        )
    written_s = wearlet.record(recipe, source, out, seconds=seconds, label=lambda: labels[0])
    click.echo(f"Wrote {written_s:.1f} s to {out}" if written_s else "Nothing was recorded")


def echo_links(links: dict[str, str]) -> None:
    """Print each wearer's link; one for the home network also as a QR code."""
    for wearer, link in links.items():
        click.echo(f"{wearer}: {link}")
        if link.startswith("https"):
            import segno

            segno.make(link).terminal(sys.stderr, compact=True)


@click.command()
@click.argument("model", type=PATH, required=False)
@source_options(required=False)
@click.option("--wearer", metavar="NAME", help="Created if new.")
@click.option("--config", type=PATH, help="A gateway.toml, for several wearers or MQTT.")
@click.option("--port", type=click.IntRange(0, 65535), help="The page's port; 0 takes a free one.")
@click.option("--lan", is_flag=True, help="Open the page to the home network, over TLS.")
@click.option(
    "--new-links", is_flag=True, help="Replace the tokens, so that old links stop working."
)
@click.option("--keep-signal", is_flag=True, help="Store the raw signal too.")
@click.option("--no-learn-on", is_flag=True, help="Do not learn from the served signal.")
@click.option("--lsl", is_flag=True, help="Publish decisions to the Lab Streaming Layer.")
@click.option("--retention-days", type=POSITIVE, help="How long history is kept.  [default: 30]")
@engine_option
def serve(
    model: Path | None,
    source: "wearlet.Source | None",
    wearer: str | None,
    config: Path | None,
    engine: str | None,
    no_learn_on: bool,
    **settings: object,
) -> None:
    """Decide, store and publish until stopped, with a page for each wearer."""
    from wearlet_edge.service.config import read_config

    if not source:
        refuse_unused("without --source", *SOURCE_SETTINGS)
    if config and not (model or source or wearer or engine):
        plan = wearlet.Plan.of(read_config(config))
    elif model and source and wearer and not config:
        plan = wearlet.Plan([wearlet.Served(wearer, model, source, engine)])
    else:
        raise click.UsageError("give MODEL with --source and --wearer, or else --config")
    given = {
        key: value for key, value in settings.items() if value is not None and value is not False
    }
    if no_learn_on:
        given["learn_on"] = False
    wearlet.serve(dataclasses.replace(plan, **given), on_ready=echo_links)  # type: ignore[arg-type]


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the adapter, permissions, engines, meter and disk. Exits 1 if there is a problem."""
    findings = wearlet.doctor()
    if as_json:
        echo_json([finding._asdict() for finding in findings])
    else:
        for subject, level, detail, remedy in findings:
            click.echo(f"{level:<8} {subject}: {detail}")
            if remedy:
                click.echo(f"         Remedy: {remedy}")
    sys.exit(int(any(finding.level == "problem" for finding in findings)))


COMMANDS = [scan, record, serve, doctor]
