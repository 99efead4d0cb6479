"""Write an evaluation as report.json and one self-contained report.html."""

import json
from pathlib import Path
from typing import Any

import jinja2

from wearlet_edge.atomic import write_atomically
from wearlet_export.evaluation.plots import draw_plots

TITLES = {
    "macro_f1": "Macro-F1",
    "mcc": "MCC",
    "auc": "ROC AUC",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "f1": "F1",
    "balanced_accuracy": "Balanced accuracy (mean sensitivity)",
    "calibration_error": "Expected calibration error",
    "unsure_share": "Share unsure",
    "bad_signal_share": "Share with bad signal",
}


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}" if abs(value) < 100 else f"{value:.0f}"


def write_report(results: dict[str, Any], folder: Path) -> None:
    """Write both files into `folder`."""
    write_atomically(
        folder / "report.json", json.dumps(results, indent=1, allow_nan=False).encode()
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = _number
    environment.filters["named"] = lambda key: TITLES.get(key, key.replace("_", " ").capitalize())
    # Numbered, since an output's name is the user's text and no file name.
    further = {
        f"report-{number}.html": own for number, own in enumerate(results["outputs"].values(), 2)
    }
    pages = {"report.html": results} | further
    links = {name: own["recipe"]["label_column"] for name, own in pages.items()} if further else {}
    for name, own in pages.items():
        page = environment.get_template("report.html").render(
            own, plots=draw_plots(own), links=links
        )
        write_atomically(folder / name, page.encode())
