"""A real MQTT broker on this machine."""

import contextlib
import json
import subprocess

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.helpers import wait_until
from tests.rigs.serving import free_port
from wearlet_edge.service.config import MqttConfig


class Broker:
    """Mosquitto with TLS, a password, and sessions that outlast a restart."""

    def __init__(self, program, folder):
        self.folder, self.port, self._program = folder, free_port(), program("mosquitto")
        certificate = (
            "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem "
            "-subj /CN=localhost -addext subjectAltName=DNS:localhost"
        )
        for command in (
            [program("openssl"), *certificate.split()],
            [program("mosquitto_passwd"), "-c", "-b", "passwords", "pi", "secret"],
        ):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        (folder / "mosquitto.conf").write_text(
            f"user root\nlistener {self.port} 127.0.0.1\ncertfile ca.pem\nkeyfile key.pem\n"
            "password_file passwords\npersistence true\nmax_queued_messages 0\n"
        )
        self.config = (
            f"[mqtt]\nhost = 'localhost'\nport = {self.port}\n"
            "ca_file = 'ca.pem'\nusername = 'pi'\npassword = 'secret'\n"
        )
        self.settings = MqttConfig(
            "localhost", self.port, ca_file=str(folder / "ca.pem"), username="pi", password="secret"
        )
        self.messages = []

    def start(self):
        self._process = subprocess.Popen(
            [self._program, "-c", "mosquitto.conf"], cwd=self.folder, stderr=subprocess.DEVNULL
        )

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def decisions(self, topic):
        return {json.loads(payload)["time"] for own, payload in self.messages if own == topic}

    def retained(self):
        """What a new subscriber is given, by topic."""
        found, client = {}, Client(CallbackAPIVersion.VERSION2)
        client.tls_set(self.folder / "ca.pem")
        client.username_pw_set("pi", "secret")

        def on_message(_client, _data, message):
            if message.retain:
                found[message.topic] = message.payload.decode()
            if message.topic == "end":
                client.disconnect()

        client.on_message = on_message
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_subscribe = lambda *_: client.publish("end", "end")
        client.connect("localhost", self.port)
        client.loop_forever()
        return found

    def latest(self, topic):
        return next((payload for own, payload in reversed(self.messages) if own == topic), None)


@contextlib.contextmanager
def listening_broker(program, folder):
    """Run a broker, with a client that notes every message in its `messages`."""
    broker = Broker(program, folder)
    broker.start()
    client = Client(CallbackAPIVersion.VERSION2, "listener", clean_session=False)
    client.tls_set(folder / "ca.pem")
    client.username_pw_set("pi", "secret")
    client.reconnect_delay_set(0.1, 0.1)
    subscribed = []
    client.on_connect = lambda *_: client.subscribe("#", 1)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.on_message = lambda _, __, message: broker.messages.append(
        (message.topic, message.payload.decode())
    )
    client.connect_async("localhost", broker.port)
    client.loop_start()
    wait_until(lambda: subscribed)
    try:
        yield broker
    finally:
        client.disconnect()
        client.loop_stop()
        broker.stop()
