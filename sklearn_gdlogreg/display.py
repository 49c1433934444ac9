"""Plot the cost against the iteration."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlogreg._search.results import at_chosen_penalty
from sklearn_gdlogreg._types import Floats
from sklearn_gdlogreg.classifier import GDLogisticRegression
from sklearn_gdlogreg.search import GDLogisticRegressionCV

HEADROOM = 1.5  # the view ends this far above the start, however far a curve flies
MAX_LEGEND_INSIDE = 4  # more labels than this would cover the curves


class LossCurveDisplay:
    """The cost at each iteration, for one fit, several fits or a search over rates.

    Create it with `from_estimator`. It needs matplotlib, which is the `plot` extra.

    Parameters
    ----------
    curves : list of ndarray
        The cost of each fit, at the start and after each update.
    labels : list of str
        A name for each curve.
    diverged : list of bool, default=None
        Which curves belong to a rate that was too large. They are dotted and named so.
    validation_curves : list of ndarray or None, default=None
        The validation loss of each fit that has one. They are dashed.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of matplotlib Line2D
        Each curve, followed by its validation curve if it has one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_gdlogreg import GDLogisticRegression, LossCurveDisplay
    >>> model = GDLogisticRegression().fit(*load_iris(return_X_y=True))
    >>> LossCurveDisplay.from_estimator(model).ax_.get_xlabel()
    'Iteration'
    """

    def __init__(
        self,
        curves: Sequence[Floats],
        labels: Sequence[str],
        *,
        diverged: Sequence[bool] | None = None,
        validation_curves: Sequence[Floats | None] | None = None,
    ) -> None:
        self.curves = curves
        self.labels = labels
        self.diverged = diverged
        self.validation_curves = validation_curves

    @classmethod
    def from_estimator(cls, estimator: Any, ax: Any = None) -> Self:
        """Plot the curves of fitted estimators.

        Parameters
        ----------
        estimator : estimator, or a list or dict of estimators
            A fitted `GDLogisticRegression`, a `GDLogisticRegressionCV` (each rate at
            the chosen penalty, averaged over folds) or a Pipeline that ends in one.
            A fitted `GridSearchCV` stands for its best estimator. The
            keys of a dict name its curves.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : LossCurveDisplay
            The plotted display.
        """
        if isinstance(estimator, Mapping):
            named = list(estimator.items())
        else:
            several = isinstance(estimator, list | tuple)
            named = [(None, model) for model in (estimator if several else [estimator])]
        if not named:
            raise ValueError("There is no estimator to plot.")
        found = [curve for name, model in named for curve in _curves(model, name)]
        curves, labels, diverged, validation = map(list, zip(*found, strict=True))
        display = cls(curves, labels, diverged=diverged, validation_curves=validation)
        return display.plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : LossCurveDisplay
            This display.
        """
        import matplotlib.pyplot as plt
        from matplotlib.ticker import MaxNLocator

        if ax is None:
            _, ax = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
        diverged = self.diverged or [False] * len(self.curves)
        validation = self.validation_curves or [None] * len(self.curves)
        top = HEADROOM * max(curve[0] for curve in self.curves)
        if ax.lines:
            top = max(top, ax.get_ylim()[1])
        ax.set_ylim(0, top)  # first, as scaling to a cost near overflow would fail
        self.lines_ = []
        for curve, label, swings, held_out in zip(
            self.curves, self.labels, diverged, validation, strict=True
        ):
            style = {"linestyle": ":", "linewidth": 1.2, "zorder": 1} if swings else {}
            name = f"{label} (diverged)" if swings else label
            self.lines_ += ax.plot(curve, label=name, **style)
            if held_out is not None:
                name, colour = f"{label}, validation", self.lines_[-1].get_color()
                self.lines_ += ax.plot(held_out, "--", label=name, color=colour)
        ax.set(xlabel="Iteration", ylabel="Cost")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        if len(ax.lines) <= MAX_LEGEND_INSIDE:
            ax.legend(loc="upper right")
        elif ax.figure.get_layout_engine():  # which makes room beside the axes
            ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        else:
            ax.legend(loc="upper right", fontsize="x-small")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _curves(model: Any, name: Any) -> Iterator[tuple[Floats, str, bool, Floats | None]]:
    """Yield each curve of a model, its label, its divergence and its validation."""
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    if not isinstance(model, GDLogisticRegression | GDLogisticRegressionCV):
        raise TypeError(
            "Expected a GDLogisticRegression, a GDLogisticRegressionCV or a Pipeline "
            f"that ends in one, got {type(model).__name__}."
        )
    check_is_fitted(model)
    if isinstance(model, GDLogisticRegression):
        label = _label(model.learning_rate) if name is None else str(name)
        validation = getattr(model, "validation_loss_curve_", None)
        yield model.loss_curve_, label, model._diverged, validation
        return
    for index, rate, curve in zip(
        at_chosen_penalty(model),
        model.learning_rates_,
        model.cv_loss_curves_,
        strict=True,
    ):
        label = _label(rate) if name is None else f"{name}, {_label(rate)}"
        if index == model.best_index_:
            label += " (best)"
        yield curve, label, bool(model.cv_results_["diverged"][index]), None


def _label(rate: Any) -> str:
    return (
        f"learning_rate={rate}"
        if isinstance(rate, str)
        else f"learning_rate={rate:.3g}"
    )
