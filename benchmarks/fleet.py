"""What a fleet gains and costs: python -m benchmarks.fleet {gestures,thousand} --data DIR

Gateways run in this process, through the product's participant and coordinator and Flower's secure
aggregation. Seconds are the work of one core, without the network's waits.
"""

import logging
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import wearlet
from benchmarks.processes import memory_mb
from benchmarks.protocols import Bench, accuracy, split
from tests.rigs.local_fleet import GivenTakes, LocalGrid
from wearlet import demo_data
from wearlet_calibrate.fit import fit_head
from wearlet_calibrate.population import Population
from wearlet_edge.fleet.coordinator import coordinate
from wearlet_edge.fleet.terms import Terms
from wearlet_edge.wearers.store import WearerStore
from wearlet_export.evaluation.scoring import score_head

# Method, rounds and epsilon.
RUNS = [
    ("statistics", 1, None),
    ("fedavg", 3, None),
    ("fedprox", 3, None),
    ("fedprox", 1, 8.0),
    ("fedprox", 1, 2.0),
]


def federate(path, takes, held_out, run):
    """Return the fleet's population, whether it was published, and the costs of one round."""
    with tempfile.TemporaryDirectory() as scratch:
        own, store = Path(shutil.copy(path, scratch)), WearerStore(scratch)
        grid = LocalGrid(
            [GivenTakes(each, own, store, 5) for each in takes], is_train_or_terms, False
        )
        bundle, started_s = wearlet.load(path).runtime.bundle, time.perf_counter()
        before_mb = memory_mb("self", "VmRSS")
        result, new = coordinate(grid, bundle, held_out, Terms(bundle.manifest.encoder_id, *run), 5)
    each = len(takes) * run[1]
    return (
        new.populations[0],
        result.published,
        [
            grid.bytes["up"] / each / 1000,
            grid.bytes["down"] / each / 1000,
            grid.gateways_s / each,
            (time.perf_counter() - started_s - grid.gateways_s) / run[1],
            memory_mb("self") - before_mb,
        ],
    )


def is_train_or_terms(node, message):
    """These gateways share one model file, so the result is not delivered."""
    return "reason" not in message.content.config_records.get("wearlet", {})


def gestures(bench):
    dataset, rows, costs, published = bench.dataset("gestures"), {}, {}, {}
    for seed in bench.seeds:
        # Five people train, twenty have gateways, three are the coordinator's, and the rest are new.
        names = np.roll(list(dataset.wearers), -12 * seed).tolist()
        model = bench.model("five", dataset.only(names[:5]), seed)
        runtime, start = model.runtime, model.runtime.population

        def takes_of(name, runtime=runtime):
            segments = [s for recorded in dataset.wearers[name] for s in recorded.segments]
            return [take for segment in segments for take in runtime.embed(segment).takes()]

        takes = [takes_of(name) for name in names[:28]]
        pool = [take for own in takes[:25] for take in own]
        codes = [start.classes.index(t.label) for t in pool for _ in t.embeddings]
        pooled = Population.fit(
            start.classes, np.vstack([t.embeddings for t in pool]), np.array(codes)
        )
        heads = {
            "population": (start, False),
            "local only": (start, True),
            "pooled": (pooled, False),
        }
        for run in RUNS:
            path, held_out = (
                bench.models / f"five-{seed}.wearlet",
                [t for own in takes[25:] for t in own],
            )
            population, sent, cost = federate(path, takes[5:25], held_out, run)
            heads[run] = population, False
            costs.setdefault(run, []).append(cost)
            published.setdefault(run, []).append(sent)
        heads["federated, then personalised"] = heads[RUNS[0]][0], True
        for name in names[28:]:
            if parts := split("gestures", dataset.wearers[name], runtime.recipe.rate_hz):
                taught = [take for segment in parts[0] for take in runtime.embed(segment).takes()]
                later = [runtime.embed(segment) for segment in parts[1]]
                for row, (population, personal) in heads.items():
                    head = fit_head(population, taught if personal else [])
                    rows.setdefault(row, []).append(
                        accuracy(score_head(later, head, runtime.manifest))
                    )
    floor, ceiling = np.mean(rows["population"]), np.mean(rows["pooled"])
    for row, scores in rows.items():
        gain = (np.mean(scores) - floor) / (ceiling - floor)
        more = (
            f"; published {sum(published[row])} times; {shown(np.mean(costs[row], axis=0))}"
            if row in costs
            else ""
        )
        print(f"{row}: {np.mean(scores):.1f}, {gain:.0%} of pooling's gain{more}")


def shown(cost):
    return "a round: {:.0f} kB up, {:.0f} kB down, {:.2f} s a gateway, {:.1f} s the coordinator".format(
        *cost
    )


def thousand(bench):
    runtime, takes = wearlet.load(demo_data.FLEET_MODEL).runtime, {}
    for wearer, _, recording in demo_data.shoulder_recordings():
        takes.setdefault(wearer, []).extend(runtime.embed(recording.segments()[0]).takes())
    fleet = [takes[wearer] for wearer in demo_data.FLEET_GATEWAYS] * 250
    _, sent, cost = federate(demo_data.FLEET_MODEL, fleet, takes["7"], RUNS[0])
    print(f"published: {sent}; {shown(cost)}; peak memory rose by {cost[-1]:.0f} MB, gateways' too")


if __name__ == "__main__":
    bench = Bench(__doc__, ["gestures", "thousand"])
    logging.getLogger("flwr").setLevel(logging.ERROR)
    {"gestures": gestures, "thousand": thousand}[bench.task](bench)
