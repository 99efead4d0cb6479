"""On-device inference and personalisation for wearable sensors. docs/python.md is the guide."""

import importlib
from typing import TYPE_CHECKING

import wearlet_edge  # noqa: F401  (turns onnxruntime's telemetry off)

if TYPE_CHECKING:
    from wearlet import fleet as fleet
    from wearlet.benchmarking import bench as bench
    from wearlet.benchmarking import compare_benches as compare_benches
    from wearlet.benchmarking import join_power_log as join_power_log
    from wearlet.inspecting import inspect as inspect
    from wearlet.model import Model as Model
    from wearlet.model import load as load
    from wearlet.service import doctor as doctor
    from wearlet.service import record as record
    from wearlet.service import scan as scan
    from wearlet.service import serve as serve
    from wearlet.starting import import_model as import_model
    from wearlet.starting import new as new
    from wearlet.wearers import Wearers as Wearers
    from wearlet.workstation import StartFrom as StartFrom
    from wearlet.workstation import download as download
    from wearlet.workstation import evaluate as evaluate
    from wearlet.workstation import export as export
    from wearlet.workstation import pretrain as pretrain
    from wearlet.workstation import rank as rank
    from wearlet.workstation import train as train
    from wearlet_calibrate.errors import WearletError as WearletError
    from wearlet_edge.files.table import ReadOptions as ReadOptions
    from wearlet_edge.model.bouts.bout import Bout as Bout
    from wearlet_edge.model.decisions import Decision as Decision
    from wearlet_edge.model.decisions import Decisions as Decisions
    from wearlet_edge.model.stream import Stream as Stream
    from wearlet_edge.recipe import Recipe as Recipe
    from wearlet_edge.recipe import load_recipe as load_recipe
    from wearlet_edge.service.gateway import Plan as Plan
    from wearlet_edge.service.session import Served as Served
    from wearlet_edge.sources import Arrays as Arrays
    from wearlet_edge.sources import Source as Source
    from wearlet_edge.wearers.calibration import Calibration as Calibration

# Each name is imported when first used, so that a command pays only for what it needs.
_HOMES = {
    "wearlet.model": ("Model", "load"),
    "wearlet.service": ("doctor", "record", "scan", "serve"),
    "wearlet_edge.service.gateway": ("Plan",),
    "wearlet_edge.service.session": ("Served",),
    "wearlet.benchmarking": ("bench", "compare_benches", "join_power_log"),
    "wearlet.inspecting": ("inspect",),
    "wearlet.starting": ("import_model", "new"),
    "wearlet.wearers": ("Wearers",),
    "wearlet.workstation": (
        "StartFrom",
        "download",
        "evaluate",
        "export",
        "pretrain",
        "rank",
        "train",
    ),
    "wearlet_calibrate.errors": ("WearletError",),
    "wearlet_edge.files.table": ("ReadOptions",),
    "wearlet_edge.model.bouts.bout": ("Bout",),
    "wearlet_edge.model.decisions": ("Decision", "Decisions"),
    "wearlet_edge.model.stream": ("Stream",),
    "wearlet_edge.recipe": ("Recipe", "load_recipe"),
    "wearlet_edge.sources": ("Arrays", "Source"),
    "wearlet_edge.wearers.calibration": ("Calibration",),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted([*_HOME_OF, "fleet"])

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "fleet":
            return importlib.import_module("wearlet.fleet")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'wearlet' has no attribute '{name}'")
        return getattr(importlib.import_module(_HOME_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__
