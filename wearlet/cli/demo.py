"""`wearlet demo`: the whole job on the packaged shoulder recordings."""

import logging
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import wearlet
from wearlet import demo_data
from wearlet.cli.common import echo_json, echo_scores, echo_table, echo_variants
from wearlet.cli.service import echo_links
from wearlet_edge.model.variants import choose_variant
from wearlet_edge.signal.labels import Intervals

# The start of each recording calibrates. Scoring begins later, so that no window is in both.
CALIBRATION_S = 8.0
SCORED_FROM_S = 11.0
PLAYBACK_SPEED = 150.0
SHOWN_EVERY_S = 30.0
OTHER_MOVEMENT = "other movement"


class _Shares(NamedTuple):
    """Shares of the exercises' windows, and in `other_ok` of the windows of other movement."""

    delivered: float
    misled: float
    accuracy: float
    other_ok: float


def _activity(exercises: Intervals, end_s: float, window_s: float) -> str | None:
    """Return what was done throughout a window, or None if that changed within it."""
    latest = int(np.searchsorted(exercises.start_s, end_s)) - 1
    is_exercise = end_s <= exercises.end_s[latest]
    since_s = exercises.start_s[latest] if is_exercise else exercises.end_s[latest]
    if end_s - window_s < since_s:
        return None
    return exercises.labels[latest] if is_exercise else OTHER_MOVEMENT


def _score(
    model: "wearlet.Model",
    decisions: Iterable["wearlet.Decision"],
    exercises: Intervals,
    show: bool = False,
) -> _Shares:
    rows = []
    shown_s = -SHOWN_EVERY_S
    for decision in decisions:
        doing = _activity(exercises, decision.time, model.recipe.window_s)
        if doing is None:
            continue
        rows.append((doing == OTHER_MOVEMENT, decision.label == doing, decision.status == "ok"))
        if show and decision.time >= shown_s + SHOWN_EVERY_S:
            shown_s = decision.time
            told = f"{decision.label} ({decision.confidence:.0%})"
            told = told if decision.status == "ok" else decision.status
            click.echo(f"  {decision.time:6.1f} s  doing {doing:<20} decided {told}")
    is_other, is_right, is_ok = np.array(rows).T
    return _Shares(
        delivered=float(np.mean((is_right & is_ok)[~is_other])),
        misled=float(np.mean((~is_right & is_ok)[~is_other])),
        accuracy=float(np.mean(is_right[~is_other])),
        other_ok=float(np.mean(is_ok[is_other])),
    )


def _calibrate_and_score(
    model: "wearlet.Model", folder: Path, wearer: str, show: bool
) -> tuple[_Shares, _Shares]:
    """Return a wearer's shares before and after their calibration. With `show`, through bleak."""
    first_file, later_file = folder / f"first-{wearer}.csv", folder / f"later-{wearer}.csv"
    demo_data.write_session(first_file, wearer, 0, CALIBRATION_S)
    exercises = demo_data.write_workout(later_file, wearer, SCORED_FROM_S)
    before = _score(model, model.run(later_file), exercises)
    if not show:
        model.calibrate(first_file, wearer)
        return before, _score(model, model.run(later_file, wearer), exercises)
    click.echo(f"\nWearer {wearer} is new to the model, and wears a simulated Bluetooth sensor.")
    click.echo(f"Calibrating on the first {CALIBRATION_S:g} s of each set ({model.engine}):")
    click.echo(model.calibrate(f"sim:{first_file}", wearer))
    click.echo(f"\nThe rest of their workout, played {PLAYBACK_SPEED:g} times faster than life:")
    source = wearlet.Source(f"sim:{later_file}", speed=PLAYBACK_SPEED)
    return before, _score(model, model.run(source, wearer), exercises, show=True)


def _echo_results(by_wearer: dict[str, tuple[_Shares, _Shares]]) -> None:
    click.echo(
        f"\nAll held-out wearers, before and after calibration. Each is scored on the rest of the "
        f"sets that\nthey calibrated on, from {SCORED_FROM_S:g} s on, which is the easiest case."
    )
    rows = [("wearer", "delivered (right and ok)", "misled (wrong and ok)", "other movement ok")]
    for wearer, (before, after) in by_wearer.items():
        pairs = [
            (before.delivered, after.delivered),
            (before.misled, after.misled),
            (before.other_ok, after.other_ok),
        ]
        delivered, misled, other_ok = (f"{old:5.1%} to {new:5.1%}" for old, new in pairs)
        rows.append((wearer, delivered, misled, other_ok))
    echo_table(rows)


