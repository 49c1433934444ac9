"""Turn `penalty_factor` and `bounds` into a number for each feature."""

from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from sklearn_gdlogreg._data.features import gather
from sklearn_gdlogreg._estimator.features import feature_names, has_masked
from sklearn_gdlogreg._objective.penalty import Constraints
from sklearn_gdlogreg._types import Floats, Mask

MAX_NAMED = 5  # features in one error


def check_constraints(model: Any) -> Constraints:
    """Return what a model asks of single features. What changes nothing is None."""
    factor, bounds = None, None
    if model.penalty_factor is not None:
        factor = _per_feature(model, "penalty_factor", model.penalty_factor, 1.0)
        is_valid = (factor >= 0) & (factor < np.inf)
        _refuse(model, ~is_valid, "penalty_factor must be finite and not negative")
        factor = None if (factor == 1).all() else factor
    if model.bounds is not None:
        if all(isinstance(side, tuple) and len(side) == 2 for side in model.bounds):
            raise ValueError(
                "bounds is (lower, upper), not SciPy's pair for each feature. To make "
                "that clear, give each side as a list, an array or a dict."
            )
        lower = _per_feature(model, "bounds[0]", model.bounds[0], -np.inf)
        upper = _per_feature(model, "bounds[1]", model.bounds[1], np.inf)
        _refuse(model, np.isnan(lower) | np.isnan(upper), "bounds must not be NaN")
        is_crossed = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        _refuse(model, is_crossed, "bounds must leave a finite weight: lower <= upper")
        bounds = (lower, upper) if np.isfinite([lower, upper]).any() else None
    return Constraints(factor, bounds)


def _per_feature(model: Any, name: str, given: Any, default: float) -> Floats:
    """Return (columns + 1, 1) numbers. None, and the intercept, get the default."""
    if hasattr(given, "iloc") and all(isinstance(key, str) for key in given.index):
        if not given.index.is_unique:
            raise ValueError(f"{name} names a feature twice.")
        given = given.to_dict()  # a Series by name need not be in the columns' order
    if hasattr(given, "iloc") and not given.index.is_monotonic_increasing:
        raise ValueError(
            f"{name} is a Series whose labels are neither names nor in order. Use "
            "sort_index(), or to_numpy() if it is in the order of the columns."
        )
    if isinstance(given, Mapping):
        given = _by_name(model, name, given)
    kind = object if isinstance(given, list | tuple) else None  # which may hold None
    values, n_columns = np.asarray(gather(given), kind), model.n_features_in_
    if values.shape != (n_columns,) and (values.ndim or name == "penalty_factor"):
        raise ValueError(
            f"{name} must have the shape ({n_columns},), one number for each feature, "
            f"but it has the shape {values.shape}."
        )
    if values.dtype == object:
        listed = [default if value is None else value for value in values.flat]
        if all(isinstance(value, Real | np.bool_) for value in listed):
            values = np.array(listed, float)
    if values.dtype.kind not in "biuf" or has_masked(given):
        raise ValueError(f"{name} must hold numbers, but got {given!r:.80}.")
    numbers = np.full((n_columns + 1, 1), default)
    numbers[:-1, 0] = values
    return numbers


def _by_name(model: Any, name: str, given: Mapping[Any, Any]) -> list[Any]:
    if given and not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{name} names the features {list(given)[:MAX_NAMED]}, but X has no column "
            "names. Pass a DataFrame, as a Pipeline does after "
            "set_output(transform='pandas'), or give an array."
        )
    names = feature_names(model).tolist()
    if unknown := sorted(given.keys() - set(names), key=str)[:MAX_NAMED]:
        # A ColumnTransformer puts its own names in front.
        near = [known for known in names if known.endswith(f"__{unknown[0]}")]
        near += get_close_matches(str(unknown[0]), names, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(f"{name} names {unknown}, which are not features of X.{hint}")
    return [given.get(known) for known in names]


def _refuse(model: Any, is_bad: Mask, rule: str) -> None:
    if is_bad.any():
        named = feature_names(model)[is_bad[:-1, 0]][:MAX_NAMED].tolist()
        raise ValueError(f"{rule}. That fails for the features {named}.")
