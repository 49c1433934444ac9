"""Run the benchmarks, and print each as a Markdown table."""

import argparse
import json
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.measure import RESULTS

SUITES = {
    "auto": "race",
    "l1": "race",
    "textbook": "loops",
    "search": "loops",
    "path": "paths",
    "lasso": "paths",
    "scorecard": "studies",
    "table": "studies",
    "predict": "uses",
    "streaming": "streams",
    "hashed": "streams",
    "ordered": "streams",
    "correlated": "streams",
    "inputs": "uses",
    "memory": "scale",
    "growth": "scale",
    "threads": "scale",
    "classes": "scale",
    "dask": "cluster",
    "parquet": "cluster",
    "gpu": "gpu",
}


def main() -> None:
    """Run the suites that the command line names."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"of {', '.join(SUITES)} (default: all but gpu)"
    )
    parser.add_argument("--data", type=Path, help="a folder of .npz files to add")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite called {unknown.pop()!r}")
    np.seterr(all="ignore")  # the plain loops take the log of 0
    RESULTS.mkdir(exist_ok=True)
    print(report.environment())
    for suite in options.suites or [name for name in SUITES if name != "gpu"]:
        print(f"\n## {suite}\n", flush=True)
        run = getattr(import_module(f"benchmarks.{SUITES[suite]}"), suite)
        rows = report.print_table(run(options.data))
        (RESULTS / f"{suite}.json").write_text(json.dumps(rows, indent=1))
        if suite == "auto":
            report.chart(rows, RESULTS / "speed.png")


if __name__ == "__main__":
    main()
