import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, settings

import wearlet
import wearlet_edge.fleet  # noqa: F401  (before any test imports Flower)
from tests.helpers import quick, write_csv
from wearlet import demo_data

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start with the tests that wait on sensors in real time, so that others compute meanwhile."""
    items.sort(key=lambda item: item.path.parent.name != "front")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WEARLET_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skips are not allowed: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("WEARLET_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def program():
    def find(name):
        path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/usr/libexec/bluetooth")
        return path or pytest.skip(f"needs the program {name}")

    return find


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, fails=False, **options):
        command = [sys.executable, "-m", "wearlet", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=280, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done

    return run


@pytest.fixture
def model(home):
    return wearlet.load(demo_data.MODEL)


@pytest.fixture(scope="session")
def exercises():
    """The demo wearer's right-arm recordings, by exercise."""
    return {
        table.labels.labels[0]: table.values
        for wearer, table in demo_data.shoulder_tables()
        if wearer == demo_data.WEARER and table.name.startswith("right")
    }


@pytest.fixture(scope="session")
def session_files(tmp_path_factory):
    """The demo wearer's first 8 s of each recording, and their later signal."""
    folder = tmp_path_factory.mktemp("session")
    demo_data.write_session(folder / "first.csv", demo_data.WEARER, 0, 8)
    demo_data.write_session(folder / "later.csv", demo_data.WEARER, 11)
    return folder / "first.csv", folder / "later.csv"


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """Four wearers and three exercises in the documented layout, with a quick recipe."""
    folder = tmp_path_factory.mktemp("study")
    for wearer, table in demo_data.shoulder_tables():
        label = table.labels.labels[0]
        if int(wearer) <= 4 and label in ("pendulum", "abduction", "internal_rotation"):
            write_csv(
                folder / "data" / f"p{wearer}" / f"{table.name}.csv", table.values, label=label
            )
    recipe = quick(wearlet.load_recipe("shoulder"))
    channels = "".join(f'{name} = "{unit}"\n' for name, unit in recipe.channels.items())
    (folder / "recipe.toml").write_text(
        'name = "shoulder"\nrate_hz = 50\nwindow_s = 2.56\nhop_s = 0.32\n'
        f"[channels]\n{channels}[training]\nsteps = {recipe.training.steps}\n"
        "everyday_background = false\n"
    )
    assert msgspec.to_builtins(wearlet.load_recipe(folder / "recipe.toml")) == msgspec.to_builtins(
        recipe
    )
    return folder


@pytest.fixture(scope="session")
def trained(study):
    return wearlet.train(study / "recipe.toml", study / "data", study / "run", progress=False)


@pytest.fixture
def bluez(program, monkeypatch):
    from tests.rigs.fake_bluez import FakeBlueZ, private_bus

    with (
        tempfile.TemporaryDirectory() as folder,  # a socket's path must be short
        private_bus(program("dbus-daemon"), Path(folder)) as bus,
        FakeBlueZ(bus.address) as fake,
    ):
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", bus.address)
        yield fake
