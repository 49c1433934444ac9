"""The exact Hessian at a fitted model, and the covariance that follows from it.

A softmax is taken against its first class, whose parameters are held where they are.
"""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
from scipy import linalg

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Sums, sum_blocks
from sklearn_gdlogreg._descent import metric
from sklearn_gdlogreg._descent.certificate import DEFAULT_TOL
from sklearn_gdlogreg._descent.transforms import UNPENALISED, Problem, Transform
from sklearn_gdlogreg._objective.hessian import plan_for
from sklearn_gdlogreg._objective.loss import residuals_at, scores_of
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Constraints
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._types import Floats, Mask

Values = TypeVar("Values", Floats, Mask)


@dataclass(frozen=True)
class Information:
    """Directions are (columns + 1, directions, outputs), on the centred columns."""

    centred: Transform
    objective: Objective
    point: Point
    whitening: Floats  # V with VᵀHV = I, so that H⁻¹ = VVᵀ
    redundant: Floats  # those that move no score

    @classmethod
    def at(cls, problem: Problem, theta: Floats) -> Self:
        """Sum the Hessian in one pass. Only nearly equal columns need more."""
        centred = problem.under(Constraints()).centred
        centred = centred.then(centred.problem.viewed(np.float64))
        objective = centred.problem.objective(UNPENALISED)
        moving = np.broadcast_to(objective.moving, theta.shape)
        plan = plan_for(moving, Capped(0))._replace(is_working_set=False)
        point = objective(centred.forward(theta), plan)
        assert point.estimate
        ((entries, gram),) = metric.grams(objective, point.estimate)
        k = theta.shape[1]
        kept = (entries % k > 0) | (k == 1)
        entries, gram = entries[kept], gram.only(kept)

        def spread(directions: Floats, among: Mask | slice) -> Floats:
            V = np.zeros((theta.size, directions.shape[1]))
            V[entries[among]] = directions
            return V.reshape(len(theta), k, V.shape[1]).swapaxes(1, 2)

        is_free = np.ones(len(entries), bool)
        redundant: Floats = np.empty((len(entries), 0))
        if gram.is_well_conditioned:
            factor = linalg.cholesky(gram.matrix, lower=True)
        else:
            root = metric.root(objective, point.theta, plan, entries, gram)
            redundant = root.redundant
            # One entry of each such direction stays fixed, which changes no estimate.
            scaled = redundant.T * np.sqrt(gram.diagonal)
            if len(scaled):
                is_free[linalg.qr(scaled, pivoting=True)[2][: len(scaled)]] = False
            factor = root.factor(is_free.nonzero()[0], root.damping)[0]
        V = linalg.solve_triangular(factor, np.eye(len(factor)), lower=True).T
        return cls(
            centred,
            objective,
            point,
            spread(V, is_free),
            spread(redundant, slice(None)),
        )

    @property
    def rank(self) -> int:
        """Count the parameters that the rows determine."""
        return int(self.whitening.shape[1])

    @property
    def is_flat(self) -> bool:
        """Say whether some standardised weight has hardly any curvature."""
        variances = (self.whitening**2).sum(axis=1) * self.objective.units
        return bool(self.redundant.size or variances.max() > 1 / DEFAULT_TOL)

    @property
    def decrement(self) -> float:
        """Return `gᵀH⁻¹g`, which is 0 at the maximum of the likelihood."""
        whitened = np.einsum("jk,jmk->m", self.point.gradient, self.whitening)
        return float(whitened @ whitened)

    def covariance(self, is_robust: bool) -> Floats:
        """Return `H⁻¹ / S`, or `H⁻¹MH⁻¹ / S`, for one class after the other."""
        rows, V = self.objective.rows, self._as_reported(self.whitening)
        middle = np.eye(self.rank)
        if is_robust and self.rank:
            n_scores, theta = self.whitening[0].size, self.point.theta
            (total,) = sum_blocks(rows, _squares, n_scores, theta, self.whitening)
            middle = total / rows.weights.totals[0]
        covariance: Floats = V @ middle @ V.T / self.centred.problem.total_weight
        covariance[~self.is_estimable] = covariance[:, ~self.is_estimable] = np.nan
        return (covariance + covariance.T) / 2

    @cached_property
    def is_estimable(self) -> Mask:
        """Mark the reported parameters that no redundant direction moves."""
        objective = self.objective
        sizes = np.sqrt(objective.units)[:, :, None]
        means = objective.columns.mean[:, :, None]
        # In standard units, and with the intercept at the means, lengths are alike.
        standard = self.redundant * sizes
        standard[-1] += (means * self.redundant[:-1]).sum(axis=0)
        lengths = np.sqrt((standard**2).sum(axis=(0, 2), keepdims=True))
        least = np.finfo(objective.rows.dtype).eps ** 0.5
        is_moved = np.abs(standard) > least * lengths
        # The intercept at zero is that at the means, less each weight times its mean.
        if (origin := objective.rows.view.origin) is not None:
            means = means + origin[:, None, None]
        terms = means * self.redundant[:-1] * is_moved[:-1]
        scale = lengths[0] + np.abs(terms).sum(axis=0)
        is_moved[-1] = np.abs(standard[-1] - terms.sum(axis=0)) > least * scale
        is_known: Mask = objective.moving & ~is_moved.any(axis=1)
        # A constant column is a second intercept, unless the fit gave it no weight.
        is_constant = (objective.columns.variance == 0) & (means[:, 0] != 0)
        is_known[-1] &= ~(is_constant & (self.point.theta[:-1] != 0)).any()
        return reported(is_known, objective.fit_intercept)

    def _as_reported(self, V: Floats) -> Floats:
        """Return directions in the units of X, as (reported parameters, directions)."""
        original = self.centred.backward(V.reshape(len(V), -1)).reshape(V.shape)
        return reported(original.swapaxes(1, 2), self.objective.fit_intercept)


def reported(values: Values, fit_intercept: bool) -> Values:
    """List (columns + 1, outputs, ...) by class, each with its intercept first."""
    rows = np.roll(values, 1, axis=0)[0 if fit_intercept else 1 :]
    by_class = rows[:, 0 if rows.shape[1] == 1 else 1 :].swapaxes(0, 1)
    return by_class.reshape(by_class.shape[0] * len(rows), *values.shape[2:])


def _squares(X: Matrix, block: Block, theta: Floats, V: Floats) -> Sums:
    """Sum the outer product of each row's own gradient, along the directions V."""
    residuals = residuals_at(X, theta, block)
    if block.weights is not None:
        residuals *= X.xp.sqrt(X.place(block.weights))
    slopes = scores_of(X, V)
    slopes *= residuals
    slopes = slopes[:, 0, :] if V.shape[2] == 1 else X.xp.sum(slopes, axis=1)
    return (X.product(slopes, slopes.T),)
