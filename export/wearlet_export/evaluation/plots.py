"""The report's figures, each as an image that needs no other file."""

import base64
import io
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Colour-blind safe, and each model has a marker of its own too.
STYLES = {
    "population": ("#0072B2", "o"),
    "personalised": ("#009E73", "D"),
    "random_forest": ("#999999", "x"),
}
# Names come from users' files: a dollar sign in one is not mathematics.
_SETTINGS: Any = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.hashsalt": "wearlet",
}
MAX_NAMED_CLASSES = 24
ROC_LINE_STYLES = ("-", "--", ":")
NAME_LINE_CHARACTERS = 36
# Sizes are in inches. A chart with names grows with them, so that none is cut or overlaps.
CURVE_SIZE = (4.5, 3)
SCATTER_SIZE = (4.8, 4)
CHARACTER_WIDTH, LINE_HEIGHT, ROW_MARGIN = 0.075, 0.15, 0.1


class _Names(NamedTuple):
    """Users' names, wrapped into lines, with the room that they need in inches."""

    texts: list[str]
    width: float
    row_height: float

    @classmethod
    def of(cls, names: Iterable[str]) -> "_Names":
        wrapped = [textwrap.wrap(name, NAME_LINE_CHARACTERS) or [name] for name in names]
        longest = max((len(line) for lines in wrapped for line in lines), default=0)
        most_lines = max(map(len, wrapped), default=1)
        texts = ["\n".join(lines) for lines in wrapped]
        return cls(texts, longest * CHARACTER_WIDTH, most_lines * LINE_HEIGHT + ROW_MARGIN)

    @property
    def height(self) -> float:
        return len(self.texts) * self.row_height


def _data_url(draw: Callable[[Figure, dict[str, Any]], None], data: dict[str, Any]) -> str:
    file = io.BytesIO()
    with rc_context(_SETTINGS):
        figure = Figure(layout="constrained")
        draw(figure, data)
        figure.savefig(file, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _axes(figure: Figure, width: float, height: float) -> Axes:
    figure.set_size_inches(width, height)
    return figure.subplots()


def _wearers(figure: Figure, results: dict[str, Any]) -> None:
    headline, names = results["headline"], _Names.of(results["wearers"])
    axes = _axes(figure, 6 + names.width, 1.2 + names.height)
    rows = range(len(names.texts))
    for model, (colour, marker) in STYLES.items():
        values = np.array([row[model][headline] for row in results["wearers"].values()], float)
        axes.plot(values, rows, marker, color=colour, label=model.replace("_", " "), markersize=5)
    axes.set_yticks(rows, names.texts)
    axes.set(xlabel=headline, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="y", alpha=0.25)
    figure.legend(frameon=False, ncols=3, loc="outside upper center")


def _curve(figure: Figure, results: dict[str, Any]) -> None:
    def column(key: str) -> np.ndarray:
        return np.array([point[key] for point in results["calibration_curve"]], float)

    axes = _axes(figure, *CURVE_SIZE)
    colour, _ = STYLES["personalised"]
    seconds = column("seconds")
    axes.plot(seconds, column("mean"), "D-", color=colour)
    axes.fill_between(seconds, column("low"), column("high"), alpha=0.15, color=colour, linewidth=0)
    axes.set(xlabel="seconds of calibration", ylabel=results["headline"])


def _confusion(figure: Figure, details: dict[str, Any]) -> None:
    confusion = details["confusion"]
    counts = np.array(confusion["counts"])
    shares = counts / counts.sum(axis=1, keepdims=True)
    rows, columns = _Names.of(confusion["rows"]), _Names.of(confusion["columns"])
    is_named = len(columns.texts) <= MAX_NAMED_CLASSES
    cell = max(columns.row_height, 0.35)
    width = 1 + rows.width + cell * len(columns.texts)
    height = 1 + columns.width + cell * len(rows.texts)
    axes = _axes(figure, width, height) if is_named else _axes(figure, *SCATTER_SIZE)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set(xlabel="best guess (% of row)", ylabel="true")
    if not is_named:
        return
    axes.set_xticks(range(len(columns.texts)), columns.texts, rotation=90, ma="right")
    axes.set_yticks(range(len(rows.texts)), rows.texts)
    for row, column in np.argwhere(shares >= 0.005):
        share = shares[row, column]
        colour = "white" if share > 0.5 else "black"
        axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour)


def _roc(figure: Figure, details: dict[str, Any]) -> None:
    names = _Names.of(list(details["roc"])[:MAX_NAMED_CLASSES])
    axes = _axes(figure, 5 + names.width, max(3.5, 0.5 + names.height))
    lines = []
    for index, (false_rates, sensitivities) in enumerate(details["roc"].values()):
        style = ROC_LINE_STYLES[index % len(ROC_LINE_STYLES)]
        lines += axes.plot(false_rates, sensitivities, linestyle=style)
    if 0 < len(lines) <= MAX_NAMED_CLASSES:
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        labels = [f" {text}" for text in names.texts]
        figure.legend(lines, labels, frameon=False, loc="outside right upper")
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")


def _scatter(figure: Figure, details: dict[str, Any]) -> None:
    axes = _axes(figure, *SCATTER_SIZE)
    truth, guess = np.reshape(details["pairs"], (-1, 2)).T
    axes.plot(truth, guess, ".", markersize=2, alpha=0.5, color=STYLES["population"][0])
    axes.plot(np.sort(truth), np.sort(truth), color="#555555", linewidth=0.7)
    axes.set(xlabel="true", ylabel="estimated")


def draw_plots(results: dict[str, Any]) -> dict[str, str]:
    """Return a data URL for each figure, by name."""
    plots = {
        "wearers": _data_url(_wearers, results),
        "curve": _data_url(_curve, results),
    }
    for model in ("population", "personalised"):
        details = results["pooled"][model]
        if "confusion" in details:
            plots[f"confusion_{model}"] = _data_url(_confusion, details)
            plots[f"roc_{model}"] = _data_url(_roc, details)
        else:
            plots[f"scatter_{model}"] = _data_url(_scatter, details)
    return plots
