"""A numeric rate gives the iterates of the literal loop."""

import json
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlogreg import GDLogisticRegression
from tests import oracles
from tests.data import X6, Y6, blobs, cancer, real, real_file, words


def assert_matches(model, expected):
    for found, wanted in zip(
        (model.coef_, model.intercept_, model.loss_curve_), expected, strict=True
    ):
        assert_allclose(found, wanted, rtol=0, atol=1e-10)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(None, 0), (3, 0), (6, 1), (6, 0.4)])
@pytest.mark.parametrize("weighted", [False, True])
def test_iterates(n_classes, container, alpha, l1_ratio, weighted):
    X, y = blobs(n_classes=n_classes)
    weights = np.arange(len(y)) % 4 * 1.5 if weighted else None
    model = GDLogisticRegression(
        0.3, max_iter=40, tol=None, alpha=alpha, l1_ratio=l1_ratio
    )
    model.fit(container(X), y, weights)
    assert_matches(
        model, oracles.textbook(X, y, 0.3, 40, alpha or 0, l1_ratio, weights)
    )
    assert model.alpha_ == (alpha or 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: blobs(40_000, 60),
        lambda: blobs(20_000, 30, n_classes=5),
        lambda: blobs(60, 4000),
        lambda: blobs(60, 4000, n_classes=3),
        lambda: words(n_columns=50_000),
        lambda: words(n_classes=4),
        lambda: words(30_000, 300),
    ],
    ids=[
        "tall",
        "tall softmax",
        "wide",
        "wide softmax",
        "hashed",
        "text",
        "tall sparse",
    ],
)
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("init", ["zeros", "random"])
def test_iterates_on_blocks_threads_and_reduced_columns(make, l1_ratio, init):
    X, y = make()
    settings = {"alpha": 1, "l1_ratio": l1_ratio, "init": init, "random_state": 0}
    first = GDLogisticRegression(0.02, max_iter=0, tol=None, **settings).fit(X, y)
    model = GDLogisticRegression(0.02, max_iter=12, tol=None, **settings).fit(X, y)
    start = first.coef_, first.intercept_
    assert_matches(model, oracles.textbook(X, y, 0.02, 12, 1, l1_ratio, start=start))


def test_wide_data_with_one_huge_offset_keeps_its_digits():
    X, y = blobs(60, 4000)
    X[:, 0] += 1.7e9
    model = GDLogisticRegression(1e-18, max_iter=20, tol=None).fit(X, y)
    assert_allclose(model.coef_, oracles.textbook(X, y, 1e-18, 20)[0], rtol=1e-6)


def test_ascent_on_the_summed_likelihood_from_a_random_start():
    X, y = blobs()
    settings = {"tol": None, "init": "random", "random_state": 3}
    start = GDLogisticRegression(1.0, max_iter=0, **settings).fit(X, y)
    assert 0 < np.abs(start.coef_).max() < 0.05
    ones_and_X = np.column_stack([np.ones(len(X)), X])
    theta = np.append(start.intercept_, start.coef_)
    for _ in range(100):
        theta += 0.001 * ones_and_X.T @ (y - expit(ones_and_X @ theta))
    model = GDLogisticRegression(0.001 * len(X), max_iter=100, **settings).fit(X, y)
    assert_allclose(np.append(model.intercept_, model.coef_), theta, atol=1e-10, rtol=0)


def test_without_an_intercept():
    X, y = blobs()
    model = GDLogisticRegression(0.3, max_iter=30, tol=None, fit_intercept=False)
    assert_matches(model.fit(X + 1, y), oracles.textbook(X + 1, y, 0.3, 30, bias=False))


@pytest.mark.parametrize("shape", [(200, 5), (60, 4000)])
def test_warm_and_given_starts_continue_the_iterates(shape):
    X, y = blobs(*shape)
    warm = GDLogisticRegression(0.02, max_iter=15, tol=None, warm_start=True).fit(X, y)
    start = warm.coef_, warm.intercept_
    expected = oracles.textbook(X, y, 0.02, 15, start=start)
    given = GDLogisticRegression(0.02, max_iter=15, tol=None)
    assert_matches(
        given.fit(X, y, coef_init=start[0][0], intercept_init=start[1][0]), expected
    )
    assert_matches(warm.fit(X, y), expected)


def test_verbose_prints_every_k_iterations(capsys):
    model = GDLogisticRegression(0.1, max_iter=25, tol=None, verbose=10).fit(X6, Y6)
    assert capsys.readouterr().out.splitlines() == [
        f"Cost after iteration {i}: {model.loss_curve_[i]:.6f}" for i in (0, 10, 20)
    ]


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_stops_at_the_first_iterate_that_passes_the_test(l1_ratio):
    X, y = blobs()
    settings = {"alpha": 5, "l1_ratio": l1_ratio}
    model = GDLogisticRegression(1.0, **settings).fit(X, y)
    best = GDLogisticRegression(tol=1e-10, **settings).fit(X, y).loss_curve_[-1]
    assert model.converged_
    assert 1e-10 < model.loss_curve_[-1] / best - 1 < 1e-7
    for n_steps, passes in ((model.n_iter_[0] - 1, False), (model.n_iter_[0], True)):
        fixed = GDLogisticRegression(1.0, max_iter=n_steps, tol=None, **settings)
        assert fixed.fit(X, y).converged_ is passes


