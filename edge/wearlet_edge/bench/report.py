"""A benchmark's results as rows for a terminal, as a comparison, and as a page with plots."""

import json
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from wearlet_edge.atomic import write_atomically
from wearlet_edge.bench.measure import Results
from wearlet_edge.model.bundle import LARGEST_LOSS_POINTS

Rows = list[tuple[str, ...]]
PERCENTILES = ("median", "p95", "p99")
# The two ways in which each variant is timed, by their key in the results.
_PACES = {"back_to_back_us": "back to back", "paced_us": "paced"}


def _format_percentiles(spread: dict[str, float]) -> str:
    return " / ".join(f"{spread[key]:.1f}" for key in PERCENTILES)


def _format_interval(figure: dict[str, Any], unit: str) -> str:
    def number(key: str) -> str:
        return "?" if figure[key] is None else f"{figure[key]:.3g}"

    return f"{number('mean')} {unit} (95%: {number('low')} to {number('high')})"


def _variant_name(variant: dict[str, Any]) -> str:
    return f"{variant['variant']} {variant['mode']}"


def _marked_name(variant: dict[str, Any]) -> str:
    return _variant_name(variant) + (" (unsound)" if variant["sound"] is False else "")


def latency_rows(results: Results) -> Rows:
    """Return a heading, and then a row for each variant. Version 1 had no scores and sizes."""
    rows: Rows = [("variant", "score, %", "size, kB", "back to back, us", "paced, us")]
    for variant in results["variants"]:
        score, size_bytes = variant.get("score"), variant.get("size_bytes")
        rows.append(
            (
                _marked_name(variant),
                "unknown" if score is None else f"{score:.1f}",
                "unknown" if size_bytes is None else f"{size_bytes / 1000:.0f}",
                *(_format_percentiles(variant[key]) for key in _PACES),
            )
        )
    return rows


def legend(results: Results) -> list[str]:
    """Return the sentences that say what `latency_rows` shows."""
    variants = results["variants"]
    sentences = [
        "Times are for one decision: the median, the 95th and the 99th percentile. Paced calls come "
        f"every {results['hop_s']:g} s, and {variants[0]['paced_us']['count']} of each were timed."
    ]
    if any(variant["mode"] != "bare" for variant in variants):
        sentences.append(
            "The score is the accuracy when the bundle was made or, for a value, 100 less the mean "
            "error as a share of the values' spread. A variant is sound if its score is at most "
            f"{LARGEST_LOSS_POINTS:g} points below the original model's. An unsound one is "
            "never the default."
        )
    if any(variant["mode"] == "bare" for variant in variants):
        sentences.append(
            "A bare model is timed from its input to its output. A bundle's time also covers its head."
        )
    return sentences


def summary_rows(results: Results) -> Rows:
    """Return all that `latency_rows` leaves out, as rows of a name and a value."""
    board = results["board"]
    temperatures = [f"{value:.0f} °C" for value in board["temperature_c"] if value is not None]
    return [
        ("Board", f"{board['name']}, {board['machine']}, {board['cores']} cores"),
        ("Governor", board["governor"] or "not reported"),
        ("Temperature", " to ".join(temperatures) or "not reported"),
        ("Throttling", board["throttling"] or "not reported"),
        *(_live_rows(results) if results["live"] else []),
    ]


def _format_cost(cost: dict[str, Any], is_simulated: bool) -> str:
    text = f"{cost['cpu_us_per_signal_s']} us"
    if is_simulated:
        text += ", with the simulated sensor's own"
    if "wake_ups_per_s" in cost:
        text += f"; {cost['wake_ups_per_s']:g} wake-ups a second"
    return text


def _live_rows(results: Results) -> Rows:
    live = results["live"]
    stages = [f"{name} {time_us:.1f}" for name, time_us in results["stages_us"].items()]
    costs = [("CPU per second of signal", _format_cost(live, live["simulated"]))]
    if unattended := live.get("unattended"):  # version 1 lacks it
        costs.append(
            ("The same with no one listening", _format_cost(unattended, live["simulated"]))
        )
    delays_ms = _format_percentiles(live["packet_to_decision_ms"])
    return [
        ("Fastest sound variant", results["fastest"]),
        ("Stages, us per hop", ", ".join(stages)),
        ("Packet to decision, ms", f"{delays_ms} (median / 95th / 99th percentile)"),
        *costs,
        ("Start to first decision", f"{results['start_up_s']:.2f} s"),
        ("Peak memory", f"{results['memory_mb']:.0f} MB"),
        ("One calibration", f"{results['calibration_ms']:.1f} ms"),
        *_energy_rows(results),
    ]


def _energy_rows(results: Results) -> Rows:
    energy = results["energy"]
    if not energy:
        note = "no meter was read, so there are no joules"
        if results["phases"]:
            note += "; join the meter's log with --power-log"
        return [("Energy", note)]
    rows: Rows = [
        ("Meter", f"{energy['meter']}. It does not see {energy['does_not_see']}"),
        ("Idle power", f"{energy['idle_w']:.3g} W"),
        ("Mean power", _format_interval(energy["mean_w"], "W")),
        ("Per decision, above idle", _format_interval(energy["joules_per_decision"], "J")),
        ("Per calibration, above idle", _format_interval(energy["joules_per_calibration"], "J")),
        (f"Life on {energy['battery_wh']:g} Wh", _format_interval(energy["battery_life_h"], "h")),
    ]
    if unattended := energy.get("unattended"):
        rows.append(
            ("Mean power with no one listening", _format_interval(unattended["mean_w"], "W"))
        )
        rows.append(
            ("Life with no one listening", _format_interval(unattended["battery_life_h"], "h"))
        )
    return rows


