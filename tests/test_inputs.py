"""Data as users hold it gives the same model, and bad input a clear error."""

import pickle
import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from tests.data import X6, Y6, Y6_SOFTMAX, blobs, words

TEXT = getattr(np.dtypes, "StringDType", lambda: str)()  # it came in NumPy 2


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
        Y6.astype(object),
        np.array([b"no", b"yes"])[Y6],
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]")[Y6],
        np.array([date(2020, 1, 1), date(2021, 1, 1)])[Y6],
        np.array(["a name too long to be inlined", "and another as long"], TEXT)[Y6],
    ],
)
def test_labels_of_any_kind(y):
    model = GDLogisticRegression().fit(X6, y)
    assert_allclose(model.coef_, [[0.767054]], rtol=1e-3)
    assert model.predict([[0], [5]]).tolist() == list(y)[::5]
    assert model.score(X6, y) == model.score(X6, np.array(list(y))) == 4 / 6
    for scoring in ("neg_log_loss", "accuracy", get_scorer("balanced_accuracy")):
        search = GDLogisticRegressionCV(alphas=2, cv=2, scoring=scoring)
        assert search.fit(X6, y).best_score_ == search.fit(X6, Y6).best_score_


def test_score_weighs_rows_and_counts_an_unknown_label_as_a_mistake():
    model = GDLogisticRegression().fit(X6, Y6)
    assert model.score(X6, [7, 0, 1, 0, 1, 1], [4, 1, 1, 1, 1, 2]) == 0.4
    with pytest.raises(ValueError, match="Mix of label"):
        model.score(X6, Y6.astype(str))


def test_a_y_of_row_numbers():
    X = np.random.default_rng(0).normal(size=(20_001, 1))
    with pytest.warns(UserWarning, match="unique classes"):
        GDLogisticRegression().fit(X[:30], np.arange(30) % 16)
    GDLogisticRegression().fit(X[:30], np.arange(30) % 15)
    for model in (GDLogisticRegression(), GDLogisticRegressionCV()):
        with pytest.raises(ValueError, match=r"10,001 classes.*limit.*10,000"):
            model.fit(X, np.arange(len(X)) // 2)


@pytest.mark.parametrize("y", [Y6, Y6_SOFTMAX])
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"learning_rate": 0.1}])
def test_weights_that_leave_one_class(y, label, settings):
    with pytest.warns(ConvergenceWarning, match="one class") as caught:
        model = GDLogisticRegression(**settings).fit(X6, y, y == label)
    assert len(caught) == 1
    assert np.isfinite(model.predict_log_proba(X6)).all()
    assert (model.predict(X6) == label).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("contain", [np.array, np.ndarray.tolist])
def test_a_model_set_by_hand(n_classes, contain):
    X, y = blobs(n_classes=n_classes)
    fitted = GDLogisticRegression(tol=1e-8).fit(X, y)

    def by_hand():
        model = GDLogisticRegression(warm_start=True)
        for name in ("classes_", "coef_", "intercept_"):
            setattr(model, name, contain(getattr(fitted, name)))
        return model

    assert_allclose(by_hand().predict_proba(X), fitted.predict_proba(X))
    assert by_hand().score(X, y) == fitted.score(X, y)
    assert_array_equal(by_hand().to_sklearn().coef_, fitted.coef_)
    warm = by_hand().fit(X, y)
    assert (warm.n_iter_[0], warm.n_features_in_) == (0, 5)
    assert_allclose(by_hand().partial_fit(X, y).coef_, fitted.coef_, atol=1e-3)
    for call in (by_hand().predict, lambda X: by_hand().fit(X, y)):
        with pytest.raises(ValueError, match="4 features need a coef_"):
            call(X[:, :4])


