"""Data as users hold it gives the same model, and bad input a clear error."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning, NotFittedError

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from tests.data import X6, Y6, Y6_SOFTMAX, blobs, words


def memmap(X):
    np.save("X.npy", X)
    return np.load("X.npy", mmap_mode="r")


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def split_entries(X):
    """Store each entry as two halves, in a CSR matrix that is not canonical."""
    X = sparse.csr_matrix(X)
    return sparse.csr_matrix(
        (X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape
    )


CONTAINERS = {
    "lists": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "memmap": memmap,
    "big-endian": lambda X: X.astype(">f8"),
    "wide indices": wide_indices,
    "split entries": split_entries,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    **{name: lambda X, name=name: X.astype(name) for name in ("u1", "i8", "f2", "O")},
    **{
        name: getattr(sparse, name)
        for name in (
            "csr_matrix",
            "csc_array",
            "coo_array",
            "lil_array",
            "dok_array",
            "bsr_array",
            "dia_matrix",
        )
    },
}


@pytest.mark.parametrize("contain", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("rate", ["auto", 1e-5])
def test_every_container_gives_the_same_model(contain, rate):
    X, y = blobs(60, 3)
    X = np.clip(X * 90 + 100, 0, 255).round()  # their squares would wrap in a byte
    model = GDLogisticRegression(rate, max_iter=30, tol=None)
    expected = model.fit(X, y).predict_proba(X)
    held = contain(X)
    before = pickle.dumps(held) if sparse.issparse(held) else np.array(held)
    assert_allclose(model.fit(held, y).predict_proba(held), expected, atol=1e-9)
    assert model.coef_.dtype == np.float64
    assert_array_equal(
        pickle.dumps(held) if sparse.issparse(held) else np.array(held), before
    )


@pytest.mark.parametrize(
    "y",
    [
        Y6.astype(bool),
        Y6 * 2 - 1,
        Y6 * 10**12,
        Y6 + 3.0,
        Y6.astype(np.uint64),
        np.array(["no", "yes"])[Y6],
        ["no", "no", "yes", "no", "yes", "yes"],
        np.array([5, 7], dtype=object)[Y6],
        pd.Series(["no", "yes"], dtype="category")[Y6],
        pd.Series(["no", "yes"], dtype="string")[Y6],
        pd.Series(Y6, dtype="Int64"),
        pl.Series(["no", "yes"])[Y6],
    ],
)
def test_labels_of_any_kind(y):
    model = GDLogisticRegression().fit(X6, y)
    assert_allclose(model.coef_, [[0.767054]], rtol=1e-3)
    assert model.predict([[0], [5]]).tolist() == list(y)[::5]
    assert model.score(X6, np.array(list(y))) == pytest.approx(4 / 6)


def test_a_column_of_labels_warns():
    with pytest.warns(DataConversionWarning):
        GDLogisticRegression().fit(X6, Y6[:, None])


def test_weights_are_read_only_and_of_any_size():
    weights = np.full(6, 1e-60)
    weights.flags.writeable = False
    model = GDLogisticRegression(alpha=1e-60, class_weight="balanced")
    assert_allclose(
        model.fit(X6.astype("f4"), Y6, weights).coef_, [[0.767054]], rtol=1e-3
    )
    assert_allclose(
        GDLogisticRegression(alpha=2).fit(X6, Y6, 2).coef_, model.coef_, rtol=1e-3
    )


def with_value(value, container=np.asarray):
    X = X6.copy()
    X[2] = value
    return container(X)


BAD_DATA = [
    ({"X": with_value(np.nan)}, "NaN"),
    ({"X": with_value(np.nan), "sample_weight": [1, 1, 0, 1, 1, 1]}, "NaN"),
    ({"X": with_value(np.inf, sparse.csr_array)}, "infinity"),
    ({"X": with_value(1e200)}, "too large"),
    ({"X": pd.DataFrame(with_value(np.nan)).convert_dtypes()}, "NaN"),
    ({"X": np.ma.masked_equal(X6, 2)}, "masked"),
    ({"X": X6.ravel()}, "2D"),
    ({"X": X6[:5]}, "inconsistent numbers of samples"),
    ({"X": [["a"]] * 6}, "convert string"),
    ({"y": None}, "requires y"),
    ({"y": np.ones(6)}, "one class"),
    ({"y": Y6 + 0.5}, "continuous"),
    ({"y": Y6 + 1j}, "Complex"),
    ({"y": np.where(Y6, 1, np.nan)}, "NaN"),
    ({"y": ["a", "b", None, "a", "b", "a"]}, "missing"),
    ({"y": ["a", "b", np.nan, "a", "b", "a"]}, "missing"),
    ({"y": np.eye(6)}, "1d array"),
    ({"y": sparse.csr_array(np.eye(6))}, "sparse"),
    ({"sample_weight": [1, 1, -3, 1, 1, 1]}, "sample_weight"),
    ({"sample_weight": [1, 1, np.nan, 1, 1, 1]}, "sample_weight"),
    ({"sample_weight": list("abcdef")}, "sample_weight"),
    ({"sample_weight": np.ones(5)}, "sample_weight"),
    ({"sample_weight": np.zeros(6)}, "sample_weight"),
    ({"sample_weight": Y6}, "one class"),
]


@pytest.mark.parametrize(("bad", "cause"), BAD_DATA)
@pytest.mark.parametrize(
    "model", [GDLogisticRegression(), GDLogisticRegressionCV(cv=2, alphas=2)]
)
def test_bad_data_is_named_and_the_model_survives(model, bad, cause):
    model.fit(pd.DataFrame({"a": X6[:, 0], "b": 1.0}), Y6_SOFTMAX)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X6, "y": Y6, **bad})
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"learning_rate": rate}
            for rate in (0, -1, np.nan, np.inf, "fast", None, True, [1])
        ),
        {"max_iter": -1},
        {"max_iter": 10.5},
        {"tol": -1},
        {"alpha": np.inf},
        {"C": 0},
        {"alpha": 1, "C": 0.01},
        {"l1_ratio": 1.1},
        {"l1_ratio": 0.5, "learning_rate": 0.1},
        {"fit_intercept": "no"},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"class_weight": {"0": 2}},
        {"init": "ones"},
        {"random_state": "seed"},
        {"validation_fraction": 1},
        {"n_iter_no_change": 0},
        {"verbose": -1},
    ],
)
def test_bad_parameters_are_named(settings):
    model = GDLogisticRegression(**settings)
    with pytest.raises(ValueError, match=next(iter(settings))):
        model.fit(X6, Y6)
    with pytest.raises(NotFittedError):
        model.predict(X6)


def test_a_misspelt_argument_of_fit():
    with pytest.raises(ValueError, match="sample_weights"):
        GDLogisticRegression().fit(X6, Y6, sample_weights=np.ones(6))


@pytest.mark.parametrize(
    "start", [{"coef_init": [1, 2]}, {"coef_init": [np.nan]}, {"intercept_init": 1.0}]
)
def test_bad_starts_are_named(start):
    with pytest.raises(ValueError, match=next(iter(start))):
        GDLogisticRegression(fit_intercept=False).fit(X6, Y6, **start)


@pytest.mark.parametrize(
    ("y", "labels"), [(Y6_SOFTMAX, r"\[0, 1, 2\]"), (Y6 + 5, r"\[5, 6\]")]
)
def test_a_warm_start_on_other_labels(y, labels):
    model = GDLogisticRegression(warm_start=True).fit(X6, Y6)
    with pytest.raises(ValueError, match=rf"\[0, 1\].*{labels}"):
        model.fit(X6, y)


def peak_memory(X, y, **settings):
    tracemalloc.start()
    GDLogisticRegression(tol=None, max_iter=4, **settings).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("order", ["C", "F"])
def test_x_is_not_copied(order):
    X, y = blobs(400_000, 50)
    assert peak_memory(np.asarray(X, order=order), y) < X.nbytes / 4


def test_sparse_stays_sparse():
    X, y = words(2000, 1_000_000)
    assert peak_memory(X, y) < 20 * 8 * X.shape[1]


def test_many_classes_need_no_score_for_every_row_at_once():
    X = np.random.default_rng(0).normal(size=(40_000, 10))
    assert peak_memory(X, np.arange(len(X)) % 1000) < 40_000 * 1000 * 8 / 2
