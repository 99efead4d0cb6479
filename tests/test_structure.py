"""The rules of docs/architecture.md, checked on the source."""

import ast
import graphlib
import itertools
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["calibrate/wearlet_calibrate", "edge/wearlet_edge", "export/wearlet_export", "wearlet"]
EXPORT_FOLDERS = (
    "data heads graphs untrained importing encoders runs optimisation transfer training evaluation"
)
EDGE_FOLDERS = "signal files studies sensors sources model wearers service page"
SOURCES = {
    ".".join(path.relative_to(folder.parent).with_suffix("").parts): path.read_text()
    for folder in [ROOT / package for package in PACKAGES]
    for path in folder.rglob("*.py")
}


def imported_by(source):
    """Include imports inside functions, and those that only the type checker follows."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module} | {f"{node.module}.{alias.name}" for alias in node.names}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return names


IMPORTS = {module: imported_by(source) for module, source in SOURCES.items()}


def imports_between(importer, imported):
    assert any(f"{module}.".startswith(f"{importer}.") for module in IMPORTS)
    return [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if f"{module}.".startswith(f"{importer}.") and f"{name}.".startswith(f"{imported}.")
    ]


@pytest.mark.parametrize(
    "lowest_first",
    [
        [Path(package).name for package in PACKAGES],
        [f"wearlet_edge.{folder}" for folder in EDGE_FOLDERS.split()],
        [f"wearlet_export.{folder}" for folder in EXPORT_FOLDERS.split()],
        ["wearlet_edge.model.bundle", "wearlet_edge.model.engines"],
    ],
)
def test_imports_run_one_way(lowest_first):
    for lower, higher in itertools.combinations(lowest_first, 2):
        assert imports_between(lower, higher) == []


def test_no_modules_import_each_other():
    order = list(graphlib.TopologicalSorter(IMPORTS).static_order())
    assert order.index("wearlet_edge.model.bundle") < order.index("wearlet_edge.model.runtime")


@pytest.mark.parametrize("part", ["wearlet_calibrate", "wearlet_edge", "wearlet_export.heads"])
def test_torch_stays_out(part):
    assert imports_between(part, "torch") == []


def test_all_sql_is_with_the_wearers():
    statement = re.compile(r"\b(SELECT|INSERT|DELETE FROM|PRAGMA|CREATE TABLE) ")
    folders = {name.rpartition(".")[0] for name in SOURCES if statement.search(SOURCES[name])}
    assert folders == {"wearlet_edge.wearers"}
