"""Arrays of other libraries are computed on where they are.

array-api-strict's second device refuses to become NumPy, as a GPU would. PyTorch and
CuPy are tested where they are installed, on CUDA if there is one.
"""

import pickle
from itertools import product

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklearn_gdlogreg._data import device
from tests.data import blobs
from tests.studies import assert_studies_agree


@pytest.fixture(params=["strict", "torch", "torch-cuda", "cupy"])
def put(request):
    if request.param == "strict":
        return lambda values: strict.asarray(values, device=strict.Device("device1"))
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    where = request.param.partition("-")[2] or "cpu"
    if where == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return lambda values: torch.asarray(values, device=where)


@pytest.fixture
def same_steps(monkeypatch):
    """Let a GPU take the host's steps. It would else estimate P at other times."""
    monkeypatch.setattr("sklearn_gdlogreg._data.rows.GPU_CALL_TIME", 0)


@pytest.mark.usefixtures("same_steps")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_scorecard_and_a_table(put, n_classes):
    assert_studies_agree(put, lambda a: np.asarray(device.to_host(a)), n_classes)


@pytest.mark.usefixtures("same_steps")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 30, "l1_ratio": 1, "class_weight": "balanced"},
        {
            "learning_rate": 0.3,
            "max_iter": 20,
            "tol": None,
            "early_stopping": True,
            "random_state": 0,
        },
    ],
)
def test_gives_the_numpy_model(put, n_classes, dtype, settings, monkeypatch):
    X, y = blobs(12_000, 6, n_classes)
    y, weights = 2 * y + 1, np.arange(len(y)) % 3 + 0.5
    expected = GDLogisticRegression(**settings).fit(X, y, weights)
    there, fetched, to_host = put(X.astype(dtype)), [], device.to_host
    monkeypatch.setattr(
        device, "to_host", lambda a: fetched.append(to_host(a)) or fetched[-1]
    )
    monkeypatch.setattr(device.DeviceMatrix, "block_bytes", 2**17)
    model = GDLogisticRegression(**settings).fit(there, put(y), put(weights))
    assert max(a.size for a in fetched if a.ndim > 1) <= (7 * n_classes) ** 2
    assert type(model.coef_) is type(model.classes_) is np.ndarray
    assert model.coef_.dtype == dtype
    atol = 1e-8 if dtype == np.float64 else 1e-3
    assert_allclose(model.coef_, expected.coef_, atol=atol)
    for method in (
        "predict_proba",
        "predict_log_proba",
        "decision_function",
        "predict",
    ):
        result = getattr(model, method)(there)
        assert (type(result), result.device) == (type(there), there.device)
        assert_allclose(
            to_host(result), getattr(model, method)(X.astype(dtype)), atol=1e-5
        )
    assert model.score(there, put(y)) == pytest.approx(expected.score(X, y), abs=1e-3)
    assert type(there).__module__.split(".")[0].encode() not in pickle.dumps(model)


def test_a_pass_makes_as_many_transfers_in_any_number_of_blocks(put, monkeypatch):
    X, y = map(put, blobs(4000, 6))
    transfers, to_host, counts = [], device.to_host, []
    monkeypatch.setattr(device, "to_host", lambda v: transfers.append(1) or to_host(v))
    for block_bytes, max_iter in product((2**30, 2**15), (1, 2)):
        monkeypatch.setattr(device.DeviceMatrix, "block_bytes", block_bytes)
        transfers.clear()
        GDLogisticRegression(0.1, max_iter=max_iter, tol=None).fit(X, y)
        counts.append(len(transfers))
    assert np.diff(counts)[::2].tolist() == [3, 3]


def test_offsets_integers_and_a_diagonal(put):
    X, y = blobs(50, 3000)
    X = (X * 3).astype(np.int64)
    X[:, 0] += 10**9
    model = GDLogisticRegression(tol=1e-6).fit(put(X), put(y.astype(bool)))
    assert_allclose(
        model.coef_, GDLogisticRegression(tol=1e-6).fit(X, y).coef_, atol=1e-5
    )
    assert_array_equal(device.to_host(model.sparsify().predict(put(X))), y.astype(bool))


def test_text_labels_come_back_as_numpy(put):
    X, y = blobs()
    model = GDLogisticRegression().partial_fit(
        put(X), np.array(["a", "b"])[y], ["a", "b"]
    )
    assert_array_equal(model.predict(put(X)), model.predict(X))


@pytest.mark.filterwarnings("ignore:The best learning_rate")
@pytest.mark.parametrize(
    "settings",
    [
        {"alphas": 3, "scoring": "f1_macro"},
        {"learning_rates": [0.1, 1], "max_iter": 9, "tol": None},
    ],
)
def test_search(put, settings):
    X, y = blobs(n_classes=3)
    found, expected = (
        GDLogisticRegressionCV(cv=2, **settings)
        .fit(*data)
        .cv_results_["mean_test_score"]
        for data in ((put(X), put(y)), (X, y))
    )
    assert_allclose(found, expected, atol=1e-8)


def test_bad_input(put):
    X, y = blobs()
    model = GDLogisticRegression().fit(X, y)
    for bad, cause in (
        (X * np.nan, "NaN"),
        (X[:, 0].copy(), "2D"),
        (X + 1j, "Complex"),
    ):
        with pytest.raises(ValueError, match=cause):
            model.fit(put(bad), y)
        with pytest.raises(ValueError, match=cause):
            model.predict(put(bad))
    with pytest.raises(ValueError, match="continuous"):
        model.fit(put(X), put(y + 0.5))


def test_a_softmax_pass_makes_few_sweeps_and_transfers(monkeypatch):
    torch = pytest.importorskip("torch")
    X, y = map(torch.asarray, blobs(500, 3, 7))
    sweeps, transfers, to_host = [], [], device.to_host

    class Watcher(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            is_scores = isinstance(result, torch.Tensor) and result.numel() == 500 * 7
            if is_scores and function.__name__ not in ("reshape", "to", "__get__"):
                sweeps.append(function.__name__)
            return result

    monkeypatch.setattr(device, "to_host", lambda v: transfers.append(1) or to_host(v))
    counts = []
    for max_iter in (1, 2):
        sweeps.clear(), transfers.clear()
        with Watcher():
            GDLogisticRegression(0.1, max_iter=max_iter, tol=None).fit(X, y)
        counts.append((len(sweeps), len(transfers)))
    # The scores are written by the product, the intercept, the top, exp and the scale.
    assert np.diff(counts, axis=0).tolist() == [[5, 3]], sweeps


def test_a_tensor_that_records_gradients():
    torch = pytest.importorskip("torch")
    X, y = blobs()
    model = GDLogisticRegression().fit(torch.tensor(X, requires_grad=True), y)
    assert_allclose(model.coef_, GDLogisticRegression().fit(X, y).coef_)
    with pytest.raises(ValueError, match="Sparse tensors"):
        model.fit(torch.tensor(X).to_sparse(), y)


@pytest.mark.parametrize("rate", ["auto", 0.5])
def test_autocast_changes_no_bit(rate):
    torch = pytest.importorskip("torch")
    X, y = blobs(n_classes=3)
    X, model = torch.asarray(X, dtype=torch.float32), GDLogisticRegression(rate)
    expected = model.fit(X, y).predict_proba(X)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert torch.equal(model.fit(X, y).predict_proba(X), expected)
        assert (X @ X.T).dtype == torch.bfloat16
