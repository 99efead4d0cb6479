"""A wearer's stored takes as the files of a study, on which a model can be trained."""

import re
from pathlib import Path

import numpy as np

from wearlet_edge.errors import WearerError
from wearlet_edge.files.writing import signal_header, signal_text
from wearlet_edge.signal.samples import Signal
from wearlet_edge.wearers.store import WearerStore
from wearlet_edge.wearers.stored_take import LABELLED_ROLES, StoredTake

_NAME_CHARACTERS = 40


def _file_name(text: str) -> str:
    """Keep only what is safe in a path."""
    name = re.sub(r"[\W_]+", "-", text).strip("-")[:_NAME_CHARACTERS]
    return name or "unnamed"


def _take_text(take: StoredTake) -> str:
    names, texts = [*take.names, ""], [signal_header(take.channels)]
    starts = np.flatnonzero(np.diff(take.codes, prepend=len(names)))
    parts: list[Signal] = np.split(take.values, starts[1:])
    for start, values in zip(starts, parts, strict=True):
        texts.append(
            signal_text(start / take.rate_hz, take.rate_hz, values, names[take.codes[start]])
        )
    return "".join(texts)


def _labelled_takes(store: WearerStore, wearer: str, task: str | None) -> list[StoredTake]:
    with store.database.transaction():
        tasks = sorted({entry.task for entry in store.take_entries(wearer) if entry.in_use})
        if task is None and len(tasks) > 1:
            raise WearerError(
                f"'{wearer}' has takes for {', '.join(tasks)}. Choose one with --task"
            )
        take_ids = store.in_use(wearer, task or "".join(tasks))
        takes = [take for take in map(store.take, take_ids) if take and take.role in LABELLED_ROLES]
    if not takes:
        raise WearerError(f"'{wearer}' has no labelled takes{f' for {task}' if task else ''}")
    return takes


def write_study(store: WearerStore, wearer: str, study: Path, task: str | None) -> Path:
    """Write the labelled takes in use into a new folder in `study`, and return that folder.

    Raises:
        WearerError: The wearer has no such takes, has some for several tasks, or has a folder there.
    """
    takes, folder = _labelled_takes(store, wearer, task), study / _file_name(wearer)
    if folder.exists():
        raise WearerError(f"{folder} exists. Remove it, or choose another study")
    folder.mkdir(mode=0o700, parents=True)
    for number, take in enumerate(takes, 1):
        path = folder / f"{number:03}-{_file_name(take.label or 'mixed')}.csv"
        path.write_text(_take_text(take), encoding="utf-8")
    return folder
