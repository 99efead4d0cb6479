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

Writer = Callable[[Sequence["wearlet.Decision"]], str]
# More decisions than this are a backlog, which is not worth hurrying.
MOST_PROMPT_DECISIONS = 8
OVERWRITE_LINE = "\r\x1b[K"


def _answer(decision: "wearlet.Decision") -> str:
    if decision.label:
        return decision.label
    return "-" if decision.value is None else f"{decision.value:.4g}"


def _text_line(decision: "wearlet.Decision") -> str:
    line = f"{decision.time:10.2f}  {_answer(decision):<22} {decision.confidence:4.0%}  {decision.status}"
    for name, other in (decision.outputs or {}).items():
        line += f"  {name}: {_answer(other)} ({other.status})"
    return line + "\n"


def decision_writer(recipe: "wearlet.Recipe", as_json: bool) -> Writer:
    """Return what turns decisions into lines of text or of JSON."""
    quoted = functools.cache(json.dumps)

    def json_line(decision: "wearlet.Decision") -> str:
        # Put together by hand, since `json.dumps` for each line would cost more than the model.
        if recipe.output == "class":
            answer = f'"label": {quoted(decision.label)}'
        else:
            answer = (
                f'"value": {"null" if decision.value is None else format(decision.value, ".6g")}'
            )
        line = f'{{"time": {round(decision.time, 4)}, {answer}, '
        line += f'"confidence": {decision.confidence:.4f}, "status": "{decision.status}"'
        if decision.outputs:
            line += f', "outputs": {json.dumps(decision.as_dict()["outputs"])}'
        return line + "}\n"

    line_of = json_line if as_json else _text_line
    return lambda decisions: "".join(map(line_of, decisions))


def bout_line(bout: "wearlet.Bout") -> str:
    """Return a bout as a line of text."""
    line = f"{bout.start:10.1f} to {bout.end:<10.1f} {bout.label:<22} {bout.confidence:4.0%}"
    if bout.repetitions and bout.pace:
        line += f"  {bout.repetitions} repetitions, {bout.pace:.0f} a minute"
    return line


def prompt_printer(write: Writer) -> Callable[[Sequence["wearlet.Decision"]], bool] | None:
    """Return what prints a few decisions, unless that would have to wait for the reader."""
    if sys.platform != "linux" or not sys.__stdout__ or sys.stdout is not sys.__stdout__:
        return None
    descriptor, encoding = sys.__stdout__.fileno(), sys.stdout.encoding
    has_room = select.poll()
    has_room.register(descriptor, select.POLLOUT)

    def print_if_free(decisions: Sequence["wearlet.Decision"]) -> bool:
        if len(decisions) > MOST_PROMPT_DECISIONS or not has_room.poll(0):
            return False
        text = write(decisions).encode(encoding, "backslashreplace")
        # A pipe with any room takes this much at once.
        return len(text) <= select.PIPE_BUF and os.write(descriptor, text) > 0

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
        seconds = math.ceil(left_s)
        if (phase, seconds) == self._shown:
            return
        self._shown = phase, seconds
        texts = {"countdown": f"Start in {seconds}", "recording": f"{label}: {seconds} s to go"}
        line = f"  {texts.get(phase, 'Done')}"
        if sys.stderr.isatty():
            click.echo(OVERWRITE_LINE + line, err=True, nl=phase == "done")
        else:
            click.echo(line, err=True)

    def satisfied(self, label: str) -> bool:
        return not self._ask("  Enter keeps it, r redoes it: ").startswith("r")

    def insists(self, result: "wearlet.Calibration") -> bool:
        if self._insist:
            return True
        return self._ask(f"{result}\nLearn those takes all the same? [y/N] ").startswith("y")
