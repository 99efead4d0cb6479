"""Decisions and prompts, as a terminal shows them."""

import functools
import json
import math
import os
import select
import sys
from collections.abc import Callable, Sequence

import click

import wearlet


def _shown(label: str | None, value: float | None) -> str:
    return label or ("-" if value is None else f"{value:.4g}")


def decision_writer(
    has_classes: bool, as_json: bool
) -> Callable[[Sequence["wearlet.Decision"]], str]:
    """Return what turns decisions into lines. `json.dumps` per line would cost more than the model."""
    quoted = functools.cache(json.dumps)

    def json_line(decision: "wearlet.Decision") -> str:
        time_s, label, confidence, status, value, others = decision
        if has_classes:
            result = f'"label": {quoted(label)}'
        else:
            result = f'"value": {"null" if value is None else format(value, ".6g")}'
        more = f', "outputs": {json.dumps(decision.as_dict()["outputs"])}' if others else ""
        rest = f'"confidence": {confidence:.4f}, "status": "{status}"{more}'
        return f'{{"time": {round(time_s, 4)}, {result}, {rest}}}\n'

    def text_line(decision: "wearlet.Decision") -> str:
        time_s, label, confidence, status, value, others = decision
        more = "".join(
            f"  {name}: {_shown(d.label, d.value)} ({d.status})"
            for name, d in (others or {}).items()
        )
        return f"{time_s:10.2f}  {_shown(label, value):<22} {confidence:4.0%}  {status}{more}\n"

    line = json_line if as_json else text_line
    return lambda decisions: "".join(map(line, decisions))


def prompt_printer(
    write: Callable[[Sequence["wearlet.Decision"]], str],
) -> Callable[[Sequence["wearlet.Decision"]], bool] | None:
    """Return what prints a few decisions, unless that would have to wait for the reader."""
    if sys.platform != "linux" or not sys.__stdout__ or sys.stdout is not sys.__stdout__:
        return None
    output, room = sys.__stdout__.fileno(), select.poll()
    room.register(output, select.POLLOUT)
    encoding = sys.stdout.encoding

    def print_if_free(decisions: Sequence["wearlet.Decision"]) -> bool:
        if len(decisions) > 8 or not room.poll(0):
            return False
        text = write(decisions).encode(encoding, "backslashreplace")
        return len(text) <= select.PIPE_BUF and os.write(output, text) > 0

    return print_if_free


class TerminalGuide:
    """Prompts on standard error. With no one at the keyboard, it goes on by itself."""

    def __init__(self, insist: bool) -> None:
        self._insist = insist
        self._shown: tuple[str, int] | None = None

    def _ask(self, question: str) -> str:
        if not sys.stdin.isatty():
            return ""
        click.echo(question, err=True, nl=False)
        return sys.stdin.readline().strip().lower()

    def ready(self, label: str) -> bool:
        click.echo(f"Next: {label}", err=True)
        return not self._ask("  Enter starts, s skips: ").startswith("s")

    def progress(self, label: str, phase: str, left_s: float) -> None:
        if (step := (phase, math.ceil(left_s))) != self._shown:
            self._shown = step
            text = {"countdown": f"Start in {step[1]}", "recording": f"{label}: {step[1]} s to go"}
            inline = sys.stderr.isatty()
            line = "\r\x1b[K" * inline + f"  {text.get(phase, 'Done')}"
            click.echo(line, err=True, nl=phase == "done" or not inline)

    def satisfied(self, label: str) -> bool:
        return not self._ask("  Enter keeps it, r redoes it: ").startswith("r")

    def insists(self, result: "wearlet.Calibration") -> bool:
        return self._insist or self._ask(
            f"{result}\nLearn those takes all the same? [y/N] "
        ).startswith("y")
