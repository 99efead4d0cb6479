"""The hand-written gateway: a ring buffer, and the same weights on the whole window.

It imports nothing of wearlet's. `folder` holds whole-window graphs and head.npz. As a script, it
decides a CSV file or Bluetooth sensors: peer_gateway.py FOLDER VARIANT SOURCE...
"""

import json
import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
VARIANTS = ("litert-int8", "litert-float", "onnxruntime-int8", "onnxruntime-float")
CHARACTERISTIC = "8f1d0002-5b7a-4c3e-9d62-7e0a4b1c2f35"


def whole_window_encoder(path, ring):
    """Return a function that gives the frames of what is in `ring`."""
    if "litert" in path.rpartition("/")[2]:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(path, num_threads=1)
        interpreter.allocate_tensors()
        source = interpreter.get_input_details()[0]["index"]
        frames = interpreter.tensor(interpreter.get_output_details()[0]["index"])

        def encode():
            interpreter.set_tensor(source, ring)
            interpreter.invoke()
            return frames()

        return encode
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_free_dimension_override_by_name("samples", ring.shape[2])
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(path, options)
    output = session.run(None, {"samples": ring})[0].copy()
    binding = session.io_binding()
    binding.bind_ortvalue_input("samples", onnxruntime.OrtValue.ortvalue_from_numpy(ring))
    binding.bind_ortvalue_output("frames", onnxruntime.OrtValue.ortvalue_from_numpy(output))

    def encode():
        session.run_with_iobinding(binding)
        return output

    return encode


class PeerGateway:
    def __init__(self, folder, variant, sensor=0):
        self.sensor = sensor
        head = np.load(f"{folder}/head.npz")
        self.classes, self.hop, self.window = (
            head["classes"].tolist(),
            int(head["hop"]),
            int(head["window"]),
        )
        self.weights, self.bias, self.mean = head["weights"], head["bias"], head["mean"]
        self.ring = ring = np.zeros((1, 1, self.window, int(head["channels"])), np.float32)
        self.encode = whole_window_encoder(f"{folder}/{variant}", ring)
        self.channels = ring.shape[3]
        self.old, self.kept, self.new = (
            ring[0, 0, : -self.hop],
            ring[0, 0, self.hop :],
            ring[0, 0, -self.hop :],
        )
        self.seen = 0

    def push(self, samples):
        """Take one hop; return the label, the confidence and the logits once a window is full."""
        self.old[...] = self.kept
        self.new[...] = samples
        self.seen += self.hop
        if self.seen < self.window:
            return None
        logits = self.weights.dot(self.mean.dot(self.encode()[0, 0])) + self.bias
        best = logits.argmax()
        return self.classes[best], 1 / np.exp(logits - logits[best]).sum(), logits

    def report(self, samples):
        if decision := self.push(samples):
            line = {"sensor": self.sensor, "label": decision[0], "confidence": float(decision[1])}
            print(json.dumps(line | {"logits": decision[2].tolist()}), flush=True)


def packet_reader(gateway):
    pending, hop_bytes = bytearray(), 4 * gateway.hop * gateway.channels

    def on_packet(_, data):
        pending.extend(data[4:])
        while len(pending) >= hop_bytes:
            gateway.report(np.frombuffer(pending[:hop_bytes], "<f4").reshape(gateway.hop, -1))
            del pending[:hop_bytes]

    return on_packet


async def listen(gateways, addresses):
    import asyncio
    import contextlib

    from bleak import BleakClient

    async with contextlib.AsyncExitStack() as stack:
        for gateway, address in zip(gateways, addresses, strict=True):
            client = await stack.enter_async_context(BleakClient(address))
            # Packets then come through a socket, and not through dbus-daemon.
            await client.start_notify(
                CHARACTERISTIC, packet_reader(gateway), bluez={"use_start_notify": False}
            )
        await asyncio.Event().wait()


def main(folder, variant, *sources):
    gateways = [PeerGateway(folder, variant, number) for number in range(len(sources))]
    if sources[0].startswith("ble:"):
        import asyncio

        return asyncio.run(listen(gateways, [source[4:] for source in sources]))
    gateway, source = gateways[0], sources[0]
    columns = range(1, gateway.channels + 1)
    signal = np.loadtxt(source, np.float32, delimiter=",", skiprows=1, usecols=columns)
    for start in range(0, len(signal) - gateway.hop + 1, gateway.hop):
        gateway.report(signal[start : start + gateway.hop])
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
