"""Check labels, weights and offsets, and turn them into numbers for each row."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import column_or_1d

from sklearn_gdlogreg._data.features import require_length
from sklearn_gdlogreg._estimator.advice import warn
from sklearn_gdlogreg._estimator.features import has_masked, has_not_a_time
from sklearn_gdlogreg._types import Array, Floats, Indices

MAX_COUNTED_LABEL = 2**16  # integer labels up to here are counted, which beats sorting
MIN_JUDGED_ROWS = 20  # as in scikit-learn: fewer rows may well be of a class each
MAX_SINGULAR_CLASSES = 10_000
MISSING_LABELS = "y contains missing values (NaN, NaT, None or masked entries)"


def encode_labels(y: Any) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's position among them."""
    classes, labels = _encode(as_column(y))
    check_classes(classes)
    return classes, labels


def as_column(y: Any) -> Array:
    """Return labels as a NumPy vector."""
    if sparse.issparse(y):
        raise ValueError("y must be a dense 1d array of labels, but it is sparse.")
    if has_masked(y):
        raise ValueError(f"{MISSING_LABELS}.")
    column = np.asarray(y)
    if column.dtype.kind == "U" and not isinstance(y, np.ndarray):
        _encode(np.asarray(y, dtype=object).ravel())  # NumPy has made "nan" of a NaN
    if column.shape[1:] == (1,):
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
        )
        return column[:, 0]
    return column if column.ndim == 1 else column_or_1d(column)


def _encode(y: Array) -> tuple[Array, Array]:
    least, most = (y.min(), y.max()) if y.dtype.kind in "biu" and len(y) else (-1, -1)
    if 0 <= least == int(most) - 1:  # two neighbours, such as 0 and 1
        return np.array([least, most]), (y == most).view(np.uint8)
    if 0 <= least <= most < MAX_COUNTED_LABEL:
        numbers = y.astype(np.intp, copy=False)
        present = np.bincount(numbers) > 0
        positions = (present.cumsum() - 1).astype(np.min_scalar_type(present.sum()))
        return np.flatnonzero(present).astype(y.dtype), positions[numbers]
    if y.dtype.kind in "OT":  # NumPy 2.4 searches its variable-width text wrongly
        return _encode_objects(y.tolist())
    classes = np.unique(y)
    return classes, classes.searchsorted(y).astype(np.min_scalar_type(len(classes)))


def _encode_objects(y: list[Any]) -> tuple[Array, Array]:
    try:
        ordered = sorted(set(y))
        missing = any(label is None or label != label for label in ordered)
    except TypeError as error:
        raise ValueError(f"{MISSING_LABELS}, or labels of mixed types.") from error
    if missing:
        raise ValueError(f"{MISSING_LABELS}.")
    position = {label: index for index, label in enumerate(ordered)}
    dtype = np.min_scalar_type(len(ordered))
    labels = np.fromiter(map(position.__getitem__, y), dtype, len(y))
    numeric = np.array(ordered).dtype.kind in "biufc"
    return np.array(ordered, dtype=None if numeric else object), labels


def check_classes(classes: Array) -> None:
    """Raise an error for labels that cannot be classes."""
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if classes.dtype.kind in "fmM" and not np.isfinite(classes).all():
        raise ValueError("Input y contains NaN, NaT or infinity.")
    if classes.dtype.kind == "f" and (classes != classes.round()).any():
        raise ValueError(
            "Unknown label type: continuous. A classifier needs discrete classes, but "
            "y holds fractions, as the target of a regression would."
        )


def positions(present: Array, classes: Array) -> Indices:
    """Return where each of some labels is among the classes."""
    position = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in present.tolist() if label not in position]:
        raise ValueError(
            f"y holds the labels {unknown}, which are not among the classes "
            f"{list(position)}."
        )
    dtype = np.min_scalar_type(len(classes))
    return np.array([position[label] for label in present.tolist()], dtype)


def relabelled(labels: Indices, places: Indices) -> Indices:
    """Move each class to its place in a wider set, which is mostly where it is."""
    return labels if np.array_equal(places, np.arange(len(places))) else places[labels]


def doubt_many_classes(n_classes: int, n_rows: int) -> None:
    """Warn of a y that looks like row numbers or a measurement. Refuse a large one."""
    if n_rows <= MIN_JUDGED_ROWS or n_classes <= n_rows / 2:
        return
    doubt = (
        "The number of unique classes is greater than 50% of the number of samples. "
        "y could be an identifier or the target of a regression."
    )
    if n_classes > MAX_SINGULAR_CLASSES:
        raise ValueError(
            f"{doubt} It has {n_classes:,} classes, and the limit for such a y is "
            f"{MAX_SINGULAR_CLASSES:,}."
        )
    warn(doubt, UserWarning)


def hits(y: Array, predicted: Array, weights: Floats | None) -> Floats:
    """Return the weight of the rows that are predicted right, and of all rows."""
    if len({isinstance(labels[0], str) for labels in (y, predicted)}) > 1:
        raise ValueError(
            "Mix of label input types: only one of y and classes_ is text."
        )
    right = y == predicted
    if weights is None:
        return np.array([np.count_nonzero(right), len(y)], float)
    return np.array([weights[right].sum(), weights.sum()])


def require_two_classes(classes: Array) -> None:
    """Raise an error if there is nothing to tell apart."""
    if len(classes) < 2:
        found = f"only one class: {classes.tolist()[0]!r}" if len(classes) else "none"
        raise ValueError(
            f"A fit needs samples of at least 2 classes, but the data contains {found}."
        )


def as_numbers(name: str, values: Any) -> Floats:
    """Return finite numbers as float64."""
    try:
        numbers = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    if has_masked(values) or has_not_a_time(numbers):
        raise ValueError(f"{name} contains missing values (masked or NaT).")
    if not np.isfinite(numbers).all():
        raise ValueError(f"Input {name} contains NaN or infinity.")
    return numbers


def check_offset_shape(offset: Any, n_classes: int) -> None:
    """Refuse an offset that is neither one number nor shaped like the scores."""
    shape, width = getattr(offset, "shape", ()), () if n_classes == 2 else (n_classes,)
    if shape and shape[1:] != width:
        wanted, found = (
            ", ".join(["n_samples", *map(str, rest)]) for rest in (width, shape[1:])
        )
        raise ValueError(
            f"offset must have the shape of the scores, which for {n_classes} classes "
            f"is ({wanted}). It has the shape ({found})."
        )


def as_offset(offset: Any, n_rows: int) -> Floats:
    """Return an offset as (outputs, rows). One number stands for all rows."""
    numbers = as_numbers("offset", offset)
    if numbers.ndim == 0:
        return np.full((1, n_rows), numbers)
    require_length("offset", len(numbers), n_rows)
    return np.atleast_2d(numbers.T)


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return a weight for each row, as float64."""
    weights = as_numbers("sample_weight", sample_weight)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}."
        )
    if (weights < 0).any():
        raise ValueError("Negative values in sample_weight are not allowed.")
    return weights if weights.ndim else np.broadcast_to(weights, n_rows)


def class_factors(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    """Return what `class_weight` multiplies each class by, given its total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        factors: Floats = share / np.where(totals > 0, totals, share)
        return factors
    names = classes.tolist()
    unknown = [label for label in class_weight if label not in names]
    # Extra keys are harmless, as when a fold lacks a class, unless one may be a typo.
    if unknown and any(label not in class_weight for label in names):
        raise ValueError(
            f"class_weight names {unknown}, which are not among the classes {names}."
        )
    return np.array([class_weight.get(label, 1.0) for label in names], dtype=float)
