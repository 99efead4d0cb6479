"""A wearer's stored takes, embedded for one model, as a head is fitted on them."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearlet_calibrate.geometry import Floats
from wearlet_calibrate.takes import Take
from wearlet_calibrate.teaching import absurd_windows
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.wearers.spellings import Spellings
from wearlet_edge.wearers.store import WearerStore
from wearlet_edge.wearers.stored_take import LABELLED_ROLES, Role, StoredTake

# A take with a smaller share of valid windows than this came from a sensor that was off the body.
LEAST_VALID_SHARE = 0.5
# This many times beyond every class's reach, a window holds a corrupt sample and no movement.
ABSURD_DISTANCE = 50.0

log = logging.getLogger("wearlet")


class EmbeddedTake(NamedTuple):
    """A stored take's valid windows.

    Attributes:
        role: As in `StoredTake`.
        model_classes: As in `StoredTake`.
        takes: One for each label, or without labels one for each unbroken stretch.
    """

    role: Role
    model_classes: list[str] | None
    takes: list[Take]


class Evidence:
    """The takes that one wearer's head rests on. Each is embedded only the first time.

    Attributes:
        labelled_beats: Whether beats are taken from the labels in place of the detector's.
    """

    def __init__(self, runtime: Runtime, store: WearerStore, wearer: str) -> None:
        self.labelled_beats = False
        self._runtime, self._store, self._wearer = runtime, store, wearer
        self._embedded: dict[str, EmbeddedTake] = {}
        self._reported_classes: set[str] = set()

    def in_use(self) -> dict[str, EmbeddedTake]:
        """Return the takes in use by their key, oldest first."""
        in_use = {}
        with self._store.database.transaction():
            for take_id, key in self._store.in_use(self._wearer, self._runtime.recipe.name).items():
                in_use[key] = self._embedded.get(key) or self._read(take_id)
        self._embedded = in_use
        return dict(in_use)

    def labelled(self) -> list[tuple[str, Take]]:
        """Return each labelled take after its key, but none of a class that the model has lost."""
        in_use = {key: own for key, own in self.in_use().items() if own.role in LABELLED_ROLES}
        lost = self._lost_classes(list(in_use.values()))
        keyed = [(key, take) for key, own in in_use.items() for take in own.takes]
        return [(key, take) for key, take in keyed if take.label not in lost]

    def stretches(self, role: Role) -> list[Floats]:
        """Return [window, size] for each stretch of the takes that have this role."""
        of_role = [own for own in self.in_use().values() if own.role == role]
        return [take.embeddings for own in of_role for take in own.takes]

    def embed(self, stored: StoredTake) -> EmbeddedTake:
        """Return a take's valid windows. A labelled one has none if most of it is faulty."""
        if stored.key not in self._embedded:
            parts = [
                self._runtime.embed(segment, labelled_beats=self.labelled_beats)
                for segment in stored.segments(self._runtime.recipe)
            ]
            takes = self._takes_in(parts, stored)
            self._embedded[stored.key] = EmbeddedTake(stored.role, stored.model_classes, takes)
        return self._embedded[stored.key]

    def _read(self, take_id: int) -> EmbeddedTake:
        stored = self._store.take(take_id)
        if stored is None:
            return EmbeddedTake("labelled", None, [])
        try:
            return self.embed(stored)
        except RecordingError as error:
            log.warning("A take of %s does not suit this model: %s", self._wearer, error)
            return EmbeddedTake(stored.role, stored.model_classes, [])

    def _takes_in(self, parts: Sequence[Embedded], stored: StoredTake) -> list[Take]:
        parts = [part.with_bad(self._is_absurd(part.embeddings)) for part in parts]
        valid = [part.embeddings[~part.windows.bad] for part in parts]
        if stored.role not in LABELLED_ROLES:
            return [Take("", embeddings) for embeddings in valid if len(embeddings)]
        windows = sum(len(part.embeddings) for part in parts)
        if stored.label and sum(map(len, valid)) < LEAST_VALID_SHARE * windows:
            return []
        spellings = Spellings(self._runtime.population.classes)
        takes = []
        for part in parts:
            for take in part.takes():
                label = spellings.of(take.label)
                takes.append(take._replace(label=label, insisted=stored.role == "insisted"))
        return takes

    def _is_absurd(self, embeddings: Floats) -> np.ndarray:
        if not self._runtime.population.is_measured:
            return absurd_windows(embeddings)
        with np.errstate(over="ignore", invalid="ignore"):
            is_plausible = self._runtime.head.place(embeddings).distance <= ABSURD_DISTANCE
        return ~is_plausible

    def _lost_classes(self, in_use: Sequence[EmbeddedTake]) -> set[str]:
        """Return the classes that were an earlier model's, and that the wearer never made their own."""
        own, of_earlier_model, of_unknown_origin = set(), set(), set()
        for embedded in in_use:
            for take in embedded.takes:
                if not take.label or take.label in self._runtime.population.classes:
                    continue
                if embedded.model_classes is None:
                    of_unknown_origin.add(take.label)
                elif take.label in embedded.model_classes:
                    of_earlier_model.add(take.label)
                else:
                    own.add(take.label)
        lost = of_earlier_model - own
        self._report(lost, "so its takes are not used. To keep it, teach it again")
        self._report(
            of_unknown_origin - own - lost,
            "but takes from an earlier release teach it. If it is the wearer's own, teach it "
            "again; if not, remove them with `wearlet wearer remove-take`",
        )
        return lost

    def _report(self, classes: set[str], consequence: str) -> None:
        for name in sorted(classes - self._reported_classes):
            log.warning("%s: this model has no class '%s', %s", self._wearer, name, consequence)
        self._reported_classes |= classes
