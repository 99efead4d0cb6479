"""A wearer's head for one model, and the changes that can be made to it."""

import contextlib
from collections.abc import Sequence

import numpy as np

from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.geometry import Floats
from wearlet_calibrate.guard import judge
from wearlet_calibrate.head import Head
from wearlet_calibrate.learning import Heard, learn_on
from wearlet_calibrate.mixture import fit_mixture
from wearlet_calibrate.takes import Take, stretch_means
from wearlet_edge.digests import digest
from wearlet_edge.errors import RecordingError
from wearlet_edge.model.bouts.settings import BoutSettings, measure_settings
from wearlet_edge.model.decider import NamedHead
from wearlet_edge.model.embedded import Embedded
from wearlet_edge.model.runtime import Runtime
from wearlet_edge.signal.labels import Segment, clean_label
from wearlet_edge.signal.samples import Signal
from wearlet_edge.wearers.calibration import Calibration, SetAside
from wearlet_edge.wearers.cutting import cut_labelled, cut_takes, labelled_as
from wearlet_edge.wearers.evidence import Evidence
from wearlet_edge.wearers.heard import HeardStore
from wearlet_edge.wearers.store import WearerStore
from wearlet_edge.wearers.stored_take import Role, StoredTake

# A stretch that is marked as none of the classes is learnt if this share of it becomes unsure.
LEAST_MARKED_SHARE = 0.5
CALIBRATION, CORRECTION, ADAPTATION, OTHER = "calibration", "correction", "adaptation", "other"
ALREADY_STORED = "these takes are stored already, so the head is unchanged"
NEEDS_TAKES = "this model has seen no one's signal yet, so calibrate with labels first"
FAULTY = "is flat, saturated or corrupt, as from a loose sensor"


