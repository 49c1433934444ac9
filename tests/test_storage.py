"""Stored and exported models."""

import copy
import pickle
import pickletools

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime import InferenceSession
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV, summarize
from tests import oracles
from tests.data import ROOT, X6, Y6, blobs, periodic

X, Y = blobs(n_classes=3)
FRAME = pd.DataFrame(X, columns=list("abcde"))
PUBLIC = [
    "sklearn_gdlogreg.classifier.GDLogisticRegression",
    "sklearn_gdlogreg.search.GDLogisticRegressionCV",
]
MODELS = {
    "fit": lambda: GDLogisticRegression(early_stopping=True).fit(FRAME, Y),
    "sparse": lambda: GDLogisticRegression(l1_ratio=1).fit(FRAME, Y).sparsify(),
    "stream": lambda: GDLogisticRegression().partial_fit(FRAME, Y, classes=[0, 1, 2]),
    "search": lambda: GDLogisticRegressionCV(alphas=2).fit(FRAME, Y.astype(str)),
}


def stored(name):
    """Open a file that is never made again: it stands for what users have on disk."""
    return pickle.loads((ROOT / "tests" / "stored" / f"{name}.pickle").read_bytes())


def through_joblib(model):
    joblib.dump(model, "model.joblib")
    return joblib.load("model.joblib", mmap_mode="r")


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize(
    "round_trip",
    [
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: skops.io.loads(
            skops.io.dumps(model), trusted=[*PUBLIC, "scipy.sparse._csr.csr_matrix"]
        ),
        through_joblib,
        copy.deepcopy,
    ],
    ids=["pickle", "skops", "joblib", "deepcopy"],
)
def test_round_trips_to_the_same_bits(make, round_trip):
    model = make()
    loaded = round_trip(model)
    assert_array_equal(loaded.predict_proba(FRAME), model.predict_proba(FRAME))
    np.testing.assert_equal(vars(loaded.densify()), vars(model.densify()))


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_holds_no_private_class_and_no_training_data(make):
    stored = pickle.dumps(make())
    modules = {str(argument) for _, argument, _ in pickletools.genops(stored)}
    assert sum(name.startswith("sklearn") for name in modules) == 1
    assert len(stored) < X.nbytes


def test_a_newer_format_is_refused():
    state = GDLogisticRegression().fit(X6, Y6).__getstate__()
    with pytest.raises(ValueError, match=r"format version 4.*Upgrade"):
        GDLogisticRegression().__setstate__({**state, "_format_version": 4})


def test_models_stored_in_format_1():
    plain, streamed, search = (
        stored(f"format1_{name}") for name in ("classifier", "stream", "search")
    )
    for model in (plain, search):
        assert_allclose(
            model.decision_function(X6), 0.767054 * X6[:, 0] - 1.917634, atol=1e-5
        )
        assert model.predict([[5]]).tolist() == ["yes"]
        assert vars(model).keys() == vars(copy.copy(model).fit(X6, Y6)).keys()
        assert_array_equal(model.to_sklearn().coef_, model.coef_)
        assert model.get_params()["bounds"] is model.penalty_factor is None
    assert search.cv_results_["param_alpha"].tolist() == [1e8, 1]
    assert (search.refit, search.l1_ratios_.tolist()) == ("best", [0])
    assert search.Cs_.tolist() == [1e-8, 1]
    # What release 0.1.0 itself learns from this chunk, at a tight `tol`.
    assert_allclose(streamed.partial_fit(X6[3:], Y6[3:]).coef_, [[0.72852]], atol=1e-3)


@pytest.mark.parametrize("is_dense", [False, True])
def test_a_wide_stream_of_format_1_goes_on(is_dense):
    """It has had the first 400 rows, in four chunks."""
    model = stored("format1_wide_stream")
    X, y = periodic(800, 1100)
    assert oracles.objective(model, X, y) == pytest.approx(0.45910030)
    for rows in np.split(np.arange(400, 800), 4):
        model.partial_fit(X[rows].toarray() + 1e-9 if is_dense else X[rows], y[rows])
    # Release 0.1.0 itself reaches this, and the minimum is 0.4094.
    assert oracles.objective(model, X, y) < 0.41626


