"""`converged_` is true of the stored model, and separation is named."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlogreg import GDLogisticRegression
from tests import oracles
from tests.data import blobs, standardised, words


def crossed(seed):
    """Cross outliers, weights, float32, collinearity and sparsity, by five bits."""
    rng = np.random.default_rng(seed)
    outliers, weighted, single, collinear, is_sparse = seed >> np.arange(5) & 1
    X, y = blobs(int(rng.integers(200, 600)), 5, rng.choice([2, 3]), seed)
    if is_sparse:
        X *= rng.random(X.shape) < 0.5
    if outliers:
        X[rng.integers(len(X), size=3), [0, 1, 2]] = 10 ** rng.uniform(2, 7, 3) * [
            1,
            -1,
            1,
        ]
    if collinear:
        twin = X[:, 3] + (y + rng.normal(size=len(y))) * 10 ** rng.uniform(-4, -2)
        X = np.column_stack([X, twin, X[:, 4]])
    X = (X * 10 ** rng.uniform(-3, 3, X.shape[1]).round()).astype(
        "f4" if single else "f8"
    )
    weights = rng.lognormal(0, 2, len(y)) if weighted else None
    return (
        sparse.csr_array(X) if is_sparse else X,
        y,
        weights,
        rng.choice([1e-3, 1, 30]),
    )


@pytest.mark.parametrize("seed", range(64))
def test_the_promise_on_crossed_hazards(seed):
    X, y, weights, alpha = crossed(seed)
    model = GDLogisticRegression(alpha=alpha).fit(X, y, weights)
    promise, X = 1e-4 if X.dtype == np.float32 else 1e-6, X.astype(float)
    reached = oracles.objective(model, X, y, alpha, weights=weights)
    assert model.converged_
    assert reached / oracles.newton_minimum(X, y, alpha, weights) - 1 < promise
    assert model.loss_curve_[-1] == pytest.approx(reached, rel=promise)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"l1_ratio": 1}])
@pytest.mark.parametrize(
    ("value", "weight", "dtype"), [(1e9, 0.01, "f8"), (1e20, 1, "f8"), (1e12, 1, "f4")]
)
def test_a_far_value_does_not_hide_its_column(settings, value, weight, dtype):
    X, y = blobs(500, 3)
    model = GDLogisticRegression(**settings)
    expected = model.fit(X[1:], y[1:]).coef_
    X[0, 0], y[0] = value, expected[0, 0] > 0
    model.fit(X.astype(dtype), y, np.r_[weight, np.ones(499)])
    assert_allclose(model.coef_, expected, rtol=1e-2)


@pytest.mark.parametrize("value", [1e9, 1e15])
def test_a_far_value_on_the_wrong_side_does_hold_its_column(value):
    X, y = blobs(500, 3)
    model = GDLogisticRegression()
    X[0, 0], y[0] = value, model.fit(X, y).coef_[0, 0] < 0
    expected = model.fit(X[1:, 1:], y[1:]).loss_curve_[-1] * 499 / 500
    assert model.fit(X, y).loss_curve_[-1] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_large_columns_beside_thousands_of_flags(n_classes):
    rng, n = np.random.default_rng(0), 12_000
    X, y = blobs(n, 2, n_classes)
    start, duration = 1e7 * X[:, 0], 10 * X[:, 1]
    flags = sparse.csr_array((np.ones(n), (np.arange(n), rng.integers(3500, size=n))))
    raw = sparse.hstack([flags, np.c_[start, start + duration]]).tocsr()
    model = GDLogisticRegression().fit(raw, y)
    # In these columns the duration's weight bears the same penalty, twice its square.
    apart = sparse.hstack([flags, np.c_[start / 1e4, duration / 2**0.5]]).tocsr()
    best = GDLogisticRegression(tol=1e-7).fit(apart, y)
    assert oracles.gap_bound(best, apart, y) < 1e-7
    assert oracles.objective(model, raw, y) < best.loss_curve_[-1] * (1 + 1e-6)
    assert model.n_iter_[0] < 60


def test_a_column_that_only_rounding_tells_apart_gets_no_large_weight():
    X, y = blobs(1000, 2)
    start, duration = 1.7e9 + 1000 * X[:, 0], 600 * X[:, 1]
    X = np.column_stack([start, duration, start + duration])
    model = GDLogisticRegression(alpha=0).fit(X, y)
    assert np.abs(model.coef_).max() < 0.1  # fitting the rounding takes millions
    reached = oracles.objective(model, X, y, 0)
    assert reached == pytest.approx(oracles.newton_minimum(X[:, :2], y, 0), rel=1e-6)


@pytest.mark.parametrize("faintness", [1e-6, 1e-9])
def test_a_faint_difference_that_predicts_is_fitted(faintness):
    X, y = blobs(1000, 2)
    twins = np.column_stack([X[:, 0], X[:, 0] + faintness * X[:, 1]])
    reached = oracles.objective(
        GDLogisticRegression(alpha=0).fit(twins, y), twins, y, 0
    )
    assert reached == pytest.approx(oracles.newton_minimum(X, y, 0), rel=1e-6)


def test_coef_is_float64_where_float32_would_lose_the_model():
    X, y = blobs(1000, 2)
    X = np.column_stack([X[:, 0], X[:, 0] + 2e-6 * X[:, 1]]).astype(np.float32)
    model = GDLogisticRegression(alpha=0).fit(X, y)
    minimum = oracles.newton_minimum(X, y, 0)
    assert model.coef_.dtype == np.float64
    own = model.predict_log_proba(X)[np.arange(len(y)), y]
    assert -own.mean() == pytest.approx(minimum, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-55, 1e-120, 1e100])
def test_extreme_units(unit):
    X, y = blobs()
    model = GDLogisticRegression(alpha=0)
    assert_allclose(
        model.fit(X * unit, y).coef_ * unit, model.fit(X, y).coef_, rtol=1e-5
    )


def test_a_nearly_empty_cell_is_no_separation():
    weights = [7e9, 3e9, 1, 1e10]
    model = GDLogisticRegression(alpha=0).fit(
        [[0], [0], [1], [1]], [0, 1, 0, 1], weights
    )
    assert model.coef_[0, 0] == pytest.approx(np.log(1e10 * 7 / 3), rel=1e-5)


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_class_without_weight_is_no_separation(alpha):
    X, y = blobs(300, 3, 4)
    model = GDLogisticRegression(alpha=alpha).fit(X, y, y > 0)
    minimum = oracles.newton_minimum(X[y > 0], y[y > 0], alpha)
    assert model.loss_curve_[-1] == pytest.approx(minimum, rel=1e-6)


def separated(kind):
    """Return a frame, labels, the separating columns, and the rows that they rule."""
    X, y = blobs(400, 3)
    frame, ruled = (
        pd.DataFrame(X, columns=list("abc")),
        (y == 1) & (np.arange(400) < 40),
    )
    if kind == "complete":
        return frame.assign(leak=y + X[:, 0] / 100), y, ["leak"], y >= 0
    if kind == "combination":
        return frame.assign(twin=X[:, 1] + ruled), y, ["b", "twin"], ruled
    if kind == "dummy":
        level = np.where(ruled, "rare", np.where(np.arange(400) % 2, "odd", "even"))
        return frame.join(pd.get_dummies(level)), y, ["rare"], ruled
    return frame.assign(leak=ruled + 1e6), y, ["leak"], ruled


@pytest.mark.parametrize("kind", ["complete", "flag", "dummy", "combination"])
def test_separation_is_named_and_the_rest_is_fitted(kind):
    frame, y, names, ruled = separated(kind)
    with pytest.warns(ConvergenceWarning, match="separable.*alpha above 0") as caught:
        model = GDLogisticRegression(alpha=0).fit(frame, y)
    assert [name for name in frame if repr(name) in str(caught[0].message)] == names
    assert not model.converged_
    assert model.n_iter_[0] < 30
    assert (model.predict(frame[ruled]) == y[ruled]).all()
    if not ruled.all():
        rest = oracles.newton_minimum(frame[~ruled], y[~ruled], 0) * (~ruled).mean()
        assert model.loss_curve_[-1] == pytest.approx(rest, rel=1e-6)


def test_one_separable_class_of_three():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = GDLogisticRegression(alpha=0).fit(X, y)
    rest = oracles.newton_minimum(X[y > 0], y[y > 0], 0) * 2 / 3
    assert model.loss_curve_[-1] == pytest.approx(rest, rel=1e-6)


@pytest.mark.parametrize("first", range(0, 600, 50))
def test_separation_among_too_many_columns_for_a_matrix(first):
    X, y = words(2000, 20_000, per_row=5)
    twins = slice(first, first + 50)  # with the other label, so it is not complete
    X, y = sparse.vstack([X, X[twins]]), np.append(y, 1 - y[twins])
    with pytest.warns(ConvergenceWarning, match=r"separable.*columns \[\d.* more"):
        model = GDLogisticRegression(alpha=0).fit(X, y)
    assert not model.converged_
    assert model.loss_curve_[-1] == pytest.approx(100 * np.log(2) / len(y), rel=1e-3)


def test_a_start_that_is_deep_in_a_separation():
    frame, y, *_ = separated("combination")
    with warnings.catch_warnings(action="ignore"):
        model = GDLogisticRegression(alpha=0, warm_start=True).fit(frame, y)
    model.coef_ += np.array([0, -900, 0, 900])
    with pytest.warns(ConvergenceWarning, match="separable"):
        model.fit(frame, y)


def test_a_numeric_rate_claims_only_what_it_has_reached():
    X, y = blobs(2000, 2)
    twins = standardised(np.column_stack([X[:, 0], X[:, 0] + 1e-4 * X[:, 1]]))
    with pytest.warns(ConvergenceWarning, match="ran out"):
        assert not GDLogisticRegression(1.0).fit(twins, y).converged_
    reached = GDLogisticRegression(1.0).fit(X, y).loss_curve_[-1]
    assert reached == pytest.approx(oracles.newton_minimum(X, y, 0), rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_a_code_for_missing_values_in_two_columns(seed, n_classes, dtype):
    X, y = blobs(300, 4, n_classes, seed)
    X[:5, :2] = -99_999_999
    X = X.astype(dtype)
    # The same model in other columns, in which the two are not nearly equal.
    turned = X.astype(float) @ block_diag([[1, 1], [1, -1]] / np.sqrt(2), np.eye(2))
    minimum = GDLogisticRegression().fit(turned, y).loss_curve_[-1]
    reached = oracles.objective(GDLogisticRegression().fit(X, y), X.astype(float), y)
    assert reached == pytest.approx(minimum, rel=1e-4 if dtype == "f4" else 1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_far_values_among_thousands_of_sparse_columns(n_classes):
    X, y = words(400, 30_000, n_classes, per_row=15)
    X.data[::3000] = 1e9
    tight = GDLogisticRegression(tol=1e-7).fit(X, y).loss_curve_[-1]
    reached = oracles.objective(GDLogisticRegression().fit(X, y), X, y)
    assert reached == pytest.approx(tight, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_an_elastic_net_softmax_on_huge_units(seed):
    """Only the penalty holds what all classes share, and here it is next to nothing."""
    X, y = blobs(200, 4, 3, seed)
    units = np.array([1e10, 1e9, 1e11, 1e10])
    model = GDLogisticRegression(l1_ratio=0.5).fit(X * units, y)
    assert model.converged_
    cost = oracles.objective(model, X * units, y, 1, 0.5)
    assert cost <= oracles.newton_minimum(X, y, 0) * (1 + 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_sum_of_far_columns_gets_no_large_weights(seed):
    X, y = blobs(60, 2, seed=seed)
    X += [2e6, 1e6]
    model = GDLogisticRegression(alpha=0).fit(np.c_[X, X.sum(axis=1)], y)
    plain = GDLogisticRegression(alpha=0).fit(X, y)
    assert model.loss_curve_[-1] == pytest.approx(plain.loss_curve_[-1], rel=1e-6)
    assert np.abs(model.coef_).max() < 3 * np.abs(plain.coef_).max()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("faintness", [1e-5, 1e-6])
def test_l1_takes_a_large_weight_off_a_smaller_twin(faintness, n_classes):
    """The loss is flat between the twins, and L1's slope is faint beside the scores."""
    X, y = blobs(100, 2, n_classes)
    X[:, 1] = X[:, 0] + faintness * X[:, 1]
    model = GDLogisticRegression(alpha=faintness / 1000, l1_ratio=1)
    least = model.fit(X, y).loss_curve_[-1]
    model.fit(np.c_[X, 0.9 * X[:, 1]], y)
    assert model.converged_
    assert not model.coef_[:, 2].any()
    assert model.loss_curve_[-1] == pytest.approx(least, rel=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_rounding_along_what_classes_share_raises_no_alarm(seed):
    X, y = blobs(300, 3, 3, seed)
    mixed = X @ np.array([[8e7, 0, 1e7], [0, 1, 0], [0, 0, 1]])
    model = GDLogisticRegression(alpha=1e-5, l1_ratio=1).fit(mixed, y)
    assert model.converged_
    least = oracles.newton_minimum(X, y, 0)
    assert oracles.objective(model, mixed, y, 0) == pytest.approx(least, rel=1e-6)


def test_a_warm_start_drops_what_classes_share_however_small_the_weights():
    X, y = blobs(200, 3, 3)
    X, alpha = X * 1e8, 1e17
    model = GDLogisticRegression(alpha=alpha, warm_start=True).fit(X, y)
    model.coef_ = model.coef_ + 1e-9
    cost = oracles.objective(model.fit(X, y), X, y, alpha)
    assert cost == pytest.approx(oracles.newton_minimum(X / 1e8, y, 10), rel=1e-6)


@pytest.mark.parametrize("seed", [2, 5, 10, 12])
def test_a_poor_sample_still_polishes_a_likelihood(monkeypatch, seed):
    monkeypatch.setattr("sklearn_gdlogreg._descent.pricing.MIN_SAMPLED", 0)
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((12_000, 60)) < np.geomspace(0.005, 0.5, 60))
    y = rng.random(len(X)) < expit(X @ rng.normal(size=60) * 1.5 - 2)
    a = GDLogisticRegression(alpha=0).fit(X, y).predict_proba(X)[:, 1]
    A = np.column_stack([np.ones(len(y)), X])
    covariance = np.linalg.inv((A.T * (a * (1 - a))) @ A)
    newton_step = covariance @ ((a - y) @ A)
    assert (np.abs(newton_step) < 1e-5 * np.sqrt(covariance.diagonal())).all()
