"""The methods that predict."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from sklearn_gdlogreg import GDLogisticRegression
from tests.data import X6, Y6, Y6_SOFTMAX, blobs


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_rows", [1, 150_001])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_follow_from_the_coefficients(n_classes, n_rows, container):
    X, y = blobs(200, 12, n_classes)
    model = GDLogisticRegression().fit(X, np.array(list("abcd"))[y])
    X = np.random.default_rng(0).normal(size=(n_rows, 12))
    scores, X = X @ model.coef_.T + model.intercept_, container(X)
    assert_allclose(
        model.decision_function(X),
        scores[:, 0] if n_classes == 2 else scores,
        atol=1e-12,
    )
    expected = softmax(
        np.pad(scores, ((0, 0), (n_classes - scores.shape[1], 0))), axis=1
    )
    assert_allclose(model.predict_proba(X), expected)
    assert_allclose(model.predict_log_proba(X), np.log(expected), atol=1e-12)
    assert_array_equal(model.predict(X), model.classes_[expected.argmax(axis=1)])


@pytest.mark.parametrize("y", [Y6, Y6_SOFTMAX])
def test_extreme_rows(y):
    model, X = GDLogisticRegression().fit(X6, y), [[1e6], [-1e6]]
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_a_score_of_zero_is_the_positive_class():
    model = GDLogisticRegression(max_iter=0, tol=None).fit(X6, Y6)
    assert model.predict(X6).tolist() == [1] * 6


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_rows", [1, 600_000])
def test_a_bad_value_is_found_even_in_a_column_of_no_weight(value, order, n_rows):
    model = GDLogisticRegression().fit(np.column_stack([X6, np.zeros(6)]), Y6)
    X = np.ones((n_rows, 2), order=order)
    X[-1, 1] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(X)


def test_column_names_are_checked():
    X, y = blobs(n_columns=2)
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = GDLogisticRegression().fit(frame, y)
    assert_allclose(
        model.decision_function(frame), X @ model.coef_[0] + model.intercept_
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(X[:, :1])


def test_attributes_set_as_lists_are_exported_as_arrays():
    model = GDLogisticRegression()
    model.coef_, model.intercept_, model.classes_ = [[1, 2]], 0.5, ["a", "b"]
    X = np.array([[1.0, -2.0], [0.0, 1.0]])
    assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))
    assert model.to_sklearn().predict(X).tolist() == ["a", "b"]
