"""CUDA: race scikit-learn's lbfgs and PyTorch's, on the same float32 tensors.

This needs only PyTorch beside the package: `python -m benchmarks gpu`.
"""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import sklearn
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear

from benchmarks.measure import Row, best_time
from sklearn_gdlogreg import GDLogisticRegression

DEVICE = "cuda"
SHAPES = [  # rows, columns, classes, and what the columns are like
    (200_000, 50, 2, "independent"),
    (10_000_000, 100, 2, "independent"),
    (10_000_000, 100, 2, "correlated"),
    (1_000_000, 2000, 2, "correlated"),
    (50_000, 768, 10, "embeddings"),
    (200_000, 768, 100, "embeddings"),
    (1_280_000, 768, 1000, "embeddings"),
]
ACCURACY = 1e-4  # the promise in float32
CAP_SECONDS = 60

Model = tuple[Any, Any]  # the weights and the intercept


def _generate(n_rows: int, n_columns: int, n_classes: int, kind: str) -> Any:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        X, ranks = torch.randn(n_rows, n_columns), torch.arange(1, n_columns + 1)
        if kind == "embeddings":  # noise about class means, with a power-law spectrum
            y = torch.randint(n_classes, (n_rows,))
            X += torch.randn(n_classes, n_columns)[y] * 0.17
            rotation = torch.linalg.qr(torch.randn(n_columns, n_columns)).Q
            return X @ (rotation / ranks[:, None].sqrt()) + 0.1, y
        if kind == "correlated":  # neighbours by 0.9
            X = X @ torch.linalg.cholesky(0.9 ** (ranks - ranks[:, None]).abs()).T
        scores = X @ torch.randn(n_columns)
    return X, (2 * scores / scores.std()).sigmoid().bernoulli().long()


def _summed_loss(X: Any, y: Any, model: Model) -> Any:
    scores = linear(X, *model)
    if scores.shape[1] > 1:
        return cross_entropy(scores, y, reduction="sum")
    return binary_cross_entropy_with_logits(scores[:, 0], y.to(X), reduction="sum")


def _cost(X: Any, y: Any, model: Model) -> float:
    """Return the objective at `alpha=1`, in float64."""
    coef, intercept = (torch.asarray(part).to(DEVICE, torch.float64) for part in model)
    blocks = zip(X.split(2**16), y.split(2**16), strict=True)
    loss = sum(_summed_loss(A.double(), b, (coef, intercept)) for A, b in blocks)
    return float(loss + coef.square().sum() / 2) / len(y)


def _ours(X: Any, y: Any, **settings: Any) -> Model:
    model = GDLogisticRegression(**settings).fit(X, y)
    return model.coef_, model.intercept_


def _scikit_learn(X: Any, y: Any, tol: float) -> Model:
    with (
        sklearn.config_context(array_api_dispatch=True),
        warnings.catch_warnings(action="ignore"),
    ):
        model = LogisticRegression(solver="lbfgs", tol=tol, max_iter=1000).fit(X, y)
    return model.coef_, model.intercept_


def _pytorch(X: Any, y: Any, n_outputs: int, goal: float, seconds: float) -> bool:
    """Say whether L-BFGS reaches a cost in time. It is stopped right there."""
    coef = X.new_zeros(n_outputs, X.shape[1], requires_grad=True)
    intercept = X.new_zeros(n_outputs, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [coef, intercept],
        max_iter=10_000,
        tolerance_grad=0,
        tolerance_change=0,
        history_size=10,
        line_search_fn="strong_wolfe",
    )
    deadline = time.perf_counter() + seconds

    def cost() -> Any:
        optimiser.zero_grad()
        total = _summed_loss(X, y, (coef, intercept)) + coef.square().sum() / 2
        mean = total / len(y)
        if (has_reached := mean.item() <= goal) or time.perf_counter() > deadline:
            raise StopIteration(has_reached)
        mean.backward()
        return mean.detach()

    try:
        optimiser.step(cost)
    except StopIteration as stop:
        return bool(stop.value)
    return False


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return a call's time and its result."""
    results = []

    def finish() -> None:
        results.append(call())
        torch.cuda.synchronize()

    return best_time(finish), results[0]


def _race(X: Any, y: Any) -> Row:
    minimum = _cost(X, y, _ours(X.double(), y))
    goal = minimum * (1 + ACCURACY)
    _, intercept = _ours(X, y)  # these load the libraries and their kernels
    _pytorch(X[:1000], y[:1000], len(intercept), goal=0, seconds=0.1)
    ours, model = _timed(partial(_ours, X, y))
    pytorch, has_reached = _timed(
        partial(_pytorch, X, y, len(intercept), goal, CAP_SECONDS)
    )
    row: Row = {
        "gap": _cost(X, y, model) / minimum - 1,
        "ours": ours,
        "PyTorch": pytorch if has_reached else None,
        "scikit-learn": None,
    }
    for tol in (10.0**-n for n in range(1, 9)):
        seconds, model = _timed(partial(_scikit_learn, X, y, tol))
        if _cost(X, y, model) <= goal:
            row["scikit-learn"] = seconds
        if row["scikit-learn"] or seconds > (row["PyTorch"] or CAP_SECONDS):
            break
    fastest = min(row[peer] or CAP_SECONDS for peer in ("PyTorch", "scikit-learn"))
    torch.cuda.reset_peak_memory_stats()
    before, _ = torch.cuda.memory_allocated(), _ours(X, y)
    return row | {
        "ratio": fastest / ours,
        "X, MB": round(X.nbytes / 1e6),
        "beyond X, MB": round((torch.cuda.max_memory_allocated() - before) / 1e6),
    }


def gpu(folder: Path | None) -> Iterator[Row]:
    """Yield a row for each shape."""
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        raise SystemExit("scikit-learn needs SCIPY_ARRAY_API=1 to fit on a GPU.")
    for shape in SHAPES:
        name = "{:,} × {:,}, {:,} classes, {}".format(*shape)
        yield {"set": name} | _race(*_generate(*shape))
