"""The plots of a fit, a search and a path."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import sem
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlogreg import (
    GDLogisticRegression,
    GDLogisticRegressionCV,
    LossCurveDisplay,
    PathDisplay,
    SearchDisplay,
    logistic_path,
)
from tests.data import X6, Y6, blobs


@pytest.fixture(autouse=True)
def every_figure_can_be_drawn():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_plot_of_a_pipeline_with_validation():
    model = GDLogisticRegression(0.5, early_stopping=True, random_state=0)
    display = LossCurveDisplay.from_estimator(
        make_pipeline(StandardScaler(), model).fit(*blobs())
    )
    assert_array_equal(display.lines_[0].get_ydata(), model.loss_curve_)
    assert_array_equal(display.lines_[1].get_ydata(), model.validation_loss_curve_)
    assert legend(display) == ["learning_rate=0.5", "learning_rate=0.5, validation"]


def test_plot_of_several_fits():
    with pytest.warns(ConvergenceWarning):
        fits = [
            GDLogisticRegression(rate, alpha=1e3).fit(X6, Y6) for rate in ("auto", 1)
        ]
    display = LossCurveDisplay.from_estimator(fits)
    again = LossCurveDisplay.from_estimator({"mine": fits[0]}, ax=display.ax_)
    assert legend(again) == ["learning_rate=auto", "learning_rate=1 (diverged)", "mine"]
    again.figure_.canvas.draw()
    assert again.ax_.get_ylim()[1] < 2


def test_plot_of_a_search():
    search = GDLogisticRegressionCV(
        learning_rates=[0.01, 1, 1e3], alphas=[1e4, 1], max_iter=300
    )
    display = LossCurveDisplay.from_estimator(search.fit(*blobs()))
    assert legend(display) == [
        "learning_rate=0.01",
        "learning_rate=1 (best)",
        "learning_rate=1e+03 (diverged)",
    ]
    display.figure_.canvas.draw()


@pytest.mark.parametrize(
    ("estimator", "error"),
    [
        (GDLogisticRegression(), NotFittedError),
        (StandardScaler(), TypeError),
        ([], ValueError),
    ],
)
def test_what_cannot_be_plotted(estimator, error):
    with pytest.raises(error):
        LossCurveDisplay.from_estimator(estimator)


@pytest.mark.parametrize(("rate", "yscale"), [(3, "linear"), (300, "log")])
def test_a_swinging_curve_is_shown_whole(rate, yscale):
    with pytest.warns(ConvergenceWarning, match="too large"):
        model = GDLogisticRegression(rate, max_iter=60).fit(X6, Y6)
    display = LossCurveDisplay.from_estimator(model)
    low, high = display.ax_.get_ylim()
    assert low <= model.loss_curve_.min() < model.loss_curve_.max() < high
    assert high < 2 * model.loss_curve_.max()
    assert display.ax_.get_yscale() == yscale
    assert legend(display) == [f"learning_rate={rate} (swings)"]


def test_line_arguments_and_a_log_axis():
    model = GDLogisticRegression(0.5, early_stopping=True).fit(*blobs())
    display = LossCurveDisplay.from_estimator(
        model, yscale="log", c="r", lw=3, label="a"
    )
    assert display.ax_.get_yscale() == "log"
    assert {(x.get_color(), x.get_linewidth()) for x in display.lines_} == {("r", 3)}
    assert legend(display) == ["a", "a, validation"]


def test_a_penalty_search_draws_its_refit():
    search = GDLogisticRegressionCV().fit(*blobs())
    (line,) = LossCurveDisplay.from_estimator(search).lines_
    assert_array_equal(line.get_ydata(), search.loss_curve_)


def test_scores_against_the_penalty():
    search = GDLogisticRegressionCV(refit="1se")
    pipeline = make_pipeline(StandardScaler(), search).fit(*blobs())
    display, results = SearchDisplay.from_estimator(pipeline), search.cv_results_
    means = results["mean_test_score"]
    assert_array_equal(
        display.lines_[0].get_data(), [search.alphas_[::-1], means[::-1]]
    )
    assert display.choice_.get_xydata().tolist() == [
        [search.alpha_, search.best_score_]
    ]
    band = display.bands_[0].get_paths()[0].vertices
    edges = band[band[:, 0] == search.alphas_[1], 1]
    error = sem([results[f"split{fold}_test_score"][1] for fold in range(5)])
    assert_allclose([edges.min(), edges.max()], [means[1] - error, means[1] + error])
    assert display.ax_.get_xscale() == "log"


def test_a_grid_search_with_several_metrics_and_auto():
    pipeline = make_pipeline(GDLogisticRegression(max_iter=9, tol=None))
    grid = {"learning_rate": [0.5, "auto", 0.01], "alpha": [0, 9]}
    grid = {f"gdlogisticregression__{name}": values for name, values in grid.items()}
    search = GridSearchCV(
        pipeline, grid, scoring=["accuracy", "roc_auc"], refit="roc_auc"
    )
    means = search.fit(*blobs()).cv_results_["mean_test_roc_auc"]
    display = SearchDisplay.from_estimator(search)
    assert legend(display)[:2] == ["alpha=0", "alpha=0, learning_rate=auto"]
    assert_array_equal(display.lines_[0].get_data(), [[0.01, 0.5], means[[2, 0]]])
    assert_array_equal(display.lines_[1].get_ydata(), means[1])
    assert display.ax_.get_ylabel() == "Held-out roc_auc"
    across = SearchDisplay.from_estimator(search, param_name="alpha")
    assert_array_equal(across.lines_[1].get_data(), [[0, 9], means[[1, 4]]])
    assert across.ax_.get_xlim()[0] <= 0
    with pytest.raises(ValueError, match="param_name"):
        SearchDisplay.from_estimator(search, param_name="tol")


@pytest.mark.parametrize(
    ("plot", "given", "error"),
    [
        (SearchDisplay.from_estimator, GDLogisticRegressionCV(), NotFittedError),
        (SearchDisplay.from_estimator, GDLogisticRegression(), TypeError),
        (PathDisplay.from_path, GDLogisticRegressionCV(), TypeError),
    ],
)
def test_what_is_no_search_or_path(plot, given, error):
    with pytest.raises(error):
        plot(given)


def test_coefficients_against_the_penalty():
    X, y = blobs(n_columns=3)
    frame = pd.DataFrame({"$a_$": X[:, 0], "never": 0, "_b": X[:, 1], "c": X[:, 2]})
    path = logistic_path(frame, y, alphas=[1, 1000, 5])
    display = PathDisplay.from_path(path)
    assert sorted(legend(display)) == [" _b", r"\$a_\$", "c"]
    assert_array_equal(
        display.lines_[2].get_data(), [[1000, 5, 1], path.coefs[[1, 2, 0], 0, 3]]
    )


def test_only_the_largest_of_many_coefficients_are_named():
    X, y = blobs(n_columns=20, n_classes=3)
    X[:, 7] = X[:, 7] + 2 * (y == 2)
    display = PathDisplay.from_path(logistic_path(X, y, alphas=9))
    assert legend(display)[0] == "x7: 2"
    assert len(legend(display)) == 10 < len(display.lines_)


def test_a_mixed_search_keeps_colours_together_and_failures_out_of_view():
    params = [{"alpha": a, "learning_rate": r} for a in (1, 9) for r in (1, 5, "auto")]
    scores = np.array([[-0.1, -35, -0.09, -0.2, -0.3, -0.15]] * 2)
    display = SearchDisplay(params, scores, "learning_rate", chosen=2).plot()
    assert [line.get_color() for line in display.lines_] == ["C0", "C0", "C2", "C2"]
    assert display.choice_.get_label() == "chosen: learning_rate=auto, alpha=1"
    assert -2 < display.ax_.get_ylim()[0] < -0.3


@pytest.mark.parametrize("name", ["_first", r"$\broken$"])
def test_a_curve_is_named_as_it_was_given(name):
    model = GDLogisticRegression().fit(*blobs())
    display = LossCurveDisplay.from_estimator({name: model})
    display.figure_.canvas.draw()
    (shown,) = legend(display)
    assert name.strip("$") in shown


@pytest.mark.parametrize("curve", [[0, 0], [np.inf, 0.7, 0.5]])
def test_costs_that_no_axis_can_show(curve):
    model = GDLogisticRegression().fit(*blobs())
    model.loss_curve_ = np.array(curve, float)
    low, high = LossCurveDisplay.from_estimator(model).ax_.get_ylim()
    assert low <= curve[-1] < high < 2
