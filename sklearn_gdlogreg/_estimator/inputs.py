"""Turn the arguments of a fit into the `Dataset` that suits where they are held."""

from typing import Any

import numpy as np

from sklearn_gdlogreg._data.features import (
    LocalFeatures,
    gather,
    is_on_dask,
    is_on_device,
    require_length,
)
from sklearn_gdlogreg._estimator import targets
from sklearn_gdlogreg._estimator.dataset import Dataset, LocalDataset
from sklearn_gdlogreg._estimator.features import check_features


def check_dataset(
    estimator: Any, X: Any, y: Any, sample_weight: Any, reset: bool, /, **others: Any
) -> Dataset:
    """Validate X, y and the weights. On Dask, the other inputs travel with them."""
    features: Any = check_features(estimator, X, reset=reset)
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    given = {"y": y, "sample_weight": sample_weight, **others}
    inputs = {name: values for name, values in given.items() if values is not None}
    if is_on_dask(X):
        from sklearn_gdlogreg._estimator.dask_dataset import DaskDataset

        if "offset" in inputs:
            inputs["offset"] = check_offset(X, inputs["offset"])
        data: Dataset = DaskDataset.of(
            features, {n: _cuttable(n, inputs[n]) for n in inputs}, is_for_fit=reset
        )
    else:
        if any(map(is_on_dask, inputs.values())):
            from sklearn_gdlogreg._data.lineage import joint_chunks

            joint_chunks({"X": X, **inputs})  # refuses what a shuffle may have moved
        data = _local(features, y, sample_weight, check_offset(X, inputs.get("offset")))
    if data.shape[0] == 0:
        raise ValueError("X has 0 samples, and a fit needs at least 1.")
    return data


def check_offset(X: Any, offset: Any) -> Any:
    """Return an offset as finite floats, unless it has to stay with a Dask X."""
    if offset is None or (is_on_dask(X) and _is_cuttable(offset)):
        return offset
    return targets.as_numbers("offset", gather(offset))


def require_weight(data: Dataset) -> None:
    """Raise an error if no row counts."""
    if not data.has_weight:
        raise ValueError("sample_weight must hold at least one weight above zero.")


def check_training_set(
    estimator: Any, X: Any, y: Any, sample_weight: Any, reset: bool, /, **others: Any
) -> Dataset:
    """Validate all the rows that a model will see, whose classes must be plausible."""
    data = check_dataset(estimator, X, y, sample_weight, reset, **others)
    require_weight(data)
    targets.require_two_classes(data.classes)
    targets.doubt_many_classes(len(data.classes), data.shape[0])
    return data


def stream_classes(model: Any, classes: Any) -> Any:
    """Check that `partial_fit` can go on, and return the classes of the stream."""
    if model.early_stopping:
        raise ValueError("early_stopping should be False with partial_fit.")
    if model.class_weight == "balanced":
        raise ValueError(
            "class_weight='balanced' needs all the labels, which partial_fit "
            "lacks. Pass a dict, as from sklearn.utils.compute_class_weight."
        )
    if classes is None:
        if not hasattr(model, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return np.asarray(model.classes_)
    classes, _ = targets.encode_labels(gather(classes))
    targets.require_two_classes(classes)
    return classes


def _is_cuttable(values: Any) -> bool:
    has_rows = getattr(values, "ndim", 0) > 0
    return has_rows and (is_on_dask(values) or hasattr(values, "iloc"))


def _cuttable(name: str, values: Any) -> Any:
    """Return an input as an array, or as a Series, whose index can be compared."""
    if _is_cuttable(values) or np.ndim(values := gather(values)) == 0:
        return values
    if name == "sample_weight":
        return targets.as_weights(values, len(values))
    return targets.as_column(values) if name == "y" else np.asarray(values)


def _local(
    features: LocalFeatures, y: Any, sample_weight: Any, offset: Any
) -> LocalDataset:
    X: Any = features.matrix
    if X.xp is not np and is_on_device(y) and X.is_beside(y):
        classes, labels = X.encode(y)
        targets.check_classes(classes)
    else:
        classes, labels = targets.encode_labels(gather(y))
    require_length("y", labels.shape[0], X.shape[0])
    if sample_weight is not None:
        sample_weight = targets.as_weights(gather(sample_weight), X.shape[0])
    if np.ndim(offset):
        require_length("offset", len(offset), X.shape[0])
    return LocalDataset(features, X.shape, classes, offset, labels, sample_weight)
