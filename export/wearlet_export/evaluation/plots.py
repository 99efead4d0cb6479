"""The report's figures, each as an image that needs no other file."""

import base64
import io
from typing import Any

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


def _embedded(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _wearers(axes: Axes, results: dict[str, Any]) -> None:
    names, headline = list(results["wearers"]), results["headline"]
    for model, (colour, marker) in STYLES.items():
        values = np.array([row[model][headline] for row in results["wearers"].values()], float)
        axes.plot(values, marker, color=colour, label=model.replace("_", " "), markersize=5)
    axes.set_xticks(
        range(len(names)), [name[:16] for name in names], rotation=90 * (len(names) > 12)
    )
    axes.set(xlabel="wearer", ylabel=headline)
    axes.grid(axis="x", alpha=0.25)
    axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))


def _curve(axes: Axes, results: dict[str, Any]) -> None:
    keys = "seconds", "mean", "low", "high"
    seconds, mean, low, high = np.array(
        [[p[k] for p in results["calibration_curve"]] for k in keys], float
    )
    axes.plot(seconds, mean, "D-", color=STYLES["personalised"][0])
    axes.fill_between(seconds, low, high, alpha=0.15, color=STYLES["personalised"][0], linewidth=0)
    axes.set(xlabel="seconds of calibration", ylabel=results["headline"])


def _confusion(axes: Axes, details: dict[str, Any]) -> None:
    rows, columns, counts = details["confusion"].values()
    shares = np.array(counts) / np.sum(counts, axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if len(columns) <= MAX_NAMED_CLASSES:
        axes.set_xticks(
            range(len(columns)), [name[:20] for name in columns], rotation=45, ha="right"
        )
        axes.set_yticks(range(len(rows)), [name[:20] for name in rows])
        for row, column in np.argwhere(shares >= 0.005):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column,
                row,
                f"{100 * shares[row, column]:.0f}",
                ha="center",
                va="center",
                color=colour,
            )
    axes.set(xlabel="decided (% of row)", ylabel="true")


def _roc(axes: Axes, details: dict[str, Any]) -> None:
    lines = [
        axes.plot(*curve, linestyle=("-", "--", ":")[index % 3])[0]
        for index, curve in enumerate(details["roc"].values())
    ]
    if 0 < len(lines) <= MAX_NAMED_CLASSES // 2:
        axes.legend(lines, [f" {name[:20]}" for name in details["roc"]], frameon=False)
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")


def _scatter(axes: Axes, details: dict[str, Any]) -> None:
    truth, guess = np.reshape(details["pairs"], (-1, 2)).T
    axes.plot(truth, guess, ".", markersize=2, alpha=0.5, color=STYLES["population"][0])
    axes.plot(np.sort(truth), np.sort(truth), color="#555555", linewidth=0.7)
    axes.set(xlabel="true", ylabel="estimated")


def draw_plots(results: dict[str, Any]) -> dict[str, str]:
    """Return a data URL for each figure, by name."""
    jobs: dict[str, tuple[Any, Any, tuple[float, float]]] = {
        "wearers": (_wearers, results, (9, 3.4)),
        "curve": (_curve, results, (4.5, 3)),
    }
    for model in ("population", "personalised"):
        details = results["pooled"][model]
        kinds = (
            {"confusion": _confusion, "roc": _roc}
            if "confusion" in details
            else {"scatter": _scatter}
        )
        jobs |= {f"{kind}_{model}": (draw, details, (4.8, 4)) for kind, draw in kinds.items()}
    plots = {}
    with rc_context(_SETTINGS):
        for name, (draw, data, size) in jobs.items():
            figure = Figure(size, layout="constrained")
            draw(figure.subplots(), data)
            plots[name] = _embedded(figure)
    return plots
