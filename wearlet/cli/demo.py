"""`wearlet demo`: the whole job on the packaged shoulder recordings."""

import logging
import os
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

import click
import numpy as np

import wearlet
from wearlet import demo_data
from wearlet.cli.common import echo_json, echo_scores, echo_variants
from wearlet.cli.service import echo_links
from wearlet_edge.signal.labels import Segment

CALIBRATION_S, SCORED_FROM_S = 8.0, 11.0
PLAYBACK_SPEED = 150.0
SHOWN_EVERY_S = 20.0


def _scored_decisions(
    model: "wearlet.Model",
    source: "wearlet.Source",
    later: list[Segment],
    wearer: str | None,
    show: bool,
) -> float:
    starts_s = [segment.start_s for segment in later]
    right, shown_s = [], -SHOWN_EVERY_S
    for decision in model.run(source, wearer):
        truth = later[int(np.searchsorted(starts_s, decision.time)) - 1].names[0]
        right.append(decision.label == truth)
        if show and decision.time >= shown_s + SHOWN_EVERY_S:
            shown_s = decision.time
            click.echo(
                f"  {decision.time:6.1f} s  doing {truth:<20} decided {decision.label!s:<20} "
                f"{decision.confidence:4.0%}  {decision.status}"
            )
    return float(np.mean(right))


def _serve_page(bundle: Path, folder: Path, port: int | None) -> None:
    def opened(links: dict[str, str]) -> None:
        echo_links(links)
        click.echo("The simulated wearer does one exercise after another. Ctrl-C stops.", err=True)
        if sys.stdout.isatty() and (
            sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
        ):
            threading.Thread(target=webbrowser.open, args=[links["demo"]], daemon=True).start()

    demo_data.write_long_session(folder / "session.csv", demo_data.WEARER)
    served = wearlet.Served("demo", bundle, wearlet.Source(f"sim:{folder / 'session.csv'}"))
    wearlet.serve(wearlet.Plan([served], port=port), home=folder, on_ready=opened)


def show_demo(train: bool, page: bool, port: int | None, as_json: bool) -> None:
    """Calibrate on the wearer's first seconds and score their later signal, all through bleak."""

    def say(text: object) -> None:
        click.echo(text, err=as_json)

    with tempfile.TemporaryDirectory(prefix="wearlet-demo-") as scratch:
        folder, bundle = Path(scratch), demo_data.MODEL
        if train:
            say(f"Training on the packaged shoulder exercises, without wearer {demo_data.WEARER}")
            bundle = folder / "shoulder.wearlet"
            exported = demo_data.train_model(bundle)
            if not as_json:
                echo_scores(exported.manifest.outputs[0].scores)
                echo_variants(exported, exported.choose().name)
        if page:
            _serve_page(bundle, folder, port)
            return
        model = wearlet.load(bundle, home=folder)
        demo_data.write_session(folder / "first.csv", demo_data.WEARER, 0, CALIBRATION_S)
        later = demo_data.write_session(folder / "later.csv", demo_data.WEARER, SCORED_FROM_S)
        source = wearlet.Source(f"sim:{folder / 'later.csv'}", speed=PLAYBACK_SPEED)

        say(
            f"\nWearer {demo_data.WEARER} is new to the model, and wears a simulated Bluetooth sensor."
        )
        say(f"Calibrating on the first {CALIBRATION_S:g} s of each exercise ({model.engine}):")
        say(model.calibrate(f"sim:{folder / 'first.csv'}", "demo"))
        say(f"\nTheir later signal, played {PLAYBACK_SPEED:g} times faster than life:")
        logging.getLogger("wearlet").setLevel(logging.ERROR)  # the pauses are gaps, as intended
        after = _scored_decisions(model, source, later, "demo", show=not as_json)
        before = _scored_decisions(
            model, wearlet.Source(folder / "later.csv"), later, None, show=False
        )
    if as_json:
        echo_json({"engine": model.engine, "accuracy_before": before, "accuracy_after": after})
    else:
        say(f"\nAccuracy on their later signal: {before:.1%} before calibration, {after:.1%} after")
