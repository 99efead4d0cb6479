"""Write an evaluation as report.json and one self-contained report.html."""

import json
from pathlib import Path
from typing import Any

import jinja2

from wearlet_edge.atomic import write_atomically
from wearlet_export.evaluation.plots import draw_plots

TITLES = {
    "accuracy": "Accuracy of the best guess",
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
    if value is None:
        return "n/a"
    return f"{value:.3f}" if abs(value) < 100 else f"{value:.0f}"


def _signed(value: float | None) -> str:
    return f"+{_number(value)}" if value is not None and value > 0 else _number(value)


def _title(key: str) -> str:
    return TITLES.get(key, key.replace("_", " ").capitalize())


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = _number
    environment.filters["signed"] = _signed
    environment.filters["named"] = _title
    return environment.get_template("report.html")


def write_report(results: dict[str, Any], folder: Path) -> None:
    """Write report.json and report.html into `folder`, and a further page for each further output."""
    text = json.dumps(results, indent=1, allow_nan=False)
    write_atomically(folder / "report.json", text.encode())
    pages = {"report.html": results}
    # Numbered, since an output's name is the user's text and no file name.
    for number, output in enumerate(results["outputs"].values(), 2):
        pages[f"report-{number}.html"] = output
    links = {}
    if len(pages) > 1:
        links = {file: output["recipe"]["label_column"] for file, output in pages.items()}
    template = _template()
    for file, output in pages.items():
        page = template.render(output, plots=draw_plots(output), links=links)
        write_atomically(folder / file, page.encode())