@pytest.mark.parametrize("units", [1e-6, 1.0])
def test_the_test_is_free_of_units_and_offsets(units):
    X, y = blobs()
    best = GDLogisticRegression(alpha=0, tol=1e-10).fit(X, y)
    for error, passes in ((1e-6, True), (1e-2, False)):
        coef = best.coef_ * (1 + error)
        start = {
            "coef_init": coef / units,
            "intercept_init": best.intercept_ - 1e3 * coef.sum(),
        }
        model = GDLogisticRegression(1.0, max_iter=0, tol=None)
        assert model.fit((X + 1e3) * units, y, **start).converged_ is passes


def test_a_rare_class_does_not_look_converged():
    model = GDLogisticRegression(1.0, max_iter=0, tol=None)
    model.fit([[0], [0]], [0, 1], [1e12, 1], intercept_init=-26.0)
    assert not model.converged_


def test_a_constant_column_must_reach_zero_under_a_penalty():
    X = np.column_stack([X6, np.zeros(6)])
    start = {"coef_init": [0.767054, 1.0], "intercept_init": -1.917634}
    model = GDLogisticRegression(0.1, alpha=1, max_iter=0, tol=None)
    assert not model.fit(X, Y6, **start).converged_


@pytest.mark.parametrize("tol", [1e-4, None])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 10, "max_iter": 50},
        {"learning_rate": 1, "alpha": 1e4},
        {"learning_rate": 1e300, "max_iter": 50, "alpha": 1},
    ],
)
def test_a_rate_that_is_too_large_is_named_with_a_safe_one(settings, dtype, tol):
    model = GDLogisticRegression(tol=tol, **settings)
    with pytest.warns(ConvergenceWarning, match="too large") as caught:
        model.fit(X6.astype(dtype), Y6)
    assert len(caught) == 1
    assert np.isfinite([*model.coef_[0], *model.intercept_, *model.loss_curve_]).all()
    assert len(model.loss_curve_) == model.n_iter_[0] + 1
    safe = float(re.search(r"=(\S+) is safe", str(caught[0].message))[1])
    with_ones = np.column_stack([X6, np.ones(6)])
    L = np.linalg.norm(with_ones, 2) ** 2 / 24 + model.alpha_ / 6
    assert 0.5 / L < safe < 2 / L


def test_a_cost_that_falls_but_ends_above_its_start_is_too_large():
    with pytest.warns(ConvergenceWarning, match="too large"):
        curve = GDLogisticRegression(1000, max_iter=30).fit(*cancer()).loss_curve_
    assert curve[0] < curve[-1] < curve[-2] < curve[-3] < curve[-4]


def test_a_rough_start_is_not_too_large():
    curve = GDLogisticRegression(20, max_iter=300, tol=None).fit(*cancer()).loss_curve_
    assert np.diff(curve).max() > 1e-3


def test_a_rate_far_above_the_bound_may_still_converge():
    assert GDLogisticRegression(10, alpha=1).fit(*cancer()).converged_


def test_too_few_iterations_always_has_the_same_text():
    with pytest.warns(
        ConvergenceWarning, match="learning_rate='auto'.*tol=None"
    ) as caught:
        models = [GDLogisticRegression(rate).fit(X6, Y6) for rate in (1e-3, 1e-12)]
    assert len(caught) == 2
    assert str(caught[0].message) == str(caught[1].message)
    assert not any(model.converged_ for model in models)


def test_saturated_scores_stay_finite():
    with pytest.warns(ConvergenceWarning, match="learning_rate"):
        model = GDLogisticRegression(0.1).fit(X6 * 1e4, Y6)
    assert np.isfinite(model.loss_curve_).all()


def test_the_and_gate():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    model = GDLogisticRegression(0.5, max_iter=5000, tol=None).fit(X, y)
    assert model.predict(X).tolist() == y
    assert model.n_iter_[0] == 5000


def test_rounding_at_the_minimum_is_not_a_rise():
    X, y = blobs()
    model = GDLogisticRegression(2.0, max_iter=600, tol=None).fit(X.astype("f4"), y)
    assert model.converged_


def test_published_cat_run():
    published = json.loads(real_file("published.json").read_text())["catvnoncat"]
    X, y = real("catvnoncat")
    with np.load(real_file("catvnoncat.npz")) as file:
        X_test, y_test = file["X_test"], file["y_test"]
    with pytest.warns(ConvergenceWarning, match="ran out"):  # and it is not "too large"
        model = GDLogisticRegression(0.005, max_iter=2000).fit(X / 255, y)
    assert_allclose(model.loss_curve_[:-1:100], published["costs"], atol=1e-8, rtol=0)
    assert_allclose(model.intercept_, published["intercept_after_2000"], rtol=1e-7)
    for run in published["accuracy"]:
        model = GDLogisticRegression(run["learning_rate"], max_iter=run["iterations"])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X / 255, y)
        assert (model.predict(X / 255) == y).sum() == run["train_correct_of_209"]
        assert (model.predict(X_test / 255) == y_test).sum() == run[
            "test_correct_of_50"
        ]


@pytest.mark.parametrize(
    ("rate", "message"), [(1e200, "separable"), (1e307, "separable"), (1e308, "large")]
)
def test_a_huge_rate_on_separable_rows_leaves_finite_weights(rate, message):
    with pytest.warns(ConvergenceWarning, match=message):
        model = GDLogisticRegression(rate).fit([[-10], [10], [20]], [0, 1, 1])
    assert np.isfinite(model.coef_).all()
