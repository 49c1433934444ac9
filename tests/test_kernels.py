"""The kernels equal the array path to rounding, and load only where they pay."""

import cProfile
import multiprocessing
import os
import pstats
import subprocess
import sys

import numpy as np
import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklearn_gdlogreg._data import compiled, rows
from sklearn_gdlogreg._data.block import Block, View
from sklearn_gdlogreg._data.matrices import host_matrix
from sklearn_gdlogreg._data.sampling import Standard
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._objective import columns
from sklearn_gdlogreg._objective import evaluate as passes
from sklearn_gdlogreg._objective.evaluate import Probe, Request
from sklearn_gdlogreg._objective.hessian import Plan
from sklearn_gdlogreg._objective.weighing import Capped, counted
from tests import oracles
from tests.data import ROOT, blobs, words

pytestmark = pytest.mark.skipif(not compiled.are_kernels_on(), reason="needs Numba")

evaluate, survey = own_threads(passes.evaluate), own_threads(columns.survey)

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "columns of C": lambda X: np.hstack([X, X])[:, : X.shape[1]],
    "rows of F": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "CSR": sparse.csr_array,
}


def both_paths(X, y, weights=None, origin=None, dtype=np.float64):
    """Return the same rows on arrays, and compiled."""
    n_classes, view = y.max() + 1, View(dtype, origin)
    counts = np.ones((1, len(y))) if weights is None else weights
    totals = np.array([np.bincount(y, fold) for fold in counts])
    found = []
    for seen in (view, view._replace(is_compiled=True)):
        block = Block(host_matrix(X), y, weights, n_classes, seen)
        found.append(rows.LocalRows.of(block, rows.Weights.of(totals, 1.0, 1.0)))
    assert found[1].whole.compiled
    return found


def assert_same(paths, theta, request, tolerance=1e-12):
    expected, found = (evaluate(path, theta, request) for path in paths)
    for ours, theirs in zip(found, expected, strict=True):
        size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * size)
    return found


def parameters(n_columns, n_models, n_classes, scale=0.3):
    shape = n_columns + 1, n_models, rows.count_outputs(n_classes)
    return np.random.default_rng(0).normal(0, scale, shape)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 3, 14])
