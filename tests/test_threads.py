"""Threads change no bit of a result, and leave BLAS as they found it."""

import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklearn_gdlogreg._data import threads
from sklearn_gdlogreg._descent.path import Path
from tests.data import ROOT, blobs, words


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

    with threadpool_limits(n_threads):
        seen = set(threads.own_threads(threads.each)(look, range(4)))
    assert len(seen) == n_threads
    assert {limit for _, limit in seen} == {1}


def test_ctrl_c_restores_blas_and_the_model(monkeypatch):
    X, y = blobs(40_000, 40)
    model = GDLogisticRegression().fit(X[:, :3], y)
    coef, before = model.coef_, (blas_threads(), threading.active_count())

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn_gdlogreg._objective.evaluate._part_sums", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (blas_threads(), threading.active_count()) == before
    assert model.coef_ is coef
    assert model.n_features_in_ == 3


def test_the_last_thread_to_leave_restores_blas():
    before = blas_threads()
    inside, may_leave = threading.Event(), threading.Event()

    @threads.own_threads
    def theirs():
        inside.set()
        may_leave.wait(30)
        return blas_threads()

    @threads.own_threads
    def ours():
        started = other.submit(theirs)
        inside.wait(30)
        return started

    with ThreadPoolExecutor(1) as other:
        started = ours()
        may_leave.set()
        assert max(started.result()) == 1
        assert blas_threads() == before


def test_ctrl_c_at_any_call_restores_blas():
    """Python runs a signal's handler as a call begins or returns."""
    X, y = blobs()
    model = GDLogisticRegression().fit(X, y)

    def interrupted_at(n_events):
        events = itertools.count()

        def profile(frame, event, arg):
            if event in ("call", "c_return") and next(events) == n_events:
                raise KeyboardInterrupt

        try:
            sys.setprofile(profile)
            model.predict(X[:1])
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    with threadpool_limits(2), np.errstate():
        for n_events in itertools.takewhile(interrupted_at, itertools.count()):
            assert set(blas_threads()) == {2}, n_events
    assert n_events > 50


def test_an_error_on_a_helper_reaches_the_caller():
    meeting = threading.Barrier(2, timeout=30)

    def fail_on_the_helper(_):
        meeting.wait()
        return 1 / (threading.current_thread() is threading.main_thread())

    with threadpool_limits(2), pytest.raises(ZeroDivisionError):
        threads.own_threads(threads.each)(fail_on_the_helper, range(2))


@pytest.mark.parametrize(("asked", "n_threads"), [(None, 4), ("3,1", 3), ("1", 1)])
def test_the_cores_are_used_where_no_blas_is_seen(monkeypatch, asked, n_threads):
    monkeypatch.setattr(threads, "_BLAS", threads._BLAS.select(internal_api=[]))
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    monkeypatch.setenv("OMP_NUM_THREADS", asked or "")
    meeting = threading.Barrier(n_threads, timeout=30)
    seen = threads.own_threads(threads.each)(
        lambda _: (meeting.wait(), threading.get_ident())[1], range(12)
    )
    assert len(set(seen)) == n_threads


def test_a_thread_that_outlives_the_main_script():
    script = """if True:
        import threading, numpy as np, threadpoolctl, sklearn_gdlogreg as ours
        threadpoolctl.threadpool_limits(2)
        X = np.random.default_rng(0).normal(size=(40_000, 50))
        def serve():
            threading.main_thread().join()
            print(ours.GDLogisticRegression().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0))
        threading.Thread(target=serve).start()
    """
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT)
    assert float(printed) > 0.99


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

    @threads.own_threads
    def fork():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return fit_in_child(), pool.apply_async(fit_in_child).get(60)

    (_, expected), (limits, result) = fork()
    assert limits == before
    assert_array_equal(result, expected)


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize("alphas", [None, [30, 10]])
@pytest.mark.parametrize("shape", [(40_000, 20), (200, 4000)])
def test_folds_on_threads_change_no_bit(monkeypatch, shape, alphas):
    (X, y), at, used = blobs(*shape), Path.at, set()

    def noted(path, alpha):
        used.add(threading.get_ident())
        return at(path, alpha)

    def scores(n_threads):
        with threadpool_limits(n_threads):
            search = GDLogisticRegressionCV(alphas=alphas).fit(X, y)
        return search.cv_results_["mean_test_score"]

    monkeypatch.setattr(Path, "at", noted)
    alone = scores(1)
    assert len(used) == 1
    assert_array_equal(scores(3), alone)
    assert len(used) > 1


def test_busy_helpers_keep_no_finished_sum_alive():
    both = threading.Barrier(2, timeout=30)

    def is_freed(_):
        both.wait()
        result = weakref.ref(threads.fold(np.ones, [3, 3], np.add))
        found = result() is None
        both.wait()
        return found

    with threadpool_limits(2):
        assert threads.own_threads(threads.each)(is_freed, [0, 1]) == [True, True]


def test_ctrl_c_ends_a_helper_that_shares_work_itself():
    both, deadline = threading.Barrier(2, timeout=30), time.monotonic() + 30

    def work(_):
        both.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        while time.monotonic() < deadline:
            threads.each(abs, [1, 2])
        finished.append(True)

    finished, before = [], threading.active_count()
    with threadpool_limits(2), pytest.raises(KeyboardInterrupt):
        threads.own_threads(threads.each)(work, [0, 1])
    assert not finished
    assert threading.active_count() <= before
