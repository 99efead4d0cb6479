"""A gateway in a process or on a thread of its own."""

import contextlib
import csv
import http.client
import json
import queue
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import wearlet
from wearlet.demo_data import MODEL


@contextlib.contextmanager
def serving(*arguments, wearers=1, **options):
    """Enter once it is ready; `links` then holds each wearer's link."""
    command = [sys.executable, "-m", "wearlet", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.links = dict(
                process.stdout.readline().strip().rsplit(": ", 1) for _ in range(wearers)
            )
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving_here(sources, model=MODEL, home=None, **settings):
    """Serve each wearer's source on a thread, and give their links."""
    wearers = [wearlet.Served(name, model, source) for name, source in sources.items()]
    plan = wearlet.Plan(wearers, **{"port": 0, **settings})
    ready, stop = queue.Queue(), threading.Event()
    options = {"home": home, "on_ready": ready.put, "stop": stop}
    thread = threading.Thread(target=wearlet.serve, args=[plan], kwargs=options)
    thread.start()
    try:
        yield ready.get(timeout=30)
    finally:
        stop.set()
        thread.join()


def write_config(folder, sources, head="", tail=""):
    tables = ""
    for name, source in sources.items():
        tables += (
            f"[[wearers]]\nname = {json.dumps(name)}\nmodel = '{MODEL}'\nsource = '{source}'\n"
        )
        tables += "speed = 4\n" if str(source).startswith("sim:") else ""
    (folder / "gateway.toml").write_text(f"{head}\n{tables}\n{tail}")
    return folder / "gateway.toml"


def history(wearer, kind="decisions"):
    return list(csv.DictReader("".join(wearlet.Wearers().history(wearer, kind)).splitlines()))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ask(link, method, path, body=None, headers=None, token=True, timeout_s=20):
    url = urlsplit(link)
    headers = ({"Authorization": f"Bearer {url.query.removeprefix('token=')}"} if token else {}) | (
        headers or {}
    )
    connection = http.client.HTTPConnection("127.0.0.1", url.port, timeout=timeout_s)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    finally:
        connection.close()


def call(link, method, path, **body):
    """Return the parsed answer to a request that must succeed."""
    status, text = ask(link, method, path, json.dumps(body) if body else None)
    assert status == 200, text
    return json.loads(text)
