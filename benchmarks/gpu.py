"""CUDA: check against float64 NumPy, race scikit-learn, and time one pass.

This needs only PyTorch beside the package: `python -m benchmarks gpu`.
"""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import sklearn
from sklearn.linear_model import LogisticRegression

from benchmarks.measure import Row, best_time, objective
from sklearn_gdlogreg import GDLogisticRegression

N_ROWS, N_COLUMNS = 10_000_000, 100
ACCURACY = 1e-4  # the promise in float32
READS_PER_PASS = 2  # X does not fit in a GPU's cache, so forward and backward each read


def _generate(torch: Any, correlation: float) -> tuple[Any, Any]:
    torch.manual_seed(0)
    lags = torch.arange(N_COLUMNS, device="cuda")
    mixing = torch.linalg.cholesky(correlation ** (lags - lags[:, None]).abs())
    X = torch.randn(N_ROWS, N_COLUMNS, device="cuda") @ mixing.T
    scores = X @ torch.randn(N_COLUMNS, device="cuda")
    return X, torch.bernoulli(torch.sigmoid(2 * scores / scores.std())).long()


def gpu(folder: Path | None) -> Iterator[Row]:
    """Yield a row for independent columns and one for correlated ones."""
    import torch

    if os.environ.get("SCIPY_ARRAY_API") != "1":
        raise SystemExit("scikit-learn needs SCIPY_ARRAY_API=1 to fit on a GPU.")

    def timed(call: Any) -> float:
        call()
        return best_time(lambda: (call(), torch.cuda.synchronize()))

    for correlation in (0.0, 0.9):
        X, y = _generate(torch, correlation)
        host = X.cpu().numpy().astype(np.float64), y.cpu().numpy()
        exact = GDLogisticRegression(tol=1e-8).fit(*host)
        minimum = objective(exact, *host)

        def gap(model: Any, host: Any = host, minimum: float = minimum) -> float:
            coef, intercept = (
                torch.asarray(values).cpu().numpy()
                for values in (model.coef_, model.intercept_)
            )
            return (
                objective(SimpleNamespace(coef_=coef, intercept_=intercept), *host)
                / minimum
                - 1
            )

        def fit(model: Any, X: Any = X, y: Any = y) -> float:
            return timed(lambda: model.fit(X, y))

        ours = GDLogisticRegression()
        row: Row = {"correlation": correlation, "ours": fit(ours), "gap": gap(ours)}
        row["largest error of coef_"] = float(np.abs(ours.coef_ - exact.coef_).max())
        with (
            sklearn.config_context(array_api_dispatch=True),
            warnings.catch_warnings(action="ignore"),
        ):
            for name, goal in (("1e-4", ACCURACY), ("1e-6", 1e-6)):
                for tol in 10.0 ** -np.arange(1, 9):
                    peer = LogisticRegression(solver="lbfgs", tol=tol, max_iter=1000)
                    if gap(peer.fit(X, y)) <= goal:
                        break
                row[f"lbfgs to {name}"] = fit(peer)
                row[f"ratio at {name}"] = row[f"lbfgs to {name}"] / row["ours"]

        few, many = (
            fit(GDLogisticRegression(0.1, max_iter=n, tol=None)) for n in (10, 60)
        )
        copy = torch.empty_like(X)
        one_read = timed(lambda X=X, copy=copy: copy.copy_(X)) / 2
        row["pass"] = (many - few) / 50
        row["pass over bandwidth, ratio"] = row["pass"] / (READS_PER_PASS * one_read)
        row["device"] = (
            f"{torch.cuda.get_device_name()}, scikit-learn {sklearn.__version__}"
        )
        yield row