@pytest.mark.parametrize(
    "call",
    [
        lambda: GDLogisticRegression(1e-6).fit(X6, Y6),
        lambda: GDLogisticRegression().fit(X6, Y6[:, None]),
        lambda: GDLogisticRegression(1e308).partial_fit(X6 * 99, Y6, [0, 1]),
        lambda: GDLogisticRegressionCV(learning_rates=[1e-6], cv=2).fit(X6, Y6),
        lambda: make_pipeline(GDLogisticRegression(1e-6)).fit(X6, Y6),
    ],
)
def test_a_warning_points_at_the_caller(call):
    with pytest.warns(UserWarning, match="rate|column") as caught:
        call()
    assert (caught[0].filename, caught[0].lineno) == (
        __file__,
        call.__code__.co_firstlineno,
    )


def test_an_array_with_its_own_take_in_a_search():
    class Foreign:  # like a JAX array, whose `take` flattens
        shape, take = X6.shape, X6.take

        def __array__(self, dtype=None, copy=None):
            return X6

    search = GDLogisticRegressionCV(alphas=2, cv=2, scoring="roc_auc")
    assert search.fit(Foreign(), Y6).best_score_ == search.fit(X6, Y6).best_score_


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


WAITS = np.array([1, 2, "NaT", 1, 2, 1], "timedelta64[ms]")
HOMES = {"home": list("ababab"), "age": X6[:, 0], "town": list("xxyyzz")}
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
    ({"sample_weight": np.ma.masked_equal(Y6 + 1, 2)}, "sample_weight.*missing"),
    ({"sample_weight": WAITS}, "sample_weight.*missing"),
    ({"y": np.ma.masked_equal(Y6_SOFTMAX, 2)}, "missing"),
    ({"y": list(np.ma.masked_equal(Y6_SOFTMAX, 2))}, "missing"),
    ({"y": WAITS}, "NaT"),
    ({"y": [pd.Timestamp(0), pd.NaT] * 3}, "missing"),
    ({"y": pd.Series([True, False, None] * 2, dtype="boolean")}, "missing"),
    ({"y": pd.Categorical(["a", "b", None] * 2)}, "missing"),
    ({"X": list(np.ma.masked_equal(X6, 2))}, "masked"),
    ({"X": WAITS[:, None]}, "NaT"),
    ({"X": [[wait] for wait in WAITS]}, "NaT"),
    ({"X": pd.DataFrame({"wait": WAITS})}, "NaT"),
    ({"X": pd.DataFrame({"day": pd.Timestamp(0, tz="UTC") + pd.Series(WAITS)})}, "NaT"),
    ({"X": pl.DataFrame({"wait": WAITS})}, "NaT"),
    ({"X": np.array([[1.0], [pd.NA]] * 3)}, "missing"),
    ({"X": pd.DataFrame(HOMES)}, r"\['home', 'town'\].*OneHotEncoder"),
    ({"X": pd.DataFrame(HOMES).astype("category")}, r"\['home', 'town'\].*OneHot"),
    ({"X": pl.DataFrame(HOMES)}, r"\['home', 'town'\].*OneHotEncoder"),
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


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("model", "wrong", "right"),
    [
        (GDLogisticRegression(), "sample_weights", "sample_weight"),
        (GDLogisticRegression(), "coefs_init", "coef_init"),
        (GDLogisticRegressionCV(), "weights", "sample_weight"),
        (GDLogisticRegressionCV(), "group", "groups"),
    ],
)
def test_a_misspelt_argument_of_fit(model, wrong, right, routing):
    with (
        sklearn.config_context(enable_metadata_routing=routing),
        pytest.raises(ValueError, match=f"'{wrong}'. Did you mean '{right}'"),
    ):
        model.fit(X6, Y6, **{wrong: np.ones(6)})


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


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 0), (np.float64, 1e6)])
def test_wide_rows_are_rotated_without_a_copy(dtype, far):
    X, y = blobs(60, 40_000)
    X[:, 0] += far
    X = X.astype(dtype)
    GDLogisticRegression().fit(X, y)  # which may compile
    tracemalloc.start()
    assert GDLogisticRegression().fit(X, y).converged_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes


def test_the_penalty_can_be_read_before_a_bad_c_is_refused():
    model = GDLogisticRegression(C=0)
    assert model.penalty == "l2"
    with pytest.raises(ValueError, match="'C' parameter"):
        model.fit([[0], [1]], [0, 1])
