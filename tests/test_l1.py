"""L1 and the elastic net under "auto"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_selection import SelectFromModel

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from tests import oracles
from tests.data import blobs, cancer, labelled, real, words

SETS = {
    "raw": lambda: load_breast_cancer(return_X_y=True),
    "raw softmax": lambda: load_wine(return_X_y=True),
    "duplicates": lambda: (np.tile(blobs()[0], 2), blobs()[1]),
    "heavy tails": lambda: labelled(np.exp(3 * blobs(1000, 20)[0]), 4, signal=30),
    "wide": lambda: blobs(80, 2000),
    "sampled": lambda: blobs(20_000, 40, n_classes=4),
    "text": words,
    "text softmax": lambda: words(300, 3000, n_classes=4),
    "adult": lambda: real("adult"),
    "sms_spam": lambda: real("sms_spam"),
}


@pytest.mark.parametrize("make", SETS.values(), ids=SETS)
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.02])
def test_reaches_the_minimum(make, l1_ratio):
    X, y = make()
    tight = GDLogisticRegression(l1_ratio=l1_ratio, tol=1e-11, max_iter=5000).fit(X, y)
    assert oracles.optimality_violation(tight, X, y, 1, l1_ratio) < 1e-3
    model = GDLogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    reached, minimum = (oracles.objective(m, X, y, 1, l1_ratio) for m in (model, tight))
    assert reached / minimum - 1 < 1e-6
    assert model.loss_curve_[-1] == pytest.approx(reached)
    # A weight whose gradient is clearly inside the threshold is exactly zero.
    _, dw, _ = oracles.loss_and_gradient(X, y, tight.coef_, tight.intercept_)
    assert not model.coef_[np.abs(dw) < 0.9 * l1_ratio / len(y)].any()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_agrees_with_scikit_learn(n_classes, l1_ratio, fit_intercept):
    X, y = blobs(200, 12, n_classes)
    model = GDLogisticRegression(
        alpha=12, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-9
    )
    model.fit(sparse.csc_array(X), y)
    theirs = model.to_sklearn().set_params(solver="saga", tol=1e-12, max_iter=10_000)
    theirs.fit(X, y)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-7)
    assert_array_equal(model.coef_ == 0, theirs.coef_ == 0)
    assert (model.coef_ == 0).any()


def test_a_weight_too_small_to_affect_the_cost_still_ends_at_zero():
    X, y = blobs(200, 12)
    best = GDLogisticRegression(alpha=12, l1_ratio=1, tol=1e-10).fit(X, y)
    start = {"coef_init": best.coef_ + 1e-9, "intercept_init": best.intercept_}
    model = GDLogisticRegression(alpha=12, l1_ratio=1).fit(X, y, **start)
    assert_array_equal(model.coef_ == 0, best.coef_ == 0)


def test_a_penalty_that_zeroes_everything():
    X, y = words()
    model = GDLogisticRegression(alpha=1e4, l1_ratio=1).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.intercept_, np.log(y.mean() / (1 - y.mean())), atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        GDLogisticRegression(C=0.5, l1_ratio=1),
        GDLogisticRegressionCV(Cs=[0.5], l1_ratios=[1]),
    ],
)
def test_select_from_model_keeps_every_nonzero_weight(model):
    X, y = cancer()
    ours = SelectFromModel(model).fit(X, y)
    theirs = ours.estimator_.to_sklearn().set_params(
        solver="saga", tol=1e-6, max_iter=10**5
    )
    assert_array_equal(ours.get_support(), theirs.fit(X, y).coef_[0] != 0)


def test_the_penalty_property():
    assert GDLogisticRegression().penalty == "l2"
    assert GDLogisticRegression(l1_ratio=0.5).penalty == "elasticnet"
    assert GDLogisticRegression(0.1).penalty is None
    assert GDLogisticRegressionCV().penalty is None
    with pytest.raises(AttributeError):
        GDLogisticRegression().penalty = "l1"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_sparsify_and_densify(n_classes, container):
    X, y = blobs(200, 12, n_classes)
    model = GDLogisticRegression(alpha=12, l1_ratio=1).fit(X, y)
    coef, expected = model.coef_, model.predict_proba(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef)
    assert_allclose(model.predict_proba(container(X)), expected)
    X[0] = np.where(coef.any(axis=0), 0, np.nan)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(container(X))
    assert_array_equal(model.densify().coef_, coef)
