"""Labelled recordings by wearer, conditioned for a recipe."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wearlet_edge import units
from wearlet_edge.digests import digest
from wearlet_edge.errors import RecordingError
from wearlet_edge.files.recording import Recording
from wearlet_edge.names import natural_order
from wearlet_edge.recipe import Recipe
from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.samples import QualityReport, Signal, tiles
from wearlet_edge.signal.scale import GRAVITY_BAND_G, SignalProfile, check_scale, steady_g


class Recorded(NamedTuple):
    """One recording of one wearer: its stretches without a gap, and what was wrong with it."""

    name: str
    segments: list[Segment]
    report: QualityReport


RecordingsByWearer = dict[str, list[Recorded]]


@dataclass(frozen=True)
class Dataset:
    """Recordings at the recipe's rate and in its units.

    Attributes:
        recipe: What the recordings were conditioned for.
        wearers: Each wearer's recordings, labelled for the first output. Both are in name order.
        others: The same recordings, labelled for each further output.
    """

    recipe: Recipe
    wearers: RecordingsByWearer
    others: tuple[RecordingsByWearer, ...] = ()

    def views(self) -> list["Dataset"]:
        """Return a dataset for each output."""
        pairs = zip(self.recipe.views(), [self.wearers, *self.others], strict=True)
        return [Dataset(recipe, wearers) for recipe, wearers in pairs]

    def only(self, wearers: Collection[str]) -> "Dataset":
        """Return the part that belongs to these wearers."""

        def kept(recordings: RecordingsByWearer) -> RecordingsByWearer:
            return {wearer: own for wearer, own in recordings.items() if wearer in wearers}

        return Dataset(self.recipe, kept(self.wearers), tuple(map(kept, self.others)))

    def without(self, wearers: Collection[str]) -> "Dataset":
        """Return the part that belongs to all other wearers."""
        return self.only(self.wearers.keys() - set(wearers))

    def without_classes(self, classes: Collection[str]) -> "Dataset":
        """Return the same signal, with no label for the first output where it had one of these."""
        return self._with_segments(lambda segment: segment.without_labels(classes))

    def respelt(self, classes: Iterable[str]) -> "Dataset":
        """Return the same, with each label that differs from one of these only in case spelt so."""
        spellings = {name.casefold(): name for name in classes}
        return self._with_segments(lambda segment: segment.relabelled(spellings))

    def _with_segments(self, change: Callable[[Segment], Segment]) -> "Dataset":
        wearers: RecordingsByWearer = {wearer: [] for wearer in self.wearers}
        for wearer, recordings in self.wearers.items():
            for recorded in recordings:
                wearers[wearer].append(
                    recorded._replace(segments=list(map(change, recorded.segments)))
                )
        return replace(self, wearers=wearers)

    def segments(self) -> list[Segment]:
        """Return every segment of every wearer."""
        segments = []
        for recordings in self.wearers.values():
            segments += segments_of(recordings)
        return segments

    def profile(self) -> SignalProfile:
        """Describe each channel's scale, for the gateway's checks on its input.

        Raises:
            RecordingError: No recording is as long as a window.
        """
        length = self.recipe.window
        # Segment by segment, since all the windows at once would copy the dataset several times.
        parts = [tiles(own.values, length) for own in self.segments() if len(own.values) >= length]
        if not parts:
            raise RecordingError(f"no recording has {self.recipe.window_s:g} s without a gap")
        spreads = np.concatenate([windows.std(axis=1) for windows in parts])
        means = np.concatenate([windows.mean(axis=1, dtype=np.float64) for windows in parts])
        variance = np.mean(np.square(spreads, dtype=np.float64), axis=0) + means.var(axis=0)
        # A flat window says nothing about how quiet a working sensor can be.
        live_spreads = np.where(spreads > 0, spreads, spreads.max(axis=0))
        accelerometers = self.recipe.triads(units.ACCELERATION)
        return SignalProfile(
            spread=np.sqrt(variance).tolist(),
            quietest=np.quantile(live_spreads, 0.02, axis=0).tolist(),
            loudest=np.quantile(spreads, 0.999, axis=0).tolist(),
            gravity=[_has_gravity(parts, self.recipe, triad) for triad in accelerometers],
        )


def _has_gravity(parts: list[Signal], recipe: Recipe, triad: list[int]) -> bool:
    steady, steady_share = np.hstack([steady_g(windows, recipe, triad) for windows in parts])
    return bool(np.median(steady) > GRAVITY_BAND_G[0] and np.median(steady_share) > 0.5)


def segments_of(recordings: Iterable[Recorded]) -> list[Segment]:
    """Return the segments of some recordings, in order."""
    return [segment for recorded in recordings for segment in recorded.segments]


def assign_folds(wearers: Iterable[str], folds: int) -> list[list[str]]:
    """Put the wearers, in name order, into each fold in turn. No fold is empty."""
    ordered = natural_order(wearers)
    return [ordered[fold::folds] for fold in range(min(folds, len(ordered)))]


def build_dataset(recipe: Recipe, recordings: Iterable[tuple[str, str, Recording]]) -> Dataset:
    """Read (wearer, name, recording) triples. Labels that differ only in case become one.

    Raises:
        RecordingError: A recording is at the wrong scale, or is filed under two wearers.
    """
    wearers: RecordingsByWearer = {}
    for wearer, name, recording in recordings:
        recorded = Recorded(name, recording.segments(), recording.report)
        wearers.setdefault(wearer, []).append(recorded)
    dataset = Dataset(recipe, {wearer: wearers[wearer] for wearer in natural_order(wearers)})
    _refuse_shared_signal(dataset)
    profile = dataset.profile()
    spellings = _usual_spellings(dataset)
    for wearer, own in wearers.items():
        for name, segments, _ in own:
            signals = [segment.values for segment in segments]
            check_scale(recipe, f"{wearer}/{name}", profile, signals)
            segments[:] = [segment.relabelled(spellings) for segment in segments]
    return dataset


def _usual_spellings(dataset: Dataset) -> dict[str, str]:
    """Return the commonest spelling of each label, by its case-folded form."""
    counts = Counter(name for segment in dataset.segments() for name in segment.names)
    spellings: dict[str, str] = {}
    for name, _ in counts.most_common():
        spellings.setdefault(name.casefold(), name)
    return spellings


def _refuse_shared_signal(dataset: Dataset) -> None:
    """A recording filed under two wearers would be on both sides of a split."""
    owners: dict[str, tuple[str, str]] = {}
    for wearer, own in dataset.wearers.items():
        for name, segments, _ in own:
            for segment in segments:
                values = segment.values
                if len(values) < dataset.recipe.window or not np.ptp(values, axis=0).any():
                    continue  # short or flat stretches can be equal by chance
                owner, owners_name = owners.setdefault(digest(values.tobytes()), (wearer, name))
                if owner != wearer:
                    raise RecordingError(
                        f"{owner}/{owners_name} and {wearer}/{name} hold the same signal. "
                        "Keep it under one wearer only"
                    )
