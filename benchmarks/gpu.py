"""CUDA: race scikit-learn's lbfgs and PyTorch's, on the same float32 tensors.

This needs only PyTorch beside the package: `python -m benchmarks gpu`.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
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
SHAPES = [  # rows, columns, classes, and the correlation of neighbouring columns
    (200_000, 50, 2, 0.0),
    (10_000_000, 100, 2, 0.0),
    (10_000_000, 100, 2, 0.9),
    (1_000_000, 2000, 2, 0.0),
    (50_000, 768, 10, 0.9),
    (200_000, 768, 100, 0.9),
    (1_280_000, 768, 1000, 0.9),
]
ACCURACY = 1e-4  # the promise in float32
CAP_SECONDS = 60
READS_PER_PASS = 2  # X does not fit in a GPU's cache, so forward and backward each read

Model = tuple[Any, Any]  # the weights and the intercept


def _generate(n_rows: int, n_columns: int, n_classes: int, correlation: float) -> Any:
    torch.manual_seed(0)
    with torch.device(DEVICE):
        lags = torch.arange(n_columns)
        mixing = torch.linalg.cholesky(correlation ** (lags - lags[:, None]).abs())
        X = torch.randn(n_rows, n_columns) @ mixing.T
        scores = X @ torch.randn(n_columns, n_classes)
    scores *= 2 / scores.std()
    return X, torch.multinomial(scores.softmax(dim=1), 1)[:, 0]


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


def _pytorch(X: Any, y: Any, n_outputs: int, max_iter: int) -> Model:
    coef = X.new_zeros(n_outputs, X.shape[1], requires_grad=True)
    intercept = X.new_zeros(n_outputs, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [coef, intercept],
        max_iter=max_iter,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def cost() -> Any:
        optimiser.zero_grad()
        total = _summed_loss(X, y, (coef, intercept)) + coef.square().sum() / 2
        (mean := total / len(y)).backward()
        return mean.detach()

    optimiser.step(cost)
    return coef.detach(), intercept.detach()


def _timed(call: Callable[[], Any]) -> float:
    return best_time(lambda: (call(), torch.get_device_module(DEVICE).synchronize()))


def _time_to_reach(fit: Any, efforts: Iterable[Any], is_reached: Any) -> float:
    """Time the least effort that reaches the minimum. Otherwise the cap counts."""
    for effort in efforts:
        has_reached = is_reached(fit(effort))
        seconds = _timed(partial(fit, effort))
        if has_reached or seconds > CAP_SECONDS:
            return min(seconds, CAP_SECONDS)
    return CAP_SECONDS


def _race(X: Any, y: Any) -> Row:
    minimum = _cost(X, y, _ours(X.double(), y, tol=1e-5))

    def gap(model: Model) -> float:
        return _cost(X, y, model) / minimum - 1

    def is_reached(model: Model) -> bool:
        return gap(model) <= ACCURACY

    model = _ours(X, y)
    tols, counts = (10.0**-n for n in range(1, 9)), (int(1.5**n) for n in range(3, 18))
    row = {
        "gap": gap(model),
        "ours": _timed(partial(_ours, X, y)),
        "scikit-learn": _time_to_reach(partial(_scikit_learn, X, y), tols, is_reached),
        "PyTorch": _time_to_reach(
            partial(_pytorch, X, y, len(model[1])), counts, is_reached
        ),
    }
    few, many = (
        _timed(partial(_ours, X, y, learning_rate=0.01, max_iter=n, tol=None))
        for n in (2, 22)
    )
    one_read = _timed(partial(torch.empty_like(X).copy_, X)) / 2
    return row | {
        "ratio": min(row["scikit-learn"], row["PyTorch"]) / row["ours"],
        "pass over bandwidth, ratio": (many - few) / 20 / (READS_PER_PASS * one_read),
    }


def gpu(folder: Path | None) -> Iterator[Row]:
    """Yield a row for each shape."""
    if os.environ.get("SCIPY_ARRAY_API") != "1":
        raise SystemExit("scikit-learn needs SCIPY_ARRAY_API=1 to fit on a GPU.")
    for shape in SHAPES:
        name = "{:,} × {:,}, {:,} classes, correlation {}".format(*shape)
        yield {"set": name} | _race(*_generate(*shape))
