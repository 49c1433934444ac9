"""The estimators inside scikit-learn's own checks and meta-estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
    validation_curve,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from tests.data import blobs, real_file

ORACLE = LogisticRegression(solver="newton-cholesky", tol=1e-10)


@pytest.mark.parametrize(
    "estimator",
    [
        GDLogisticRegression(),
        GDLogisticRegression(l1_ratio=0.5),
        GDLogisticRegressionCV(cv=3),
        pytest.param(
            GDLogisticRegression(learning_rate=0.1),
            marks=pytest.mark.filterwarnings(
                "ignore::sklearn.exceptions.ConvergenceWarning"
            ),
        ),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Only one class has any weight")
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 55
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "wrap",
    [
        CalibratedClassifierCV,
        TunedThresholdClassifierCV,
        OneVsRestClassifier,
        RFECV,
        lambda model: make_pipeline(SelectFromModel(model), clone(model)),
        lambda model: BaggingClassifier(model, random_state=0),
        lambda model: StackingClassifier([("first", model)], final_estimator=model),
    ],
)
def test_drops_into_meta_estimators(wrap):
    X, y = blobs()
    ours = wrap(GDLogisticRegression(tol=1e-8)).fit(X, y)
    assert_allclose(
        ours.predict_proba(X), wrap(ORACLE).fit(X, y).predict_proba(X), atol=1e-5
    )


@pytest.mark.filterwarnings("ignore:learning_rate is too large")
@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV,
        lambda *args, **kwargs: RandomizedSearchCV(*args, n_iter=3, **kwargs),
        lambda *args, **kwargs: HalvingGridSearchCV(*args, random_state=0, **kwargs),
    ],
)
def test_a_bad_rate_does_not_crash_a_search(search):
    model = GDLogisticRegression(alpha=1, max_iter=100, tol=None)
    found = search(
        model,
        {"learning_rate": [1e-4, 0.5, 1e9]},
        scoring="neg_log_loss",
        error_score="raise",
    )
    assert found.fit(*blobs()).best_params_ == {"learning_rate": 0.5}


def test_validation_curve():
    model = GDLogisticRegression(max_iter=30, tol=None)
    train, _ = validation_curve(
        model,
        *blobs(),
        param_name="learning_rate",
        param_range=np.logspace(-3, 0, 4),
        scoring="neg_log_loss",
    )
    assert (np.diff(train, axis=0) > 0).all()


def test_decision_boundary_display():
    X, y = blobs(n_columns=2)
    ours, theirs = (
        DecisionBoundaryDisplay.from_estimator(model.fit(X, y), X).response
        for model in (GDLogisticRegression(), clone(ORACLE))
    )
    assert_allclose(ours, theirs, atol=1e-2)


def test_metadata_routing():
    X, y = blobs()
    weights = np.arange(len(y)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        model = GDLogisticRegression().set_fit_request(sample_weight="counts")
        make_pipeline(model).fit(X, y, counts=weights)
    assert_allclose(model.coef_, clone(ORACLE).fit(X, y, weights).coef_, atol=1e-3)


def test_a_pipeline_on_titanic():
    frame = pd.read_csv(real_file("titanic.csv")).rename(columns=str.lower)
    prepare = make_column_transformer(
        (SimpleImputer(), ["age", "fare", "sibsp", "parch"]),
        (OneHotEncoder(handle_unknown="ignore"), ["sex", "pclass", "embarked"]),
    )
    ours, theirs = (
        cross_val_score(
            make_pipeline(prepare, model),
            frame,
            frame["survived"],
            scoring="neg_log_loss",
        )
        for model in (GDLogisticRegression(), ORACLE)
    )
    assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("model", [GDLogisticRegression(), GDLogisticRegressionCV()])
def test_the_html_repr_describes_as_many_parameters_as_scikit_learn_can(model):
    marker = 'class="param-doc-description"'
    can_describe = marker in LogisticRegression()._repr_html_()
    assert model._repr_html_().count(marker) == can_describe * len(model.get_params())