@pytest.mark.parametrize("is_fitted", [True, False])
def test_the_migration_of_a_search_restores_its_grid(is_fitted):
    search = GDLogisticRegressionCV(
        learning_rates=[0.1, 0.2], alphas=[0, 4], l1_ratios=[1, 0, 1], max_iter=0, cv=2
    )
    if is_fitted:
        with pytest.warns(ConvergenceWarning):
            search.fit(X6, Y6)
    state = {**search.__getstate__(), "_format_version": 1}
    loaded = GDLogisticRegressionCV.__new__(GDLogisticRegressionCV)
    newer = "refit", "Cs_", "l1_ratios_", "bounds", "penalty_factor", "_total_weight"
    loaded.__setstate__({k: v for k, v in state.items() if k not in newer})
    unknown = {"_total_weight": None} if is_fitted else {}
    np.testing.assert_equal(vars(loaded), vars(search) | unknown)


def test_a_search_stored_in_format_2():
    search = stored("format2_search")
    assert search.learning_rates_.tolist() == [0.5, "auto"]
    assert (search.refit, search.Cs_.tolist()) == ("1se", [1, 2])
    assert_allclose(search.coef_, [[0.767054]], atol=1e-3)
    assert vars(search).keys() == vars(copy.copy(search).fit(X6, Y6)).keys()


def waves(n_rows, n_columns):
    """Dense rows from no random generator, whose output a release may change."""
    X = np.sin(np.outer(np.arange(n_rows), np.arange(n_columns) ** 0.5 + 1))
    return X, (X[:, 0] + np.cos(np.arange(n_rows) * 2.7) > 0).astype(int)


def by_class(X, y):
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


@pytest.mark.parametrize(
    ("name", "data", "before", "after"),
    [
        ("sorted", by_class(*waves(800, 4)), 0.55078201, 0.5155),  # minimum 0.5088
        ("sparse", periodic(800, 1100), 0.43150168, 0.4162),  # minimum 0.4094
    ],
)
def test_streams_of_format_3_go_on(name, data, before, after):
    """They have had the first 600 rows, in six chunks."""
    model, (X, y) = stored(f"format3_{name}_stream"), data
    assert oracles.objective(model, X, y) == pytest.approx(before)
    for rows in np.split(np.arange(600, 800), 2):
        model.partial_fit(X[rows], y[rows])
    assert oracles.objective(model, X, y) < after


def test_a_search_stored_in_format_3():
    search = stored("format3_search")
    assert (search.bounds, search.penalty_factor) == ((0, 0.5), [2])
    assert_allclose(search.decision_function(X6), 0.5 * X6[:, 0] - 1.25, atol=1e-6)
    assert vars(search).keys() == vars(copy.copy(search).fit(X6, Y6)).keys()


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_to_sklearn(make):
    model = make()
    exported = model.to_sklearn()
    assert type(exported) is LogisticRegression
    assert b"gdlogreg" not in pickle.dumps(exported)
    assert_allclose(exported.predict_proba(FRAME), model.predict_proba(FRAME))
    assert_array_equal(exported.predict(FRAME), model.predict(FRAME))
    assert exported.feature_names_in_.tolist() == list("abcde")
    assert not np.shares_memory(exported.intercept_, model.intercept_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_pipeline_in_onnxruntime(n_classes):
    # skl2onnx 1.20 cannot be imported beside scikit-learn 1.10.
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    X, y = blobs(n_classes=n_classes)
    X = X.astype(np.float32)
    pipeline = make_pipeline(StandardScaler(), GDLogisticRegression()).fit(X, y)
    exported = Pipeline([*pipeline.steps[:-1], ("model", pipeline[-1].to_sklearn())])
    graph = to_onnx(exported, X[:1], options={"zipmap": False})
    labels, probabilities = InferenceSession(graph.SerializeToString()).run(
        None, {"X": X}
    )
    assert_allclose(probabilities, pipeline.predict_proba(X), atol=1e-6)
    assert_array_equal(labels, pipeline.predict(X))


def test_a_separated_model_that_version_1_called_converged_gets_no_table():
    X, y = blobs(300, 3)
    X[:, 2] = y * (np.arange(300) < 20)
    with pytest.warns(ConvergenceWarning, match="separable"):
        state = GDLogisticRegression(alpha=0).fit(X, y).__getstate__()
    model = GDLogisticRegression()
    model.__setstate__(state | {"converged_": True, "_format_version": 1})
    with pytest.raises(ValueError, match="separable"):
        summarize(model, X, y)
