"""`GDLogisticRegressionCV`. Stored models name this module, so it keeps its name."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, Self

import numpy as np
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
)

from sklearn_gdlogreg._descent.solution import Outcome, Solution
from sklearn_gdlogreg._descent.solve import likely_passes, solve
from sklearn_gdlogreg._descent.transforms import Problem
from sklearn_gdlogreg._estimator import advice, parameters, starts
from sklearn_gdlogreg._estimator.base import BaseGDLogisticRegression, fitting
from sklearn_gdlogreg._estimator.callbacks import (
    Task,
    fit_task,
    route_metadata,
    route_to_callbacks,
    routing_enabled,
    with_callbacks,
)
from sklearn_gdlogreg._estimator.inputs import check_training_set
from sklearn_gdlogreg._search import choice, results, run
from sklearn_gdlogreg._search.doubts import Review
from sklearn_gdlogreg._search.folds import (
    N_USUAL_FOLDS,
    CrossValidation,
    Trials,
)
from sklearn_gdlogreg._search.grid import Grid
from sklearn_gdlogreg._search.progress import Progress
from sklearn_gdlogreg._search.scoring import (
    Scoring,
    gather_routed,
    make_scorer,
)

# These place a row by its class and its rank in that class, and by nothing else.
STRATIFIED = StratifiedKFold, RepeatedStratifiedKFold, StratifiedShuffleSplit


class GDLogisticRegressionCV(BaseGDLogisticRegression):
    """Choose the learning rate and the penalty by cross-validation, then refit.

    Numeric rates and their folds all advance in the same pass over X. With "auto" the
    search is a warm-started path of penalties, as in `LogisticRegressionCV`.

    Parameters
    ----------
    learning_rates : "auto", float, int or list, default="auto"
        The rates to try. An integer of 2 or more is a count, spaced evenly on a log
        scale from 0.01 to 50 times the stability bound of the data. A list may hold
        "auto" among numbers, if `alphas` or `Cs` is given.
    alphas : int or list of float, default=None
        The penalties to try. A count spaces them from 1e4 to 1e-4, and 1 tries 1.
        None means no penalty when rates are searched. With "auto" it means that the
        data places them, and the search goes on until the score clearly falls.
    Cs : int or list of float, default=None
        `1 / alphas`, the other spelling. Give at most one of them.
    l1_ratios : list of float, default=(0.0,)
        The L1 shares of the penalty to try.
    cv : int, splitter or iterable of splits, default=None
        None means five stratified folds.
    scoring : str or callable, default="neg_log_loss"
        What to maximise. None means accuracy. Ties go to the lower log loss. Of two
        classes, scikit-learn's metrics take `classes_[1]` for the positive one, unless
        they are told another. A function of your own gets the labels as they are.
        On Dask or a GPU it may pass X to the model, but cannot read it.
    refit : {"best", "1se"} or callable, default="best"
        What to refit: the best mean score, or the strongest penalty within one standard
        error of it. Both pass over rates that did not settle. A callable is given
        `cv_results_`, and returns a position in it.
    max_iter : int, default=1000
        The most updates for each model.
    tol : float or None, default=1e-4
        As in `GDLogisticRegression`. None makes exactly `max_iter` updates.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is never penalised.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight` in training. "balanced" counts each fold's own rows.
    init : {"zeros", "random"}, default="zeros"
        The starting weights, which all candidates share.
    random_state : int or RandomState, default=None
        Seeds the random start.
    verbose : int, default=0
        Print each penalty or fold as it ends, and every `verbose` iterations of numeric
        rates and of the refit.
    penalty_factor : array-like of shape (n_features,) or dict, default=None
        Multiplies each feature's penalty, and is not rescaled. 0 leaves a feature
        unpenalised. A dict goes by feature name, and a missing name counts as 1.
    bounds : tuple of (lower, upper), default=None
        Limits on each feature's weights, but never on the intercept. Each side is None,
        a number, an array or such a dict. `(0, None)` means no negative weight.

    Attributes
    ----------
    learning_rate_ : float or "auto"
        The chosen rate.
    alpha_ : float
        The chosen penalty.
    C_ : float
        `1 / alpha_`, which is infinite for no penalty.
    l1_ratio_ : float
        The chosen L1 share.
    learning_rates_ : ndarray of shape (n_rates,)
        The rates that were tried.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties that were tried.
    Cs_ : ndarray of shape (n_alphas,)
        `1 / alphas_`.
    l1_ratios_ : ndarray of shape (n_l1_ratios,)
        The L1 shares that were tried.
    best_score_ : float
        The mean validation score of the chosen candidate.
    best_params_ : dict
        Its parameters, as `GDLogisticRegression` takes them.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict of ndarray
        As in `GridSearchCV`, with also `split<k>_n_iter`, `mean_n_iter`,
        `mean_test_log_loss`, `converged` (on every fold) and `diverged` (the cost did
        not settle, on a fold or in a refit).
        Candidates that share passes share their time equally.
    cv_loss_curves_ : list of ndarray
        For each of `learning_rates_`, the cost at the chosen penalty, averaged over
        the folds.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The weights of the refit.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercept of the refit.
    n_iter_ : ndarray of shape (1,)
        The number of updates of the refit.
    loss_curve_ : ndarray of shape (n_iter_[0] + 1,)
        The objective of the refit, at the start and after each update.
    converged_ : bool
        Whether the refit converged.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    See Also
    --------
    GDLogisticRegression : One fit, at one rate and penalty.
    SearchDisplay : Plot the score of each rate or penalty.
    LossCurveDisplay : Plot the cost of each rate.

    Examples
    --------
    Search ten rates:

    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.preprocessing import scale
    >>> from sklearn_gdlogreg import GDLogisticRegressionCV
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> X = scale(X)
    >>> search = GDLogisticRegressionCV(learning_rates=10, tol=None).fit(X, y)
    >>> round(search.learning_rate_, 2)
    0.1

    Search the penalty, with no rate to tune:

    >>> round(GDLogisticRegressionCV().fit(X, y).alpha_, 2)
    1.62
    """

    def __init__(
        self,
        *,
        learning_rates: str | float | Sequence[float | str] = "auto",
        alphas: int | Sequence[float] | None = None,
        Cs: int | Sequence[float] | None = None,
        l1_ratios: Sequence[float] = (0.0,),
        cv: Any = None,
        scoring: Any = "neg_log_loss",
        refit: Any = "best",
        max_iter: int = 1000,
        tol: float | None = 1e-4,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        init: str = "zeros",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        penalty_factor: Any = None,
        bounds: Any = None,
    ) -> None:
        self.learning_rates = learning_rates
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.init = init
        self.random_state = random_state
        self.verbose = verbose
        self.penalty_factor = penalty_factor
        self.bounds = bounds

    @property
    def penalty(self) -> str | None:
        """The kind of penalty that was chosen, or None before a fit. It is read-only.

        `SelectFromModel` looks at it to choose its threshold.
        """
        if not hasattr(self, "alpha_"):
            return None
        return parameters.penalty_name(self.alpha_, self.l1_ratio_)

    @with_callbacks
    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        **params: Any,
    ) -> Self:
        """Search, and refit the best candidate on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. Also a Dask array or DataFrame, a PyTorch tensor or a CuPy array.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weighs the rows in training, and in scoring if the scorer takes weights.
        offset : array-like shaped like the scores, default=None
            Is added to the scores, in training and in scoring.
        **params : dict
            `groups` for the splitter. With metadata routing on, whatever the splitter,
            the scorer and the callbacks ask for.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_penalty()
        data = check_training_set(
            self, X, y, sample_weight, True, offset=offset, **params
        )
        metadata = {"sample_weight": sample_weight, "offset": offset, **params}
        to_splitter, to_scorer = self._route(metadata)
        rows = data.weighted(self.class_weight)
        is_tuned = parameters.listed_rates(self.learning_rates) == ["auto"]
        n_passes = likely_passes(rows, is_tuned, self.max_iter, self.tol)
        problem = data.problem(rows, self, n_passes)
        grid, start = Grid.of(self, problem), starts.fresh(self, data)
        cv = check_cv(self.cv, np.arange(2), classifier=True)
        if type(cv) in STRATIFIED and self.scoring == "neg_log_loss" and not params:
            data = data.for_strata(by_weight=False)
        splits = run.split(cv, X, data, gather_routed(data, to_splitter, params))
        firsts = list(islice(splits, N_USUAL_FOLDS))
        if not firsts:
            raise ValueError("cv gave no splits. Was it a generator that is used up?")
        scoring = Scoring(self, make_scorer(self.scoring), X, data, to_scorer, params)

        with fit_task(self, "fit", 2, X, y, **metadata) as task:
            progress = Progress(self.verbose, task and task.begin("search", None))
            validation = CrossValidation(self, data, start, scoring, progress)
            grid, trials = run.try_grid(
                validation, grid, problem, chain(firsts, splits)
            )
            if progress.task:
                progress.task.end()
            refit = task.begin("refit", self.max_iter) if task else None
            solution = self._refit(problem, grid, trials, validation, refit)
            if refit:
                refit.end(dict)
        advice.warn(Review(validation, grid, trials, firsts, problem, solution).doubt())
        return self

    def _check_penalty(self) -> None:
        rates = parameters.listed_rates(self.learning_rates)
        given = {"alphas": self.alphas, "Cs": self.Cs}
        has_rate = set(rates) != {"auto"}
        parameters.check_penalty(given, max(self.l1_ratios) > 0, has_rate, "l1_ratios")
        if has_rate and "auto" in rates and self.alphas is None and self.Cs is None:
            raise ValueError(
                "learning_rates with both 'auto' and numbers needs alphas or Cs, as "
                "their default penalties differ. Give one, such as alphas=[1]."
            )

    def _route(self, metadata: dict[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
        """Name the source of each argument of the splitter, and of the scorer."""
        names = {name: name for name, values in metadata.items() if values is not None}
        routed = route_metadata(self, names, {"groups", "sample_weight", "offset"})
        if routing_enabled():
            return dict(routed.splitter.split), dict(routed.scorer.score)
        names.pop("offset", None)
        weights = {name: names.pop(name) for name in names.keys() & {"sample_weight"}}
        return names, weights

    def _refit(
        self,
        problem: Problem,
        grid: Grid,
        trials: Trials,
        validation: CrossValidation,
        task: Task | None,
    ) -> Solution:
        """Fit the chosen candidate on all rows, or the next if it does not settle."""
        data, candidates = validation.data, grid.candidates
        self.cv_results_ = results.tabulate(grid, trials)
        allowed = choice.eligible(trials)
        while True:
            index = choice.choose(self.refit, self.cv_results_, grid, trials, allowed)
            best = candidates[index]
            limits = self._limits(data, task)
            solution = solve(problem, best.setting(), validation.start, limits)
            allowed[index], swung = False, self.cv_results_["diverged"]
            if solution.outcome is not Outcome.RATE_TOO_LARGE:
                break
            swung[index] = True
            if callable(self.refit) or task or not (allowed & ~swung).any():
                break
        self._keep(solution, data, best.setting(), problem.total_weight)
        self.best_index_ = index
        self.best_score_ = float(self.cv_results_["mean_test_score"][index])
        self.best_params_ = dict(self.cv_results_["params"][index])
        self.alpha_, self.l1_ratio_, self.learning_rate_, self.C_ = best
        self.learning_rates_ = results.as_array(grid.learning_rates)
        self.alphas_, self.Cs_ = np.array(grid.alphas), np.array(grid.Cs)
        self.l1_ratios_ = np.array(grid.l1_ratios)
        self.cv_loss_curves_ = [
            results.mean_curve([fold[index] for fold in trials])
            for index in results.at_chosen_penalty(self)
        ]
        return solution

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if version < 2:
            state["refit"] = "best"
            if "cv_results_" in state:  # which has each l1_ratio under each alpha
                step, alphas = len(state["learning_rates_"]), state["alphas_"]
                ratios = state["cv_results_"]["param_l1_ratio"][::step]
                state["l1_ratios_"] = np.array(ratios[: len(ratios) // len(alphas)])
                state["Cs_"] = np.array([1 / a if a else np.inf for a in alphas])
        return super()._migrated(state, version)

    def get_metadata_routing(self) -> MetadataRouter:
        """Say where `fit` sends metadata: to the splitter, scorer and callbacks.

        Returns
        -------
        routing : MetadataRouter
            The routing of this object.
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for name, child, method in (
            ("splitter", self.cv, "split"),
            ("scorer", make_scorer(self.scoring), "score"),
        ):
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(**{name: child}, method_mapping=mapping)
        return route_to_callbacks(self, router)
