"""How memory and time grow with the rows, columns, classes and threads."""

import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.loops import MB, n_bytes
from benchmarks.measure import Row, best_time, objective
from sklearn_gdlogreg import GDLogisticRegression

LBFGS_WORK = 10**12  # rows × columns × classes × iterations, which is a few minutes


def _measured(name: str, X: Any, y: Any) -> Row:
    model = GDLogisticRegression()
    seconds = best_time(partial(model.fit(X, y).fit, X, y))
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "data": name,
        "fit": seconds,
        "X, MB": round(n_bytes(X) / MB),
        "coef_, MB": f"{model.coef_.nbytes / MB:.2g}",
        "peak beyond X, MB": round(peak / MB),
        "of X": f"{peak / n_bytes(X):.0%}",
    }


def memory(folder: Path | None) -> Iterator[Row]:
    """Measure what a default fit allocates."""
    X, y = datasets.generate(2_000_000, 50)
    for dtype, order in product(("float64", "float32"), ("C", "F")):
        yield _measured(
            f"2 million × 50, {dtype}, {order} order", X.astype(dtype, order), y
        )
    yield _measured(
        "200,000 × a million, sparse", *datasets.generate_sparse(200_000, 10**6, 30)
    )
    rng = np.random.default_rng(0)
    y = np.arange(50_000) % 1000
    X = rng.normal(size=(1000, 50))[y] / 2 + rng.normal(size=(len(y), 50))
    yield _measured("50,000 × 50, 1,000 classes", X, y)


def classes(folder: Path | None) -> Iterator[Row]:
    """Race lbfgs on embeddings with many classes, to within float32's 1e-4."""
    for shape in ((20_000, 256, 100), (30_000, 128, 1000)):
        X, y = datasets.generate_embeddings(*shape)
        model = GDLogisticRegression().fit(X, y)  # loads the kernels
        ours, exact = best_time(partial(model.fit, X, y)), X.astype(float)
        minimum = objective(GDLogisticRegression(tol=1e-5).fit(exact, y), exact, y)
        max_iter = LBFGS_WORK // prod(shape)
        for tol in 10.0 ** -np.arange(3, 8):
            peer = LogisticRegression(tol=tol, max_iter=max_iter)
            with warnings.catch_warnings(action="ignore"):
                theirs = best_time(partial(peer.fit, X, y))
            gap = objective(peer, exact, y) / minimum - 1
            if gap <= 1e-4 or peer.n_iter_[0] >= max_iter:
                break
        yield {
            "embeddings": "{:,} × {}, {:,} classes".format(*shape),
            "iterations": int(model.n_iter_[0]),
            "gap": objective(model, exact, y) / minimum - 1,
            "ours": ours,
            "lbfgs": theirs,
            "lbfgs, gap": gap,
            "ratio": theirs / ours,
        }


def threads(folder: Path | None) -> Iterator[Row]:
    """Time a pass over 2 million × 100 against one threaded `X @ w`."""
    X, y = datasets.generate(2_000_000, 100)
    few, many = (GDLogisticRegression(0.1, max_iter=n, tol=None) for n in (2, 12))
    many.fit(X, y)  # loads the kernels
    n_cores = joblib.cpu_count()
    for n_threads in sorted({2**n for n in range(n_cores.bit_length())} | {n_cores}):
        with threadpool_limits(n_threads):
            short, long = (best_time(partial(m.fit, X, y), 3) for m in (few, many))
            read = best_time(partial(np.dot, X, many.coef_[0]))
            fit = best_time(partial(GDLogisticRegression().fit, X, y), 3)
        ours = (long - short) / (many.max_iter - few.max_iter)
        yield {
            "threads": n_threads,
            "a pass": ours,
            "X @ w": read,
            "ratio": read / ours,
            "the default fit": fit,
        }


def growth(folder: Path | None) -> Iterator[Row]:
    """Time ten times the rows."""
    X, y = datasets.generate(2_000_000, 50)
    for name, model in (
        ('"auto"', GDLogisticRegression()),
        ("20 steps at a fixed rate", GDLogisticRegression(0.1, max_iter=20, tol=None)),
    ):
        times = [
            best_time(partial(model.fit, X[:n], y[:n]), 1.5)
            for n in (200_000, 2_000_000)
        ]
        yield {
            "fit": name,
            "200,000 rows": times[0],
            "2 million rows": times[1],
            "growth ratio": times[1] / times[0],
        }
