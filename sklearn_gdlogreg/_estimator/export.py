"""Copy a fitted model into scikit-learn's own `LogisticRegression`."""

from copy import deepcopy
from math import inf
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from sklearn_gdlogreg._estimator.parameters import penalty_name
from sklearn_gdlogreg._estimator.prediction import Predictor

FITTED = (
    "coef_",
    "intercept_",
    "classes_",
    "n_iter_",
    "n_features_in_",
    "feature_names_in_",
)


def _penalty(alpha: float, l1_ratio: float) -> dict[str, Any]:
    """Spell a penalty as the installed scikit-learn does, so that a refit agrees."""
    defaults = LogisticRegression().get_params()
    if alpha == 0:
        l1_ratio = 0.0
    if "alpha" in defaults:  # from 1.10
        return {"alpha": alpha, "l1_ratio": l1_ratio}
    spelling = {
        "C": 1 / alpha if alpha else inf,
        "solver": "saga" if l1_ratio else "lbfgs",
    }
    if defaults["penalty"] == "deprecated":  # from 1.8
        return {**spelling, "l1_ratio": l1_ratio}
    name = penalty_name(1.0, l1_ratio)
    mixed = {"l1_ratio": l1_ratio} if name == "elasticnet" else {}
    return {**spelling, "penalty": name, **mixed}


def to_sklearn(model: Any) -> LogisticRegression:
    """Return a `LogisticRegression` that shares no array with `model`."""
    exported = LogisticRegression(
        fit_intercept=model.fit_intercept,
        class_weight=deepcopy(model.class_weight),
        # A model that was set by hand has no `alpha_`, and gets the default.
        **_penalty(getattr(model, "alpha_", 1.0), getattr(model, "_l1_ratio", 0.0)),
    )
    for name in FITTED:
        if hasattr(model, name):
            setattr(exported, name, deepcopy(getattr(model, name)))
    coef = exported.densify().coef_  # converters and explainers expect dense arrays
    own = Predictor.of(coef, exported.intercept_, exported.classes_, np.shape(coef)[-1])
    exported.coef_, exported.classes_ = own.coef, own.classes
    exported.intercept_ = np.resize(own.intercept, len(own.coef))
    return exported
