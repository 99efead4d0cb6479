"""One small signal, and ways to write it down."""

from datetime import UTC, datetime, timedelta

import numpy as np

import wearlet

RECIPE = wearlet.Recipe("test", 50, 1.0, 0.5, {f"acc_{axis}": "g" for axis in "xyz"})
MOTION = wearlet.load_recipe("shoulder")
START = datetime(2026, 3, 14, 13, 5, tzinfo=UTC)
EPOCH_S = START.timestamp()


def wave(time_s):
    return np.stack(
        [0.2 * np.sin(3 * time_s), 0.1 * np.cos(2 * time_s), 1 + 0.1 * np.sin(time_s)], 1
    )


TIME_S = np.arange(300) / 50
VALUES = wave(TIME_S).round(4)


def table(header, row, time_s=TIME_S):
    """`row` formats t (seconds), when (a datetime), ms (Unix time), and x, y, z (g)."""
    rows = [
        row(t=t, when=START + timedelta(seconds=t), ms=round((EPOCH_S + t) * 1e3), x=x, y=y, z=z)
        for t, (x, y, z) in zip(time_s.tolist(), wave(time_s).round(4).tolist(), strict=True)
    ]
    return "\n".join([header, *rows] if header else rows) + "\n"


def dated(pattern):
    return table(
        "time,acc_x,acc_y,acc_z",
        lambda when, x, y, z, **_: f'"{when.strftime(pattern)}",{x},{y},{z}',
    )


CLEAN = table("time,acc_x,acc_y,acc_z", "{t},{x},{y},{z}".format)
LINES = CLEAN.splitlines(keepends=True)


def read(path, recipe=RECIPE, **options):
    return wearlet.Source(path, wearlet.ReadOptions(**options)).recording(recipe).segments()


def saved(folder, text, name="recording.csv"):
    (folder / name).write_text(text, newline="")
    return folder / name
