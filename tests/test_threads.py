"""Threads change no bit of a result, and leave BLAS as they found it."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_gdlogreg import GDLogisticRegression
from sklearn_gdlogreg._data import threads
from tests.data import blobs, words


def blas_threads():
    return [
        lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
    ]


def fit(X, y, **settings):
    model = GDLogisticRegression(max_iter=8, tol=None, **settings).fit(X, y)
    return model.predict_proba(X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: blobs(150_000, 60),
        lambda: blobs(9000, 90, 4),
        lambda: blobs(150, 4000),
        lambda: words(20_000, 3000),
    ],
    ids=["tall", "softmax", "wide", "sparse"],
)
@pytest.mark.parametrize("settings", [{}, {"learning_rate": 0.01}, {"l1_ratio": 1}])
def test_the_same_bits_on_any_number_of_threads(make, settings):
    X, y = make()
    results = []
    for n_threads in (1, 2, 5):
        with threadpool_limits(n_threads):
            results.append(fit(X, y, **settings))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("n_threads", [1, 2])
def test_the_thread_count_follows_the_blas_limit(n_threads):
    meeting = threading.Barrier(n_threads, timeout=30)

    def look(_):
        meeting.wait()
        return threading.get_ident(), max(blas_threads())

    with threadpool_limits(n_threads), threads.own_threads():
        seen = set(threads.each(look, range(4)))
    assert len(seen) == n_threads
    assert {limit for _, limit in seen} == {1}


def test_ctrl_c_restores_blas_and_the_model(monkeypatch):
    X, y = blobs(40_000, 40)
    model = GDLogisticRegression().fit(X[:, :3], y)
    coef, before = model.coef_, (blas_threads(), threading.active_count())

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn_gdlogreg._objective.objective.scores_of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (blas_threads(), threading.active_count()) == before
    assert model.coef_ is coef
    assert model.n_features_in_ == 3


def test_the_last_thread_to_leave_restores_blas():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        theirs = threads.own_threads()
        with threads.own_threads():
            other.submit(theirs.__enter__).result()
        assert max(other.submit(blas_threads).result()) == 1
        other.submit(theirs.__exit__, None, None, None).result()
        assert blas_threads() == before


def test_concurrent_fits():
    X, y = blobs(30_000, 40)
    before, expected = blas_threads(), fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: fit(X, y), range(12)):
            assert_array_equal(result, expected)
        assert blas_threads() == before


def fit_in_child():
    return blas_threads(), fit(*blobs(30_000, 40))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_fork_during_a_fit():
    before = blas_threads()
    with threads.own_threads():
        _, expected = fit_in_child()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            limits, result = pool.apply_async(fit_in_child).get(60)
    assert limits == before
    assert_array_equal(result, expected)