@pytest.mark.parametrize("shape", [(1301, 53), (70, 1), (29, 300)])
def test_models_on_folds(layout, n_classes, shape):
    X, y = blobs(*shape, n_classes)
    X[:, 1:] *= X[:, 1:] > -0.5
    X[:, 0] += 1e6
    weights = np.random.default_rng(0).random((3, len(y)))
    weights[1] = weights[1] > 0.2
    weights[2, : len(y) // 2] = 0  # whole tiles are held out
    origin = np.eye(1, shape[1])[0] * 1e6
    paths = both_paths(layout(X), y, weights, origin)
    for folds in (np.array([1]), np.array([0, 1, 2]), np.array([2, 2, 0, 1, 0])):
        assert_same(paths, parameters(shape[1], len(folds), n_classes), Request(folds))
    assert_allclose(*map(survey, paths), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("scale", [0.3, 30, 1e200], ids=["mild", "saturated", "huge"])
def test_a_pass_against_the_oracle(layout, n_classes, scale):
    X, y = blobs(1100, 50, n_classes)
    theta = parameters(50, 1, n_classes, scale)
    loss, dw, db = assert_same(both_paths(layout(X), y), theta, Request(np.array([0])))
    expected = oracles.loss_and_gradient(X, y, theta[:-1, 0].T, theta[-1, 0])
    for ours, truth in zip((loss, dw.T, db), expected, strict=True):
        assert_allclose(ours / len(y), truth, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("margin", [20, 300, 720, 800])
def test_tiny_losses_keep_their_digits(n_classes, margin):
    y = np.arange(64) % n_classes
    X = np.eye(n_classes)[y]
    weights = np.eye(n_classes) if n_classes > 2 else np.array([[-1.0], [1.0]])
    theta = np.pad(margin * weights, [(0, 1), (0, 0)])[:, None]
    loss, _, _ = evaluate(both_paths(X, y)[1], theta, Request(np.array([0])))
    expected = 64 * np.log1p((n_classes - 1) * np.exp(-float(margin)))
    assert_allclose(loss, expected, rtol=1e-14, atol=1e-320)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("layout", ["C", "F", "CSR"])
def test_a_bad_score_spoils_its_own_model_alone(n_classes, value, layout):
    X, y = blobs(100, 4, n_classes)
    theta, request = parameters(4, 2, n_classes), Request(np.zeros(2, int))
    theta[1, 0, 0] = value
    sums = [evaluate(p, theta, request) for p in both_paths(LAYOUTS[layout](X), y)]
    for expected, found in zip(*sums, strict=True):
        assert_allclose(found, expected, rtol=1e-12)
    assert np.isfinite(sums[1][0]).tolist() == [False, True]


@pytest.mark.parametrize("layout", ["C", "F", "CSR"])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("n_chosen", "rest", "share"),
    [(9, "frozen", 1.0), (9, "frozen", 0.2), (3, "diagonal", 0.5), (0, "shared", 1.0)],
)
def test_probes_and_hessians(layout, n_classes, n_chosen, rest, share):
    X, y = blobs(1500, 9, n_classes)
    weights = (np.arange(1500.0) % 3)[None, :]
    paths = both_paths(LAYOUTS[layout](X * (X > 0)), y, weights)
    theta, present = parameters(9, 1, n_classes, 2), np.ones(n_classes, bool)
    statistics = survey(paths[0])
    standard = Standard(statistics.mean, statistics.precision, 1500.0)
    chosen = [np.arange(n_chosen)] * theta.shape[2] if n_chosen else []
    for weigh, coupled in [(Capped(0.1), True), (counted(0.1, present), False)]:
        plan = Plan(chosen, coupled, rest, share, weigh)
        plan = plan._replace(skips_zeros=n_classes == 2 or not coupled)
        assert_same(paths, theta, Request(None, None, plan, standard))
    answers = set()
    for far, ruled_out in [(1e-3, 1e-30), (1e3, 1e-3), (1e3, 1e-30)]:
        probe = Probe(theta[:, 0] / 10, far, ruled_out, present)
        expected, found = (evaluate(p, theta, Request(None, probe))[0] for p in paths)
        assert_array_equal(found, expected)
        answers.add(tuple(found > 0))
    assert len(answers) == 3


@pytest.mark.parametrize(
    ("layout", "n_classes", "stored", "computed"),
    [
        ("F", 2, np.float32, np.float32),
        ("C", 2, np.float32, np.float64),
        ("C", 6, np.float64, np.float32),
        ("CSR", 6, np.float32, np.float32),
    ],
)
def test_float32(layout, n_classes, stored, computed):
    X, y = blobs(3000, 60, n_classes)
    X, origin = LAYOUTS[layout]((X + 100).astype(stored)), np.full(60, 100.0)
    tolerance = 1e-5 if computed is np.float32 else 1e-12
    paths = both_paths(X, y, origin=origin, dtype=computed)
    assert_same(paths, parameters(60, 1, n_classes), Request(np.array([0])), tolerance)


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(rows, "MIN_COMPILED_TIME", 0)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "layout",
    [
        *LAYOUTS.values(),
        lambda X: X[::-1].copy()[::-1],
        lambda X: X.repeat(2, 1)[:, ::2],
    ],
)
def test_iterates_are_the_textbooks(layout, n_classes):
    X, y = blobs(700, 50, n_classes)
    model = GDLogisticRegression(0.5, max_iter=300, tol=None, alpha=2, l1_ratio=0.5)
    coef, intercept, costs = oracles.textbook(X, y, 0.5, 300, 2, 0.5)
    assert_allclose(model.fit(layout(X), y).coef_, coef, rtol=0, atol=1e-10)
    assert_allclose(model.intercept_, intercept, rtol=0, atol=1e-10)
    assert_allclose(model.loss_curve_, costs, rtol=0, atol=1e-10)


@pytest.mark.usefixtures("always")
def test_a_far_sparse_column_that_some_rows_lack():
    X, y = blobs(20_000, 3)
    X[:, 0] = 1000 + X[:, 0]
    X[7, 0] = 0
    model = GDLogisticRegression().fit(sparse.csr_array(X), y)
    assert oracles.objective(model, X, y) <= oracles.newton_minimum(X, y) * (1 + 1e-6)


@pytest.mark.parametrize("make", [lambda n: blobs(n, 40), lambda n: words(n, 500)])
def test_python_calls_do_not_grow_with_the_tiles(monkeypatch, make):
    monkeypatch.setattr(rows, "MAX_PARTS", 2)

    def calls(n_rows):
        X, y = make(n_rows)
        _, path = both_paths(X, y)
        job = path, parameters(X.shape[1], 1, 2), Request(np.array([0]))
        evaluate(*job)
        profile = cProfile.Profile()
        profile.runcall(evaluate, *job)
        return pstats.Stats(profile).total_calls

    with threadpool_limits(1):
        assert calls(300_000) == calls(20_000)


def large_fit(_=None):
    return GDLogisticRegression().fit(*blobs(60_000, 30)).coef_


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_other_processes_give_the_same_bits():
    expected = large_fit()
    for coef in Parallel(2)(delayed(large_fit)() for _ in range(2)):
        assert_array_equal(coef, expected)
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(pool.apply_async(large_fit).get(120), expected)


def test_a_search_gives_the_same_bits_on_any_threads_and_nearly_without(monkeypatch):
    X, y = blobs(30_000, 20)
    search = GDLogisticRegressionCV(learning_rates=[0.5], max_iter=20, tol=None)

    def scores(n_threads):
        with threadpool_limits(n_threads):
            return search.fit(X, y).cv_results_["mean_test_score"]

    assert_array_equal(scores(1), found := scores(5))
    monkeypatch.setenv("GDLOGREG_DISABLE_JIT", "1")
    assert_allclose(found, scores(2), rtol=1e-12)


def run(code, **environment):
    start = "import sys; from tests.data import blobs; from sklearn_gdlogreg import *\n"
    environment = os.environ | environment
    command = [sys.executable, "-W", "error", "-c", start + code]
    return subprocess.check_output(
        command, cwd=ROOT, env=environment, text=True
    ).split()


LOADED = "; print('numba' in sys.modules)\n"
LARGE = "GDLogisticRegression().fit(*blobs(60_000, 30))"


def test_only_long_fits_load_numba():
    small = "model = GDLogisticRegression().fit(*blobs(10_000, 20))"
    small += "; model.predict_proba(blobs(300_000, 20)[0])"
    small += "; GDLogisticRegression(1.0).fit(*blobs(500, 5))"
    assert run(small + LOADED + LARGE + LOADED) == ["False", "True"]


@pytest.mark.parametrize("name", ["GDLOGREG_DISABLE_JIT", "NUMBA_DISABLE_JIT"])
def test_the_switches(name):
    assert run(LARGE + LOADED, **{name: "1"}) == ["False"]


COUNTS = """
from sklearn_gdlogreg._kernels.fused import binomial_pass as kernel
print(len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))
"""


def test_a_later_process_compiles_nothing():
    large_fit()
    assert run(LARGE + COUNTS) == ["1", "0"]


def test_with_no_writable_folder_nothing_is_cached():
    # The tests may run as root, whom no permission stops.
    refuse = """if True:
        import numba, tempfile
        def refuse(*args, **kwargs): raise PermissionError
        tempfile.TemporaryFile = refuse
    \n"""
    assert run(refuse + LARGE + COUNTS) == ["0", "1"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_is_good_to_its_last_bits(dtype):
    import numba

    from sklearn_gdlogreg._kernels import scalars

    exp = numba.njit(lambda x: [scalars.exp(value) for value in x])
    lowest = np.log(np.finfo(dtype).smallest_subnormal)
    x = np.append(np.linspace(lowest - 5, 60, 5001), [-np.inf, np.nan]).astype(dtype)
    found, expected = np.array(exp(x)), np.exp(x.astype(float)).astype(dtype)
    assert (np.abs(found - expected)[:-1] <= 2 * np.spacing(expected[:-1])).all()
    assert found[-2] == 0
    assert np.isnan(found[-1])
