"""A wearer's calibration as the page shows it: classes, takes, the last verdict, and changes.

Each action names what it is for, and does nothing if that is gone. So repeating it is harmless.
"""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any, NamedTuple

from wearlet_edge.errors import RecordingError
from wearlet_edge.signal.labels import clean_label
from wearlet_edge.wearers.calibration import Calibration
from wearlet_edge.wearers.cutting import MAX_NEW_CLASSES
from wearlet_edge.wearers.guided import PendingTakes
from wearlet_edge.wearers.personal import Personaliser
from wearlet_edge.wearers.spellings import Spellings
from wearlet_edge.wearers.store import PENDING, Change, TakeEntry


class _Judgement(NamedTuple):
    """The `verdict` on some takes, by id. `state` is that of the wearer's takes just after it."""

    takes: frozenset[str]
    insisted: bool
    state: str
    verdict: Calibration


def _waiting(own: Personaliser) -> dict[str, Change]:
    return {f"waiting-{change.id}": change for change in PendingTakes(own).changes()}


def _stored(own: Personaliser) -> list[TakeEntry]:
    entries = own.store.take_entries(own.wearer)
    return [entry for entry in entries if entry.task == own.runtime.recipe.name]


def _judged_changes(own: Personaliser) -> list[Change]:
    changes = own.store.changes(own.wearer, own.runtime.recipe.name)
    return [change for change in changes if change.kind != PENDING]


class Calibrating:
    """Keeps what the database does not. Its methods run one at a time, off the event loop."""

    def __init__(self) -> None:
        self._added_classes: list[str] = []
        self._last: _Judgement | None = None

    def _standing(self, own: Personaliser) -> _Judgement | None:
        """Return the last judgement, unless what has been learnt has changed since."""
        return self._last if self._last and self._last.state == own.state() else None

    def describe(self, own: Personaliser) -> dict[str, Any]:
        """Return all that the Calibrate tab shows."""
        waiting = _waiting(own)
        verdict = None
        if last := self._standing(own):
            doubted = [take_id for take_id in waiting if take_id in last.takes]
            verdict = asdict(last.verdict) | {"doubted_takes": doubted}
        return {
            "model_classes": own.runtime.population.classes,
            "listed_classes": self._listed_classes(own),
            "takes": self._takes(own),
            "waiting_takes": [change.summary for change in waiting.values()],
            "verdict": verdict,
            "changes": [change._asdict() for change in _judged_changes(own)],
        }

    def _listed_classes(self, own: Personaliser) -> list[str]:
        taught = [take.label for take in own.labelled_takes() if take.label]
        if own.runtime.recipe.output == "value":
            taught = [entry.label for entry in _stored(own) if entry.in_use and entry.label]
        waiting = [change.summary for change in _waiting(own).values()]
        model_classes = own.runtime.population.classes
        own_classes = {*taught, *waiting, *self._added_classes} - set(model_classes)
        return [*model_classes, *sorted(own_classes)]

    def _takes(self, own: Personaliser) -> list[dict[str, Any]]:
        rows = [
            (entry.id, entry.label, "learnt", entry.time_s, entry.seconds)
            for entry in _stored(own)
            if entry.in_use and entry.label
        ]
        last = self._standing(own)
        for take_id, change in _waiting(own).items():
            state = "doubted" if last and take_id in last.takes else "waiting"
            seconds = sum(seconds for _, seconds in change.takes)
            rows.append((take_id, change.summary, state, change.time_s, seconds))
        keys = "id", "label", "state", "time_s", "seconds"
        return [dict(zip(keys, row, strict=True)) for row in rows]

    def spelt(self, own: Personaliser, names: Collection[str]) -> list[str]:
        """Return typed names as their classes are spelt. Raises RecordingError for an empty one."""
        spellings = Spellings(self._listed_classes(own))
        labels = [spellings.of(clean_label(name)) for name in names]
        if not labels or not all(labels):
            raise RecordingError("a take needs a class")
        return list(dict.fromkeys(labels))

    def add_class(self, own: Personaliser, name: str) -> str:
        """List a class that has no take yet, unless it is listed. Return how it is spelt."""
        (label,) = self.spelt(own, [name])
        listed = self._listed_classes(own)
        if label not in listed:
            if len(listed) >= len(own.runtime.population.classes) + MAX_NEW_CLASSES:
                raise RecordingError(f"a wearer can add at most {MAX_NEW_CLASSES} classes")
            self._added_classes.append(label)
        return label

    def remove_class(self, own: Personaliser, label: str) -> None:
        """Delete a class that the wearer added, with all of its takes."""
        if label in own.runtime.population.classes:
            raise RecordingError(f"'{label}' came with the model, so only its takes can be removed")
        PendingTakes(own).drop(label)
        for take_id in {entry.id for entry in _stored(own) if entry.label == label}:
            self.remove_take(own, take_id)
        self._added_classes = [name for name in self._added_classes if name != label]

    def remove_take(self, own: Personaliser, take_id: str) -> None:
        """Delete one take, whether it waits or was learnt."""
        if change := _waiting(own).get(take_id):
            own.store.remove(change)
        elif any(entry.id == take_id for entry in _stored(own)):
            own.store.remove_take(own.wearer, take_id)

    def calibrate(
        self, own: Personaliser, take_ids: Collection[str] | None, *, insist: bool
    ) -> Calibration:
        """Judge the named takes or, with None, all that wait.

        Raises RecordingError if a named take is gone, or is insisted on without having been judged.
        """
        waiting, last = _waiting(own), self._standing(own)
        named = frozenset(waiting if take_ids is None else take_ids)
        if take_ids is not None:
            if last and (last.takes, last.insisted) == (named, insist):
                return last.verdict
            if not named <= waiting.keys():
                raise RecordingError("those takes have changed meanwhile")
            if insist and not (last and named <= last.takes):
                raise RecordingError("only takes that were judged can be learnt all the same")
        chosen = [change for take_id, change in waiting.items() if take_id in named]
        verdict = PendingTakes(own).conclude(chosen, insist=insist)
        if named:
            self._last = _Judgement(named, insist, own.state(), verdict)
        return verdict

    def undo(self, own: Personaliser, change_id: int | None) -> Change | None:
        """Take back the named change or, with None, the latest. Return it, unless it was gone."""
        changes = [change for change in _judged_changes(own) if change_id in (None, change.id)]
        if not changes:
            if change_id is None:
                raise RecordingError("there is no calibration to undo")
            return None
        own.store.remove(changes[-1])
        return changes[-1]
