"""One connection to an MQTT broker, driven by the thread that uses it."""

import ssl
import time
from collections.abc import Callable, Iterable, Sequence

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from wearlet_edge.errors import RecipeError
from wearlet_edge.service.config import MqttConfig

PORT, TLS_PORT = 1883, 8883
KEEP_ALIVE_S = 30
POLL_S = 0.2
ANSWER_TIMEOUT_S = 10.0


def tls_context(config: MqttConfig) -> ssl.SSLContext | None:
    """Return the TLS settings, if it is used. Raises RecipeError if the `ca_file` cannot be."""
    try:
        return ssl.create_default_context(cafile=config.ca_file) if config.uses_tls else None
    except OSError as error:
        raise RecipeError(f"cannot use the MQTT ca_file {config.ca_file}: {error}") from error


class BrokerConnection:
    """It has nothing queued from earlier connections. Methods raise OSError once it is lost.

    Attributes:
        received: The latest payload of each topic that it has subscribed to.
    """

    def __init__(self) -> None:
        self.received: dict[str, bytes] = {}
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.on_message = self._on_message

    def _on_message(self, client: Client, data: object, message: MQTTMessage) -> None:
        self.received[message.topic] = bytes(message.payload)

    def open(self, config: MqttConfig, tls: ssl.SSLContext | None, will_topic: str) -> None:
        """Connect. If the connection breaks, the broker sets `will_topic` to `offline`."""
        client = self._client
        answers: list[str] = []
        if tls:
            client.tls_set_context(tls)
        client.username_pw_set(config.username, config.password)
        client.will_set(will_topic, "offline", qos=1, retain=True)
        client.max_inflight_messages_set(0)
        client.on_connect = lambda _client, _data, _flags, reason, _rest: answers.append(
            str(reason)
        )
        client.connect(config.host, config.port or (TLS_PORT if tls else PORT), KEEP_ALIVE_S)
        try:
            self._wait_until(client.is_connected)
        except ConnectionError:
            reason = f"the broker refused us ({answers[0]})" if answers else "no answer"
            raise ConnectionError(reason) from None

    def exchange(self, timeout_s: float = 0) -> None:
        """Send and receive what is due. This also keeps the connection alive."""
        if self._client.loop(timeout_s) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise ConnectionError("the connection was lost")

    def _wait_until(self, is_answered: Callable[[], object]) -> None:
        deadline_s = time.monotonic() + ANSWER_TIMEOUT_S
        while not is_answered():
            if time.monotonic() > deadline_s:
                raise ConnectionError("the connection was lost")
            self.exchange(POLL_S)

    def deliver(self, messages: Iterable[tuple[str, str]], *, retain: bool = False) -> None:
        """Publish (topic, payload) pairs, and wait until the broker has them all."""
        receipts = [self._client.publish(*message, qos=1, retain=retain) for message in messages]
        for receipt in receipts:
            self._wait_until(receipt.is_published)

    def send_now_or_never(self, topic: str, payload: str) -> None:
        """Publish a message that no one is to keep for later."""
        self._client.publish(topic, payload, qos=0)

    def subscribe(self, topic: str) -> None:
        """Have the topic's messages put in `received`."""
        self._client.subscribe(topic)

    def retained(self, filters: Sequence[str]) -> dict[str, bytes]:
        """Return what the broker retains under some topic filters, as far as it lets us read."""
        answers: list[object] = []
        self._client.on_unsubscribe = lambda *answer: answers.append(answer)
        self._client.subscribe([(topic_filter, 0) for topic_filter in filters])
        # The retained messages come before the answer to this.
        self._client.unsubscribe(list(filters))
        self._wait_until(lambda: answers)
        return dict(self.received)

    def say_goodbye(self) -> None:
        """Disconnect, so that the will is not published."""
        self._client.disconnect()

    def close(self) -> None:
        """Let go of the socket."""
        if connection := self._client.socket():
            connection.close()
