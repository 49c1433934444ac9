"""Turn the X that a user holds into `Features`, or say what is wrong with it."""

from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import validate_data

from sklearn_gdlogreg._data.features import (
    Features,
    LocalFeatures,
    is_on_dask,
    is_on_device,
)
from sklearn_gdlogreg._data.matrices import Matrix, host_matrix
from sklearn_gdlogreg._types import Floats

MISSING = "Input X contains missing values (NaT or NA), like NaN. Impute them first."
FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
PLAIN = (np.ndarray, sparse.csr_matrix, sparse.csr_array)
SMALL_FRAME_ROWS = 1000  # scikit-learn takes longer to inspect such a frame than to fit


def check_features(estimator: Any, X: Any, *, reset: bool) -> Features:
    """Check X, and record (`reset`) or compare its column names and count.

    NaN and infinity are left to the first pass, which has to read X anyway.
    """
    if (clean := _already_clean(estimator, X, reset)) is not None:
        if reset:
            estimator.n_features_in_ = clean.shape[1]
        return LocalFeatures(host_matrix(clean))
    if is_on_dask(X):
        from sklearn_gdlogreg._data.distributed import DaskFeatures

        _check_lazy(X)
        lazy = DaskFeatures(X)
        header: Any = np.empty((0, lazy.n_columns))
        if hasattr(X, "columns"):
            header = X.columns.to_frame().T
        validate_data(estimator, header, reset=reset, skip_check_array=True)
        return lazy
    if is_on_device(X):
        from sklearn_gdlogreg._data.device import DeviceMatrix

        if X.ndim != 2 or 0 in X.shape:
            raise ValueError(
                f"Expected a 2D array that is not empty, got shape {tuple(X.shape)}."
            )
        header = np.empty((0, X.shape[1]))
        validate_data(estimator, header, reset=reset, skip_check_array=True)
        return LocalFeatures(DeviceMatrix.of(X))
    return LocalFeatures(host_matrix(_converted(estimator, X, reset)))


def feature_names(estimator: Any) -> Any:
    """Return the names of the columns that were seen, or else "x0", "x1" and so on."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_
    return np.array([f"x{n}" for n in range(estimator.n_features_in_)], object)


def has_masked(values: Any) -> bool:
    """Say whether an entry is masked. Converting would keep the value beneath."""
    if isinstance(values, list | tuple):
        nested = any(issubclass(t, np.ma.MaskedArray) for t in set(map(type, values)))
        return nested and any(map(np.ma.is_masked, values))
    return isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values)


def has_not_a_time(converted: Floats) -> bool:
    """Say whether a missing time is among these floats. NumPy makes -2⁶³ of it."""
    return bool((converted == -(2.0**63)).any())


def _converted(estimator: Any, X: Any, reset: bool) -> Any:
    """Return X as floats, in an array or a CSR matrix."""
    if has_masked(X):
        raise ValueError("Input X contains masked values. Impute them first.")
    options = {
        "accept_sparse": "csr",
        "dtype": list(FLOATS),
        "ensure_all_finite": False,
    }
    try:
        converted = validate_data(estimator, X, reset=reset, **options)
    except (TypeError, ValueError) as error:
        names = getattr(X, "column_names", getattr(X, "columns", ()))  # Arrow's first
        _refuse_text([name for name in names if _is_text(X[name])])
        if "NaTType" in str(error) or "NAType" in str(error):
            raise ValueError(MISSING) from error
        raise
    dtypes = np.ravel(X.dtypes) if hasattr(X, "iloc") else [getattr(X, "dtype", None)]
    plain = all(getattr(dtype, "kind", "O") in "biuf" for dtype in dtypes)
    if not plain and has_not_a_time(converted):
        raise ValueError(MISSING)
    return converted


def _is_text(column: Any) -> bool:
    texts = [value for value in np.ravel(column) if isinstance(value, str)]
    try:
        np.array(texts, dtype=float)
    except ValueError:
        return True
    return False


def _refuse_text(names: list[Any]) -> None:
    if names:
        raise ValueError(
            f"X must hold real numbers, but the columns {names} hold text or "
            "categories. Encode them with OneHotEncoder, in a ColumnTransformer."
        )


def _check_lazy(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask array or DataFrame, got {X.ndim}D.")
    dtypes = dict(X.dtypes.items()) if hasattr(X, "columns") else {}
    _refuse_text([name for name, dtype in dtypes.items() if dtype.kind in "OSUT"])
    for dtype in dtypes.values() or [X.dtype]:
        if dtype.kind not in "biuf":
            raise ValueError(f"X must hold real numbers, but it holds {dtype}.")


def _already_clean(estimator: Any, X: Any, reset: bool) -> Any:
    """Return X as a matrix if scikit-learn's checks would have nothing to do or say."""
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        small = hasattr(X, "to_numpy") and X.shape[0] <= SMALL_FRAME_ROWS
        if reset or not small or not np.array_equal(getattr(X, "columns", ()), names):
            return None
        X = X.to_numpy()
    if type(X) not in PLAIN or X.ndim != 2 or X.dtype not in FLOATS or not X.size:
        return None
    n_features = getattr(estimator, "n_features_in_", X.shape[1])
    return X if reset or X.shape[1] == n_features else None


def check_finite(X: Matrix) -> None:
    """Raise an error that names NaN or infinity, if X holds one."""
    if X.xp is np:
        assert_all_finite(X.X, input_name="X", estimator_name="GDLogisticRegression")
    elif not X.xp.all(X.xp.isfinite(X.X)):
        raise ValueError("Input X contains NaN or infinity.")


def explain_not_finite(features: Features) -> NoReturn:
    """Raise the error for an X whose column statistics are not finite."""
    if isinstance(features, LocalFeatures):
        check_finite(features.matrix)
    raise ValueError(
        "Input X contains NaN, infinity or values too large to square (above 1e150)."
    ) from None
