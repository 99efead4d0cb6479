"""Run both sides on Flower's SuperLink and SuperNode.

Flower would install and run whatever app a run carries. Here its executor is never started: this
process takes each task itself, and gives the message to code that is already installed.
"""

import contextlib
import logging
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import httpx
from flwr.app import Message
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import SubStatus
from flwr.common.serde import run_from_proto
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PullTaskInputRequest
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from wearlet_edge.errors import FleetError
from wearlet_edge.fleet.keys import COORDINATOR, LOOPBACK, Key, admitted, read_key
from wearlet_edge.fleet.participant import Participant
from wearlet_edge.wearers.personal import Calibration

POLL_S = 0.2
START_TIMEOUT_S = 120.0
LAST_REPLY_S = 10.0
APP_ID = "wearlet/fleet"
# A run must carry an app. Ours is only a name, and holds no code.
APP = b"""
[project]
name = "fleet"
version = "1.0.0"
[tool.flwr.app]
publisher = "wearlet"
[tool.flwr.app.components]
serverapp = "installed:app"
clientapp = "installed:app"
"""

log = logging.getLogger("wearlet")
logging.getLogger("flwr").setLevel(logging.CRITICAL)


def free_port() -> int:
    """Return a port on loopback that nothing listens on."""
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


class _Daemon:
    """A SuperLink or SuperNode, and the way to its tasks."""

    def __init__(self, role: str, port: int, certificate: bytes | None) -> None:
        self.address = f"{LOOPBACK}:{port}"
        self._role, self._port, self._certificate = role, port, certificate
        self._secret = secrets.token_hex(32).encode()

    def client(
        self, interceptor: RuntimeTokenHttpInterceptor | SuperExecAuthHttpInterceptor
    ) -> RuntimeHttpClient:
        return RuntimeHttpClient.from_server_address(
            self.address, not self._certificate, self._certificate, interceptors=[interceptor]
        )

    @contextlib.contextmanager
    def running(self, files: dict[str, bytes], options: list[str]) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="wearlet-fleet-") as scratch:
            for name, data in (files | {"secret": self._secret}).items():
                Path(scratch, name).write_bytes(data)
            self._log = Path(scratch, "log")
            command = [sys.executable, "-m", f"{__package__}.daemon", self._role, str(os.getpid())]
            command += ["--isolation=process", "--superexec-auth-secret-file=secret"]
            with self._log.open("wb") as output:
                self._process = subprocess.Popen(
                    [*command, f"--port={self._port}", *options],
                    cwd=scratch,
                    env=os.environ | {"FLWR_HOME": scratch, "FLWR_LOG_LEVEL": "INFO"},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            try:
                yield
            except httpx.HTTPError as error:
                self.check()
                raise FleetError(f"Flower's Super{self._role.title()} failed: {error}") from error
            finally:
                self._process.kill()  # it holds nothing worth a slow stop
                self._process.wait()

    def check(self) -> None:
        """Raise if the process has ended."""
        if self._process.poll() is not None:
            last = " ".join(self._log.read_text(errors="replace").split())[-400:]
            raise FleetError(f"Flower's Super{self._role.title()} stopped: {last}")

    def replies_sent(self) -> int:
        """Return how many replies a SuperNode has delivered. Only its log tells."""
        return self._log.read_bytes().count(b"Sent successfully")

    def next_token(self, kind: TaskType, timeout_s: float) -> str | None:
        """Wait for a task, and return what gives access to it."""
        deadline_s = time.monotonic() + timeout_s
        interceptor = SuperExecAuthHttpInterceptor(
            master_secret=self._secret, protected_methods={"/flwr.proto.Runtime/AcquireTask"}
        )
        with self.client(interceptor) as client:
            while time.monotonic() < deadline_s:
                self.check()
                with contextlib.suppress(httpx.TransportError):  # it is still starting
                    if token := client.AcquireTask(
                        AcquireTaskRequest(supported_task_types=[kind])
                    ).token:
                        return token
                time.sleep(POLL_S)
        return None


@contextlib.contextmanager
def _alive(client: RuntimeHttpClient) -> Iterator[None]:
    heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(client))
    heartbeat.start()
    try:
        yield
    finally:
        if heartbeat.is_running:
            heartbeat.stop()


