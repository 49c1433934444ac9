"""`GDLogisticRegressionCV`, with `GridSearchCV` and plain loops as oracles."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, get_scorer, log_loss, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from tests import oracles
from tests.data import X6, Y6, blobs, cancer

FIXED = {"max_iter": 25, "tol": None}
at_edge = pytest.mark.filterwarnings("ignore:The best learning_rate")


def split_scores(search):
    results = search.cv_results_
    return np.array(
        [v for k, v in results.items() if k.startswith("split") and "score" in k]
    )


@at_edge
@pytest.mark.parametrize(
    ("n_classes", "container", "cv", "scoring", "class_weight"),
    [
        (2, np.asarray, None, "neg_log_loss", None),
        (3, sparse.csc_array, 3, "neg_log_loss", "balanced"),
        (2, pd.DataFrame, TimeSeriesSplit(3), "roc_auc", "balanced"),
        (3, np.ndarray.tolist, ShuffleSplit(3, random_state=0), "f1_macro", {0: 3}),
        (2, sparse.coo_array, GroupKFold(3), None, None),
        (
            2,
            np.asarray,
            [(np.arange(300) % 120, np.arange(100, 200))],
            "neg_log_loss",
            None,
        ),
    ],
)
def test_equals_grid_search(n_classes, container, cv, scoring, class_weight):
    X, y = blobs(n_classes=n_classes)
    X = container(X)
    groups = {"groups": np.arange(len(y)) % 7} if isinstance(cv, GroupKFold) else {}
    grid = {
        "learning_rate": [0.5, 0.01, 1.0],
        "alpha": [0.0, 9.0],
        "l1_ratio": [0.0, 0.7],
    }
    common = {"class_weight": class_weight, **FIXED}
    ours = GDLogisticRegressionCV(
        **{f"{name}s": values for name, values in grid.items()},
        cv=cv,
        scoring=scoring,
        **common,
    ).fit(X, y, **groups)
    theirs = GridSearchCV(GDLogisticRegression(**common), grid, cv=cv, scoring=scoring)
    theirs.fit(X, y, **groups)
    assert ours.cv_results_.keys() > theirs.cv_results_.keys()
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(split_scores(ours), split_scores(theirs), atol=1e-10)
    assert_array_equal(
        ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"]
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    best = GDLogisticRegression(**ours.best_params_, **common)
    assert_array_equal(ours.coef_, best.fit(X, y).coef_)
    assert ours.score(X, y) == accuracy_score(y, best.predict(X))


@at_edge
@pytest.mark.parametrize("shape", [(200, 5), (60, 4000), (30_000, 30)])
@pytest.mark.parametrize(
    "scoring",
    [
        "neg_log_loss",
        make_scorer(log_loss, response_method="predict_proba", greater_is_better=False),
    ],
)
def test_weights_reach_training_and_scoring(shape, scoring):
    X, y = blobs(*shape)
    weights = np.random.default_rng(0).random(len(y)) * 5
    search = GDLogisticRegressionCV(
        learning_rates=[0.01, 0.03], Cs=[0.5], cv=KFold(3), scoring=scoring, **FIXED
    )
    search.fit(X, y, weights)
    curves = []
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        w, b, costs = oracles.textbook(
            X[train], y[train], 0.03, 25, 2, weights=weights[train]
        )
        loss, _, _ = oracles.loss_and_gradient(X[test], y[test], w, b, weights[test])
        assert split_scores(search)[fold, 1] == pytest.approx(-loss, abs=1e-10)
        curves.append(costs)
    assert_allclose(search.cv_loss_curves_[1], np.mean(curves, axis=0))
    assert (search.C_, search.alpha_, search.cv_results_["param_C"][0]) == (0.5, 2, 0.5)


def test_each_candidate_stops_by_itself():
    X, y = blobs()
    rates = [1.0, 1e200, 0.002, 3.0, 40.0]
    search = GDLogisticRegressionCV(
        learning_rates=rates, alphas=[1], cv=2, max_iter=200
    ).fit(X, y)
    results = search.cv_results_
    assert results["converged"].tolist() == [True, False, False, True, False]
    assert results["diverged"].tolist() == [False, True, False, False, True]
    train, test = next(StratifiedKFold(2).split(X, y))
    for index in (0, 3):
        alone = GDLogisticRegression(rates[index], alpha=1).fit(X[train], y[train])
        assert results["split0_n_iter"][index] == alone.n_iter_[0]
        loss = log_loss(y[test], alone.predict_proba(X[test]))
        assert results["split0_test_score"][index] == pytest.approx(-loss, abs=1e-10)


def test_a_count_of_rates_is_placed_by_the_curvature():
    X, y = cancer()
    search = GDLogisticRegressionCV(learning_rates=10, tol=None, cv=3).fit(X, y)
    bound = 8 * len(X) / np.linalg.norm(np.column_stack([X, np.ones(len(X))]), 2) ** 2
    assert_allclose(
        search.learning_rates_, bound * np.geomspace(0.01, 50, 10), rtol=1e-3
    )
    assert (search.alpha_, search.C_) == (0, np.inf)


@pytest.mark.parametrize(
    ("shape", "l1_ratios"),
    [((300, 8, 2), [0, 1]), ((300, 8, 3), [0.5]), ((60, 3000, 2), [0])],
)
@pytest.mark.parametrize("alphas", [10, None])
def test_the_path_equals_cold_fits(shape, l1_ratios, alphas):
    X, y = blobs(*shape)
    ours = GDLogisticRegressionCV(alphas=alphas, l1_ratios=l1_ratios, cv=2, tol=1e-7)
    ours.fit(X, y)
    if alphas:
        assert_allclose(ours.alphas_, np.logspace(4, -4, 10))
    assert_allclose(ours.Cs_, 1 / ours.alphas_)
    assert ours.l1_ratios_.tolist() == l1_ratios
    grid = {"alpha": ours.alphas_, "l1_ratio": l1_ratios}
    theirs = GridSearchCV(
        GDLogisticRegression(tol=1e-7), grid, cv=2, scoring="neg_log_loss"
    ).fit(X, y)
    assert_allclose(split_scores(ours), split_scores(theirs), atol=1e-5)
    assert {"alpha": ours.alpha_, "l1_ratio": ours.l1_ratio_} == theirs.best_params_
    assert ours.learning_rate_ == "auto"


def test_a_class_that_a_fold_lacks():
    with pytest.warns(UserWarning, match="least populated class"):
        search = GDLogisticRegressionCV(cv=2).fit(
            np.arange(7.0)[:, None], [0, 1, 0, 1, 0, 1, 2]
        )
    assert np.isfinite(split_scores(search)).all()
    assert search.coef_.shape == (3, 1)


def test_a_fold_that_trains_on_one_class():
    search = GDLogisticRegressionCV(cv=TimeSeriesSplit(2), class_weight="balanced").fit(
        X6, Y6
    )
    assert np.isfinite(split_scores(search)).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_named_scorer_on_text_labels_and_folds_that_lack_a_class(n_classes):
    y = np.repeat(list("abc")[:n_classes], 4)
    X = np.arange(len(y))[:, None]
    train, test = np.arange(1, len(y)), np.array([0])
    scoring = "neg_brier_score" if n_classes == 2 else get_scorer("neg_log_loss")
    search = GDLogisticRegressionCV(alphas=[1], cv=[(train, test)], scoring=scoring)
    own = GDLogisticRegression().fit(X[train], y[train]).predict_proba(X[test])[0, 0]
    expected = -((1 - own) ** 2) if n_classes == 2 else np.log(own)
    assert search.fit(X, y).best_score_ == pytest.approx(expected, rel=1e-3)


def test_the_scorer_meets_the_candidates_in_their_order():
    scores = iter([0.1, 0.8, 0.4] * 2)
    search = GDLogisticRegressionCV(
        alphas=[1, 3, 2], cv=2, scoring=lambda *_: next(scores)
    )
    assert search.fit(X6, Y6).cv_results_["mean_test_score"].tolist() == [0.1, 0.8, 0.4]


def test_weights_that_blew_up_are_not_chosen():
    search = GDLogisticRegressionCV(
        learning_rates=[0.1, 100],
        alphas=[1e3],
        cv=[(range(150), range(-50, 0))],
        scoring=lambda model, X, y: np.abs(model.coef_).max(),
    )
    assert search.fit(*blobs()).learning_rate_ == 0.1


def test_a_confident_mistake_is_clipped_as_in_log_loss():
    X, y = np.vstack([X6, [[1e3]]]), np.append(Y6, 0)
    search = GDLogisticRegressionCV(alphas=[1], cv=[(range(6), [5, 6])]).fit(X, y)
    probabilities = GDLogisticRegression().fit(X6, Y6).predict_proba(X[5:])
    assert search.best_score_ == pytest.approx(-log_loss(y[5:], probabilities))


@pytest.mark.parametrize("spelling", ["alphas", "Cs"])
def test_a_count_of_one_penalty_tries_the_default(spelling):
    assert GDLogisticRegressionCV(cv=2, **{spelling: 1}).fit(X6, Y6).alpha_ == 1


def test_ties_go_to_the_lower_log_loss():
    search = GDLogisticRegressionCV(alphas=[1e8, 1, 0.01], scoring="roc_auc", cv=2)
    assert search.fit(X6, Y6).alpha_ == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rates": [1e-4, 1e-3]}, "largest tried, at the edge"),
        ({"learning_rates": [1e-4]}, "ran out of iterations"),
        ({"learning_rates": [50, 100]}, "too large"),
        ({"scoring": lambda model, X, y: np.nan}, "NaN for every candidate"),
    ],
)
def test_one_warning_about_the_chosen_model(settings, message):
    with pytest.warns(ConvergenceWarning, match=message) as caught:
        GDLogisticRegressionCV(max_iter=50, **settings).fit(*blobs())
    assert len(caught) == 1


def test_a_scorer_sees_the_frame_and_need_take_no_weights():
    X, y = blobs(n_columns=2)
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(len(y))[::-1])

    def profit(model, X, y):
        return (X["a"] * (model.predict(X) == y)).sum()

    ours = GDLogisticRegressionCV(alphas=[1], scoring=profit).fit(
        frame, y, np.ones(len(y))
    )
    theirs = GridSearchCV(GDLogisticRegression(), {}, scoring=profit).fit(frame, y)
    assert_allclose(split_scores(ours), split_scores(theirs))


def test_metadata_routing():
    X, y = blobs()
    metadata = {
        "groups": np.arange(len(y)) % 5,
        "sample_weight": np.arange(len(y)) % 3 + 1.0,
    }
    settings = {"alphas": 3, "cv": GroupKFold(3)}
    plain = GDLogisticRegressionCV(scoring="accuracy", **settings).fit(X, y, **metadata)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GDLogisticRegressionCV(scoring="accuracy", **settings)
        make_pipeline(search.set_fit_request(sample_weight=True)).fit(X, y, **metadata)
        assert_array_equal(split_scores(search), split_scores(plain))
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight="worth")
        search.set_params(scoring=scorer).fit(X, y, worth=np.ones(len(y)), **metadata)
        assert not np.array_equal(split_scores(search), split_scores(plain))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        plain.fit(X, y, worth=y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_memory_is_bounded_for_many_candidates_and_folds():
    X, y = blobs(2000, 400)
    search = GDLogisticRegressionCV(learning_rates=50, alphas=20, max_iter=1, tol=None)
    tracemalloc.start()
    search.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * len(X) * 8 / 2
    one_out = GDLogisticRegressionCV(learning_rates=[0.1], cv=LeaveOneOut(), **FIXED)
    assert len(split_scores(one_out.fit(X[:300, :3], y[:300]))) == 300


@pytest.mark.parametrize(
    "settings",
    [
        *({"learning_rates": bad} for bad in (0, -0.1, [], [0.1, -1], "fast")),
        {"learning_rates": [0.1, "auto"]},
        {"refit": True},
        {"refit": lambda results: -1},
        {"alphas": [-1]},
        {"Cs": [0]},
        {"alphas": [1], "Cs": [1]},
        {"l1_ratios": 0.5},
        {"l1_ratios": [0.5], "learning_rates": 3},
        {"scoring": ["accuracy"]},
        {"cv": []},
        {"cv": [([0, 1, 2], [])]},
    ],
)
def test_bad_parameters_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GDLogisticRegressionCV(**{"cv": 2, **settings}).fit(X6, Y6)


@pytest.mark.parametrize("weights", [None, np.ones(60)])
def test_a_scorer_without_weights_is_given_no_row_of_a_missing_class(weights):
    X, y = blobs(60, 3, 3)
    cv = [(np.arange(60), np.flatnonzero(y < 2))]

    def scorer(model, X, y):
        return -log_loss(y, model.predict_proba(X))

    with pytest.raises(ValueError, match="different number of classes"):
        GDLogisticRegressionCV(alphas=[1], cv=cv, scoring=scorer).fit(X, y, weights)


def test_a_scorer_sees_nothing_of_an_earlier_search():
    seen = []

    def scorer(model, X, y):
        seen.append({name for name in vars(model) if name.endswith("_")})
        return model.score(X, y)

    search = GDLogisticRegressionCV(alphas=[1], cv=2, scoring=scorer)
    for _ in range(2):
        search.fit(*blobs(100, 3))
    assert seen == [{"classes_", "coef_", "intercept_", "n_features_in_"}] * 4
