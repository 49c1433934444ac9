"""Train candidates on folds. A fold is a set of row weights, never a copy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, groupby, islice, product
from operator import itemgetter
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._descent.path import Path
from sklearn_gdlogreg._descent.solution import Limits, Outcome, Solution
from sklearn_gdlogreg._descent.solve import likely_passes, solve_together
from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._estimator.parameters import is_auto
from sklearn_gdlogreg._objective.validation import validation_loss
from sklearn_gdlogreg._search.grid import Candidate, Grid
from sklearn_gdlogreg._search.progress import Progress
from sklearn_gdlogreg._search.scoring import Scoring
from sklearn_gdlogreg._types import Floats, Indices

# What bounds memory, however large the grid and however many the folds:
MAX_OUTPUTS = 256  # scores of a row in one pass. A wider product is no faster.
MAX_NUMBERS = 2**22  # in the parameters of one pass, and in the weights of its folds
N_USUAL_FOLDS = 10  # which judge a penalty together, however much room they take

Split = tuple[Indices, Indices]
Job = tuple[int, int]  # a fold within its group, and a candidate
Batch = tuple[list[Job], list[Solution]]


class Trial(NamedTuple):
    """How one candidate did on one fold."""

    test_score: float
    log_loss: float
    n_iter: int
    converged: bool
    diverged: bool
    fit_time: float
    score_time: float
    costs: Floats


Trials = list[list[Trial]]  # by fold, and then by candidate


@dataclass(frozen=True)
class CrossValidation:
    """What all the trials of one search share."""

    search: Any
    data: Dataset
    start: Floats
    scoring: Scoring
    progress: Progress

    @property
    def batch_size(self) -> int:
        """Count the models that may share a pass."""
        n_outputs = self.start.shape[1]
        return max(1, min(MAX_OUTPUTS // n_outputs, MAX_NUMBERS // self.start.size))

    def silent(self) -> "CrossValidation":
        """Return one that prints nothing, and calls no function of the user's."""
        scorer = self.scoring.scorer if self.scoring.metric else None
        scoring = replace(self.scoring, scorer=scorer)
        return replace(self, scoring=scoring, progress=Progress(0, None))

    def group_size(self, grid: Grid) -> int:
        """Count the folds that may be held at once."""
        n_rows, size = self.data.shape[0], self.start.size
        if not grid.alphas:  # each then keeps its Hessian
            return max(N_USUAL_FOLDS, MAX_NUMBERS // (n_rows + size**2))
        n_sharing = self.batch_size // len(grid.candidates)
        most = n_sharing if grid.numeric_rates else N_USUAL_FOLDS
        return max(1, min(MAX_NUMBERS // n_rows, most))

    def trials(self, grid: Grid, splits: Iterator[Split]) -> Iterator[Trials]:
        """Yield the trials of a whole grid, for a few folds at a time."""
        while group := list(islice(splits, self.group_size(grid))):
            folds = Folds(self, grid, group)
            if grid.numeric_rates or folds.go_together:
                yield folds.trials(grid.candidates)
                continue
            for fold in range(len(group)):
                yield folds.trials(grid.candidates, [fold])
                folds.paths.clear()


class Folds:
    """A group of folds, which share the survey and any change of coordinates."""

    def __init__(
        self, validation: CrossValidation, grid: Grid, splits: list[Split]
    ) -> None:
        data, search, n_rows = (
            validation.data,
            validation.search,
            validation.data.shape[0],
        )
        self._validation, self.limits = validation, Limits(search.max_iter, search.tol)
        self._tests = [_positions(test, n_rows) for _, test in splits]
        training = data.counts(*(_positions(train, n_rows) for train, _ in splits))
        rows = data.folds(training, data.class_factors(search.class_weight, training))
        self._held_out = validation.scoring.held_out(data.counts(*self._tests))
        if not (rows.weights.totals.all() and self._held_out.weights.totals.all()):
            raise ValueError("A fold of cv has no training or no test row with weight.")
        n_passes = likely_passes(rows, not grid.numeric_rates, *self.limits[:2])
        n_passes *= len(splits) * (len(grid.candidates) or N_USUAL_FOLDS)
        self._problem = data.problem(rows, search, n_passes)
        self.paths: dict[tuple[int, float], Path] = {}  # by fold and `l1_ratio`
        # Folds that go together can only report their progress together.
        is_watched = validation.progress.verbose or validation.progress.task
        self.go_together = rows.has_rounds or (
            rows.leaves_cores_idle and not is_watched
        )

    def trials(
        self, candidates: list[Candidate], folds: list[int] | None = None
    ) -> Trials:
        """Train and score candidates on some of the folds, or on all."""
        folds = folds or list(range(len(self._tests)))
        found: dict[Job, Trial] = {}
        began = perf_counter()
        for jobs, solutions in self._batches(candidates, folds):
            trained = perf_counter()
            scores, losses = self._scores([fold for fold, _ in jobs], solutions)
            scored = perf_counter()
            for job, solution, score, loss in zip(
                jobs, solutions, scores, losses, strict=True
            ):
                found[job] = Trial(
                    test_score=score,
                    log_loss=loss,
                    n_iter=solution.n_iter,
                    converged=solution.converged,
                    diverged=solution.outcome is Outcome.RATE_TOO_LARGE,
                    fit_time=(trained - began) / len(jobs),
                    score_time=(scored - trained) / len(jobs),
                    costs=solution.costs,
                )
            began = perf_counter()
        return [[found[fold, i] for i in range(len(candidates))] for fold in folds]

    def _batches(
        self, candidates: list[Candidate], folds: list[int]
    ) -> Iterator[Batch]:
        """Advance numeric rates through the same passes, and "auto" along paths."""
        size, start = self._validation.batch_size, self._validation.start
        tuned = [i for i, c in enumerate(candidates) if is_auto(c.learning_rate)]
        waiting = product(folds, sorted({*range(len(candidates))} - {*tuned}))
        while jobs := list(islice(waiting, size)):
            settings = [candidates[index].setting(fold) for fold, index in jobs]
            monitors = self._validation.progress.monitors(len(jobs))
            limits = self.limits._replace(monitors=monitors)
            yield jobs, solve_together(self._problem, settings, start, limits)

        tuned.sort(key=lambda i: (candidates[i].l1_ratio, -candidates[i].alpha))
        waiting = product(folds, tuned)
        while jobs := list(islice(waiting, size)):
            by_fold = [list(own) for _, own in groupby(jobs, key=itemgetter(0))]
            walks = [partial(self._walk, own, candidates) for own in by_fold]
            walked = self._problem.rows.side_by_side(walks)
            found = dict(zip(jobs, chain(*walked), strict=True))
            yield sorted(jobs), [found[job] for job in sorted(jobs)]

    def _walk(self, jobs: list[Job], candidates: list[Candidate]) -> list[Solution]:
        return [self._along_path(fold, candidates[index]) for fold, index in jobs]

    def _along_path(self, fold: int, candidate: Candidate) -> Solution:
        if (key := (fold, candidate.l1_ratio)) not in self.paths:
            problem, start = self._problem.only(fold), self._validation.start
            self.paths[key] = Path(problem, candidate.l1_ratio, start, self.limits)
        return self.paths[key].at(candidate.alpha)

    def _scores(
        self, of: list[int], solutions: list[Solution]
    ) -> tuple[Floats, Floats]:
        """Return the score and the log loss of each model, on its own fold."""
        folds, scoring = np.array(of), self._validation.scoring
        thetas = [solution.theta for solution in solutions]
        losses = validation_loss(self._held_out, np.stack(thetas, axis=1), folds)
        scores = -losses
        for fold in () if scoring.is_log_loss else sorted(set(of)):
            own = folds == fold
            scores[own] = scoring(list(compress(thetas, own)), self._tests[fold])
        return scores, losses


def table(trials: Trials, field: str) -> Any:
    """Return one field of all trials, as (folds, candidates)."""
    return np.array([[getattr(trial, field) for trial in fold] for fold in trials])


def _positions(rows: Any, n_rows: int) -> Indices:
    """Accept a splitter's rows as positions or as a mask."""
    rows = np.asarray(rows)
    return (
        np.flatnonzero(rows)
        if rows.dtype == bool
        else np.arange(n_rows)[rows.astype(np.intp)]
    )
