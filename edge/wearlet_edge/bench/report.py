"""A benchmark's results as rows for a terminal, as a comparison, and as a page with plots."""

import json
from html import escape
from pathlib import Path
from typing import Any

from wearlet_edge.atomic import write_atomically
from wearlet_edge.bench.measure import Results

Rows = list[tuple[str, ...]]
PERCENTILES = ("median", "p95", "p99")
_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2530;max-width:56rem;margin:2rem auto;padding:0 1rem}"
    "table{border-collapse:collapse;margin:1rem 0}th,td{padding:.2rem .7rem;text-align:left;"
    "border-bottom:1px solid #e0e5ea}svg{max-width:100%;font-size:12px}"
)


def _three(spread: dict[str, float]) -> str:
    return " / ".join(f"{spread[key]:.1f}" for key in PERCENTILES)


def _span(figure: dict[str, Any], unit: str) -> str:
    mean, low, high = (
        "?" if figure[k] is None else f"{figure[k]:.3g}" for k in ("mean", "low", "high")
    )
    return f"{mean} {unit} (95%: {low} to {high})"


def latency_rows(results: Results) -> Rows:
    """Return the table of variants, under its heading."""
    paced = results["variants"][0]["paced_us"]["count"]
    return [
        ("us per decision: median / 95% / 99%", "back to back", f"paced ({paced} calls)"),
        *(
            (
                f"{row['variant']} {row['mode']}" + " (unsound)" * (not row["sound"]),
                _three(row["back_to_back_us"]),
                _three(row["paced_us"]),
            )
            for row in results["variants"]
        ),
    ]


def summary_rows(results: Results) -> Rows:
    """Return everything else, as names and values."""
    board, live, energy = results["board"], results["live"], results["energy"]
    temperatures = " to ".join(f"{c:.0f} °C" for c in board["temperature_c"] if c is not None)
    rows: Rows = [
        ("Board", f"{board['name']}, {board['machine']}, {board['cores']} cores"),
        ("Governor", board["governor"] or "not reported"),
        ("Temperature", temperatures or "not reported"),
        ("Throttling", board["throttling"] or "not reported"),
        ("Fastest sound variant", results["fastest"]),
        (
            "Stages, us per hop",
            ", ".join(f"{name} {us:.1f}" for name, us in results["stages_us"].items()),
        ),
        ("Packet to decision, ms", _three(live["packet_to_decision_ms"])),
        (
            "CPU per second of signal",
            f"{live['cpu_us_per_signal_s']} us"
            + ", with the simulated sensor's own" * live["simulated"],
        ),
        ("Start to first decision", f"{results['start_up_s']:.2f} s"),
        ("Peak memory", f"{results['memory_mb']:.0f} MB"),
        ("One calibration", f"{results['calibration_ms']:.1f} ms"),
    ]
    if not energy:
        joinable = "; join the meter's log with --power-log" * bool(results["phases"])
        return [*rows, ("Energy", f"no meter was read, so there are no joules{joinable}")]
    return [
        *rows,
        ("Meter", f"{energy['meter']}. It does not see {energy['does_not_see']}"),
        ("Idle power", f"{energy['idle_w']:.3g} W"),
        ("Mean power", _span(energy["mean_w"], "W")),
        ("Per decision, above idle", _span(energy["joules_per_decision"], "J")),
        ("Per calibration, above idle", _span(energy["joules_per_calibration"], "J")),
        (f"Life on {energy['battery_wh']:g} Wh", _span(energy["battery_life_h"], "h")),
    ]


def _comparable(results: Results) -> dict[str, float]:
    figures = {
        f"{row['variant']} {row['mode']}, {pace.removesuffix('_us').replace('_', ' ')}, us": row[
            pace
        ]["median"]
        for row in results["variants"]
        for pace in ("back_to_back_us", "paced_us")
    }
    figures |= {key: results[key] for key in ("start_up_s", "memory_mb", "calibration_ms")}
    figures["cpu_us_per_signal_s"] = results["live"]["cpu_us_per_signal_s"]
    keys = ("mean_w", "joules_per_decision", "joules_per_calibration") if results["energy"] else ()
    return figures | {key: results["energy"][key]["mean"] for key in keys}


def comparison(first: Results, second: Results) -> dict[str, dict[str, float | None]]:
    """Return each figure that both results have, with the second's ratio to the first."""
    one, other = _comparable(first), _comparable(second)
    return {
        name: {
            "first": value,
            "second": other[name],
            "ratio": other[name] / value if value else None,
        }
        for name, value in one.items()
        if name in other
    }


def _table(rows: Rows, first: str = "td") -> str:
    cells = [
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for index, row in enumerate(rows)
        for tag in [first if index == 0 else "td"]
    ]
    return "<table><tr>" + "</tr><tr>".join(cells) + "</tr></table>"


def _bars(title: str, bars: list[tuple[str, float, float]]) -> str:
    """Plot (name, value, end of its whisker). A gateway has no plotting library."""
    scale = 440 / (max(max(value, end) for _, value, end in bars) or 1)
    shapes = "".join(
        f'<g transform="translate(250 {22 * row})">'
        f'<text x="-8" y="14" text-anchor="end">{escape(name)}</text>'
        f'<rect width="{value * scale:.1f}" height="16" y="2" fill="#0072B2"/>'
        f'<path d="M{value * scale:.1f} 10H{end * scale:.1f}" stroke="#1c2530"/>'
        f'<text x="{end * scale + 6:.1f}" y="14">{value:.4g}</text></g>'
        for row, (name, value, end) in enumerate(bars)
    )
    frame = f'viewBox="0 0 760 {22 * len(bars)}" width="760" role="img" aria-label="{title}"'
    return f"<h2>{title}</h2><svg {frame}>{shapes}</svg>"


def write_report(results: Results, folder: Path) -> None:
    """Write bench.json and a self-contained bench.html."""
    plots = [
        _bars(
            f"{title}: median us, with a line to the 95th percentile",
            [
                (f"{r['variant']} {r['mode']}", r[key]["median"], r[key]["p95"])
                for r in results["variants"]
            ],
        )
        for title, key in (("Back to back", "back_to_back_us"), ("Paced", "paced_us"))
    ]
    plots.append(
        _bars("Stages: us per hop", [(name, us, us) for name, us in results["stages_us"].items()])
    )
    if results["energy"]:
        phases = zip(results["phases"], results["energy"]["phase_watts"], strict=True)
        plots.append(
            _bars("Watts in each phase", [(phase["kind"], watts, watts) for phase, watts in phases])
        )
    title = f"{escape(results['model'])}: benchmark"
    page = (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style><h1>{title}</h1>'
        f"{_table(summary_rows(results))}{_table(latency_rows(results), 'th')}{''.join(plots)}</html>"
    )
    write_atomically(folder / "bench.json", json.dumps(results, indent=1).encode())
    write_atomically(folder / "bench.html", page.encode())