def _echo_workout(model: "wearlet.Model", folder: Path, wearer: str) -> None:
    path = folder / "workout.csv"
    done = demo_data.write_workout(path, wearer, from_s=0)
    click.echo(
        f"\nWearer {wearer}'s whole workout, with everyday movement between the sets. They did "
        f"{len(done.labels)} sets\nof {demo_data.REPETITIONS}, and the calibrated model found these:"
    )
    by_label: dict[str, list[wearlet.Bout]] = {}
    for bout in model.bouts(path, wearer):
        by_label.setdefault(bout.label, []).append(bout)
    rows = [("exercise", "sets", "repetitions", "a minute")]
    for label, bouts in by_label.items():
        counts = " + ".join(str(bout.repetitions or "?") for bout in bouts)
        paces = ", ".join(f"{bout.pace:.0f}" for bout in bouts if bout.pace)
        rows.append((label, str(len(bouts)), counts, paces))
    echo_table(rows)


def _can_open_browser() -> bool:
    if not sys.stdout.isatty():
        return False
    # Without a desktop, Python would start a text browser in this terminal.
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


def _serve_page(bundle: Path, folder: Path, port: int | None) -> None:
    from wearlet.demo_data.simulated_wearer import SimulatedWearer

    def on_ready(links: dict[str, str]) -> None:
        echo_links(links)
        click.echo("The simulated wearer follows the page's prompts. Ctrl-C stops.", err=True)
        if _can_open_browser():
            threading.Thread(target=webbrowser.open, args=[links["demo"]], daemon=True).start()

    served = wearlet.Served("demo", bundle, SimulatedWearer())
    wearlet.serve(wearlet.Plan([served], port=port), home=folder, on_ready=on_ready)


def serve_to_phone(port: int | None) -> None:
    """Serve a model with no classes to the home network, until interrupted. Nothing is kept."""

    def on_ready(links: dict[str, str]) -> None:
        echo_links(links)
        click.echo(
            "Scan the code with a phone on this network, and accept the page's certificate. Tap "
            "'Use this phone as the sensor', and teach three movements under Calibrate. Ctrl-C stops.",
            err=True,
        )

    with tempfile.TemporaryDirectory(prefix="wearlet-demo-") as scratch:
        bundle = Path(scratch, "movement.wearlet")
        wearlet.new("movement", bundle)
        plan = wearlet.Plan(
            [wearlet.Served("you", bundle, wearlet.Source("phone"))], port=port, lan=True
        )
        wearlet.serve(plan, home=scratch, on_ready=on_ready)


def show_demo(train: bool, page: bool, port: int | None, as_json: bool) -> None:
    """Calibrate each held-out wearer on their first seconds, and score the rest of their workout.

    Args:
        train: Train the model first, in place of using the packaged one.
        page: Serve the wearer's page until interrupted, in place of scoring.
        port: The page's port, if not the usual one.
        as_json: Print the result as JSON, and all else to standard error.
    """
    with tempfile.TemporaryDirectory(prefix="wearlet-demo-") as scratch:
        folder = Path(scratch)
        bundle = demo_data.MODEL
        if train:
            held_out = ", ".join(demo_data.HELD_OUT)
            message = f"Training on the packaged shoulder exercises, without wearers {held_out}"
            click.echo(message, err=as_json)
            bundle = folder / "shoulder.wearlet"
            exported = demo_data.train_model(bundle)
            if not as_json:
                echo_scores(exported.manifest.outputs[0].scores, exported.manifest.wearer_count)
                echo_variants(exported, choose_variant(exported).name)
        if page:
            _serve_page(bundle, folder, port)
            return
        model = wearlet.load(bundle, home=folder)
        logging.getLogger("wearlet").setLevel(logging.ERROR)  # the takes have gaps, as intended
        shown = None if as_json else demo_data.HELD_OUT[0]
        results = {
            wearer: _calibrate_and_score(model, folder, wearer, wearer == shown)
            for wearer in demo_data.HELD_OUT
        }
        means = np.mean(list(results.values()), axis=0).tolist()
        before, after = (_Shares(*own) for own in means)
        if as_json:
            figures = {f"{name}_before": share for name, share in before._asdict().items()}
            figures |= {f"{name}_after": share for name, share in after._asdict().items()}
            echo_json({"engine": model.engine, **figures})
        else:
            _echo_results(results | {"mean": (before, after)})
            _echo_workout(model, folder, demo_data.HELD_OUT[0])
