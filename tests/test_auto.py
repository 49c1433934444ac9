"""With no rate, the fit reaches the minimum on whatever data it is given."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlogreg import GDLogisticRegression
from sklearn_gdlogreg._descent import auto, schedule
from tests import oracles
from tests.data import (
    X6,
    Y6,
    Y6_SOFTMAX,
    blobs,
    labelled,
    real,
    real_file,
    standardised,
    words,
)

BASELINE = [0.767054], [-1.917634]
CASES = {
    "baseline": ({}, X6, Y6, None, *BASELINE),
    "alpha=0": ({"alpha": 0}, X6, Y6, None, [1.214028], [-3.035069]),
    "C=inf": ({"C": np.inf}, X6, Y6, None, [1.214028], [-3.035069]),
    "softmax": (
        {},
        X6,
        Y6_SOFTMAX,
        None,
        [-0.566557, 0, 0.566557],
        [1.294527, 0.243731, -1.538258],
    ),
    "large offset": ({}, X6 + 1e4, Y6, None, [0.767054], None),
    "tiny units": ({"alpha": 0}, X6 * 1e-5, Y6, None, [121402.8], None),
    "rare event": ({}, [[0], [0]], [0, 1], [1e6, 1], [0], [-13.815511]),
    "constant columns": (
        {},
        np.column_stack([X6, np.full(6, 0.1), np.zeros(6)]),
        Y6,
        None,
        [0.767054, 0, 0],
        BASELINE[1],
    ),
    "free intercept": ({"alpha": 1e8}, X6, [0, 1, 1, 1, 1, 1], None, [0], [1.609438]),
    "both weights": (
        {"class_weight": "balanced"},
        X6,
        Y6,
        [3, 1, 1, 2, 1, 1],
        [0.845666],
        [-2.056854],
    ),
    "digit strings": (
        {"class_weight": {"0": 1, "1": 5}},
        X6,
        Y6.astype(str),
        None,
        [0.973898],
        [-0.933265],
    ),
    "L1": (
        {"l1_ratio": 1},
        np.column_stack([X6, [1, 0, 0, 1, 0, 1]]),
        Y6,
        None,
        [0.673647, 0],
        [-1.684117],
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("tol", "rtol", "atol"), [(1e-4, 1e-2, 1e-3), (1e-12, 1e-6, 1e-6)]
)
def test_known_answers(name, tol, rtol, atol):
    settings, X, y, weights, coef, intercept = CASES[name]
    model = GDLogisticRegression(tol=tol, **settings).fit(X, y, weights)
    assert model.converged_
    assert_allclose(model.coef_.ravel(), coef, rtol, atol)
    if intercept:
        assert_allclose(model.intercept_, intercept, rtol, atol)


def assert_reaches_minimum(X, y, weights=None, accuracy=1e-6, **settings):
    model = GDLogisticRegression(**settings).fit(X, y, weights)
    X = X.astype(float)
    minimum = oracles.newton_minimum(X, y, model.alpha_, weights, model.fit_intercept)
    reached = oracles.objective(model, X, y, model.alpha_, weights=weights)
    assert model.converged_
    assert abs(reached / minimum - 1) < accuracy
    assert model.loss_curve_[-1] == pytest.approx(reached, rel=accuracy)
    return model


def rare_flags(X, rng):
    flags = rng.random((len(X), 30)) < np.geomspace(1e-4, 1e-1, 30)
    return standardised(np.column_stack([X, flags]))


DISTORTIONS = {
    "units": lambda X, rng: X * np.geomspace(1e-8, 1e8, X.shape[1]),
    "timestamps": lambda X, rng: X + np.r_[1.7e9, 0, 1e6, np.zeros(X.shape[1] - 3)],
    "duplicates": lambda X, rng: np.column_stack([X, X, X[:, 0] + X[:, 1]]) * 1e3,
    "nearly collinear": lambda X, rng: X[:, :1] + 1e-5 * X,
    "one-hot": lambda X, rng: np.column_stack(
        [X, np.eye(9)[rng.integers(9, size=len(X))]]
    ),
    "heavy tails": lambda X, rng: np.exp(3 * X),
    "powers of a year": lambda X, rng: (2000 + 15 * X[:, :1]) ** [1, 2, 3],
    "rare flags": rare_flags,
}


@pytest.mark.parametrize("distort", DISTORTIONS.values(), ids=DISTORTIONS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("alpha", [0, 1])
def test_hard_features(distort, n_classes, alpha):
    X, y = blobs(12_000, 8, n_classes)
    X = distort(X, np.random.default_rng(5))
    if distort is rare_flags and alpha == 0:  # the rarest flags lack a class
        with pytest.warns(ConvergenceWarning, match="separable"):
            model = GDLogisticRegression(alpha=0).fit(X, y)
        infimum = oracles.newton_minimum(X, y, 0)
        assert oracles.objective(model, X, y, 0) == pytest.approx(infimum, rel=1e-6)
    else:
        assert_reaches_minimum(X, y, alpha=alpha)


@pytest.mark.parametrize("name", ["units", "timestamps", "one-hot"])
def test_hard_features_in_a_sparse_matrix(name):
    X, y = blobs(3000, 8)
    X = DISTORTIONS[name](X, np.random.default_rng(5))
    assert_reaches_minimum(sparse.csr_array(X), y)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", [(3000, 6), (80, 900)])
def test_without_an_intercept(n_classes, shape):
    X, y = blobs(*shape, n_classes)
    model = assert_reaches_minimum(X[:, :300] + 500, y, fit_intercept=False)
    assert not model.intercept_.any()


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_bundled_sets_raw(load):
    assert_reaches_minimum(*load(return_X_y=True))


@pytest.mark.parametrize("n_classes", [2, 6])
def test_rare_classes_sorted_and_weighted(n_classes):
    X, y = blobs(30_000, 10, n_classes)
    y[60:] = np.where(y[60:] == 1, 0, y[60:])
    weights = np.random.default_rng(0).lognormal(0, 2, len(y)) * (
        np.arange(len(y)) % 5 > 0
    )
    order = np.argsort(y)
    assert_reaches_minimum(X[order], y[order], weights[order])


@pytest.mark.parametrize("offset", [0, 8, 1e4])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_float32(offset, n_classes, container):
    X, y = blobs(20_000, 12, n_classes)
    X = container((X + offset).astype(np.float32))
    model = assert_reaches_minimum(X, y, accuracy=1e-4)
    assert model.coef_.dtype == model.predict_proba(X).dtype == np.float32


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("tol", [1e-12, 0])
def test_stops_at_the_precision_floor(dtype, tol):
    model = GDLogisticRegression(tol=tol).fit(X6.astype(dtype), Y6)
    assert model.n_iter_[0] < 30
    assert_allclose(model.coef_[0], BASELINE[0], rtol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: blobs(100, 3000),
        lambda: blobs(100, 3000, n_classes=4),
        lambda: words(n_columns=100_000),
        lambda: words(n_classes=5),
        lambda: words(4000, 3500),
        lambda: blobs(3000, 30, n_classes=120),
    ],
    ids=["wide", "wide softmax", "hashed", "text softmax", "text", "many classes"],
)
def test_too_many_parameters_for_a_full_matrix(make):
    X, y = make()
    assert oracles.gap_bound(GDLogisticRegression().fit(X, y), X, y) < 1e-6


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", [(7, 1, 2), (30_000, 4, 2), (500, 4, 3)])
@pytest.mark.parametrize("size", [999_999_999, 1e14])
def test_one_far_outlier_does_not_hide_its_column(l1_ratio, shape, size):
    X, y = blobs(*shape) if shape[0] > 7 else (X6, Y6)
    model = GDLogisticRegression(l1_ratio=l1_ratio)
    without = model.fit(X, y).loss_curve_[-1] * len(y)
    outlier = size * np.eye(1, X.shape[1])
    model.fit(np.vstack([X, outlier]), np.append(y, model.predict(outlier)))
    assert model.loss_curve_[-1] * (len(y) + 1) == pytest.approx(without, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("seconds", [1, 100])
def test_start_and_end_times(l1_ratio, seconds):
    X, y = blobs(300, 2)
    start, duration = np.round(1.7e9 + 3e7 * X[:, 0]), seconds * X[:, 1]
    model = GDLogisticRegression(l1_ratio=l1_ratio)
    model.fit(np.column_stack([start, start + duration]), y)
    # Both weights are as large as the duration's, so it bears the penalty twice.
    apart = GDLogisticRegression(alpha=2, l1_ratio=l1_ratio)
    apart.fit(np.column_stack([start, duration]), y)
    assert model.loss_curve_[-1] == pytest.approx(apart.loss_curve_[-1], rel=1e-6)


def test_float32_goes_on_in_float64_where_it_stalls(monkeypatch):
    X, y = blobs(300, 4, n_classes=3)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    endings, descend = [], auto.descend

    def watched(objective, *arguments):
        state, verdict = descend(objective, *arguments)
        endings.append((objective.rows.view.dtype, verdict.outcome.name))
        return state, verdict

    monkeypatch.setattr(auto, "descend", watched)
    assert_reaches_minimum(X.astype(np.float32), y, accuracy=1e-4, alpha=1e-12)
    assert endings == [(np.float32, "STALLED"), (np.float64, "CONVERGED")]


def test_float32_with_very_light_classes():
    X, y = blobs(300, 4, n_classes=3)
    weights = np.where(y > 0, 1e-8, 1)
    assert_reaches_minimum(X.astype(np.float32), y, weights, accuracy=1e-4, alpha=1e-8)


def test_a_rotation_that_loses_the_small_columns_is_not_the_end():
    X, y = blobs(60, 2400)
    X[:, :32] *= 1e9  # `X Xᵀ` sees only these
    unrotated = GDLogisticRegression().fit(sparse.csr_array(X), y).loss_curve_[-1]
    reached = oracles.objective(GDLogisticRegression().fit(X, y), X, y)
    assert reached == pytest.approx(unrotated, rel=1e-6)


def test_wide_data_with_a_timestamp():
    X, y = blobs(100, 3000)
    plain = GDLogisticRegression().fit(X, y)
    X[:, 0] += 1.7e9
    reached = oracles.objective(GDLogisticRegression().fit(X, y), X, y)
    assert reached == pytest.approx(plain.loss_curve_[-1], rel=1e-6)


def test_a_nearly_duplicate_column_among_many_is_not_overlooked():
    X, _ = blobs(3000, 700)
    hidden, y = labelled(X[:, :1].copy())
    X[:, 0] = X[:, 1] + 1e-3 * hidden[:, 0]
    assert_reaches_minimum(X, y, alpha=0)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("size", [0.01, 1e3])
def test_any_start(n_classes, size):
    X, y = blobs(300, 4, n_classes)
    X = np.column_stack([X, np.full(len(X), 7.0)])
    cold = GDLogisticRegression(tol=1e-9).fit(X, y)
    start = cold.coef_ + size * np.random.default_rng(0).normal(size=cold.coef_.shape)
    model = GDLogisticRegression(tol=1e-9).fit(X, y, coef_init=start)
    assert_allclose(model.coef_, cold.coef_, atol=1e-7)
    loss, _, _ = oracles.loss_and_gradient(X, y, start, 0)
    assert model.loss_curve_[0] == pytest.approx(loss + (start**2).sum() / 600)


def test_a_warm_start_at_the_minimum_makes_no_update():
    X, y = blobs(n_classes=3)
    model = GDLogisticRegression(warm_start=True, tol=1e-8).fit(X, y).sparsify()
    assert model.set_params(tol=1e-4).fit(X, y).n_iter_[0] == 0


@pytest.mark.parametrize("y", [[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2]])
def test_separable_classes(y):
    with pytest.warns(ConvergenceWarning, match="separable.*alpha") as caught:
        model = GDLogisticRegression(alpha=0).fit(X6, y)
    assert len(caught) == 1
    assert model.score(X6, y) == 1
    assert model.n_iter_[0] < 20
    assert not model.converged_


def test_one_light_mistake_is_not_separable():
    model = GDLogisticRegression(alpha=0).fit(X6, Y6, [1, 1, 1e-3, 1, 1, 1])
    assert model.converged_


@pytest.mark.parametrize(("y", "converges"), [(Y6, True), ([0, 0, 0, 1, 1, 1], False)])
def test_no_tol_makes_every_update(y, converges):
    model = GDLogisticRegression(alpha=0, tol=None, max_iter=300).fit(X6, y)
    assert model.n_iter_[0] == len(model.loss_curve_) - 1 == 300
    assert model.converged_ is converges
    assert np.isfinite(model.coef_).all()


def test_too_few_iterations():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = GDLogisticRegression(max_iter=2).fit(*load_wine(return_X_y=True))
    assert model.n_iter_[0] == 2
    assert not model.converged_


NARROW = [
    "adult",
    "bank_marketing",
    "flights_late",
    "skin",
    "a9a",
    "saheart",
    "ucla_admissions",
    "ng_ex2data1",
]


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize(
    "scale", [lambda X: X, standardised], ids=["raw", "standardised"]
)
def test_real_narrow_sets(name, scale):
    X, y = real(name)
    assert_reaches_minimum(scale(X), y)


@pytest.mark.parametrize(
    "name", ["letter", "covertype", "catvnoncat", "sms_spam", "movie_reviews"]
)
@pytest.mark.parametrize(
    "scale", [lambda X: X, standardised], ids=["raw", "standardised"]
)
def test_real_sets_too_large_for_the_newton_oracle(name, scale):
    X, y = real(name)
    X = scale(X).astype(float)
    tight = GDLogisticRegression(tol=1e-9, max_iter=5000).fit(X, y)
    assert oracles.gap_bound(tight, X, y) < 1e-7
    reached = oracles.objective(GDLogisticRegression().fit(X, y), X, y)
    assert reached / oracles.objective(tight, X, y) - 1 < 9e-7


@pytest.mark.parametrize(
    ("name", "digits"), [("ucla_admissions", 6), ("saheart", 7), ("ng_ex2data1", 3)]
)
def test_published_coefficients(name, digits):
    published = json.loads(real_file("published.json").read_text())[name]
    model = GDLogisticRegression(alpha=0, tol=1e-10).fit(*real(name))
    assert_allclose(model.coef_[0], published["coef"], atol=10**-digits, rtol=0)
    assert_allclose(model.intercept_, published["intercept"], atol=10**-digits, rtol=0)
    default = GDLogisticRegression(alpha=0).fit(*real(name))
    assert_allclose(default.coef_, model.coef_, rtol=1e-5)
    assert_allclose(default.intercept_, model.intercept_, rtol=1e-5)


def test_mnist_zero_against_one():
    X, y = real("mnist")
    X, y = X[y < 2] / 255, y[y < 2]
    model = GDLogisticRegression().fit(X, y)
    assert model.score(X, y) == 1
    assert oracles.gap_bound(model, X, y) < 1e-6


def test_a_few_strong_directions_among_too_many_columns_for_a_matrix(monkeypatch):
    monkeypatch.setattr(schedule, "MAX_ENTRIES", 0)
    X, y = blobs(1500, 5)
    rng = np.random.default_rng(0)
    X = X @ rng.normal(size=(5, 700)) + 0.1 * rng.normal(size=(1500, 700))
    model = GDLogisticRegression(alpha=0.1).fit(X, y)
    least = oracles.newton_minimum(X, y, 0.1)
    assert oracles.objective(model, X, y, 0.1) == pytest.approx(least, rel=1e-6)
    assert model.n_iter_[0] < 400  # a diagonal alone takes over 1,000


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"l1_ratio": 1}])
def test_a_fit_in_which_nothing_can_move(settings, n_classes):
    model = GDLogisticRegression(fit_intercept=False, **settings)
    model.fit(np.zeros((30, 3)), np.arange(30) % n_classes)
    assert not model.coef_.any()
    assert model.loss_curve_[-1] == pytest.approx(np.log(n_classes))
