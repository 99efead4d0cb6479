"""The `wearlet` command: its subcommands, logging, and errors without tracebacks."""

import io
import logging
import os
import signal
import sys

import click

from wearlet.cli import (
    bench,
    explain,
    fleet,
    gateway,
    inspect,
    service,
    starting,
    wearer,
    workstation,
)
from wearlet_calibrate.errors import WearletError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="wearlet")
def cli() -> None:
    """On-device inference and personalisation for wearable sensors. Not a medical device."""


for module in (workstation, starting, gateway, inspect, service, bench, explain, wearer, fleet):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    """Run the command line."""
    # Heads are tiny: BLAS threads would only cost start-up time and spin between decisions.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    log = logging.getLogger("wearlet")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Being told to stop is handled like Ctrl-C, so that commands clean up after themselves.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        cli()
    except WearletError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        message = f"Error: {error.strerror or error}"
        if error.filename:
            message += f": {error.filename}"
        sys.exit(message)
