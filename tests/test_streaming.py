"""`partial_fit`."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss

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
    model.partial_fit(X6, Y6, sample_weight=np.zeros(6))
    assert_array_equal(model.coef_, coef)


def test_a_first_chunk_of_no_weight_only_names_the_classes():
    model = GDLogisticRegression().partial_fit(X6, Y6, [0, 1], np.zeros(6))
    expected = GDLogisticRegression().partial_fit(X6, Y6, [0, 1])
    assert_array_equal(model.partial_fit(X6, Y6).coef_, expected.coef_)


def in_order(model, X, y, order, size):
    for start in range(0, len(y), size):
        rows = order[start : start + size]
        model.partial_fit(X[rows], y[rows], np.unique(y))
    return model


def orders(X, y):
    by_class = np.argsort(y, kind="stable")
    blocks = np.array_split(by_class, 12)
    feature = np.abs(np.nan_to_num(np.corrcoef(y, X[:, :20].T)[0, 1:])).argmax()
    mixed = [blocks[i] for i in np.random.default_rng(0).permutation(12)]
    return by_class, by_class[::-1], np.concatenate(mixed), X[:, feature].argsort()


def skewed():
    X, y = blobs(6000, 8)
    keep = (y == 0) | (np.arange(len(y)) % 8 == 0)
    return np.exp(X[keep] / 2) * np.geomspace(1, 1e4, 8) + 1e6, y[keep]


def digits():
    X, y = load_digits(return_X_y=True)
    return X[:, X.std(axis=0) > 0], y


SETS = {
    "skewed": (skewed, 300),
    "five classes": (lambda: blobs(3000, 6, 5), 200),
    "iris, row by row": (lambda: load_iris(return_X_y=True), 1),
    "wine": (lambda: load_wine(return_X_y=True), 20),
    "digits": (digits, 300),
    "a low-rank summary": (lambda: blobs(6000, 120, 10), 1000),
    "bank_marketing": (lambda: real("bank_marketing"), 2000),
    "letter": (lambda: real("letter"), 2000),
}


@pytest.mark.parametrize(("load", "size"), SETS.values(), ids=SETS)
def test_any_order_is_about_as_good_as_least_squares(load, size):
    X, y = load()
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    least = RidgeClassifier().fit(scaled, y).score(scaled, y) - 0.03
    for order in orders(X, y):
        assert in_order(GDLogisticRegression(), X, y, order, size).score(X, y) > least


@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"bounds": (0, None)}])
def test_more_sorted_epochs_near_the_full_fit(settings):
    X, y = skewed()
    model, order = GDLogisticRegression(**settings), orders(X, y)[0]
    gaps = [excess(in_order(model, X, y, order, 200), X, y) for _ in range(4)]
    assert gaps[-1] < min(gaps[0] / 3, 0.01)


@pytest.mark.parametrize("size", [1, 40])
def test_a_rare_class_in_shuffled_rows_is_no_order(size):
    X, y = blobs(3000, 2)
    keep = np.flatnonzero((y == 0) | (np.arange(len(y)) % 50 == 49))[2:]
    X, y = X[keep], y[keep]
    model = in_order(GDLogisticRegression(), X, y, np.arange(len(y)), size)
    assert "guess" not in model._seen
    assert excess(model, X, y) < 0.02


@pytest.mark.parametrize(("n_columns", "n_classes"), [(1030, 2), (400, 3)])
def test_many_correlated_columns(n_columns, n_classes):
    X, y = blobs(6000, 5, n_classes)
    rng = np.random.default_rng(0)
    X = X @ rng.normal(size=(5, n_columns)) + 0.3 * rng.normal(size=(6000, n_columns))
    model = stream(GDLogisticRegression(), X, y, 12)
    loss, least = (
        log_loss(y, m.predict_proba(X))
        for m in (model, GDLogisticRegression().fit(X, y))
    )
    assert loss < 1.1 * least
    assert len(pickle.dumps(model)) < 2e6


@pytest.mark.parametrize("step", [1, 50])
@pytest.mark.parametrize("rate", ["auto", 1e-20])
def test_sorted_rows_after_a_fit_or_a_numeric_rate(rate, step):
    X, y = skewed()
    least = GDLogisticRegression().fit(X, y).score(X, y) - 0.03
    for order in orders(X, y)[:2]:
        model = GDLogisticRegression(rate, tol=None, max_iter=20)
        model.fit(X[::step], y[::step]) if rate == "auto" else model.partial_fit(
            X[:step], y[:step], [0, 1]
        )
        model.set_params(learning_rate="auto", tol=1e-4, max_iter=1000)
        assert in_order(model, X, y, order, 200).score(X, y) > least


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sorted_rows_with_an_offset_that_the_columns_explain(n_classes):
    X, y = blobs(6000, 3, n_classes)
    offset = (X @ np.arange(9.0).reshape(3, 3) + [1, 0, 3])[
        :, 0 if n_classes == 2 else slice(3)
    ]
    model = GDLogisticRegression()
    for rows in np.array_split(np.argsort(y), 12):
        model.partial_fit(X[rows], y[rows], range(n_classes), offset=offset[rows])
    expected = GDLogisticRegression().fit(X, y, offset=offset)
    assert_allclose(model.coef_, expected.coef_, atol=0.25)  # where the offset has 8
    assert_allclose(model.intercept_, expected.intercept_, atol=0.15)


def test_the_last_cost_of_a_first_chunk_is_the_model_s_own():
    X, y = blobs(90, 4)
    model = GDLogisticRegression().partial_fit(X, y, [0, 1])
    cost = log_loss(y, model.predict_proba(X)) + (model.coef_**2).sum() / 2 / len(y)
    assert model.loss_curve_[-1] == pytest.approx(cost, rel=1e-9)


def test_single_rows_that_overflow_blame_the_rate():
    X, y = blobs(200, 4)
    model = GDLogisticRegression(50.0, alpha=1e3)
    with pytest.warns(ConvergenceWarning, match="learning_rate is too large"):
        [model.partial_fit(X[[row]], y[[row]], [0, 1]) for row in range(len(y))]


def test_a_weightless_first_chunk_leaves_no_random_start():
    X, y = blobs(50, 4)
    model = GDLogisticRegression(init="random").partial_fit(X, y, [0, 1], 0 * y)
    assert not model.coef_.any()


def test_weightless_rows_change_nothing():
    X, y = blobs(500, 3)
    masked, cut = (
        GDLogisticRegression(alpha=0).partial_fit(
            X[:n], y[:n], [0, 1], np.arange(n) < 6
        )
        for n in (500, 6)
    )
    assert_allclose(masked.coef_, cut.coef_, rtol=1e-3)


def test_a_penalty_that_is_raised_after_a_fit_counts_for_its_rows():
    X, y = blobs(4000, 3)
    model = GDLogisticRegression().fit(X[:3900], y[:3900]).set_params(alpha=3000)
    expected = GDLogisticRegression(alpha=3000).fit(X, y).coef_
    before = np.abs(model.coef_ - expected)
    model.partial_fit(X[3900:], y[3900:])  # whose guess at their curvature is rough
    assert (np.abs(model.coef_ - expected) < before / 4).all()


def test_a_constant_offset_moves_only_the_intercept_of_sorted_rows_after_a_fit():
    X, y = blobs(4000, 3)
    models = [GDLogisticRegression().fit(X[:2000], y[:2000], offset=o) for o in (0, 5)]
    for rows in np.array_split(2000 + np.argsort(y[2000:], kind="stable"), 20):
        for model, offset in zip(models, (0, 5), strict=True):
            model.partial_fit(X[rows], y[rows], offset=offset)
    assert_allclose(models[1].coef_, models[0].coef_, atol=0.01)
    assert_allclose(models[1].intercept_ + 5, models[0].intercept_, atol=0.01)


def test_one_large_penalty_factor_leaves_the_other_sorted_weights():
    X, y = words(3000, 1500)
    factor, norms = np.ones(1500), []
    for factor[0] in 1, 1e6:
        model = GDLogisticRegression(penalty_factor=factor)
        for rows in np.array_split(np.argsort(y, kind="stable"), 10):
            model.partial_fit(X[rows], y[rows], [0, 1])
        norms.append(np.linalg.norm(model.coef_[0, 1:]))
    assert norms[1] == pytest.approx(norms[0], rel=0.2)
