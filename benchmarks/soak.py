"""A simulated week through `wearlet serve`, with its memory each day: python -m benchmarks.soak"""

import asyncio
import tempfile
import time

import wearlet
from benchmarks.processes import memory_mb
from wearlet import demo_data
from wearlet_edge.sensors import simulation
from wearlet_edge.service import storage
from wearlet_edge.service.gateway import running
from wearlet_edge.signal.samples import Block
from wearlet_edge.wearers.store import WearerStore

DAYS, DAY_S = 7, 86_400
SAMPLES_PER_PACKET = 10


async def main(home):
    storage.EXPIRE_EVERY_S = 1  # a day passes in seconds
    path = WearerStore(home).database.path.with_name("first.csv")
    signal = next(demo_data.shoulder_tables())[1].values[:1000]
    demo_data.write_session(path, demo_data.WEARER, 0, 8)
    served = wearlet.Served("ann", demo_data.MODEL, wearlet.Source(f"sim:{path}", speed=1e6))
    async with running(wearlet.Plan([served]), WearerStore(home)) as gateway:
        # A week as a file would take gigabytes, so the simulated sensor repeats a recording.
        (session,) = gateway.sessions
        blocks = (Block(0.0, n * len(signal), signal, n == 0) for n in range(10**6))
        radio = session.source.links[0].radio
        radio._packets = simulation.in_packets(blocks, 50, SAMPLES_PER_PACKET)
        started_s = time.monotonic()
        for day in range(1, DAYS + 1):
            while session.decided * 0.32 < day * DAY_S:
                await asyncio.sleep(0.2)
            stored_mb = gateway.store.database.path.stat().st_size / 1e6
            print(
                f"day {day}: {memory_mb('self', 'VmRSS'):.1f} MB resident, {stored_mb:.0f} MB stored, "
                f"{time.monotonic() - started_s:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(scratch))
