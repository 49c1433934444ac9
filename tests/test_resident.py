"""With many weights, the solver's own arrays stay on the device too."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV, logistic_path
from sklearn_gdlogreg._data import device, linalg
from sklearn_gdlogreg._data.resident import Resident, ResidentMatrix
from tests.data import blobs

SHAPES = {  # which lead to each kind of P
    "full": (3000, 300, 2),
    "coupled": (3000, 90, 3),
    "shared": (2000, 200, 40),
    "diagonal": (100, 4000, 2),
}


@pytest.fixture(params=["torch", "torch-cuda", "cupy"])
def put(request):
    if request.param == "cupy":
        yield pytest.importorskip("cupy").asarray
        return
    torch = pytest.importorskip("torch")
    where = request.param.partition("-")[2] or "cpu"
    if where == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")

    class Unmixed(torch.overrides.TorchFunctionMode):
        """Refuse NumPy arrays beside tensors, as CUDA does."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ not in ("asarray", "as_tensor"):
                assert function.__name__ != "__array__"
                assert not any(isinstance(arg, np.ndarray) for arg in args), function
            return function(*args, **(kwargs or {}))

    with Unmixed():
        yield lambda values: torch.asarray(values, device=where)


@pytest.fixture
def keep(put):
    home = ResidentMatrix(put(np.zeros((1, 1))))
    return lambda values: home.fetch(values.copy())


def _assign(a, b):
    a[:-1] += b[1:] * 2
    a[-1] = 3
    a.put(np.array([0, 5]), b.take(np.array([1, 2])))
    return np.multiply(a, b, out=b)


@pytest.mark.parametrize(
    "compute",
    [
        lambda a, b: -(a + b) / (2 - abs(b) ** 2) * np.arange(4.0),
        lambda a, b: np.arange(4.0) @ a.T @ b,
        lambda a, b: np.vdot(a, b) * np.dot(a[0], b[1]),
        lambda a, b: np.einsum("jk,jk->k", a, b) + a.diagonal() + b.sum(0),
        lambda a, b: np.diag(a[0]) + np.clip(b, 0, 1),
        lambda a, b: a[np.ix_([0, 2], [1, 3])].flatten(),
        lambda a, b: a[np.array([True, False, True, False])].reshape(-1, 2),
        _assign,
    ],
)
def test_arithmetic_is_numpy_s_and_stays(keep, compute):
    a, b = np.random.default_rng(0).normal(size=(2, 4, 4))
    found = compute(keep(a), keep(b))
    assert isinstance(found, Resident)
    assert_allclose(np.asarray(found), compute(a, b), rtol=1e-12)


def test_other_functions_get_a_copy_that_cannot_be_changed(keep):
    a = keep(np.array([3.0, -1.0]))
    assert np.sign(a).tolist() == [1, -1]
    assert a.max() == 3
    with pytest.raises(ValueError, match="read-only"):
        a.sort()


def test_linear_algebra(keep):
    A, B = (M @ M.T for M in np.random.default_rng(0).normal(size=(2, 5, 9)))
    factor, failed = linalg.cholesky(keep(A))
    assert not failed
    x = linalg.cholesky_solve(factor, B[0])
    assert_allclose(np.asarray(x), np.linalg.solve(A, B[0]))
    assert linalg.cholesky(keep(-A))[1]
    V = np.asarray(linalg.inverse_root(keep(B)))
    assert_allclose(V.T @ B @ V, np.eye(5), atol=1e-12)
    V = np.asarray(linalg.eigenvectors(keep(A)))
    assert_allclose(V.T @ A @ V, np.diag(np.linalg.eigvalsh(A)), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", SHAPES)
def test_reaches_the_minimum(put, shape, dtype):
    X, y = blobs(*SHAPES[shape])
    minimum = GDLogisticRegression().fit(X, y).loss_curve_[-1]
    model = GDLogisticRegression().fit(put(X.astype(dtype)), put(y))
    assert model.converged_
    assert type(model.coef_) is np.ndarray
    assert b"resident" not in pickle.dumps(model)
    accuracy = 1e-6 if dtype == np.float64 else 1e-4
    assert model.loss_curve_[-1] == pytest.approx(minimum, rel=accuracy)


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 0},
        {"fit_intercept": False, "class_weight": "balanced"},
        {"penalty_factor": np.arange(8) % 2},
        {"early_stopping": True, "random_state": 0},
        {"warm_start": True},
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_settings(put, settings, n_classes, monkeypatch):
    monkeypatch.setattr("sklearn_gdlogreg._data.rows.MIN_RESIDENT", 0)
    X, y = blobs(600, 8, n_classes)
    found, expected = (
        GDLogisticRegression(**settings).fit(A[:300], b[:300]).fit(A, b).coef_
        for A, b in ((put(X), put(y)), (X, y))
    )
    assert_allclose(found, expected, atol=1e-4)


def test_a_search_and_a_path(put, monkeypatch):
    monkeypatch.setattr("sklearn_gdlogreg._data.rows.MIN_RESIDENT", 0)
    X, y = blobs(600, 8, 3)
    both = (put(X), put(y)), (X, y)
    searches = (GDLogisticRegressionCV(cv=2, alphas=4).fit(*data) for data in both)
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in searches), atol=1e-4)
    paths = (logistic_path(*data, alphas=[10, 1], l1_ratio=0) for data in both)
    assert_allclose(*(path.coefs for path in paths), atol=1e-4)


@pytest.mark.parametrize(("shape", "expected"), [("full", 3), ("shared", 2)])
def test_an_iteration_returns_only_a_few_scalars(put, shape, expected, monkeypatch):
    monkeypatch.setattr("sklearn_gdlogreg._data.rows.GPU_CALL_TIME", 0)  # no new P
    X, y = map(put, blobs(*SHAPES[shape]))
    sizes, to_host, counts = [], device.to_host, []
    monkeypatch.setattr(
        device, "to_host", lambda a: sizes.append((b := to_host(a)).size) or b
    )
    for max_iter in (2, 4):
        sizes.clear()
        assert (
            GDLogisticRegression(max_iter=max_iter, tol=None).fit(X, y).n_iter_
            == max_iter
        )
        counts.append((sizes.count(1), len(sizes) - sizes.count(1)))
    n_scalars, n_arrays = np.diff(counts, axis=0)[0] / 2
    assert (n_scalars, n_arrays) == (expected, 0)
