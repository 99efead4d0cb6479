"""A month of one wearer's history: python -m benchmarks.history [DAYS]

The decisions are the packaged model's, three a second around the clock, and there is a bout every
two minutes. They are stored by the gateway's own code, and read through a running `wearlet serve`.
"""

import itertools
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import wearlet
from benchmarks.processes import cpu_s, memory_mb
from benchmarks.speed_models import demo_signal
from tests.helpers import write_csv
from tests.rigs.serving import ask, serving
from wearlet import demo_data
from wearlet_edge.model.bouts.bout import UNSURE, Bout
from wearlet_edge.wearers.journal import Journal
from wearlet_edge.wearers.retention import Retention
from wearlet_edge.wearers.store import WearerStore

DAY_S, HOP_S, MARK_S, BOUT_S = 86_400, 0.32, 600, 60


def store_days(home, first_s, days):
    """Store, mark and pack as `serve` does."""
    store, random = WearerStore(home), np.random.default_rng(0)
    journal = Journal(store.database, store.id_of("ann", create=True), publishing=False)
    retention = Retention(store.database, days * DAY_S, [journal.wearer_id])
    decisions = itertools.cycle(wearlet.load(demo_data.MODEL).decide(demo_signal(100_000)))
    for start_s in np.arange(first_s, first_s + days * DAY_S, MARK_S).tolist():
        # A live sensor's times are uneven in their last digits.
        times_s = np.arange(start_s, start_s + MARK_S, HOP_S)
        times_s += random.uniform(0, 1e-6, len(times_s))
        timed = zip(times_s.tolist(), decisions, strict=False)
        made = [decision._replace(time=time_s) for time_s, decision in timed]
        journal.add_decisions(made)
        for number in range(MARK_S // BOUT_S):
            span_s = start_s + number * BOUT_S, start_s + (number + 1) * BOUT_S
            counted = Bout(*span_s, made[number * 150].label, 0.9, 20, 20.0)
            journal.add_bout(counted if number % 2 else Bout(*span_s, UNSURE, 0.0, is_class=False))
        journal.written(journal.write())
        retention.mark()
        retention.pack()
    print(f"stored: {store.database.path.stat().st_size / 1e6 / days:.1f} MB a day", flush=True)


def timed_request(process, path):
    """Return the request's seconds, and the gateway's CPU seconds meanwhile."""
    before = time.perf_counter(), cpu_s(process.pid)
    status, _ = ask(process.links["ann"], "GET", path, timeout_s=600)
    if status != 200:
        raise SystemExit(f"{path} failed")
    return time.perf_counter() - before[0], cpu_s(process.pid) - before[1]


def main(home, days):
    first_s = time.time() - days * DAY_S
    store_days(home, first_s, days)
    started_s = time.perf_counter()
    wearlet.Wearers(home).export("ann", home / "ann.zip")
    size_mb = (home / "ann.zip").stat().st_size / 1e6
    print(f"Wearers.export: {time.perf_counter() - started_s:.1f} s, {size_mb:.0f} MB")
    source = write_csv(home / "live.csv", demo_signal(50 * 1800))
    arguments = [demo_data.MODEL, "--source", f"sim:{source}", "--wearer", "ann"]
    with serving(*arguments, env={"WEARLET_HOME": home}) as process:
        since = f"since={first_s}"
        for path in "history", f"history?{since}", f"bouts?{since}", f"days?days={days}":
            seconds, cpu = np.median([timed_request(process, f"/api/{path}") for _ in range(5)], 0)
            print(f"/api/{path}: {seconds:.3f} s, {cpu:.3f} s of CPU")
        export = threading.Thread(target=timed_request, args=[process, "/api/export"])
        started_s, waits_s = time.perf_counter(), []
        export.start()
        while export.is_alive():
            waits_s.append(timed_request(process, "/api/wearer")[0])
            time.sleep(0.2)
        print(
            f"/api/export: {time.perf_counter() - started_s:.1f} s; meanwhile the page waits at "
            f"most {max(waits_s):.2f} s; peak memory {memory_mb(process.pid):.0f} MB"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30)
