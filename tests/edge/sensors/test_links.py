import asyncio
import contextlib
import math
import socket
import time
from pathlib import Path

import numpy as np
import pytest

import wearlet
from wearlet_edge.sensors import link as link_module
from wearlet_edge.sensors import pacing
from wearlet_edge.sensors.bluetooth import Adapter
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.devices import RunMemory
from wearlet_edge.sensors.drivers.custom import CustomTwin
from wearlet_edge.sensors.packet_socket import PacketSocket

RECIPE = wearlet.Recipe("counting", 200, 0.05, 0.05, {"number": "count", "owner": "count"})


def counting_board(bluez, name, owner=0):
    signal = np.column_stack([np.arange(10**5), np.full(10**5, owner)]).astype(np.float32)
    twin = CustomTwin(RECIPE, SensorConfig())
    twin.samples_per_packet = 4
    return bluez.add(name, twin, signal, RECIPE.rate_hz)


class Collector:
    def __init__(self, target, adapter=None, **config):
        source = wearlet.Source(f"ble:{target}", sensor=SensorConfig(**config))
        self.live = source.open_for_serving(RECIPE, RunMemory(), adapter or Adapter())
        self.link, self.blocks = self.live.links[0], []
        self.feed = self.blocks.extend

    def missing_s(self):
        return RECIPE.hop_s

    @property
    def values(self):
        return np.concatenate([block.values for block in self.blocks])

    async def until(self, condition):
        async with asyncio.timeout(20):
            while not condition():
                if self.task.done():
                    self.task.result()
                await asyncio.sleep(0.005)

    async def more(self):
        count = len(self.blocks)
        await self.until(lambda: len(self.blocks) > count)

    async def __aenter__(self):
        self.task = asyncio.create_task(self.live.run(self, patient=True))
        return self

    async def __aexit__(self, *exception):
        self.task.cancel()
        await asyncio.wait([self.task])


def open_files():
    return len(list(Path("/proc/self/fd").iterdir()))


@pytest.mark.parametrize("drops", [15, pytest.param(500, marks=pytest.mark.system)])
@pytest.mark.parametrize("wake_per_packet", [False, True])
def test_drops_leak_no_socket_or_task_and_double_no_packet(bluez, drops, wake_per_packet):
    device = counting_board(bluez, "A")

    async def scenario():
        async with Collector(
            device.values["Address"], wake_per_packet=wake_per_packet
        ) as collector:
            counts = []
            for drop in range(drops + 1):
                await collector.until(lambda drop=drop: collector.link.counts.connections > drop)
                await collector.more()
                if drop in (2, drops):
                    await collector.until(lambda: collector.link.state == "streaming")
                    await collector.more()
                    counts.append((open_files(), len(asyncio.all_tasks())))
                bluez.call(device.drop)
            assert counts[0] == counts[1]
            assert collector.live.report.repeated == 0

    asyncio.run(scenario())


def test_streaming_resumes_soon_after_the_sensors_return_and_not_with_a_neighbours(bluez):
    ours = counting_board(bluez, "Strap 1", owner=1)

    async def scenario():
        async with Collector("Strap") as collector:
            await collector.more()
            ours.present = False
            bluez.call(ours.drop)
            theirs = counting_board(bluez, "Strap 2", owner=2)
            await collector.until(lambda: "Strap 2" in collector.link.detail)
            assert collector.link.state == "lost"
            ours.present, returned_s = True, time.monotonic()
            await collector.more()
            assert time.monotonic() - returned_s < 2
            assert (theirs.connections, set(collector.values[:, 1])) == (0, {1})

    asyncio.run(scenario())


def test_silence_on_a_link_that_looks_connected_is_noticed(bluez, monkeypatch):
    monkeypatch.setattr(link_module, "SILENCE_S", 0.5)
    device = counting_board(bluez, "A")
    device.tamper = lambda number, packets: packets * (number < 20 or device.connections > 1)

    async def scenario():
        async with Collector(device.values["Address"]) as collector:
            await collector.until(lambda: collector.link.counts.connections == 2)
            await collector.more()

    asyncio.run(scenario())


@pytest.mark.parametrize("allows_acquire", [True, False])
def test_sixteen_sensors_lose_no_packet_and_keep_apart(bluez, allows_acquire):
    devices = [counting_board(bluez, f"S{n}", n) for n in range(16)]
    for device in devices:
        device.allows_acquire = allows_acquire

    async def scenario():
        adapter = Adapter()
        async with contextlib.AsyncExitStack() as stack:
            collectors = [
                await stack.enter_async_context(Collector(d.values["Address"], adapter))
                for d in devices
            ]
            await collectors[0].until(lambda: all(c.link.counts.samples > 600 for c in collectors))
            assert bluez.adapter.scanning == 0
        for number, collector in enumerate(collectors):
            assert set(collector.values[:, 1]) == {number}
            assert (collector.values[0, 0], collector.link.counts.lost_samples) == (0, 0)

    asyncio.run(scenario())