def _comparable_figures(results: Results) -> dict[str, float]:
    figures = {}
    for variant in results["variants"]:
        for key, pace in _PACES.items():
            figures[f"{_variant_name(variant)}, {pace}, us"] = variant[key]["median"]
    if results["live"]:
        for key in ("start_up_s", "memory_mb", "calibration_ms"):
            figures[key] = results[key]
        figures["cpu_us_per_signal_s"] = results["live"]["cpu_us_per_signal_s"]
        if unattended := results["live"].get("unattended"):
            figures["unattended cpu_us_per_signal_s"] = unattended["cpu_us_per_signal_s"]
    if results["energy"]:
        for key in ("mean_w", "joules_per_decision", "joules_per_calibration"):
            figures[key] = results["energy"][key]["mean"]
    return figures


def comparison(first: Results, second: Results) -> dict[str, dict[str, float | None]]:
    """Return each figure that both results have, by name, as "first", "second" and "ratio".

    The ratio is the second over the first, or None where the first is zero.
    """
    second_figures = _comparable_figures(second)
    compared = {}
    for name, first_value in _comparable_figures(first).items():
        if name in second_figures:
            second_value = second_figures[name]
            ratio = second_value / first_value if first_value else None
            compared[name] = {"first": first_value, "second": second_value, "ratio": ratio}
    return compared


def write_report(results: Results, folder: Path) -> None:
    """Write bench.json and a self-contained bench.html into `folder`, making it if need be."""
    page = _page(results)
    write_atomically(folder / "bench.json", json.dumps(results, indent=1).encode())
    write_atomically(folder / "bench.html", page.encode())


_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2530;"
    "max-width:60rem;margin:2rem auto;padding:0 1rem}"
    "h1,td:first-child,.bars{overflow-wrap:anywhere}h2{font-size:1.1rem}"
    "table{border-collapse:collapse;margin:1rem 0}"
    "th,td{padding:.2rem .7rem;text-align:left;border-bottom:1px solid #e0e5ea}"
    ".bars{display:grid;grid-template-columns:2fr 3fr;gap:.2rem .6rem;align-items:center}"
    ".bars>span{text-align:right}.bars div{display:flex;align-items:center;white-space:nowrap}"
    ".bars b{height:1rem;background:#0072B2}.bars i{height:1px;background:#1c2530;margin-right:.4rem}"
    ".bars .unsound{background:repeating-linear-gradient(45deg,#D55E00 0 4px,#fff 4px 7px)}"
)
_LONGEST_BAR_PERCENT = 75


class _Bar(NamedTuple):
    name: str
    value: float
    whisker_end: float
    is_unsound: bool = False


def _page(results: Results) -> str:
    title = f"{escape(results['model'])}: benchmark"
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        _html_table(summary_rows(results), has_heading=False),
        _html_table(latency_rows(results), has_heading=True),
        *(f"<p>{escape(sentence)}</p>" for sentence in legend(results)),
    ]
    for key, pace in _PACES.items():
        bars = [
            _Bar(_marked_name(own), own[key]["median"], own[key]["p95"], own["sound"] is False)
            for own in results["variants"]
        ]
        heading = f"Time per decision, {pace}: the median, with a line to the 95th percentile"
        parts.append(_bar_chart(heading, bars, "µs"))
    if results["live"]:
        bars = [_Bar(name, time_us, time_us) for name, time_us in results["stages_us"].items()]
        parts.append(_bar_chart(f"Time per hop of each stage, on {results['fastest']}", bars, "µs"))
    if results["energy"]:
        phases = zip(results["phases"], results["energy"]["phase_watts"], strict=True)
        bars = [_Bar(phase["kind"], watts, watts) for phase, watts in phases]
        parts.append(_bar_chart("Mean power in each phase", bars, "W"))
    return "".join(parts) + "</html>"


def _html_table(rows: Rows, has_heading: bool) -> str:
    lines = []
    for index, row in enumerate(rows):
        tag = "th" if has_heading and index == 0 else "td"
        cells = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"


def _bar_chart(title: str, bars: list[_Bar], unit: str) -> str:
    """Draw horizontal bars in plain HTML, in which a long name wraps."""
    scale = _LONGEST_BAR_PERCENT / (max(bar.whisker_end for bar in bars) or 1)
    rows = [
        f'<span>{escape(bar.name)}</span><div><b class="{"unsound" if bar.is_unsound else ""}" '
        f'style="width:{bar.value * scale:.1f}%"></b>'
        f'<i style="width:{(bar.whisker_end - bar.value) * scale:.1f}%"></i>{bar.value:.4g} {unit}</div>'
        for bar in bars
    ]
    return f'<h2>{escape(title)}</h2><div class="bars">{"".join(rows)}</div>'
