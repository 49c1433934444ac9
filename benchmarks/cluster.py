"""Dask on two local workers: against dask-ml, and on more than fits in memory."""

import os
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import config
from dask.callbacks import Callback
from distributed import Client, LocalCluster, wait
from scipy.special import expit

from benchmarks import datasets
from benchmarks.loops import MB
from benchmarks.measure import ACCURACY, Row, best_time, objective
from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV

N_CHUNKS = 8
CAP_SECONDS = 30
WORKER_MB, N_FILES, FILE_ROWS = 1000, 220, 50_000


@contextmanager
def _client(**options: Any) -> Iterator[Any]:
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **local, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _round_time(X: Any, y: Any) -> float:
    few, many = (
        best_time(partial(GDLogisticRegression(0.1, max_iter=n, tol=None).fit, X, y), 2)
        for n in (2, 22)
    )
    return (many - few) / 20


def _fastest_dask_ml(
    lazy: tuple[Any, Any], data: tuple[Any, Any], minimum: float
) -> tuple[float, str]:
    """Time each solver at its loosest `tol` that reaches the unpenalised minimum."""
    from dask_ml.linear_model import LogisticRegression

    LogisticRegression(solver="newton", max_iter=1).fit(*lazy)  # the workers import it
    best = float(CAP_SECONDS), "none within the cap"
    for solver in ("newton", "lbfgs", "admm", "proximal_grad", "gradient_descent"):
        for tol in 10.0 ** -np.arange(-1, 9):
            peer = LogisticRegression(solver=solver, C=1e12, tol=tol, max_iter=40)
            with warnings.catch_warnings(action="ignore"):
                seconds = best_time(partial(peer.fit, *lazy))
            if objective(peer, *data, alpha=0) <= minimum * (1 + ACCURACY):
                best = min(best, (seconds, solver))
            if seconds >= best[0]:
                break
    return best


def _calls(model: Any, X: Any, y: Any) -> int:
    """Count the graphs that a fit gives to a scheduler."""
    started: list[Any] = []
    with config.set(scheduler="threads"), Callback(start=started.append):
        model.fit(
            da.from_array(X, (len(y) // N_CHUNKS, -1)),
            da.from_array(y, len(y) // N_CHUNKS),
        )
    return len(started)


def dask(folder: Path | None) -> Iterator[Row]:
    """Race dask-ml without a penalty, as its solvers would penalise the intercept."""
    for name, correlation in (("independent", 0), ("correlated", 0.95)):
        X, y = datasets.generate(1_000_000, 50, correlation)
        yield {"columns": name} | _race(X, y)


def _race(X: Any, y: Any) -> Row:
    exact = GDLogisticRegression(alpha=0, tol=1e-7).fit(X, y)
    minimum, search = objective(exact, X, y, alpha=0), GDLogisticRegressionCV()
    with _client():
        with warnings.catch_warnings(action="ignore"):  # a large graph, sent once
            lazy_X = da.from_array(X, (len(y) // N_CHUNKS, -1)).persist()
            lazy_y = da.from_array(y, len(y) // N_CHUNKS).persist()
        wait([lazy_X, lazy_y])
        model = GDLogisticRegression(alpha=0).fit(lazy_X, lazy_y)  # workers import it
        ours = best_time(partial(model.fit, lazy_X, lazy_y), 4)
        theirs, solver = _fastest_dask_ml((lazy_X, lazy_y), (X, y), minimum)
        row = {
            "gap": objective(model, X, y, alpha=0) / minimum - 1,
            "ours": ours,
            "rival": solver,
            "theirs": theirs,
            "ratio": theirs / ours,
            "a round": _round_time(lazy_X, lazy_y),
            "a pass in memory": _round_time(X, y),
            "the default search": best_time(partial(search.fit, lazy_X, lazy_y), 6),
        }
    return row | {
        "calls, fit": _calls(model, X, y),
        "calls, search": _calls(search, X, y),
    }


def _peak_mb() -> int:
    """Return this process's peak resident memory, which Linux counts in kB."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // MB


def parquet(folder: Path | None) -> Iterator[Row]:
    """Fit from Parquet files of more than twice the workers' memory."""
    import pandas as pd

    rng = np.random.default_rng(0)
    truth = rng.normal(size=50) / 4
    with (
        tempfile.TemporaryDirectory() as files,
        _client(memory_limit=WORKER_MB * MB) as client,
    ):
        for number in range(N_FILES):
            X = rng.normal(size=(FILE_ROWS, 50))
            frame = (
                pd.DataFrame(X)
                .add_prefix("x")
                .assign(y=rng.random(FILE_ROWS) < expit(X @ truth))
            )
            frame.to_parquet(f"{files}/{number}.parquet", use_dictionary=False)
        lazy = dd.read_parquet(files)
        workers, start = client.run(os.getpid), time.perf_counter()
        model = GDLogisticRegression().fit(lazy.drop(columns="y"), lazy["y"])
        yield {
            "files, MB": sum(file.stat().st_size for file in Path(files).iterdir())
            // MB,
            "limit of both workers, MB": 2 * WORKER_MB,
            "peak of both workers, MB": sum(client.run(_peak_mb).values()),
            "workers restarted": len(workers.keys() - client.run(os.getpid).keys()),
            "peak of the client, MB": _peak_mb(),
            "fit": time.perf_counter() - start,
            "largest error of coef_": float(np.abs(model.coef_ - truth).max()),
        }
