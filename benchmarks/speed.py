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
from benchmarks import live
from benchmarks.peer_gateway import VARIANTS, PeerGateway
from benchmarks.processes import WEARLET, whole_command
from benchmarks.speed_models import SIZES, build, demo_signal
from tests.helpers import json_lines, write_csv
from wearlet import demo_data

ROUNDS = 15
HOPS_PER_ROUND = 1000
LIVE_ROUNDS = 3
CROWD = 16


def shown(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def report(measure, peer, ours, unit):
    print(
        f"| {measure} | {shown(peer)} {unit} | {shown(ours)} {unit} | {peer / ours:.2f}x |",
        flush=True,
    )


def check_same(model, peer_logits, labels):
    """The peer is spared the smoothing while it is timed, so apply that to its logits now."""
    if min(len(peer_logits), len(labels)) < 20:
        raise SystemExit("one side made too few decisions to compare")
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


def day_rows(folders):
    folder, signal = folders("short"), demo_signal(50 * 86_400)
    model, hops = wearlet.load(folder / "model.wearlet"), signal.reshape(-1, 16, 6)
    variant, rounds = fastest_peer(folder, hops), []
    for _ in range(3):
        peer, started_s = PeerGateway(folder, variant), time.perf_counter()
        decisions = [peer.push(hop) for hop in hops]
        between_s = time.perf_counter()
        labels = model.decide(signal).label
        rounds.append((between_s - started_s, time.perf_counter() - between_s))
    check_same(model, [decision[2] for decision in decisions[:20_000] if decision], labels)
    report("A day's recording in memory", *map(median, zip(*rounds, strict=True)), "s")


def file_rows(folders):
    folder = folders("short")
    path, model = write_csv(folder / "day.csv", demo_signal(50 * 86_400)), folder / "model.wearlet"
    script = [sys.executable, live.PEER.with_name("peer_day.py"), folder]
    commands = [[*script, variant, path] for variant in VARIANTS if "litert" in variant]
    commands.append(live.run(model)([path], folder))
    rounds = [[whole_command(command, folder) for command in commands] for _ in range(3)]
    *peers_s, ours_s = (median(run[1] for run in side) for side in zip(*rounds, strict=True))
    labels = [line["label"] for line in json_lines(rounds[0][-1][2])]
    check_same(wearlet.load(model), np.load(folder / "logits.npy")[:20_000], labels)
    report("A day's recording, from a CSV file to printed decisions", min(peers_s), ours_s, "s")


def command_rows(folders):
    folder = folders("short")
    model, variant = (
        folder / "model.wearlet",
        fastest_peer(folder, demo_signal(6400).reshape(-1, 16, 6)),
    )
    demo_data.write_session(folder / "first.csv", demo_data.WEARER, 0, 8)
    source = write_csv(folder / "minutes.csv", demo_signal(50 * 600))
    script = [
        sys.executable,
        live.PEER.with_name("peer_calibrate.py"),
        folder,
        variant,
        folder / "first.csv",
    ]
    commands = {
        "torch": [*script, "torch"],
        "sklearn": [*script, "sklearn"],
        "calibrate": [
            *WEARLET,
            "calibrate",
            model,
            "--source",
            folder / "first.csv",
            "--wearer",
            "ann",
        ],
        "peer": live.peer(folder, variant)([source], folder),
        "run": live.run(model)([source], folder),
    }
    runs = {name: [] for name in commands}
    for number in range(7):
        for name, command in commands.items():
            runs[name].append(whole_command(command, folder / f"home{number}"))
    first_s, whole_s = (
        {name: median(run[i] for run in own) for name, own in runs.items()} for i in (0, 1)
    )
    check_lines(wearlet.load(model), *(json_lines(runs[name][0][2]) for name in ("peer", "run")))
    report(
        "`calibrate`, whole command",
        min(whole_s["torch"], whole_s["sklearn"]),
        whole_s["calibrate"],
        "s",
    )
    report("`run` on a file, start to first decision", first_s["peer"], first_s["run"], "s")


def check_lines(model, peer, ours):
    check_same(model, [line["logits"] for line in peer], [line["label"] for line in ours])


def in_turns(folder, sides, per_packet, wearers=1):
    """Return each side's rounds. The first side is the peer, whose decisions the others must make."""
    path = folder / "model.wearlet"
    rounds = [
        [live.measure(path, side, per_packet, wearers) for side in sides]
        for _ in range(LIVE_ROUNDS)
    ]
    for peer, *others in rounds:
        for ours in others:
            for lines in zip(peer.lines, ours.lines, strict=True):
                check_lines(wearlet.load(path), *lines)
    return list(zip(*rounds, strict=True))


def report_live(measure, peer, ours):
    for title, field, unit in (("CPU", "cpu_us", "us"), ("wake-ups", "wake_ups", "a second")):
        medians = [median(getattr(run, field) for run in side) for side in (peer, ours)]
        report(f"{measure}: {title}", *medians, unit)


def live_peer(folder):
    return live.peer(folder, fastest_peer(folder, demo_signal(6400).reshape(-1, 16, 6)))


def live_rows(folders):
    folder = folders("short")
    sides = [live_peer(folder), *(own(folder / "model.wearlet") for own in (live.run, live.serve))]
    for per_packet in (1, 10):
        peer, listened, unattended = in_turns(folder, sides, per_packet)
        packets = f"{50 // per_packet} packets a second"
        report_live(f"Someone is listening, {packets}", peer, listened)
        report_live(f"No one is listening, {packets}", peer, unattended)
        delays_ms = [
            np.percentile([ms for run in side for ms in run.delays_ms], 99)
            for side in (peer, listened)
        ]
        report(f"Last packet to decision, 99th percentile, {packets}", *delays_ms, "ms")
    peaks_mb = [median(run.memory_mb for run in side) for side in (peer, listened)]
    report("`run`, peak memory", *peaks_mb, "MB")


def crowd_rows(folders):
    folder = folders("short")
    model = folder / "model.wearlet"
    with live.broker_port() as port:
        sides = [live_peer(folder), live.serve(model, port), live.serve(model)]
        peer, listened, unattended = in_turns(folder, sides, 1, CROWD)
    report_live(f"{CROWD} wearers, with a broker", peer, listened)
    report_live(f"{CROWD} wearers, no one listening", peer, unattended)


def taught_rows(folders):
    """The packaged model stands in the peer's column. Both are calibrated to the same wearer."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        taught = folder / "model.wearlet"
        wearlet.new("movement", taught)
        demo_data.write_session(folder / "first.csv", demo_data.WEARER, 0, 8)

        def cpu_us(model):
            return live.measure(model, live.run(model, "--wearer", "ann"), 1, home=folder).cpu_us

        for model in (demo_data.MODEL, taught):
            wearlet.load(model, home=folder).calibrate(folder / "first.csv", "ann")
        rounds = [(cpu_us(demo_data.MODEL), cpu_us(taught)) for _ in range(LIVE_ROUNDS)]
    report("Live CPU, packaged and taught model", *map(median, zip(*rounds, strict=True)), "us")


def bout_rows(folders):
    """The peer's column has `serve` with its bouts switched off."""
    model = folders("short") / "model.wearlet"
    sides = live.serve(model, program=[sys.executable, "-c", live.WITHOUT_BOUTS]), live.serve(model)
    rounds = [[live.measure(model, side, 1).cpu_us for side in sides] for _ in range(LIVE_ROUNDS)]
    report(
        "Live CPU of serve, without and with bouts", *map(median, zip(*rounds, strict=True)), "us"
    )


def precision_rows(folders):
    variants = {v.name: v for v in wearlet.load(demo_data.MODEL).runtime.manifest.variants}
    tables = [table for wearer, table in demo_data.shoulder_tables() if wearer == demo_data.WEARER]
    right = {
        name: 100
        * np.mean(
            np.concatenate([model.decide(t.values).label == t.labels.labels[0] for t in tables])
        )
        for name in ("litert-float", "litert-int8")
        for model in [wearlet.load(demo_data.MODEL, name)]
    }
    cells = (f"{right[name]:.2f}%, {variants[name].size_bytes / 1000:.0f} kB" for name in right)
    print(
        "| Float (left) against int8, packaged model on its held-out wearer | {} | {} | |".format(
            *cells
        )
    )


ROWS = {
    "live": live_rows,
    "crowd": crowd_rows,
    "hop": hop_rows,
    "day": day_rows,
    "file": file_rows,
    "commands": command_rows,
    "taught": taught_rows,
    "bouts": bout_rows,
    "precision": precision_rows,
}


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
