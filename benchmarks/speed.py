"""Speed and memory beside the hand-written gateway: python -m benchmarks.speed [ROW ...]

Both sides run in turns in one run, and must make the same decisions.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import wearlet
from benchmarks.peer_gateway import VARIANTS, PeerGateway
from benchmarks.speed_models import SIZES, build, demo_signal

ROUNDS = 15
HOPS_PER_ROUND = 1000


def report(measure, peer, ours, unit):
    print(
        f"| {measure} | {peer:,.1f} {unit} | {ours:,.1f} {unit} | {peer / ours:.2f}x |", flush=True
    )


def check_same(model, peer_logits, labels):
    """The peer is spared the smoothing while it is timed, so apply that to its logits now."""
    count, logits = model.runtime.manifest.smoothing, np.array(peer_logits)
    sums = [
        logits[max(i + 1 - count, 0) : i + 1].sum(axis=0)
        for i in range(min(len(logits), len(labels)))
    ]
    same = np.mean(
        [model.classes[row.argmax()] == label for row, label in zip(sums, labels, strict=False)]
    )
    if not same >= 0.98:  # the two sides may be on different precisions
        raise SystemExit(f"only {same:.1%} of the decisions are the same")


def per_call_us(push, hops):
    started = time.perf_counter()
    for hop in hops:
        push(hop)
    return (time.perf_counter() - started) / len(hops) * 1e6


def fastest_peer(folder, hops):
    def time_us(variant):
        return min(per_call_us(PeerGateway(folder, variant).push, hops[:400]) for _ in range(3))

    return min(VARIANTS, key=time_us)


def hop_rows(folders):
    for size, (window, hop, _) in SIZES.items():
        folder = folders(size)
        hops = list(demo_signal(HOPS_PER_ROUND * hop).reshape(HOPS_PER_ROUND, hop, -1))
        model = wearlet.load(folder / "model.wearlet")
        peer, stream = PeerGateway(folder, fastest_peer(folder, hops)), model.stream()
        logits = [decision[2] for decision in map(peer.push, hops) if decision]
        check_same(model, logits, [decision.label for hop in hops for decision in stream.push(hop)])
        rounds = [
            (per_call_us(peer.push, hops), per_call_us(stream.push, hops)) for _ in range(ROUNDS)
        ]
        report(
            f"Samples in to decision out, {window}/{hop}",
            *map(median, zip(*rounds, strict=True)),
            "us",
        )


ROWS = {"hop": hop_rows}


def main(names):
    with tempfile.TemporaryDirectory() as scratch:

        def folders(size):
            if not (folder := Path(scratch, size)).exists():
                build(size, folder)
            return folder

        print("| Measure | Peer | wearlet | Peer / wearlet |\n|---|---|---|---|")
        for name in names or ROWS:
            ROWS[name](folders)


if __name__ == "__main__":
    main(sys.argv[1:])
