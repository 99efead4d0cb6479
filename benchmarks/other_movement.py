"""How much other movement passes as exercise? python -m benchmarks.other_movement shoulder --data DIR

The movement is the `everyday` signal of people who are in no background, and the waist phone's of
`activity`. The strict model's background also lacks the activities that it is scored on.
"""

import msgspec
import numpy as np
from scipy.signal import resample_poly

from benchmarks.protocols import Bench, as_arrays, first_halves, renamed, scored, shares, split
from wearlet_edge import units
from wearlet_edge.signal.labels import Segment
from wearlet_export.data import everyday
from wearlet_export.data.dataset import segments_of

UNSURE_SHARES = (0.005, 0.1, 0.3)
TABLE_TOP_S, TABLE_TOP_NOISE = 600, 0.003


def everyday_signal(bench, recipe, people, activities):
    """Return the later recordings of some people's activities, at another recipe's rate and units."""
    dataset = bench.dataset("everyday")
    pairs = zip(dataset.recipe.channels.values(), recipe.channels.values(), strict=True)
    factors = [units.factor(*pair) for pair in pairs]
    up, down = round(recipe.rate_hz), round(dataset.recipe.rate_hz)
    segments = []
    for person in people:
        for segment in segments_of(dataset.wearers[person][1:]):
            for start, end, activity in segment.runs():
                if activity in activities:
                    values = resample_poly(segment.values[start:end], up, down, padtype="line")
                    converted = Segment.unlabelled(0.0, (values * factors).astype(np.float32))
                    segments.append(renamed(converted, activity))
    return segments


def passing(model, parts, wearer=None):
    """Return the percentage of windows that are `ok`."""
    head, manifest = model.head(wearer), model.runtime.manifest
    statuses = [part.decide(head, manifest).status for part in parts]
    return 100 * np.mean(np.concatenate(statuses) == "ok")


def score_wearer(model, name, takes, later, others, heard_other):
    """Return, at each stage, the percentages delivered and misled, and of each other signal `ok`."""
    rate_hz = model.recipe.rate_hz
    heard, rest = first_halves(later, rate_hz)
    parts = [model.runtime.embed(segment) for segment in rest]
    noise = np.random.default_rng(0).normal(0, TABLE_TOP_NOISE, (round(TABLE_TOP_S * rate_hz), 6))
    lying = (noise + np.array([0, 0, 1, 0, 0, 0])).astype(np.float32)
    table_top = renamed(Segment.unlabelled(0.0, lying), "table top")
    stages = {
        "calibrated": [],
        "after hearing a table top": [table_top],
        "after hearing other movement": heard_other,
        "after hearing that and every class": heard_other + heard,
    }
    rows = {"population": None}
    for stage, stretches in stages.items():
        rows[stage] = wearer = f"{name} {stage}"
        model.calibrate(as_arrays(takes, rate_hz), wearer)
        if stretches:
            model.adapt(as_arrays(stretches, rate_hz), wearer)
    return {
        stage: [
            *shares(scored(model, parts, wearer))[:2],
            *(passing(model, other, wearer) for other in others),
        ]
        for stage, wearer in rows.items()
    }


def show(title, folds, others, heard_other):
    """Print a line for each stage, as the mean over wearers and seeds."""
    rows = []
    for model, held_out in folds:
        embedded = [[model.runtime.embed(segment) for segment in other] for other in others]
        for name, recordings in held_out.wearers.items():
            takes, later = split("shoulder", recordings, model.recipe.rate_hz)
            rows.append(score_wearer(model, name, takes, later, embedded, heard_other))
    for stage in rows[0]:
        delivered, misled, wrist, waist = np.mean([row[stage] for row in rows], axis=0)
        print(
            f"{title}, {stage}: delivered {delivered:.1f}, misled {misled:.1f}; "
            f"ok of everyday {wrist:.1f}, of activity {waist:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    bench = Bench(__doc__, ["shoulder"])
    recipe = bench.dataset("shoulder").recipe
    with np.load(everyday.CLIPS) as file:
        clip_people, clip_activities = file["person"], file["activity"]
    heard_person, *people = sorted(set(bench.dataset("everyday").wearers) - set(clip_people))
    activities = list(dict.fromkeys(clip_activities))
    heard_other = everyday_signal(bench, recipe, [heard_person], activities)
    waist = bench.dataset("activity").segments()[::4]
    others = [everyday_signal(bench, recipe, people, activities), waist]
    unseen = [everyday_signal(bench, recipe, people, activities[1::2]), waist]
    in_strict = np.isin(clip_activities, activities[::2])

    show("default", bench.folds("shoulder"), others, heard_other)
    show("strict", bench.folds("shoulder", "strict", clips=in_strict), unseen, heard_other)
    bench.seeds = bench.seeds[:1]
    no_clips = np.zeros(len(clip_people), bool)
    show("no background", bench.folds("shoulder", "none", clips=no_clips), others, heard_other)
    for share in UNSURE_SHARES:
        changed = msgspec.structs.replace(recipe, unsure_share=share)
        folds = bench.folds("shoulder", f"unsure-{share}", recipe=changed)
        show(f"unsure_share {share}", folds, others, heard_other)
