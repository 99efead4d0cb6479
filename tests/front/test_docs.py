import re
import shutil
from pathlib import Path

import pytest

import wearlet
from wearlet import demo_data
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.service.config import GatewayConfig
from wearlet_edge.settings import read_settings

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
