"""`partial_fit`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlogreg import GDLogisticRegression
from tests import oracles
from tests.data import X6, Y6, blobs, real, words


def stream(model, X, y, n_chunks, n_epochs=1, weights=None):
    rng = np.random.default_rng(0)
    for _ in range(n_epochs):
        for rows in np.array_split(rng.permutation(len(y)), n_chunks):
            chunk_weights = None if weights is None else weights[rows]
            model.partial_fit(X[rows], y[rows], np.unique(y), chunk_weights)
    return model


def excess(model, X, y, weights=None):
    whole = GDLogisticRegression(**model.get_params()).fit(X, y, weights)
    reached = oracles.objective(model, X, y, model.alpha_, model.l1_ratio, weights)
    return reached / whole.loss_curve_[-1] - 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_k_calls_are_k_updates(n_classes):
    X, y = blobs(n_classes=n_classes)
    model = stream(GDLogisticRegression(0.3), X, y, n_chunks=1, n_epochs=7)
    assert_allclose(model.coef_, oracles.textbook(X, y, 0.3, 7)[0], atol=1e-12)
    assert (model.n_iter_[0], len(model.loss_curve_)) == (1, 2)


def test_alpha_is_divided_by_all_the_weight_seen():
    X, y = blobs(30)
    model = GDLogisticRegression(
        0.1, alpha=2, class_weight={1: 3}, max_iter=0, tol=None
    )
    model.fit(X, y)
    w, b, seen = np.zeros(X.shape[1]), 0.0, len(y) + 2 * y.sum()
    for row, label in zip(X, y, strict=True):
        model.partial_fit([row], [label], sample_weight=[0.5])
        seen += 1.5 if label else 0.5
        error = expit(row @ w + b) - label
        w, b = w - 0.1 * (error * row + 2 / seen * w), b - 0.1 * error
    assert_allclose(model.coef_[0], w, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_chunks", [10, 600])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 40},
        {"alpha": 0},
        {"alpha": 10, "l1_ratio": 1},
        {"fit_intercept": False},
    ],
)
def test_auto_accumulates_raw_chunks(n_classes, n_chunks, settings):
    X, y = blobs(600, 4, n_classes)
    X = X * [1, 1e4, 1e-2, 5] + [0, 0, 3, 1e7]
    model = stream(GDLogisticRegression(**settings), X, y, n_chunks)
    assert excess(model, X, y) < 0.01


def test_auto_with_weights_and_float32():
    X, y = blobs(3000)
    X, weights = (
        (X + 300).astype(np.float32),
        np.random.default_rng(0).random(len(y)) * 9,
    )
    model = stream(GDLogisticRegression(), X, y, 20, weights=weights)
    assert model.coef_.dtype == np.float32
    assert excess(model, X.astype(float), y, weights) < 0.01


@pytest.mark.parametrize("n_classes", [2, 3])
def test_auto_with_too_many_columns_for_a_full_curvature(n_classes):
    X, y = words(6000, 1500, n_classes)
    model = stream(GDLogisticRegression(alpha=10), X, y, 12)
    assert excess(model, X, y) < 0.05
    assert len(pickle.dumps(model)) < 12 * model.coef_.nbytes


def test_three_epochs_of_raw_adult():
    X, y = real("adult")
    assert excess(stream(GDLogisticRegression(), X, y, 30, 3), X, y) < 0.01


def test_a_chunk_after_a_fit_keeps_what_the_fit_learned():
    X, y = blobs(2000)
    model = GDLogisticRegression().fit(X, y).sparsify()
    before = model.coef_.toarray()
    model.partial_fit(X[:10], 1 - y[:10])
    assert 0 < np.abs(model.coef_ - before).max() < 0.1
    assert_array_equal(model.fit(X, y).coef_, before)


def test_a_stored_stream_goes_on_alike():
    X, y = blobs()
    model = stream(GDLogisticRegression(), X, y, 4)
    stored = pickle.loads(pickle.dumps(model))
    assert_array_equal(stored.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


def test_only_an_overflow_warns():
    model = GDLogisticRegression(1e3).partial_fit(X6, Y6, classes=[0, 1])
    with pytest.warns(ConvergenceWarning, match="too large"):
        model.set_params(learning_rate=1e308).partial_fit(X6, Y6)
    assert np.isfinite(model.coef_).all()


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, {"y": Y6 + 1}, r"labels \[2\]"),
        ({}, {"classes": [0, 1, 2]}, r"classes \[0, 1\]"),
        ({}, {"classes": [0]}, "one class"),
        ({}, {"X": np.ones((6, 2))}, "features"),
        ({}, {"X": X6 * np.nan}, "NaN"),
        ({"class_weight": "balanced"}, {}, "balanced"),
        ({"early_stopping": True}, {}, "early_stopping"),
    ],
)
def test_a_bad_chunk_changes_nothing(settings, arguments, cause):
    model = (
        GDLogisticRegression()
        .partial_fit(X6, Y6, classes=[1, 0])
        .set_params(**settings)
    )
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(**{"X": X6, "y": Y6, **arguments})
    assert pickle.dumps(model) == before


def test_the_first_call_needs_the_classes():
    with pytest.raises(ValueError, match="classes must be passed"):
        GDLogisticRegression().partial_fit(X6, Y6)


def test_a_chunk_of_no_weight_changes_nothing():
    model = GDLogisticRegression(class_weight={0: 0, 1: 1, 2: 1})
    coef = model.partial_fit(X6, Y6 + 1, classes=[0, 1, 2]).coef_
    assert_array_equal(model.partial_fit(X6, Y6 * 0).coef_, coef)
