import contextlib
import re
import shlex
import shutil
import socketserver
import subprocess
import sys
import threading
import types
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

import wearlet
from tests.helpers import assert_same_decisions, json_lines
from wearlet import demo_data
from wearlet_calibrate.population import Population
from wearlet_edge.model.bundle import read_bundle
from wearlet_edge.model.encoders import ENCODERS
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.service.config import GatewayConfig
from wearlet_edge.settings import read_settings
from wearlet_edge.sources.kinds import SOURCE_KINDS

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_gateway_example_runs(session_files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo_data.MODEL, "model.wearlet")
    for path in session_files:
        shutil.copy(path, path.name)
    exec(blocks("python.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("Adopted")


@pytest.mark.system
@pytest.mark.timeout(900)
def test_the_tutorial_ends_with_more_delivered_than_by_the_population(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("tutorial.md", "python")[0], {})
    Path("recipe.toml").write_text(blocks("tutorial.md", "toml")[0])
    commands = [shlex.split(line) for line in "".join(blocks("tutorial.md", "sh")).splitlines()]
    rows = np.genfromtxt("later.csv", delimiter=",", names=True, dtype=None)
    delivered = []
    for _, *arguments in commands:
        if arguments[0] != "run":
            cli(*arguments)
            continue
        decisions = json_lines(cli(*arguments, "--json").stdout)
        truth = rows["label"][np.searchsorted(rows["time"], [d["time"] - 1 for d in decisions])]
        sure_labels = [d["label"] if d["status"] == "ok" else "" for d in decisions]
        delivered.append(np.mean(truth == sure_labels))
    population, calibrated = delivered
    assert 0.8 < population < calibrated


@pytest.mark.parametrize("bundle", [demo_data.MODEL, demo_data.FLEET_MODEL])
def test_a_bundle_runs_without_wearlet_as_the_manual_describes(bundle, exercises, tmp_path):
    samples = np.concatenate([values[:400] for values in exercises.values()])
    np.save(tmp_path / "samples.npy", samples)
    script = ROOT / "examples" / "without_wearlet.py"
    assert "import wearlet" not in script.read_text()
    printed = subprocess.check_output([sys.executable, script, bundle, tmp_path / "samples.npy"])
    found = [wearlet.Decision(**line) for line in json_lines(printed)]
    assert {decision.status for decision in found} == {"ok", "unsure"}
    assert_same_decisions(found, wearlet.load(bundle, "onnxruntime-float").decide(samples))


@contextlib.contextmanager
def sending_lines(rows):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            np.savetxt(self.wfile, rows)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request).start()
        yield server.server_address[1]


def test_the_example_source_needs_one_registration(model, exercises, monkeypatch):
    module = types.ModuleType("port_source")
    exec(blocks("extending.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, "port_source", module)
    monkeypatch.setitem(SOURCE_KINDS, "port:", "port_source:PortSource")
    samples = exercises["pendulum"][:500]
    with sending_lines(np.column_stack([np.arange(500) / 50, samples])) as port:
        assert_same_decisions(model.run(f"port:{port}"), model.decide(samples))


def test_the_example_encoder_needs_one_registration(exercises, monkeypatch, tmp_path):
    names = {}
    exec(blocks("extending.md", "python")[1], names)
    monkeypatch.setitem(ENCODERS, "moments", names["MomentsEncoder"])
    bundle = read_bundle(demo_data.MODEL)
    shape = msgspec.structs.replace(bundle.manifest.encoder, kind="moments", size=12)
    embeddings = [names["MomentsEncoder"]("", b"", shape).embed(v) for v in exercises.values()]
    targets = np.repeat(np.arange(len(exercises)), [len(part) for part in embeddings])
    population = Population.fit(list(exercises), np.concatenate(embeddings), targets)
    manifest = msgspec.structs.replace(bundle.manifest, encoder=shape)
    replace(bundle, manifest=manifest, populations=[population]).save(tmp_path / "m.wearlet")

    model = wearlet.load(tmp_path / "m.wearlet")
    signal = wearlet.Arrays(exercises["pendulum"], labels="swing")
    assert model.explain(signal).decision.label == "pendulum"
    model.calibrate(signal, "ann", insist=True)
    assert {decision.label for decision in model.run(signal, "ann")} == {"swing"}


@pytest.mark.parametrize(
    ("page", "kind"),
    [
        ("recipes.md", wearlet.Recipe),
        ("sensors.md", SensorConfig),
        ("gateway.md", GatewayConfig),
        ("raspberry-pi.md", GatewayConfig),
    ],
)
def test_the_settings_examples_are_valid(page, kind, tmp_path):
    (tmp_path / "example.toml").write_text(blocks(page, "toml")[0])
    assert isinstance(read_settings(tmp_path / "example.toml", kind), kind)


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        p.parent / link for p in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", p.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
