"""Plot the cost against the iteration."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlogreg._descent.solution import has_blown_up
from sklearn_gdlogreg._search.results import at_chosen_penalty
from sklearn_gdlogreg._types import Floats
from sklearn_gdlogreg.classifier import GDLogisticRegression
from sklearn_gdlogreg.display._axes import add_legend, axes, describe, literal, styled
from sklearn_gdlogreg.search import GDLogisticRegressionCV

HEADROOM = 1.5  # the view ends this far above the start, unless a curve swings higher
MAX_LINEAR = 10  # times the start. A higher swing would flatten the other curves.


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
        Which costs blew up. They are dotted and named so, and may leave the picture.
    swinging : list of bool, default=None
        Which other costs did not settle. They are thin and named so.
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
        swinging: Sequence[bool] | None = None,
        validation_curves: Sequence[Floats | None] | None = None,
    ) -> None:
        self.curves = curves
        self.labels = labels
        self.diverged = None if diverged is None else list(diverged)
        self.swinging = None if swinging is None else list(swinging)
        self.validation_curves = validation_curves

    @classmethod
    def from_estimator(
        cls, estimator: Any, ax: Any = None, *, yscale: str | None = None, **kwargs: Any
    ) -> Self:
        """Plot the curves of fitted estimators.

        Parameters
        ----------
        estimator : estimator, or a list or dict of estimators
            A fitted `GDLogisticRegression`, a `GDLogisticRegressionCV` (each rate at
            the chosen penalty, averaged over folds, or the refit if only penalties were
            searched) or a Pipeline that ends in one. A fitted `GridSearchCV` stands for
            its best estimator. The keys of a dict name its curves.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        yscale : {"linear", "log"}, default=None
            The scale of the cost. None means log if a curve swings to over ten times
            the start.
        **kwargs : dict
            Passed to matplotlib's `plot`.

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
        display = cls(
            [curve.costs for curve in found],
            [curve.label for curve in found],
            diverged=[curve.has_diverged for curve in found],
            swinging=[curve.is_too_large and not curve.has_diverged for curve in found],
            validation_curves=[curve.validation for curve in found],
        )
        return display.plot(ax, yscale=yscale, **kwargs)

    def plot(self, ax: Any = None, *, yscale: str | None = None, **kwargs: Any) -> Self:
        """Draw the curves.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        yscale : {"linear", "log"}, default=None
            The scale of the cost. None means log if a curve swings to over ten times
            the start.
        **kwargs : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : LossCurveDisplay
            This display.
        """
        from matplotlib.ticker import MaxNLocator

        ax, none = axes(ax), [None] * len(self.curves)
        self._set_view(ax, yscale)  # first, or a cost near overflow would set it
        self.lines_ = []
        for curve, label, diverged, swings, held_out in zip(
            self.curves,
            self.labels,
            self.diverged or none,
            self.swinging or none,
            self.validation_curves or none,
            strict=True,
        ):
            style: dict[str, Any] = {"label": label}
            if diverged:
                style = {"label": f"{label} (diverged)", "linestyle": ":", "zorder": 1}
            elif swings:
                style = {"label": f"{label} (swings)", "linewidth": 0.8, "zorder": 1}
            self.lines_ += ax.plot(np.minimum(curve, 1e100), **styled(style, kwargs))
            if held_out is not None:
                colour = self.lines_[-1].get_color()
                name = f"{kwargs.get('label', label)}, validation"
                own = {"label": name, "color": colour, "linestyle": "--"}
                self.lines_ += ax.plot(held_out, **styled({}, kwargs) | own)
        ax.set(xlabel="Iteration", ylabel="Cost")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _set_view(self, ax: Any, yscale: str | None) -> None:
        """Show every curve whole, but for those that diverged."""
        diverged = self.diverged or [False] * len(self.curves)
        shown = [c[:1] if d else c for c, d in zip(self.curves, diverged, strict=True)]
        shown += [curve for curve in self.validation_curves or () if curve is not None]
        costs = np.concatenate(shown)
        costs = costs[(costs > 0) & (costs < np.inf)]  # which any axis can show
        costs = costs if len(costs) else np.array([np.finfo(float).eps, 1])
        start = min(max(curve[0] for curve in self.curves) or np.inf, costs.max())
        low, high = costs.min(), max(costs.max(), any(diverged) * HEADROOM * start)
        if yscale is None and high > MAX_LINEAR * start:
            yscale = "log"
        before = ax.get_ylim() if ax.lines else (np.inf, 0)
        if yscale:
            ax.set_yscale(yscale)
        if ax.get_yscale() == "log":
            low, high = low / 1.2, high * 1.2
            ax.set_ylim(
                min(low, before[0]) if before[0] > 0 else low, max(high, before[1])
            )
        else:
            margin = (high - low or high) / 20
            ax.set_ylim(
                min(max(low - margin, 0), before[0]), max(high + margin, before[1])
            )


class _Curve(NamedTuple):
    costs: Floats
    label: str
    is_too_large: bool
    validation: Floats | None = None

    @property
    def has_diverged(self) -> bool:
        """Say whether the cost blew up, which the very first update may have hidden."""
        return self.is_too_large and (len(self.costs) == 1 or has_blown_up(self.costs))


def _curves(model: Any, name: Any) -> Iterator[_Curve]:
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    if not isinstance(model, GDLogisticRegression | GDLogisticRegressionCV):
        raise TypeError(
            "Expected a GDLogisticRegression, a GDLogisticRegressionCV or a Pipeline "
            f"that ends in one, got {type(model).__name__}."
        )
    check_is_fitted(model, "loss_curve_")
    name = None if name is None else literal(str(name))
    if isinstance(model, GDLogisticRegression):
        label = describe("learning_rate", model.learning_rate) if name is None else name
        validation = getattr(model, "validation_loss_curve_", None)
        yield _Curve(model.loss_curve_, label, model._diverged, validation)
        return
    prefix = "" if name is None else f"{name}, "
    if set(model.learning_rates_) == {"auto"}:  # the folds began near their minima
        label = f"{prefix}refit at {describe('alpha', model.alpha_)}"
        yield _Curve(model.loss_curve_, label, False)
        return
    for index, rate, curve in zip(
        at_chosen_penalty(model),
        model.learning_rates_,
        model.cv_loss_curves_,
        strict=True,
    ):
        label = prefix + describe("learning_rate", rate)
        label += ", warm" * bool(rate == "auto" and model.alpha_ < model.alphas_.max())
        label += " (best)" * (index == model.best_index_)
        yield _Curve(curve, label, bool(model.cv_results_["diverged"][index]))
