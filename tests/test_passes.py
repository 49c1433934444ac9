"""Counts of passes on fixed inputs. Each rises if one saving is lost."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV, logistic_path
from sklearn_gdlogreg._objective import objective
from tests import oracles
from tests.data import blobs, posts, words


@pytest.fixture
def passes(monkeypatch):
    """Count the passes by their number of columns and their precision."""
    counts, evaluate = Counter(), objective.evaluate

    def counted(rows, theta, request):
        counts[rows.shape[1], rows.view.dtype] += 1
        return evaluate(rows, theta, request)

    monkeypatch.setattr(objective, "evaluate", counted)
    return counts


def embeddings(n_rows=6000, n_columns=64, n_classes=100):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    mixing = (
        rng.normal(size=(n_columns, n_columns)) / np.arange(1, n_columns + 1)[:, None]
    )
    X = rng.normal(size=(n_classes, n_columns))[y] / 2 + rng.normal(
        size=(n_rows, n_columns)
    )
    return X @ mixing, y


@pytest.mark.parametrize(
    ("make", "settings", "most"),
    [
        (lambda: load_breast_cancer(return_X_y=True), {}, 8),  # the long first steps
        (lambda: blobs(50_000, 20), {}, 5),  # estimates and probes share a step's pass
        (lambda: blobs(2000, 10, 4), {}, 4),
        (lambda: blobs(2000, 30), {"l1_ratio": 1, "alpha": 20}, 4),
        (lambda: words(4000, 3500), {}, 22),  # L-BFGS on a diagonal
        (lambda: posts(2000, 8000, 4), {}, 55),  # heavy rows
        (lambda: posts(2000, 8000, 20), {"l1_ratio": 1, "alpha": 0.3}, 210),  # unison
        (embeddings, {}, 15),  # the shared matrix
    ],
)
def test_a_fit(passes, make, settings, most):
    GDLogisticRegression(**settings).fit(*make())
    assert passes.total() <= most


@pytest.mark.parametrize(("rate", "most"), [("auto", 2), (0.01, 0)])
def test_wide_data_is_rotated(passes, rate, most):
    GDLogisticRegression(rate, max_iter=50, tol=None if most == 0 else 1e-4).fit(
        *blobs(100, 3000)
    )
    assert passes[100, np.float64] > 0
    assert passes[3000, np.float64] <= most


def test_many_classes_take_one_pass_in_float64(passes):
    GDLogisticRegression().fit(*embeddings())
    assert passes[64, np.float64] == 1 < passes[64, np.float32]


def test_a_path_goes_on_from_the_last_pass(passes):
    GDLogisticRegressionCV(alphas=10, cv=2).fit(*blobs(2000, 10))
    assert passes.total() <= 45  # each of 18 new starts would add one


def test_the_default_search_stops_once_nothing_is_left(passes):
    search = GDLogisticRegressionCV(cv=2).fit(*blobs(2000, 10))
    assert len(search.alphas_) <= 6
    assert passes.total() <= 45


def test_a_path_keeps_its_shared_matrix(passes):
    logistic_path(*embeddings(), alphas=[100, 30, 10, 3], l1_ratio=0)
    assert passes.total() <= 50


@pytest.mark.parametrize(
    ("make", "alphas", "most"),
    [
        (lambda: blobs(300, 200), 4.0 ** np.arange(7), 19),  # no long step against L2
        (lambda: words(1000, 5000), 8.0 ** -np.arange(6), 111),  # the curvature fades
    ],
)
def test_a_ridge_path(passes, make, alphas, most):
    logistic_path(*make(), alphas=alphas, l1_ratio=0)
    assert passes.total() <= most


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(2e4, 0), (1e4, 1)])
def test_a_sample_starts_a_strong_penalty_near_its_minimum(alpha, l1_ratio):
    model = GDLogisticRegression(alpha=alpha, l1_ratio=l1_ratio)
    assert model.fit(*blobs(200_000, 10)).n_iter_[0] <= 3


def test_a_lasso_path_reads_all_columns_about_once_a_penalty(passes):
    X, y = blobs(1000, 800)
    strongest = logistic_path(X, y, alphas=1).alphas
    passes.clear()
    logistic_path(X, y, alphas=strongest * np.geomspace(1, 0.5, 20))
    assert passes[800, np.float64] <= 25
    assert passes.total() <= 75


@pytest.mark.parametrize(
    ("alpha", "l1_ratio", "most"), [(1, 0, 5), (1, 1, 5), (0, 0, 6)]
)
def test_a_large_fit_starts_from_a_sample(monkeypatch, alpha, l1_ratio, most):
    (X, y), sizes, evaluate = blobs(200_000, 10), [], objective.evaluate
    X[:, 0] = np.arange(len(y)) % 9000 == 0  # the sample has next to none of these

    def counted(rows, theta, request):
        sizes.append(rows.shape[0])
        return evaluate(rows, theta, request)

    monkeypatch.setattr(objective, "evaluate", counted)
    model = GDLogisticRegression(alpha=alpha, l1_ratio=l1_ratio).fit(X, y)
    assert set(sizes) == {len(y) // 16, len(y)}
    assert sizes.count(len(y)) <= most
    assert model.loss_curve_[0] == pytest.approx(np.log(2))
    assert model.loss_curve_[1] < 1.01 * model.loss_curve_[-1]
    # Penalties this weak have nearly the same minimum.
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    ours, theirs = (oracles.objective(m, X, y, alpha, l1_ratio) for m in (model, peer))
    assert ours <= theirs * (1 + 1e-7)


def test_many_classes_and_no_column_that_varies(capfd):
    y = np.arange(8000) % 3000
    model = GDLogisticRegression().fit(np.ones((len(y), 2)), y)
    assert model.converged_
    shares = np.bincount(y) / len(y)
    np.testing.assert_allclose(model.predict_proba([[1, 1]])[0], shares, rtol=1e-2)
    assert capfd.readouterr() == ("", "")  # LAPACK prints of an empty matrix


def test_slow_steps_of_a_softmax_under_l1_pay_for_a_coupled_matrix(passes):
    rng, (n_rows, n_columns) = np.random.default_rng(1), (2500, 10_000)
    columns = (rng.zipf(1.2, 12 * n_rows) - 1) % n_columns
    X = sparse.csr_array(
        (np.ones(len(columns)), (np.arange(n_rows).repeat(12), columns))
    )
    scores = X @ rng.normal(size=(X.shape[1], 3)) + rng.gumbel(size=(n_rows, 3))
    model = GDLogisticRegression(alpha=0.5, l1_ratio=1).fit(X, scores.argmax(axis=1))
    assert model.converged_
    assert passes.total() <= 80
