"""Properties that hold on any data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_gdlogreg import GDLogisticRegression
from tests.data import blobs

problems = st.builds(
    blobs,
    st.integers(150, 300),
    st.integers(1, 5),
    st.integers(2, 4),
    st.integers(0, 999),
)
models = st.sampled_from(
    [
        {},
        {"l1_ratio": 0.5},
        {"learning_rate": 0.2, "max_iter": 30, "tol": None, "alpha": 2},
    ]
).map(lambda settings: lambda **more: GDLogisticRegression(**settings, **more))


@given(problems, st.floats(0, 10), st.integers(0, 999))
def test_the_gradient_matches_finite_differences(problem, alpha, seed):
    X, y = problem
    rng = np.random.default_rng(seed)
    shape = (1 if y.max() == 1 else y.max() + 1, X.shape[1] + 1)
    theta, direction = rng.normal(size=(2, *shape))
    weights = rng.random(len(y))

    def from_start(theta, n_steps):
        model = GDLogisticRegression(1e-3, alpha=alpha, max_iter=n_steps, tol=None)
        return model.fit(
            X, y, weights, coef_init=theta[:, :-1], intercept_init=theta[:, -1]
        )

    moved = from_start(theta, 1)
    gradient = (theta - np.column_stack([moved.coef_, moved.intercept_])) / 1e-3
    up, down = (
        from_start(theta + h * direction, 0).loss_curve_[0] for h in (1e-5, -1e-5)
    )
    assert np.vdot(gradient, direction) == pytest.approx((up - down) / 2e-5, abs=1e-7)


@given(problems, models)
def test_sparse_equals_dense(problem, model):
    X, y = problem
    X = X * (X > 0)
    assert_allclose(
        model().fit(sparse.csr_array(X), y).coef_, model().fit(X, y).coef_, atol=1e-9
    )


@given(problems, models, st.sampled_from([None, "balanced"]))
def test_weights_equal_repeated_rows(problem, model, class_weight):
    X, y = problem
    counts = (np.arange(len(y)) + 4) % 5
    counts[:4] = 1
    X[counts == 0] *= 1e6  # a row of no weight must not enter any statistic
    weighted = model(class_weight=class_weight).fit(X, y, counts)
    repeated = model(class_weight=class_weight).fit(
        X.repeat(counts, 0), y.repeat(counts)
    )
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8)


@given(problems, st.floats(-1e8, 1e8))
def test_shifting_features_changes_no_prediction(problem, offset):
    X, y = problem
    moved = GDLogisticRegression().fit(X + offset, y).predict_proba(X + offset)
    assert_allclose(moved, GDLogisticRegression().fit(X, y).predict_proba(X), atol=1e-6)


@given(problems, st.integers(-40, 40))
def test_without_a_penalty_nor_does_rescaling_them(problem, power):
    X, y = problem
    scaled = X * np.geomspace(10.0**power, 1, X.shape[1])
    found = GDLogisticRegression(alpha=0).fit(scaled, y).predict_proba(scaled)
    assert_allclose(
        found, GDLogisticRegression(alpha=0).fit(X, y).predict_proba(X), atol=1e-6
    )
