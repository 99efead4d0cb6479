"""With just one wearer, parts of their recordings stand in for wearers."""

import itertools
from collections import Counter, defaultdict

from wearlet_edge.signal.labels import Segment
from wearlet_edge.signal.windowers import windower_for
from wearlet_export.data.dataset import Dataset, Recorded, RecordingsByWearer


def _classes(dataset: Dataset, recorded: Recorded) -> frozenset[str]:
    """A value counts as one class without a name."""
    names = frozenset(name for segment in recorded.segments for name in segment.names)
    return names if dataset.recipe.output == "class" else frozenset({""} if names else ())


def _stretches(dataset: Dataset, segment: Segment) -> list[tuple[int, int, str]]:
    """Return the start, end and class of each stretch. Beats and values make one long stretch."""
    if windower_for(dataset.recipe).has_lasting_classes:
        return list(segment.runs())
    return [(0, len(segment.values), "")]


def _halves(dataset: Dataset, recorded: Recorded, pattern: Recorded) -> list[Recorded]:
    """Cut a recording into the earlier and the later half of each class that `pattern` has."""
    stretches = [_stretches(dataset, segment) for segment in pattern.segments]
    samples_to_middle: Counter[str] = Counter()
    for start, end, name in itertools.chain(*stretches):
        samples_to_middle[name] += (end - start) // 2
    halves: tuple[list[Segment], list[Segment]] = [], []
    for segment, own in zip(recorded.segments, stretches, strict=True):
        for start, end, name in own:
            middle = min(start + samples_to_middle[name], end)
            samples_to_middle[name] -= middle - start
            for half, first, last in zip(halves, (start, middle), (middle, end), strict=True):
                if last > first:
                    half.append(segment.cut(first, last, dataset.recipe.rate_hz).relabelled({}))
    return [
        Recorded(f"{recorded.name} ({which} half)", half, recorded.report)
        for which, half in zip(("first", "second"), halves, strict=True)
    ]


def in_parts(dataset: Dataset, wearer: str, most_parts: int) -> Dataset:
    """Return a wearer's recordings as several wearers, such that no class is in just one part.

    A recording stays whole, unless it is the only one of some class. It is then cut in two.
    """
    recordings = dataset.wearers[wearer]
    classes = [_classes(dataset, recorded) for recorded in recordings]
    recording_counts = Counter(name for own in classes for name in own)
    part_count = max(min(most_parts, *recording_counts.values()), 2)
    parts_by_class: dict[str, Counter[int]] = defaultdict(Counter)
    # For each recording, its part, or None if it is cut in two.
    chosen: list[int | None] = []
    for own in classes:
        if any(recording_counts[name] == 1 for name in own):
            chosen.append(None)
            continue
        # It goes where its scarcest class is still missing, or else where there is least of it.
        scarcest_first = sorted(own, key=lambda name: (recording_counts[name], name))
        part = min(
            range(part_count),
            key=lambda part: [parts_by_class[name][part] for name in scarcest_first],
        )
        chosen.append(part)
        for name in own:
            parts_by_class[name][part] += 1

    def divided(view: RecordingsByWearer) -> RecordingsByWearer:
        parts: list[list[Recorded]] = [[] for _ in range(part_count)]
        for recorded, pattern, part in zip(view[wearer], recordings, chosen, strict=True):
            if part is not None:
                parts[part].append(recorded)
                continue
            for number, half in enumerate(_halves(dataset, recorded, pattern)):
                parts[number].append(half)
        return {f"{wearer}, part {number}": own for number, own in enumerate(parts, 1)}

    return Dataset(dataset.recipe, divided(dataset.wearers), tuple(map(divided, dataset.others)))


def labelled_wearers(dataset: Dataset) -> list[str]:
    """Return the wearers who have any label."""
    return [
        wearer
        for wearer, recordings in dataset.wearers.items()
        if any(_classes(dataset, recorded) for recorded in recordings)
    ]
