"""The estimates behind P, against the second derivative written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import eigvalsh
from scipy.special import expit, softmax

from sklearn_gdlogreg import GDLogisticRegression
from sklearn_gdlogreg._descent import schedule, woodbury
from sklearn_gdlogreg._descent.metric import Metric
from sklearn_gdlogreg._descent.transforms import Setting
from sklearn_gdlogreg._estimator.inputs import check_dataset
from sklearn_gdlogreg._objective import heavy_rows, hessian
from sklearn_gdlogreg._objective.hessian import Plan
from sklearn_gdlogreg._objective.unison import Unison
from sklearn_gdlogreg._objective.weighing import Capped
from tests import oracles
from tests.data import blobs, posts

EXACT = Capped(0)


def posed(X, y, size=0.1, first_intercept=0):
    """Return an objective, parameters, and the true Hessian (k, d + 1, k, d + 1)."""
    rng = np.random.default_rng(1)
    weights = rng.random(len(y)) + 0.5
    data = check_dataset(model := GDLogisticRegression(), X, y, weights, True)
    objective = data.problem(data.weighted(None), model, 1).objective(
        Setting("auto", 1, 0)
    )
    theta = size * rng.normal(size=data.parameter_shape)
    theta[-1, 0] += first_intercept
    A = np.column_stack([X.toarray() if sparse.issparse(X) else X, np.ones(len(y))])
    a = expit(A @ theta) if theta.shape[1] == 1 else softmax(A @ theta, axis=1)
    W = a[:, :, None] * (np.eye(theta.shape[1]) - a[:, None, :])
    W *= weights[:, None, None] / weights.sum()
    return objective, theta, np.einsum("ijk,ia,ib->jakb", W, A, A, optimize=True)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_all_rows_give_the_exact_hessian(container, n_classes):
    X, y = blobs(2000, 20, n_classes)
    objective, theta, truth = posed(container(X * (X > 2)), y)
    k = theta.shape[1]
    columns = [np.arange(output, 20, 2) for output in range(k)]
    entries = np.concatenate([21 * j + np.append(c, 20) for j, c in enumerate(columns)])
    square = truth.reshape(21 * k, -1)

    _, (coupled,), *_ = objective.estimate(
        theta, Plan(columns, True, "frozen", 1, EXACT, is_working_set=True)
    )
    assert_allclose(coupled, square[np.ix_(entries, entries)], atol=1e-14)

    plan = Plan([np.arange(20)] * k, False, "diagonal", 1, EXACT)
    _, matrices, (total, centre, spread), *_ = objective(theta, plan).estimate
    for j, matrix in enumerate(matrices):
        own = truth[j, :, j]
        assert_allclose(matrix, own, atol=1e-14)
        assert_allclose(total[j] * centre[:, j], own[-1, :-1])
        assert_allclose(
            spread[:, j] + total[j] * centre[:, j] ** 2, own.diagonal()[:-1]
        )

    V = np.random.default_rng(0).normal(size=(21, 3, k))
    expected = np.einsum("amj,jakb,bnk->mn", V, truth, V)
    assert_allclose(hessian.along(objective.rows, theta, V, EXACT), expected)


@pytest.mark.parametrize("start", [(0, 0), (0.1, -5)], ids=["even", "a rare class"])
def test_the_shared_matrix_is_the_pooled_one_scaled_for_each_class(start):
    X, y = blobs(500, 6, 5)
    objective, theta, truth = posed(X @ np.triu(np.ones((6, 6))), y, *start)
    own = np.einsum("jajb->jab", truth)
    totals, centres = own[:, -1, -1], own[:, -1] / own[:, -1, -1:]
    means = totals[:, None, None] * centres[:, :, None] * centres[:, None, :]
    pooled = (own - means).sum(axis=0) / totals.sum()
    gradient = np.random.default_rng(0).normal(size=theta.shape)
    P = Metric.of(
        objective, objective.estimate(theta, Plan([], False, "shared", 1, EXACT))
    )
    for j in range(5):
        model = means[j] + totals[j] * pooled + np.diag(objective.penalty.l2[:, 0])
        assert_allclose(model @ P(gradient)[:, j], gradient[:, j], atol=1e-5)


@pytest.mark.parametrize("with_rare_columns", [False, True])
def test_a_sample_is_close_in_every_direction(with_rare_columns):
    X, y = blobs(100_000, 10)
    if with_rare_columns:
        X[:, :3] = np.arange(len(X))[:, None] % [99_991, 7919, 997] == 12
    objective, theta, truth = posed(X, y)
    plan = Plan([np.arange(10)], True, "frozen", 0.02, EXACT)
    (matrix,) = objective.estimate(theta, plan).matrices
    assert_allclose(eigvalsh(matrix, truth[0, :, 0]), 1, atol=0.25)


def test_an_exact_plan_is_affordable_while_no_weight_is_free():
    model = GDLogisticRegression(fit_intercept=False)
    data = check_dataset(model, *blobs(100, 3, 3), None, True)
    problem = data.problem(data.weighted(None), model, 1)
    objective = problem.objective(Setting("auto", 1, 1))
    point = objective(np.zeros(data.parameter_shape))
    assert schedule.choose(objective, point, np.inf, 1).plan.is_exact


@pytest.mark.parametrize("n_classes", [2, 3])
def test_with_no_light_row_p_inverts_each_class_s_hessian(monkeypatch, n_classes):
    monkeypatch.setattr(woodbury, "HEAVY_SHARE", 1)
    X, y = blobs(heavy_rows.N_HEAVY, 90, n_classes)
    objective, theta, truth = posed(sparse.csr_array(X * (X > 0)), y)
    plan = Plan([], False, "diagonal", 1, EXACT, has_heavy_rows=True)
    P = Metric.of(objective, objective.estimate(theta, plan))
    gradient = np.random.default_rng(0).normal(size=theta.shape)
    for j, move in enumerate(P(gradient).T):
        own = truth[j, :, j] + np.diag(objective.penalty.l2[:, 0])
        assert_allclose(own @ move, gradient[:, j], atol=1e-3)


def test_rows_that_are_all_alike_have_no_heavy_ones():
    X, y = blobs(10_000, 20)
    objective, theta, _ = posed(sparse.csr_array(X), y)
    plan = Plan([], False, "diagonal", 1, EXACT, has_heavy_rows=True)
    assert objective.estimate(theta, plan).heavy is None


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_huge_rows_that_repeat_leave_the_fit_right(dtype, n_classes):
    X, y = posts(1000, 4000, n_classes)
    X = sparse.diags(np.where(np.arange(len(y)) % 200 < 2, 100.0, 1)) @ X
    model = GDLogisticRegression().fit(X.astype(dtype), y)
    assert model.converged_
    exact = GDLogisticRegression(tol=1e-6).fit(X, y)
    assert oracles.gap_bound(exact, X, y) < 1e-8
    best, goal = oracles.objective(exact, X, y), 1e-4 if dtype is np.float32 else 1e-6
    assert oracles.objective(model, X, y) <= best * (1 + goal)


def test_the_curvature_in_unison_is_that_along_each_column_s_members():
    X, y = blobs(300, 8, 4)
    objective, theta, truth = posed(sparse.csr_array(X * (X > 0)), y)
    unison = Unison.of(np.random.default_rng(0).random((8, 4)) < 0.5)
    plan = Plan([np.arange(8)] * 4, False, "frozen", 1, EXACT, unison=unison)
    joint, apart = objective.estimate(theta, plan).in_unison
    blocks = truth[:, unison.columns, :, unison.columns]
    assert_allclose(
        joint,
        np.einsum("cj,cjk,ck->c", unison.members, blocks, unison.members),
        atol=1e-15,
    )
    assert_allclose(apart, np.einsum("cj,cjj->c", unison.members, blocks))


def test_a_sample_finds_rare_columns_whose_rows_are_all_flat():
    X, y = blobs(50_000, 30)
    X[:, :20] = np.arange(len(X))[:, None] % 1009 == np.arange(20)
    objective, theta, _ = posed(X, y)
    theta[:20] = -9
    plan = Plan([np.arange(30)], True, "frozen", 0.05, EXACT)
    (sampled,), (whole,) = (
        objective.estimate(theta, plan._replace(share=s)).matrices for s in (0.05, 1)
    )
    assert_allclose(eigvalsh(sampled, whole), 1, atol=0.3)
