"""Dask's rounds are few, and fits that share them give what they would alone."""

import threading
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklearn_gdlogreg._data import lockstep
from tests import oracles
from tests.data import blobs
from tests.test_dask import Rounds


def in_eighths(values):
    return da.from_array(values, (len(values) // 8, *values.shape[1:]))


@pytest.fixture(scope="module")
def large():
    return blobs(240_000, 20)


@pytest.mark.parametrize(("alpha", "most"), [(1, 5), (0, 7)])
def test_the_rounds_of_a_fit(large, alpha, most):
    with Rounds() as rounds:
        model = GDLogisticRegression(alpha=alpha).fit(*map(in_eighths, large))
    assert rounds.count <= most
    assert rounds.largest < large[0].nbytes / 12
    expected = GDLogisticRegression(alpha=alpha, tol=1e-7).fit(*large)
    assert model.loss_curve_[-1] == pytest.approx(expected.loss_curve_[-1], rel=1e-7)


@pytest.mark.parametrize("kind", ["frame", "sparse", "sorted", "weighted"])
def test_a_large_fit_starts_from_its_sample(large, kind):
    (X, y), more = large, {}
    if kind == "sorted":
        X, y = X[y.argsort()], np.array(["no", "yes"])[np.sort(y)]
    lazy = in_eighths(X)
    if kind == "frame":
        lazy = dd.from_pandas(pd.DataFrame(X), 7)
    elif kind == "sparse":
        lazy = lazy.map_blocks(sparse.csr_matrix)
    elif kind == "weighted":
        more = {"sample_weight": 1.0 + y + (X[:, 0] > 0), "offset": 3 * X[:, 1]}
    model = GDLogisticRegression(class_weight="balanced" if more else None)
    first, second, *_, last = model.fit(lazy, y, **more).loss_curve_
    assert second - last < (first - last) / 50
    assert last == pytest.approx(model.fit(X, y, **more).loss_curve_[-1], rel=1e-7)


@pytest.mark.parametrize("settings", [{}, {"alphas": 4}, {"l1_ratios": [1]}])
def test_the_folds_of_a_search_share_their_rounds(settings):
    X, y = blobs(4000, 6)
    search = GDLogisticRegressionCV(**settings)
    with Rounds() as rounds:
        found = search.fit(in_eighths(X), in_eighths(y)).cv_results_
    assert rounds.count <= 60
    expected = search.fit(X, y).cv_results_
    for name in ("param_alpha", "split0_test_score", "split4_test_score"):
        assert_allclose(found[name], expected[name], rtol=1e-3)


@pytest.mark.parametrize(("n_cut", "n_rounds"), [(100, 3), (60, 5)])
def test_lengths_take_a_round_only_if_they_differ(n_cut, n_rounds):
    X, y = blobs(200)
    labels = dd.concat([dd.from_array(part) for part in np.split(y, [n_cut])])
    model = GDLogisticRegression(0.1, max_iter=1, tol=None)
    with Rounds() as rounds:
        found = model.fit(dd.from_array(X, 100), labels.values).coef_
    assert rounds.count == n_rounds
    assert_allclose(found, model.fit(X, y).coef_)


@pytest.mark.parametrize("order", "CF")
def test_rows_whose_memory_is_not_aligned(large, order):
    """Dask leaves them so after a transfer."""
    X, y = large
    memory = np.empty(X.nbytes + 3, np.uint8)
    shifted = np.ndarray(X.shape, float, memory, offset=3, order=order)
    shifted[...] = X
    model = GDLogisticRegression().fit(shifted, y)
    expected = oracles.objective(GDLogisticRegression().fit(X, y), X, y)
    assert oracles.objective(model, X, y) == pytest.approx(expected, rel=1e-8)


@pytest.mark.filterwarnings("ignore:The best penalty")
def test_folds_that_wait_inside_a_cached_property():
    """Python 3.11's own has a lock, on which they would wait for each other."""
    X, y = blobs(300, 100, 3)
    search = GDLogisticRegressionCV(
        cv=3, alphas=[10, 0.01], init="random", random_state=0
    )
    found, expected = (
        search.fit(rows, y, offset=X[:, :3]).best_score_ for rows in (in_eighths(X), X)
    )
    assert found == pytest.approx(expected, rel=1e-3)


def test_large_sums_are_added_before_they_reach_the_client():
    X, y = blobs(4000, 600)
    with Rounds() as rounds:
        GDLogisticRegressionCV(alphas=[1], cv=3).fit(in_eighths(X.cumsum(axis=1)), y)
    assert 1 <= rounds.largest / (8 * 601**2) < 1.5


def test_no_rows():
    with pytest.raises(ValueError, match="0 samples"):
        GDLogisticRegression().fit(da.zeros((0, 3)), np.zeros(0))


def count_up(server, n_questions, size=1):
    return [
        lockstep.ask(server, 10 * n_questions + i, size) for i in range(n_questions)
    ]


@pytest.mark.parametrize(
    ("size", "expected"),
    [(1, [[20, 30], [21, 31], [32]]), (10**9, [[20], [30], [21], [31], [32]])],
)
def test_jobs_in_lockstep_are_served_together(size, expected):
    batches = []

    def negate(numbers):
        batches.append(numbers)
        return [-number for number in numbers]

    results = lockstep.together([partial(count_up, negate, n, size) for n in (2, 0, 3)])
    assert results == [[-20, -21], [], [-30, -31, -32]]
    assert batches == expected


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("is_in_job", [False, True])
def test_an_error_in_lockstep_leaves_no_thread(error, is_in_job):
    def fail(*_):
        raise error

    before = set(threading.enumerate())
    jobs = [partial(count_up, list if is_in_job else fail, 2)] * 2 + [fail] * is_in_job
    with pytest.raises(error):
        lockstep.together(jobs)
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()