class Personaliser:
    """Reads and changes one wearer's head for one output of one model.

    The head is a function of the model, the takes in use and what `serve` has heard, and the store
    only caches it. Methods raise WearerError if the wearer is unknown or the database cannot be used.
    """

    def __init__(self, runtime: Runtime, store: WearerStore, wearer: str) -> None:
        self.runtime, self.store, self.wearer = runtime, store, wearer
        self.evidence = Evidence(runtime, store, wearer)
        self._task = runtime.recipe.name
        self._heard = HeardStore(store, wearer, self._task, runtime.manifest.encoder_id)

    def state(self) -> str:
        """Return a key that changes whenever the takes or the model do; empty without takes."""
        in_use = self.store.in_use(self.wearer, self._task)
        return digest(" ".join([self.runtime.key, *in_use.values()]).encode()) if in_use else ""

    def head_key(self) -> str:
        """Return a key that changes whenever the head may; empty if it is the population's."""
        heard = self._heard.key()
        return self.state() + (digest(f"{self.runtime.key} {heard}".encode()) if heard else "")

    def head(self) -> Head:
        """Return the wearer's head, fitting it afresh after a model update. Stores nothing."""
        with self.store.database.transaction():
            key = self.head_key()
            if not key:
                return self.runtime.head
            return self.store.cached_head(self.wearer, self._task, key) or self._fit()

    def for_each_output(self) -> list["Personaliser"]:
        """Return itself, and the same wearer's personaliser for each further output."""
        further = self.runtime.outputs[1:]
        return [self, *(Personaliser(output, self.store, self.wearer) for output in further)]

    def heads(self) -> list[NamedHead]:
        """Return the wearer's head for each output that the runtime decides."""
        return [
            NamedHead(own.runtime.recipe.label_column, own.head()) for own in self.for_each_output()
        ]

    def examples(self) -> list[Embedded]:
        """Return the takes in use, embedded, but for those that do not suit this model."""
        return [self.runtime.embed(segment) for segment in self._segments_in_use()]

    def bout_settings(self) -> dict[str, BoutSettings]:
        """Return the model's settings for bouts, and those that the takes give for other classes."""
        known = self.runtime.bout_settings
        segments = [own for own in self._segments_in_use() if set(own.names) - known.keys()]
        return measure_settings(self.runtime.recipe, segments, are_takes=True) | known

    def _segments_in_use(self) -> list[Segment]:
        with self.store.database.transaction():
            take_ids = self.store.in_use(self.wearer, self._task)
            stored_takes = [self.store.take(take_id) for take_id in take_ids]
        segments: list[Segment] = []
        for stored in filter(None, stored_takes):
            with contextlib.suppress(RecordingError):
                segments += stored.segments(self.runtime.recipe)
        return segments

    def labelled_takes(self) -> list[Take]:
        """Return the labelled takes in use, as the head is fitted on them."""
        return [take for _, take in self.evidence.labelled()]

    def calibrate(
        self, segments: Sequence[Segment], *, insist: bool = False, kind: str = CALIBRATION
    ) -> Calibration:
        """Judge labelled signal and, if it is adopted, store it. A new wearer is created.

        With `insist`, the takes are learnt whatever the guard makes of them.
        Raises RecordingError if there is nothing to learn from, or too many new classes.
        """
        with self.store.database.transaction(write=True):
            self.store.id_of(self.wearer, create=True)
            own_classes = [take.label for take in self.labelled_takes()]
            role: Role = "insisted" if insist else "labelled"
            stored_takes, too_short = cut_labelled(self.runtime, segments, own_classes, role)
            if not (fresh := self._not_in_use(stored_takes)):
                return Calibration(True, ALREADY_STORED)
            return self._judge_and_store(fresh, too_short, kind)

    def correct(self, values: Signal, label: str | None) -> Calibration:
        """Learn that this [time, channel] signal was `label`, or with None that it was no class."""
        segment = Segment.unlabelled(0.0, values)
        if label is None:
            return self.mark_as_other([segment])
        labelled = labelled_as(segment, clean_label(label))
        return self.calibrate([labelled], insist=True, kind=CORRECTION)

    def relabel(self, values: Signal, label: str | None) -> Calibration:
        """As `correct`, and take back any earlier correction of that very signal."""
        with self.store.database.transaction(write=True):
            for change in self.store.changes(self.wearer, self._task):
                if change.kind not in (CORRECTION, OTHER):
                    continue
                taught = [take.values for take in self.store.takes_of(change)]
                if taught and np.array_equal(np.concatenate(taught), values):
                    self.store.remove(change)
            return self.correct(values, label)

    def mark_as_other(self, segments: Sequence[Segment]) -> Calibration:
        """Learn that some signal is none of the classes. A new wearer is created."""
        with self.store.database.transaction(write=True):
            fresh, stretches = self._fresh_without_labels(segments, "other")
            if self._needs_takes():
                return Calibration(False, NEEDS_TAKES)
            if not fresh:
                return Calibration(True, ALREADY_STORED)
            if not stretches:
                return Calibration(False, f"the signal {FAULTY}")
            head = self._fit(also_marked=stretches)
            unsure_share = np.mean(~head.apply(np.concatenate(stretches)).sure)
            if unsure_share < LEAST_MARKED_SHARE:
                return Calibration(False, "it looks the same as the takes of a class")
            reason = f"{unsure_share:.0%} of this signal is now none of the classes"
            return Calibration(True, reason, learnt_s=self._store_change(OTHER, reason, fresh))

    def adapt(self, segments: Sequence[Segment]) -> Calibration:
        """Learn on from signal without labels, on top of any takes. A new wearer is created.

        Signal that shows too few of the classes is kept, and counts once the others are heard.
        """
        with self.store.database.transaction(write=True):
            fresh, stretches = self._fresh_without_labels(segments, "unlabelled")
            if self._needs_takes():
                return Calibration(False, NEEDS_TAKES)
            if fresh and (obstacle := self._obstacle_to_learning(stretches)):
                return Calibration(False, f"learning without labels was not applied: {obstacle}")
            learnt_s = self._store_change(ADAPTATION, "signal without labels", fresh)
            mixture = fit_mixture(self.runtime.population, self.labelled_takes())
            learnt = learn_on(mixture, self._all_heard() or self._nothing_heard())
        if learnt.mixture is None:
            reason = "the signal is kept, but changes nothing until most classes have been heard"
            return Calibration(False, reason, record_next=learnt.unheard)
        reason = "learnt without labels where each class now lies; the gain is unverified"
        return Calibration(True, reason, learnt_s=learnt_s)

    def hear(self, stretches: Sequence[Floats]) -> None:
        """Add the embeddings of served signal, each [window, size], to the stored sums."""
        with self.store.database.transaction(write=True):
            means = stretch_means(stretches, self.runtime.population.tuning.overlap)
            taught = self._taught_head()
            if taught.place(means).is_familiar.any():
                heard = self._all_heard() or self._nothing_heard()
                self._heard.write(heard.then(taught, means))
                self._cache_head()

    def _needs_takes(self) -> bool:
        return not (self.runtime.population.is_measured or self.labelled_takes())

    def _not_in_use(self, stored_takes: Sequence[StoredTake]) -> list[StoredTake]:
        in_use = set(self.store.in_use(self.wearer, self._task).values())
        return list({take.key: take for take in stored_takes if take.key not in in_use}.values())

    def _fresh_without_labels(
        self, segments: Sequence[Segment], role: Role
    ) -> tuple[list[StoredTake], list[Floats]]:
        """Return the takes that are not stored yet, and their valid stretches' embeddings."""
        self.store.id_of(self.wearer, create=True)
        unlabelled = [labelled_as(segment, "") for segment in segments]
        stored_takes = cut_takes(self.runtime.windower, unlabelled, role)
        if not stored_takes:
            window_s = self.runtime.recipe.window_s
            raise RecordingError(f"no stretch is as long as the model's window of {window_s:g} s")
        fresh = self._not_in_use(stored_takes)
        embedded = [self.evidence.embed(stored) for stored in fresh]
        return fresh, [take.embeddings for own in embedded for take in own.takes]

    def _obstacle_to_learning(self, stretches: Sequence[Floats]) -> str:
        if not self.runtime.can_learn_on:
            return "it is for classes that last, and not for values or single beats"
        if self.runtime.population.tuning.learning_gain < 0:
            return "it did harm to this model's training wearers"
        taught = self._taught_head()
        if not any(taught.place(stretch).is_familiar.any() for stretch in stretches):
            return "none of the signal looks like a class"
        return ""

    def _judge_and_store(
        self, fresh: Sequence[StoredTake], too_short: list[str], kind: str
    ) -> Calibration:
        population = self.runtime.population
        old = self.evidence.labelled()
        old_takes = [take for _, take in old]
        new = [(stored, take) for stored in fresh for take in self.evidence.embed(stored).takes]
        new_takes = [take for _, take in new]
        faulty = [stored.label for stored in fresh if not self.evidence.embed(stored).takes]
        # Only a class that was acted on a prompt can have been the wrong one.
        screened = self.runtime.windower.is_periodic
        verdict = judge(population, old_takes, new_takes, screened=screened)

        set_aside = [SetAside(name, "is shorter than one window") for name in too_short]
        set_aside += [SetAside(name, FAULTY) for name in faulty]
        set_aside += [SetAside(new_takes[i].label, why) for i, why in verdict.set_aside.items()]
        kept = [pair for index, pair in enumerate(new) if index not in verdict.set_aside]
        if not verdict.adopted:
            kept = []
        stored_takes = list({stored.key: stored for stored, _ in kept}.values())
        replaced_keys = [old[index][0] for index in verdict.replaced]
        known = {"", *population.classes, *(take.label for take in old_takes)}
        to_record = [*too_short, *filter(None, faulty), *verdict.record_next]
        return Calibration(
            adopted=verdict.adopted,
            reason=verdict.reason,
            verified=verdict.verified,
            before=verdict.before,
            after=verdict.after,
            learnt_s=self._store_change(kind, verdict.reason, stored_takes, replaced_keys),
            new_classes=sorted({take.label for _, take in kept} - known),
            set_aside=set_aside,
            confused=verdict.confused,
            record_next=list(dict.fromkeys(to_record)),
            replaced=[SetAside(old_takes[i].label, why) for i, why in verdict.replaced.items()],
        )

    def _store_change(
        self, kind: str, reason: str, takes: Sequence[StoredTake], replaced_keys: Sequence[str] = ()
    ) -> dict[str, float]:
        """Store the takes, if any, and the head that follows. Return their seconds by class."""
        if not takes:
            return {}
        self.store.add(self.wearer, self._task, kind, reason, takes, replaced_keys=replaced_keys)
        if kind in (CALIBRATION, ADAPTATION):  # these say how the sensor sits now
            self._heard.clear()
        self._cache_head()
        seconds: dict[str, float] = {}
        for take in takes:
            label = take.label if self.runtime.recipe.output == "class" else ""
            seconds[label] = round(seconds.get(label, 0) + take.seconds, 2)
        return seconds

    def _cache_head(self) -> None:
        self.store.cache_head(self.wearer, self._task, self.head_key(), self._fit())

    def _nothing_heard(self) -> Heard:
        return Heard.nothing(self.runtime.encoder.shape.size)

    def _all_heard(self) -> Heard | None:
        """What `serve` has heard began with the takes without labels, so it includes them."""
        if not self.runtime.can_learn_on:
            return None
        served = self._heard.read()
        if served and served.means.shape[1] == self.runtime.encoder.shape.size:
            return served
        if stretches := self.evidence.stretches("unlabelled"):
            means = stretch_means(stretches, self.runtime.population.tuning.overlap)
            return self._nothing_heard().then(self._taught_head(), means)
        return None

    def _taught_head(self) -> Head:
        """Return the head without learning on. It alone says what is worth hearing."""
        marked = self.evidence.stretches("other")
        return fit_head(self.runtime.population, self.labelled_takes(), marked=marked)

    def _fit(self, also_marked: Sequence[Floats] = ()) -> Head:
        marked = [*self.evidence.stretches("other"), *also_marked]
        takes, heard = self.labelled_takes(), self._all_heard()
        return fit_head(self.runtime.population, takes, marked=marked, heard=heard)
