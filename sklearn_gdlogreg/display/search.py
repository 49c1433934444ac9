"""Plot the held-out score against the rate or the penalty."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlogreg._search.explore import standard_error
from sklearn_gdlogreg._types import Floats
from sklearn_gdlogreg.display._axes import add_legend, axes, describe, log_x, styled

AXES = "learning_rate", "alpha", "C"  # what people want to see the score against


class SearchDisplay:
    """The mean held-out score of a search, with a band of one standard error.

    Create it with `from_estimator`. Candidates that differ in other parameters than the
    one on the x axis get lines of their own.

    Parameters
    ----------
    params : list of dict
        The parameters of each candidate.
    scores : ndarray of shape (n_folds, n_candidates)
        Their held-out scores.
    param_name : str
        The parameter on the x axis.
    chosen : int, default=None
        The position of the candidate to mark.
    score_name : str, default="score"
        What the scores measure.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.
    lines_ : list of matplotlib Line2D
        The mean scores. A value that is no number, such as "auto", is a level line.
    bands_ : list of matplotlib PolyCollection
        The band around each line that is not level.
    choice_ : matplotlib Line2D or None
        The mark of the chosen candidate.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_gdlogreg import GDLogisticRegressionCV, SearchDisplay
    >>> search = GDLogisticRegressionCV().fit(*load_iris(return_X_y=True))
    >>> SearchDisplay.from_estimator(search).ax_.get_xlabel()
    'alpha'
    """

    def __init__(
        self,
        params: Sequence[Mapping[str, Any]],
        scores: Floats,
        param_name: str,
        *,
        chosen: int | None = None,
        score_name: str = "score",
    ) -> None:
        self.params = params
        self.scores = scores
        self.param_name = param_name
        self.chosen = chosen
        self.score_name = score_name

    @classmethod
    def from_estimator(
        cls,
        search: Any,
        ax: Any = None,
        *,
        param_name: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted search.

        Parameters
        ----------
        search : estimator
            A fitted `GDLogisticRegressionCV` or `GridSearchCV`, or a Pipeline that ends
            in one. Of several metrics, the one that `refit` names is drawn.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        param_name : str, default=None
            The parameter on the x axis. None means the rate or the penalty, whichever
            has more values.
        **kwargs : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : SearchDisplay
            The plotted display.
        """
        while isinstance(search, Pipeline):
            search = search[-1]
        if not hasattr(search, "refit"):
            raise TypeError(
                "Expected a GDLogisticRegressionCV, a GridSearchCV or a Pipeline that "
                f"ends in one, got {type(search).__name__}."
            )
        check_is_fitted(search, "cv_results_")
        results, params = search.cv_results_, search.cv_results_["params"]
        metrics = [k.removeprefix("split0_") for k in results if "split0_test_" in k]
        metric = named if (named := f"test_{search.refit}") in metrics else metrics[0]
        scores = [
            v
            for k, v in results.items()
            if k.partition("_")[2] == metric and k.startswith("split")
        ]
        name = search.scoring if isinstance(search.scoring, str) else metric[5:]
        display = cls(
            params,
            np.array(scores),
            _x_name(params, param_name),
            chosen=getattr(search, "best_index_", None),
            score_name=name,
        )
        return display.plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the scores.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to matplotlib's `plot`.

        Returns
        -------
        display : SearchDisplay
            This display.
        """
        ax, name, means = axes(ax), self.param_name, np.mean(self.scores, axis=0)
        errors = np.array([standard_error(fold) for fold in np.transpose(self.scores)])
        x = np.array([_number(params.get(name)) for params in self.params])
        self.lines_, self.bands_, self.choice_ = [], [], None
        colours: dict[str, str] = {}  # a level line has that of the line it belongs to
        for (label, family), members in self._groups(x).items():
            own = np.array(members)[np.argsort(x[members])]
            colour = colours.setdefault(family or label, f"C{len(ax.lines)}")
            style = {"label": label or "mean ± standard error", "color": colour}
            if np.isnan(x[own[0]]):
                style = styled(style | {"linestyle": "--"}, kwargs)
                self.lines_.append(ax.axhline(means[own[0]], **style))
                continue
            style = styled(style | {"marker": "."}, kwargs)
            self.lines_ += ax.plot(x[own], means[own], **style)
            band = means[own] - errors[own], means[own] + errors[own]
            colour = self.lines_[-1].get_color()
            self.bands_.append(
                ax.fill_between(x[own], *band, color=colour, alpha=0.2, lw=0)
            )
        if self.chosen is not None:
            chosen, varied = self.params[self.chosen], _varied(self.params)
            label = f"chosen: {_label({name: None, **chosen}, {name, *varied})}"
            place = x[self.chosen] if np.isfinite(x[self.chosen]) else np.nanmax(x)
            (self.choice_,) = ax.plot(
                place, means[self.chosen], "k*", markersize=12, label=label
            )
        if _short(name) in AXES:
            log_x(ax, x[np.isfinite(x)])
        _leave_out_failures(ax, means[np.isfinite(means)])
        ax.set(xlabel=_short(name), ylabel=f"Held-out {self.score_name}")
        add_legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _groups(self, x: Floats) -> dict[tuple[str, str], list[int]]:
        """List each line's candidates, by its label with and without the x axis's."""
        others, groups = _varied(self.params) - {self.param_name}, defaultdict(list)
        for index, params in enumerate(self.params):
            names = others | {self.param_name} if np.isnan(x[index]) else others
            groups[_label(params, names), _label(params, others)].append(index)
        return groups


def _varied(params: Sequence[Mapping[str, Any]]) -> set[str]:
    return {name for name, n in _n_values(params).items() if n > 1}


def _label(params: Mapping[str, Any], names: set[str]) -> str:
    return ", ".join(_described(n, value) for n, value in params.items() if n in names)


def _leave_out_failures(ax: Any, means: Floats) -> None:
    """Keep a score that is ten times too bad from flattening all the others."""
    if len(means):
        span = 10 * max(abs(best := means.max()), best - np.median(means))
        if means.min() < best - span:
            ax.set_ylim(best - span, best + span / 20)


def _short(name: str) -> str:
    """Drop the steps of a Pipeline from a parameter's name."""
    return name.rpartition("__")[2]


def _described(name: str, value: Any) -> str:
    return describe(_short(name), value)


def _number(value: Any) -> float:
    """Return a value's place on an axis, or NaN if it has none."""
    return float(value) if isinstance(value, Real) and isfinite(value) else np.nan


def _n_values(params: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    names = dict.fromkeys(name for candidate in params for name in candidate)
    return {name: len({repr(p.get(name)) for p in params}) for name in names}


def _x_name(params: Sequence[Mapping[str, Any]], wanted: str | None) -> str:
    """Choose a parameter that has numbers for the x axis."""
    counts = _n_values(params)
    names = [
        n for n in counts if not np.isnan([_number(p.get(n)) for p in params]).all()
    ]
    if not names:
        raise ValueError("The search has no parameter with numbers to plot against.")
    if not (
        matches := [name for name in names if wanted in (None, name, _short(name))]
    ):
        raise ValueError(
            f"param_name must be a searched parameter with numbers as values, of which "
            f"there are {names}. Got {wanted!r} instead."
        )
    return max(matches, key=lambda n: (counts[n] > 1, _short(n) in AXES, counts[n]))
