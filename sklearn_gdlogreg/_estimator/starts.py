"""The parameters that a fit or a stream's chunk starts from."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from sklearn_gdlogreg._data.features import gather
from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._estimator.prediction import Predictor
from sklearn_gdlogreg._stream.table import Table
from sklearn_gdlogreg._types import Floats

RANDOM_SCALE = 0.01


def fresh(model: Any, data: Dataset) -> Floats:
    """Return the start that `init` asks for."""
    theta = np.zeros(data.parameter_shape)
    if model.init == "random":
        rng = check_random_state(model.random_state)
        theta[:-1] = rng.normal(0, RANDOM_SCALE, theta[:-1].T.shape).T
    return theta


def continued(model: Any, data: Dataset) -> Floats:
    """Return the parameters of a fitted model."""
    check_classes(model, data)
    intercept = model.intercept_ if model.fit_intercept else 0
    fitted = Predictor.of(model.coef_, intercept, data.classes, data.shape[1])
    theta = np.empty(data.parameter_shape)
    theta[:-1] = _checked("coef_", fitted.coef, theta[:-1].T.shape).T
    theta[-1] = fitted.intercept
    return theta


def override(theta: Floats, coef: Any, intercept: Any, fit_intercept: bool) -> None:
    """Write `coef_init` and `intercept_init` into a start, where they are given."""
    if coef is not None:
        theta[:-1] = _checked("coef_init", coef, theta[:-1].T.shape).T
    if intercept is not None:
        theta[-1] = _checked("intercept_init", intercept, theta[-1].shape)
        if theta[-1].any() and not fit_intercept:
            raise ValueError("intercept_init must be 0 when fit_intercept is False.")


def has_weights(model: Any) -> bool:
    """Say whether a stream has a model to go on from."""
    return not vars(model).keys().isdisjoint({"coef_", "intercept_"})


def of_stream(model: Any, data: Dataset) -> Floats:
    """Return the start of a chunk."""
    if has_weights(model):
        return continued(model, data)
    if model.learning_rate == "auto":  # no chunk would undo a random start
        return np.zeros(data.parameter_shape)
    return fresh(model, data)


def of_sparse_stream(model: Any, data: Dataset) -> tuple[Table, Floats]:
    """Return a table that has a chunk's starting weights, and its intercept."""
    table = Table.of(getattr(model, "_seen", None), data.shape[1])
    if has_weights(model) and ("coef_" not in vars(model) or table.holds(model.coef_)):
        intercept = np.broadcast_to(model.intercept_, data.parameter_shape[1:])
        return table, intercept * float(model.fit_intercept)
    start = of_stream(model, data)
    weights = start[:-1].astype(data.features.dtype)
    is_held = np.array_equal(weights, start[:-1])
    return table.with_weights(weights if is_held else start[:-1]), start[-1]


def check_classes(model: Any, data: Dataset) -> None:
    """Refuse to go on from a model of other classes."""
    classes = np.asarray(getattr(model, "classes_", data.classes)).tolist()
    if classes != data.classes.tolist():
        raise ValueError(
            f"Cannot continue from a model of the classes {classes} with the "
            f"classes {data.classes.tolist()}. Start a new model."
        )


def _checked(name: str, given: Any, shape: tuple[int, ...]) -> Floats:
    dense = given.toarray() if sparse.issparse(given) else gather(given)
    values = np.asarray(dense, dtype=np.float64)
    if shape not in (values.shape, (1, *values.shape)):
        raise ValueError(f"{name} must have the shape {shape}, got {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return values.reshape(shape)
