"""Find the penalties worth trying, by following the held-out score."""

from dataclasses import dataclass, field

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._descent import path
from sklearn_gdlogreg._descent.transforms import Problem
from sklearn_gdlogreg._search.folds import Folds, Trials, table
from sklearn_gdlogreg._search.grid import Grid
from sklearn_gdlogreg._search.progress import Progress
from sklearn_gdlogreg._types import Floats

L2_STEP = 4.0  # between penalties. L1 takes its root, as it acts on |w| and not on w².
NEGLIGIBLE = 1e-4  # a share of the loss
N_REFINEMENTS = 2
MAX_STEPS = 100  # in one direction, which spans more than the digits of any column


def step_for(l1_ratio: float) -> float:
    """Return the factor between neighbouring penalties."""
    return L2_STEP**0.5 if l1_ratio else L2_STEP


def standard_error(values: Floats) -> float:
    """Return that of a mean over folds. One fold has none."""
    return float(np.std(values) / max(len(values) - 1, 1) ** 0.5)


@dataclass
class Explorer:
    """Tries each penalty on all its folds, before it decides on the next."""

    folds: Folds
    grid: Grid
    problem: Problem  # of all rows
    progress: Progress
    _tried: dict[float, Trials] = field(default_factory=dict)

    def explore(self) -> tuple[Grid, Trials]:
        """Return the penalties that were tried, strongest first, and their trials."""
        ratios = self.grid.l1_ratios
        limits = {r: path.strongest_alpha(self.problem, r, self._null) for r in ratios}
        entries = [alpha for ratio, alpha in limits.items() if ratio]
        step = step_for(max(ratios))
        self._try(max(entries) if entries else path.typical_alpha(self.problem))
        for _ in range(MAX_STEPS):
            if not (self._try(self._alphas[-1] / step) and self.folds.limits.max_iter):
                break
            if all(map(self._is_weak_enough, range(len(ratios)))):
                break
        for _ in range(MAX_STEPS):
            if self._alphas[0] >= max(limits.values()) or self._is_strong_enough():
                break
            if not self._try(self._alphas[0] * step):
                break
        for _ in range(N_REFINEMENTS):
            if not ((peak := self._peak()) and self._try(peak)):
                break
        return self.grid.at(*self._alphas), self._trials

    def _try(self, alpha: float) -> bool:
        """Try a penalty, unless the search was stopped."""
        if self.progress.is_stopped:
            return False
        trials = self._tried[alpha] = self.folds.trials(self.grid.at(alpha).candidates)
        score = table(trials, "test_score").mean(axis=0).max()
        self.progress.report("penalty", f"alpha={alpha:.3g}: mean score {score:.6f}")
        return True

    @property
    def _alphas(self) -> list[float]:
        return sorted(self._tried, reverse=True)

    @property
    def _trials(self) -> Trials:
        by_fold = zip(*(self._tried[alpha] for alpha in self._alphas), strict=True)
        return [[trial for trials in fold for trial in trials] for fold in by_fold]

    def _table(self, name: str) -> Floats:
        """Return a field of the trials as (ratios, alphas, folds)."""
        values: Floats = np.array([table(self._tried[a], name) for a in self._alphas])
        return values.transpose(2, 0, 1)

    @property
    def _scores(self) -> Floats:
        """Return the best ratio's scores (alphas, folds), or else minus its loss."""
        scores = self._table("test_score")
        scores = scores if np.isfinite(scores).all() else -self._table("log_loss")
        best: Floats = scores[scores.mean(axis=2).max(axis=1).argmax()]
        return best

    @cached_property
    def _null(self) -> Floats:
        return path.null_model(self.problem)

    @cached_property
    def _null_loss(self) -> float:
        return path.null_loss(self.problem, self._null)

    def _is_weak_enough(self, index: int) -> bool:
        """Say whether weaker penalties have nothing to offer to one of the ratios."""
        losses = self._table("log_loss")[index]
        means, scores = losses.mean(axis=1), self._table("test_score")[index].mean(1)
        least = NEGLIGIBLE * self._null_loss
        if scores[-1] > scores[:-1].max() + max(least, NEGLIGIBLE * abs(scores[-1])):
            return False
        # Folds differ more than penalties do, so each is compared with itself.
        excess = losses[-1] - losses[means.argmin()]
        has_lost = excess.mean() > max(standard_error(excess), least)
        has_lost |= len(means) > 2 and means[-3:-1].min() > means.min() + least
        costs = [self._tried[a][0][index].costs[-1] for a in self._alphas[-2:]]
        is_flat = means[-2] - means[-1] <= least and costs[0] - costs[1] <= 10 * least
        if not (has_lost or is_flat):
            return False
        # Either may only be the gap between columns of very different sizes.
        alpha, ratio = self._alphas[-1], self.grid.l1_ratios[index]
        first = self.folds.paths[0, ratio]
        solution = first.nearest(alpha)
        assert solution
        is_close = excess.mean() < standard_error(losses[means.argmin()])
        if is_close and path.shuts_out_most(first.problem, alpha * ratio, means[-1]):
            return False
        if path.holds_back_a_column(first.problem, solution.theta, means[-1]):
            return False
        # A difference of columns may be held back too. Fitting noise gains less than
        # one unit of total loss for each parameter (Akaike).
        if has_lost:
            gain = max(100 * least, solution.theta.size / self.problem.rows.shape[0])
            return not path.can_gain(first.problem, solution, gain, n_updates=3)
        return not path.can_gain(first.problem, solution, 100 * least, n_updates=10)

    def _is_strong_enough(self) -> bool:
        """Say whether the strongest penalty loses by over a standard error."""
        scores = self._scores
        if self._table("log_loss").mean(axis=2).min() > self._null_loss:
            return False
        if not np.ptp(scores.mean(axis=1)):  # accuracy can be level
            scores = -self._table("log_loss").min(axis=0)
        best = scores[scores.mean(axis=1).argmax()]
        return bool(scores[0].mean() < best.mean() - standard_error(best))

    def _peak(self) -> float | None:
        """Return where a parabola in log alpha puts a better score than any so far."""
        means = self._scores.mean(axis=1)
        best = int(means.argmax())
        if not (0 < best < len(means) - 1 and means[best + 1] < means[best]):
            return None
        near, alpha = slice(best - 1, best + 2), self._alphas[best]
        bend, slope, _ = np.polyfit(
            np.log(self._alphas[near]) - np.log(alpha), means[near], 2
        )
        is_worth = slope**2 > -4 * bend * NEGLIGIBLE * abs(means[best])
        return (
            float(alpha * np.exp(-slope / bend / 2)) if is_worth and bend < 0 else None
        )
