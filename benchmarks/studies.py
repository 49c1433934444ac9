"""Bounds, penalty factors and offsets against glum, and tables against statsmodels."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.measure import ACCURACY, Row, best_time, objective
from benchmarks.race import TIGHT_TOL, TOLERANCES
from sklearn_gdlogreg import GDLogisticRegression, summarize

MAX_TABULAR_COLUMNS = 200
MIN_STUDY_ROWS = 30_000


def _tabular(folder: Path | None) -> Iterator[tuple[str, Any, Any]]:
    for name in datasets.catalogue(folder):
        X, y = datasets.load(name, folder)
        if not sparse.issparse(X) and X.shape[1] <= MAX_TABULAR_COLUMNS:
            yield name, X, y


def _uses(X: Any) -> Iterator[tuple[str, dict[str, Any], Any]]:
    """Yield each feature by itself, and then all of them under L1."""
    rng, (n_rows, n_columns) = np.random.default_rng(0), X.shape
    lower = np.where(np.arange(n_columns) % 2, -np.inf, 0.0)
    factor, offset = rng.uniform(0.5, 2, n_columns), rng.normal(size=n_rows) / 2
    factor[(np.median(X, axis=0) != X).sum(axis=0).argmax()] = 0
    yield "bounds", {"bounds": (lower, None)}, None
    yield "factor", {"penalty_factor": factor}, None
    yield "offset", {}, offset
    yield (
        "all, L1",
        {"bounds": (lower, None), "penalty_factor": factor, "l1_ratio": 1},
        offset,
    )


def _glum(settings: dict[str, Any], n_rows: int, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    factor = settings.get("penalty_factor", "identity")
    return GeneralizedLinearRegressor(
        family="binomial",
        alpha=1 / n_rows,
        l1_ratio=settings.get("l1_ratio", 0),
        P1=factor,
        P2=factor,
        lower_bounds=settings.get("bounds", [None])[0],
        gradient_tol=tol,
    )


def _race(X: Any, y: Any, settings: dict[str, Any], offset: Any) -> Row:
    """Time our default, and glum at the loosest tolerance that reaches the minimum."""

    def cost(model: Any) -> float:
        penalty = settings.get("l1_ratio", 0), settings.get("penalty_factor", 1)
        return objective(model.fit(X, y, offset=offset), X, y, 1, *penalty, offset)

    ours = GDLogisticRegression(**settings)
    least = cost(GDLogisticRegression(**settings, tol=TIGHT_TOL))
    row: Row = {"ours": best_time(partial(ours.fit, X, y, offset=offset), 0.3)}
    for tol in TOLERANCES:
        peer = _glum(settings, len(y), tol)
        if (reached := cost(peer)) <= least * (1 + ACCURACY):
            break
    times = []
    for n_threads in (1, 2):
        with threadpool_limits(n_threads):
            times.append(best_time(partial(peer.fit, X, y, offset=offset), 0.3))
    least = min(least, reached)
    is_equal = reached <= least * (1 + ACCURACY)
    return row | {
        "gap": cost(ours) / least - 1,
        "glum": min(times),
        "its gap": reached / least - 1,
        "ratio": min(times) / row["ours"] if is_equal else None,
    }


def scorecard(folder: Path | None) -> Iterator[Row]:
    """Race glum on the binary tabular sets."""
    for name, X, y in _tabular(folder):
        for use, settings, offset in _uses(X) if y.max() == 1 else ():
            with warnings.catch_warnings(
                action="ignore"
            ):  # glum's, at loose tolerances
                row = _race(X, y, settings, offset)
            yield {"set": name, "with": use, **row}


def _full_rank(X: Any, y: Any) -> Any:
    """Drop the rare, redundant and separating columns, which no study can report."""
    from scipy.linalg import qr

    is_unusual = np.median(X, axis=0) != X
    n_fewest = np.min([is_unusual[y == k].sum(axis=0) for k in np.unique(y)], axis=0)
    X = X[:, n_fewest >= 20]
    R, order = qr((X - X.mean(axis=0)) / X.std(axis=0), mode="r", pivoting=True)
    is_kept = np.abs(R.diagonal()) > 1e-2 * abs(R[0, 0])
    X = X[:, np.sort(order[is_kept])]
    with warnings.catch_warnings(action="ignore"):
        while not (model := GDLogisticRegression(alpha=0).fit(X, y)).converged_:
            effects = (
                np.ptp(model.coef_, axis=0) if y.max() > 1 else abs(model.coef_[0])
            )
            is_flag = ((X == 0) | (X == 1)).all(axis=0)
            X = np.delete(X, (effects * is_flag).argmax(), axis=1)
    return np.ascontiguousarray(X)


def _our_table(X: Any, y: Any, covariance: str) -> Any:
    model = GDLogisticRegression(alpha=0).fit(X, y)
    table = summarize(model, X, y, covariance=covariance).table
    return table["coef"], table["std_error"]


def _their_table(A: Any, y: Any, covariance: str, check_rank: bool = True) -> Any:
    from statsmodels.discrete.discrete_model import Logit, MNLogit

    model = (Logit if y.max() == 1 else MNLogit)(y, A, check_rank=check_rank)
    fit = model.fit(disp=0, cov_type="HC0" if covariance == "robust" else "nonrobust")
    return fit.params.T.ravel(), fit.bse.T.ravel()


def table(folder: Path | None) -> Iterator[Row]:
    """Time a fit and its table against statsmodels' Newton method."""
    for name, X, y in _tabular(folder):
        if len(y) < MIN_STUDY_ROWS or name.endswith("standardised"):
            continue
        X = _full_rank(X, y)
        A = np.column_stack([np.ones(len(y)), X])
        for covariance in ("model", "robust"):
            ours = partial(_our_table, X, y, covariance)
            theirs = partial(_their_table, A, y, covariance)
            errors = np.abs(np.divide(ours(), theirs()) - 1).max(axis=1).tolist()
            mine, peer, bare = map(best_time, (ours, theirs, partial(theirs, False)))
            yield {
                "set": name,
                "shape": "{:,} × {}".format(*X.shape),
                "covariance": covariance,
                "ours": mine,
                "statsmodels": peer,
                "coef error": errors[0],
                "std error": errors[1],
                "ratio": peer / mine,
                "ratio, check_rank=False": bare / mine,
            }