class _PromptGrid(HttpGrid):
    """Looks for replies more often than Flower, and does not wait twice for a silent gateway."""

    timeout_s: float
    silent: set[int]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        sent = [message for message in messages if message.metadata.dst_node_id not in self.silent]
        waiting = dict(zip(self.push_messages(sent), sent, strict=True))
        replies, deadline_s = [], time.monotonic() + self.timeout_s
        while waiting and time.monotonic() < deadline_s:
            time.sleep(POLL_S)
            for reply in self.pull_messages(list(waiting)):
                asked = waiting.pop(reply.metadata.reply_to_message_id)
                replies.append(reply)
                if reply.has_error():
                    self.silent.add(asked.metadata.dst_node_id)
        self.silent |= {message.metadata.dst_node_id for message in waiting.values()}
        return replies


@contextlib.contextmanager
def coordinating(
    keys: Path, wait_s: float, timeout_s: float, app: dict[str, bytes] | None = None
) -> Iterator[Grid]:
    """Start the SuperLink, wait for all admitted gateways or `wait_s`, and give the way to them."""
    key, gateways = read_key(keys / COORDINATOR), admitted(keys)
    certificate = key.certificate.encode()
    files = {path.name: path.read_bytes() for path in gateways}
    files |= {"certificate": certificate, "key": key.private_key.encode()}
    files["app.fab"] = build_fab_from_files(app or {"pyproject.toml": APP})[0]
    listen_on = LOOPBACK if key.host in (LOOPBACK, "localhost") else "0.0.0.0"
    options = [f"--host={listen_on}", "--enable-supernode-auth", "--ssl-keyfile=key"]
    options += ["--ssl-certfile=certificate", "--ssl-ca-certfile=certificate"]
    link = _Daemon("link", key.port, certificate)
    with link.running(files, options):
        if not (token := link.next_token(TaskType.SERVER_APP, START_TIMEOUT_S)):
            raise FleetError("Flower's SuperLink did not start")
        grid = _PromptGrid(link.address, root_certificates=certificate, token=token)
        grid.timeout_s, grid.silent = timeout_s, set()
        with (
            link.client(RuntimeTokenHttpInterceptor(token)) as client,
            _alive(client),
            contextlib.closing(grid),
        ):
            task = client.PullTaskInput(PullTaskInputRequest())
            TaskIdentity.task_id, TaskIdentity.run_id = task.task_id, task.run.run_id
            TaskIdentity.node_id = task.context.node_id
            grid.set_run(run_from_proto(task.run))
            log.info("Waiting for %d gateways on %s, port %d", len(gateways), key.host, key.port)
            _until(lambda: len(list(grid.get_node_ids())) >= len(gateways), wait_s)
            yield grid


def _until(condition: Callable[[], bool], timeout_s: float) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not condition() and time.monotonic() < deadline_s:
        time.sleep(POLL_S)


def take_part(participant: Participant, key: Key, wait_s: float) -> Calibration:
    """Run a SuperNode until the rounds are over, or the coordinator is silent for `wait_s`."""
    files = {"certificate": key.certificate.encode(), "key": key.private_key.encode()}
    options = [f"--superlink={key.host}:{key.port}", f"--host={LOOPBACK}"]
    options += ["--root-certificates=certificate", "--auth-supernode-private-key=key"]
    node = _Daemon("node", free_port(), None)
    with node.running(files, options):
        log.info("Waiting for the coordinator at %s, port %d", key.host, key.port)
        while not (participant.outcome or participant.refusal):
            if not (token := node.next_token(TaskType.CLIENT_APP, wait_s)):
                raise FleetError(f"no word from {key.host}, port {key.port}, in {wait_s:g} s")
            with node.client(RuntimeTokenHttpInterceptor(token)) as client, _alive(client):
                message, context, run, _ = pull_task_input(client)
                reply = (
                    participant(message, context)
                    if run.fab_id == APP_ID
                    else participant.refuse(
                        message, "a gateway runs only the installed wearlet app"
                    )
                )
                sent_before = node.replies_sent()
                push_message(client, reply, context)
                push_task_output(client, context, SubStatus.COMPLETED, "")
        _until(lambda: node.replies_sent() > sent_before, LAST_REPLY_S)
    if participant.outcome is None:
        raise FleetError(participant.refusal)
    return participant.outcome
