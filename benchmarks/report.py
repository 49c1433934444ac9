"""Tables and the chart."""

import os
import platform
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.measure import Row

SHOWN = {
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "scikit-learn-intelex",
    "glum",
    "skglm",
    "mlxtend",
    "statsmodels",
    "dask",
    "dask-ml",
    "torch",
}


def environment() -> str:
    """Describe the machine and the versions."""
    versions = sorted(
        f"{d.name} {d.version}" for d in distributions() if d.name in SHOWN
    )
    machine = f"{os.cpu_count()} cores ({platform.machine()})"
    return ", ".join([machine, f"Python {platform.python_version()}", *versions])


def cell(column: str, value: Any) -> str:
    """Format a value as its column's name calls for."""
    if isinstance(value, bool):
        return "yes" if value else ""
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if "ratio" in column:
        return f"{value:.2g}" if value < 10 else f"{value:.0f}"
    if "gap" in column or "error" in column:
        return f"{value:.0e}"
    return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1e3:.3g} ms"


def print_table(rows: Iterable[Row]) -> list[Row]:
    """Print rows as they come, and then the geometric mean of any ratio to a peer."""
    table: list[Row] = []
    for row in rows:
        if not table:
            print("|", " | ".join(row), "|\n|" + "---|" * len(row))
        print("|", " | ".join(cell(*item) for item in row.items()), "|", flush=True)
        table.append(row)
    if ratios := [row["ratio"] for row in table if row.get("ratio")]:
        mean, lowest = geometric_mean(ratios), min(ratios)
        print(f"\nRatio: geometric mean {mean:.2f}, lowest {lowest:.2f}")
    return table


def chart(rows: list[Row], path: Path) -> None:
    """Draw each set's ratio to its rival."""
    from matplotlib.figure import Figure

    rows = sorted(rows, key=lambda row: row["ratio"])
    figure = Figure(figsize=(7.5, 1 + 0.22 * len(rows)), layout="constrained")
    ax = figure.subplots()
    ratios = [row["ratio"] for row in rows]
    bars = ax.barh(range(len(rows)), [ratio - 1 for ratio in ratios], left=1)
    ax.bar_label(bars, [cell("ratio", r) for r in ratios], padding=3, fontsize=8)
    ax.set_xscale("log")
    ax.set_xticks([1, 3, 10, 30], ["1", "3", "10", "30"])
    ax.set_yticks(range(len(rows)), [row["set"] for row in rows], fontsize=8)
    ax.set_xlabel("Times as fast as the fastest peer, to within 1e-6 of the minimum")
    ax.margins(x=0.08, y=0.01)
    figure.savefig(path, dpi=100)
