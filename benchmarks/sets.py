"""Sets found and repetitions counted: python -m benchmarks.sets TASK --data DIR

All goes through `Model.bouts`, with no set's boundaries given. `shoulder` lays held-out wearers' sets
between stretches of everyday movement. `physio` teaches a new model from each person's templates,
and plays their sessions.
"""

import tempfile

import msgspec
import numpy as np

import wearlet
from benchmarks.other_movement import everyday_signal
from benchmarks.protocols import TAKE_S, Bench, as_arrays
from wearlet.demo_data import HELD_OUT, REPETITIONS
from wearlet_export.data import everyday
from wearlet_export.evaluation.bouts import BoutScore, TrueSet

PAUSES_S = (15, 60)
# The designs were compared on the first four of the people who are in no background.
DESIGN_PEOPLE = 4
PHYSIO_RATE_HZ, PHYSIO_REPETITIONS, PHYSIO_EXERCISES = 25, 10, range(1, 9)
PHYSIO_PEOPLE, PHYSIO_HELD_OUT = ("s1", "s2", "s3", "s4", "s5"), ("s1", "s4")
# The sessions have no labels. In all of them, these times lie within the three sets.
PHYSIO_SETS_S = ((5, 45), (105, 125), (165, 200))


def show(title, scores):
    """Print the figures of some scores together."""
    figures = sum(scores, BoutScore()).figures()
    cells = [f"{key} {value:.3g}" for key, value in figures.items() if value is not None]
    print(f"{title}: {', '.join(cells)}", flush=True)


def scored(model, wearer, signal, true_sets):
    """Return the score of a [time, channel] in the six channels of `movement`, or its first three."""
    source = wearlet.Arrays(signal[:, : len(model.recipe.channels)])
    score = BoutScore()
    score.add(list(model.bouts(source, wearer)), true_sets, len(signal) / model.recipe.rate_hz)
    return score


def workout(sets, share, others, random, rate_hz, pauses_s=PAUSES_S):
    """Return the last `share` of each set between stretches of other movement, and where they are."""

    def pause():
        signal = others[random.integers(len(others))].values
        length = round(rate_hz * random.uniform(*pauses_s))
        return signal[random.integers(len(signal) - length) :][:length]

    parts, true_sets = [pause()], []
    for own in sets:
        start_s = sum(map(len, parts)) / rate_hz
        parts.append(own.values[-round(share * len(own.values)) :])
        end_s = start_s + len(parts[-1]) / rate_hz
        true_sets.append(TrueSet(start_s, end_s, own.names[0], round(share * REPETITIONS)))
        parts.append(pause())
    return np.concatenate(parts), true_sets


def taught(recipe, takes, home):
    """Return a new model that the wearer `taught` has taught."""
    model = wearlet.Model(
        wearlet.new(recipe, f"{home}/new.wearlet"), home=tempfile.mkdtemp(dir=home)
    )
    channels = len(model.recipe.channels)
    model.calibrate(
        wearlet.Arrays(takes.values[:, :channels], takes.time_s, takes.labels), "taught"
    )
    return model


def shoulder(bench, home):
    """A wearer's takes are the start of each set, and only the second halves are then played."""
    recipe, random = bench.dataset("shoulder").recipe, np.random.default_rng(0)
    with np.load(everyday.CLIPS) as file:
        clip_people, activities = set(file["person"]), set(file["activity"])
    people = sorted(set(bench.dataset("everyday").wearers) - clip_people)[DESIGN_PEOPLE:]
    others, rate_hz = everyday_signal(bench, recipe, people, activities), recipe.rate_hz
    all_other, scores = np.concatenate([own.values for own in others]), {}
    for model, held_out in bench.folds("shoulder"):
        for name in held_out.wearers:
            sets = held_out.only([name]).segments()
            starts = [own.cut(0, round(TAKE_S * rate_hz), rate_hz) for own in sets]
            takes = as_arrays(starts, rate_hz)
            model.calibrate(takes, name)
            cases = {
                "population, sets of 20": (model, None, 1),
                "population, sets of 5": (model, None, 0.25),
                "calibrated, sets of 10": (model, name, 0.5),
                "calibrated, sets of 5": (model, name, 0.25),
                "taught, sets of 10": (taught("movement", takes, home), "taught", 0.5),
                "taught without a gyroscope": (taught("acceleration", takes, home), "taught", 0.5),
            }
            hurried = scored(model, None, *workout(sets, 1, others, random, rate_hz, (0, 0)))
            scores.setdefault("population, no pause between sets", []).append((name, hurried))
            for title, (own, wearer, share) in cases.items():
                score = scored(own, wearer, *workout(sets, share, others, random, rate_hz))
                scores.setdefault(title, []).append((name, score))
                if share != 0.25:
                    alone = scored(own, wearer, all_other, [])
                    scores.setdefault(f"{title}; everyday alone", []).append((name, alone))
    for title, rows in scores.items():
        show(title, [score for _, score in rows])
        show("  first fold", [score for name, score in rows if name in HELD_OUT])


def physio(bench, home):
    """Each person teaches all eight exercises, each from its whole file of templates."""
    recipe = msgspec.structs.replace(wearlet.load_recipe("movement"), rate_hz=PHYSIO_RATE_HZ)
    scores = {}
    for person in PHYSIO_PEOPLE:
        folder, scores[person] = bench.data / "physio" / person, BoutScore()
        model = wearlet.Model(wearlet.new(recipe, f"{home}/new.wearlet"), home=home)
        for number in PHYSIO_EXERCISES:
            model.calibrate(folder / f"e{number}_templates.csv", person, label=f"e{number}")
        for number in PHYSIO_EXERCISES:
            path = folder / f"e{number}_session.csv"
            sets = [TrueSet(*span_s, f"e{number}", PHYSIO_REPETITIONS) for span_s in PHYSIO_SETS_S]
            bouts = [bout._replace(recognised=None) for bout in model.bouts(path, person)]
            scores[person].add(bouts, sets, len(path.read_text().splitlines()) / PHYSIO_RATE_HZ)
    show("physio", scores.values())
    show("  two people on whom no design was compared", [scores[own] for own in PHYSIO_HELD_OUT])


if __name__ == "__main__":
    bench = Bench(__doc__, ["shoulder", "physio"])
    with tempfile.TemporaryDirectory() as home:
        {"shoulder": shoulder, "physio": physio}[bench.task](bench, home)
