"""`GDLogisticRegression`. Stored models name this module, so it keeps its name."""

from typing import Any, Self

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.features import Features, LocalFeatures
from sklearn_gdlogreg._descent.solution import Outcome
from sklearn_gdlogreg._descent.solve import likely_passes, solve
from sklearn_gdlogreg._descent.transforms import Setting
from sklearn_gdlogreg._estimator import advice, parameters, starts
from sklearn_gdlogreg._estimator.base import (
    BaseGDLogisticRegression,
    fitting,
    model_attributes,
)
from sklearn_gdlogreg._estimator.callbacks import (
    fit_task,
    route_metadata,
    with_callbacks,
)
from sklearn_gdlogreg._estimator.constraints import check_constraints
from sklearn_gdlogreg._estimator.early_stopping import training_rows
from sklearn_gdlogreg._estimator.inputs import (
    check_dataset,
    check_training_set,
    stream_classes,
)
from sklearn_gdlogreg._estimator.prediction import Predictor
from sklearn_gdlogreg._objective.penalty import Penalty
from sklearn_gdlogreg._stream.learn import learn
from sklearn_gdlogreg._stream.order import Tally
from sklearn_gdlogreg._stream.sparse import SparseChunk, is_sparse, remember
from sklearn_gdlogreg._stream.table import Table