def test_a_sensor_belongs_to_one_process_but_a_stale_link_is_taken_over(bluez, cli, tmp_path):
    device = counting_board(bluez, "A")
    bluez.call(device.hold)

    async def scenario():
        async with Collector(device.values["Address"]) as collector:
            await collector.more()
            arguments = "record", "shoulder", "--source", "ble:A", "--out", tmp_path / "a.csv"
            assert "in use" in (await asyncio.to_thread(cli, *arguments, fails=True)).stderr
            await collector.more()
            assert collector.link.counts.connections == 1

    asyncio.run(scenario())


def test_a_jump_of_the_wall_clock_breaks_no_window(bluez, monkeypatch):
    device, real_time = counting_board(bluez, "A"), time.time

    async def scenario():
        async with Collector(device.values["Address"]) as collector:
            await collector.more()
            before_s = collector.link.radio.shown_s(0)
            monkeypatch.setattr(time, "time", lambda: real_time() + 1e7)
            await collector.until(lambda: collector.link.counts.samples > 300)
            assert sum(block.fresh for block in collector.blocks) == 1
            assert collector.link.radio.shown_s(0) - before_s == pytest.approx(1e7, abs=1)

    asyncio.run(scenario())


def test_packets_that_no_one_waits_for_outlast_their_socket_and_are_fed_at_once(bluez):
    device = counting_board(bluez, "A")
    device.twin.samples_per_packet = 1

    async def scenario():
        async with Collector(device.values["Address"]) as collector:
            await collector.more()
            collector.missing_s = lambda: math.inf
            collector.live.catch_up()
            fed, until = len(collector.blocks), device.samples_sent + 600  # a socket holds 278
            await collector.until(lambda: device.samples_sent > until)
            assert len(collector.blocks) == fed
            collector.live.catch_up()
            return collector.values[:, 0], until

    numbers, until = asyncio.run(scenario())
    assert len(numbers) >= until - 1
    # A busy machine makes the sensor's clock seem to drift, so the numbers may be interpolated.
    np.testing.assert_allclose(np.diff(numbers), 1, atol=0.2)


def test_a_late_packet_is_fed_when_it_comes_and_not_by_a_timer(bluez, monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_SLEEP_S", 600)
    monkeypatch.setattr(pacing, "SOCKET_PACKETS", 10**6)
    device = counting_board(bluez, "A")

    async def scenario():
        async with Collector(device.values["Address"]) as collector:
            await collector.more()
            device.tamper = lambda number, packets: []
            await asyncio.sleep(0.3)
            drained = collector.link.counts.packets
            await asyncio.sleep(0.2)
            assert collector.link.counts.packets == drained
            device.tamper = lambda number, packets: packets
            await collector.until(lambda: collector.link.counts.packets > drained)

    asyncio.run(scenario())


def test_many_awaited_sensors_are_fed_at_the_same_moments(bluez, monkeypatch):
    monkeypatch.setattr(pacing, "CROWD_STEP_S", 0.5)
    devices = [counting_board(bluez, f"S{n}", n) for n in range(pacing.CROWD)]

    async def scenario():
        adapter = Adapter()
        async with contextlib.AsyncExitStack() as stack:
            collectors = [
                await stack.enter_async_context(Collector(d.values["Address"], adapter))
                for d in devices
            ]
            for collector in collectors:
                await collector.more()
            before = np.array([len(collector.blocks) for collector in collectors])
            for _ in range(3):
                await collectors[0].more()
            return np.array([len(collector.blocks) for collector in collectors]) - before

    feeds = asyncio.run(scenario())
    assert feeds.min() >= 2
    assert feeds.max() <= 4


def test_a_packet_socket_gives_every_packet_whole_and_tells_its_end():
    sent = [bytes([number % 256]) * (number * 37 % 100) for number in range(200)] + [bytes(512)]
    theirs, ours = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs, contextlib.closing(PacketSocket(ours)) as reader:
        assert (reader.read(), reader.has_ended) == ([], False)
        before_s = time.time()
        for data in sent:
            theirs.send(data)
        after_s = time.time()
        theirs.close()
        received, stamps_s = zip(*reader.read(), strict=True)
        assert (list(received), reader.has_ended, reader.read()) == (sent, True, [])
    assert before_s - 1e-5 <= min(stamps_s) <= max(stamps_s) <= after_s + 1e-5