class GDLogisticRegression(BaseGDLogisticRegression):
    """Logistic regression by batch gradient descent.

    Give a `learning_rate` and you get the textbook update, with no penalty. Give none
    and you get the model of scikit-learn's `LogisticRegression`, on raw data.

    The step size that courses write as α is `learning_rate`. As in scikit-learn,
    `alpha` is the penalty. With row weights s that sum to S, the objective is::

        Σ s·logloss / S + (alpha / S)·[l1_ratio·‖w‖₁ + (1 - l1_ratio)/2·‖w‖²]

    Parameters
    ----------
    learning_rate : "auto" or float, default="auto"
        A number is the η of `w := w - η dw`, on the features as given. "auto" is
        preconditioned gradient descent, which needs no tuning and no scaling.
    max_iter : int, default=1000
        The most updates to make.
    tol : float or None, default=1e-4
        Stop when the gradient, measured in a way that is free of the features' units,
        falls below this. None makes exactly `max_iter` updates.
    alpha : float, default=None
        The strength of the penalty. None means 1 with "auto" and 0 with a numeric
        rate, so set it when you compare the two.
    C : float, default=None
        `1 / alpha`, the other spelling. Give at most one of them.
    l1_ratio : float, default=0.0
        The L1 share of the penalty: 0 is L2, 1 is L1, and between is the elastic net.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is never penalised.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`. "balanced" gives each class the same total weight.
    init : {"zeros", "random"}, default="zeros"
        The starting weights. "random" draws them with a standard deviation of 0.01.
        Under "auto", `partial_fit` always starts from zeros.
    random_state : int or RandomState, default=None
        Seeds the random start and the split for early stopping. Nothing else is random.
    warm_start : bool, default=False
        Start from the fitted model, if there is one.
    early_stopping : bool, default=False
        Hold out a stratified share of the rows, stop when their loss no longer falls,
        and keep the weights that did best on them.
    validation_fraction : float, default=0.1
        The share of rows that early stopping holds out.
    n_iter_no_change : int, default=10
        How many updates early stopping waits for a lower loss.
    verbose : int, default=0
        Print the cost every `verbose` iterations.
    penalty_factor : array-like of shape (n_features,) or dict, default=None
        Multiplies each feature's penalty, and is not rescaled. 0 leaves a feature
        unpenalised. A dict goes by feature name, and a missing name counts as 1.
    bounds : tuple of (lower, upper), default=None
        Limits on each feature's weights, but never on the intercept. Each side is None,
        a number, an array or such a dict. `(0, None)` means no negative weight.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights, in the units of X. Three or more classes use a softmax.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercept.
    n_iter_ : ndarray of shape (1,)
        The number of updates in the last call of `fit` or `partial_fit`.
    loss_curve_ : ndarray of shape (n_iter_[0] + 1,)
        The objective at the start and after each update.
    validation_loss_curve_ : ndarray of shape (n_iter_[0] + 1,)
        The log loss of the held-out rows. Only with `early_stopping`.
    converged_ : bool
        Whether the stored model is certified to be at the minimum: at the default `tol`
        or None, within 1e-6 of it, relative, or 1e-4 for float32 X. After
        `partial_fit`, that is the minimum of the call's own objective.
    alpha_ : float
        The penalty that was used.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    GDLogisticRegressionCV : Search rates and penalties in one pass over the data.
    LossCurveDisplay : Plot `loss_curve_`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_gdlogreg import GDLogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(GDLogisticRegression().fit(X, y).score(X, y), 3)
    0.958

    The textbook learns the AND gate:

    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]
    >>> model = GDLogisticRegression(learning_rate=0.5, max_iter=5000, tol=None)
    >>> model.fit(X, y).predict(X)
    array([0, 0, 0, 1])
    """

    def __init__(
        self,
        learning_rate: float | str = "auto",
        *,
        max_iter: int = 1000,
        tol: float | None = 1e-4,
        alpha: float | None = None,
        C: float | None = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        init: str = "zeros",
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        verbose: int = 0,
        penalty_factor: Any = None,
        bounds: Any = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.init = init
        self.random_state = random_state
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.verbose = verbose
        self.penalty_factor = penalty_factor
        self.bounds = bounds

    @property
    def penalty(self) -> str | None:
        """The kind of penalty: "l1", "l2", "elasticnet" or None. It is read-only.

        `SelectFromModel` looks at it to choose its threshold.
        """
        alpha = parameters.resolve_alpha(self.alpha, self.C, self.learning_rate)
        return parameters.penalty_name(alpha, self.l1_ratio)

    @cached_property
    def coef_(self) -> Any:
        """Write out the weights, which a sparse stream does only when asked."""
        if not (table := self._table):
            raise AttributeError(
                f"This {type(self).__name__} has no coef_ before a fit."
            )
        return table.coef

    @property
    def _table(self) -> Table | None:
        """Return the table of a sparse stream, if that has the weights."""
        seen = getattr(self, "_seen", {})
        return Table(seen) if "coef" in seen.get("lines", ()) else None

    def _predictor(self, features: Features) -> Predictor:
        # A lazy prediction needs a copy, as the next chunk changes the table.
        if "coef_" in vars(self) or not isinstance(features, LocalFeatures):
            return super()._predictor(features)
        table = Table(self._seen)
        coef = table.used("coef").astype(table.state["dtype"], copy=False).T
        return Predictor(coef, np.ravel(self.intercept_), self.classes_, table.index)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if table := self._table:
            state["_seen"] = table.stored()
            if table.holds(state.get("coef_")):
                del state["coef_"]
        return state

    @with_callbacks
    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the model. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. Also a Dask array or DataFrame, a PyTorch tensor or a CuPy array.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the row.
        offset : array-like shaped like the scores, default=None
            Is added to the scores, as a column whose weight is fixed at 1.
        coef_init : array-like shaped like `coef_`, default=None
            Starting weights, in place of those of `init` or `warm_start`.
        intercept_init : array-like shaped like `intercept_`, default=None
            A starting intercept.
        **params : dict
            Metadata for callbacks, where metadata routing is on.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        setting = self._setting()
        if params:
            route_metadata(self, params, known=())
        warm = self.warm_start and hasattr(self, "coef_")
        data = check_training_set(
            self, X, y, sample_weight, not self._knows_columns(warm), offset=offset
        )
        start = starts.continued(self, data) if warm else starts.fresh(self, data)
        starts.override(start, coef_init, intercept_init, self.fit_intercept)
        rows, stopper = training_rows(self, data, warm or coef_init is not None)
        n_passes = likely_passes(
            rows, self.learning_rate == "auto", self.max_iter, self.tol
        )
        problem = data.problem(rows, self, n_passes)

        metadata = {"sample_weight": sample_weight, "offset": offset, **params}
        with fit_task(self, "fit", self.max_iter, X, y, **metadata) as task:
            solution = solve(problem, setting, start, self._limits(data, task, stopper))
            if stopper:
                solution = stopper.best_of(solution, self.learning_rate != "auto")
            self._keep(solution, data, setting, problem.total_weight)
            self._seen = remember(problem, solution.costs[-1])
            self.__dict__.pop("validation_loss_curve_", None)
            if stopper:
                self.validation_loss_curve_ = np.array(stopper.losses)
        advice.warn(advice.advice(self, solution, problem, setting))
        return self

    @with_callbacks
    @fitting
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        offset: Any = None,
    ) -> Self:
        """Learn from one more chunk of rows.

        With a numeric rate this is one textbook update on the chunk. With "auto" the
        model fits the chunk together with a quadratic summary of all earlier rows.
        Either way, `alpha` is divided by all the weight seen so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The chunk. It may be a single row.
        y : array-like of shape (n_samples,)
            Its labels. They need not cover every class.
        classes : array-like of shape (n_classes,), default=None
            Every label that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the row in the loss. Under "auto",
            one row of the mean weight also holds each call back.
        offset : array-like shaped like the scores, default=None
            Is added to the scores, as a column whose weight is fixed at 1.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        setting = self._setting()
        first = not starts.has_weights(self)
        data = check_dataset(
            self, X, y, sample_weight, not self._knows_columns(not first), offset=offset
        )
        data = data.among(stream_classes(self, classes))
        starts.check_classes(self, data)
        rows, constraints = data.weighted(self.class_weight), check_constraints(self)
        if not rows.weights.present.any():
            if first:  # so that the next call needs no classes
                penalty = Penalty.of(data.shape[1], 0, 0, constraints)
                start = penalty.project(starts.of_stream(self, data))
                self.__dict__.update(model_attributes(start, data))
            return self
        is_auto, seen = self.learning_rate == "auto", getattr(self, "_seen", None)
        max_iter = self.max_iter if is_auto else 1
        tally = Tally.after(seen, rows) if is_auto else None
        chunk = None
        if is_sparse(rows, seen, by_values=is_auto):
            table, intercept = starts.of_sparse_stream(self, data)
            chunk = SparseChunk.of(rows, table, constraints, tally)
            rows, constraints = chunk.rows, chunk.constraints
        n_passes = likely_passes(rows, is_auto, max_iter, self.tol)
        problem = data.problem(rows, self, n_passes, constraints)

        earlier = Setting("auto", self.alpha_, self._l1_ratio) if seen else setting
        settings = earlier, setting
        metadata = {"sample_weight": sample_weight, "offset": offset}
        with fit_task(self, "partial_fit", max_iter, X, y, **metadata) as task:
            limits = self._limits(data, task)
            weight = problem.total_weight + (seen["weight"] if seen else 0)
            if chunk:
                solution, write = chunk.learn(problem, settings, intercept, limits)
            else:
                start = starts.of_stream(self, data)
                solution, self._seen = learn(
                    problem, seen, settings, start, limits, tally
                )
            self._keep(solution, data, setting, weight)
            self.__dict__.pop("validation_loss_curve_", None)
        # One chunk says little about a rate, unless its one update overflowed.
        if solution.outcome is Outcome.RATE_TOO_LARGE and solution.n_iter == 0:
            advice.warn(advice.advice(self, solution, problem, setting))
        if chunk:  # last, as it cannot be undone
            write()
            self._seen = chunk.table.state
            del self.coef_
        return self

    def _setting(self) -> Setting:
        given = {"alpha": self.alpha, "C": self.C}
        has_rate = self.learning_rate != "auto"
        parameters.check_penalty(given, self.l1_ratio > 0, has_rate, "l1_ratio")
        alpha = parameters.resolve_alpha(self.alpha, self.C, self.learning_rate)
        return Setting(self.learning_rate, alpha, float(self.l1_ratio))

    def _knows_columns(self, continues: bool) -> bool:
        """Say whether X must match an earlier one. A model set by hand saw none."""
        return continues and hasattr(self, "n_features_in_")
