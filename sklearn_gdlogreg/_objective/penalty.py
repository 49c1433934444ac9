"""The penalty `Σ l1·|θ| + l2·θ²/2` within bounds, for each row of the parameters.

It has a *kink* at each bound, and at zero under L1. Between two kinks it is smooth.
"""

from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg.blas import dasum

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._types import Floats, Indices, Mask

LANDING = 4 * np.finfo(float).eps  # what rounding leaves between a step and its bound


class Constraints(NamedTuple):
    """What is asked of single features, as (columns + 1, 1) with the intercept last."""

    factor: Floats | None = None  # multiplies the penalty
    bounds: tuple[Floats, Floats] | None = None

    def __bool__(self) -> bool:
        return self.factor is not None or self.bounds is not None

    def mapped(self, function: Any) -> Self:
        """Return the constraints of the columns that a function selects."""
        factor, bounds = self
        return type(self)(
            None if factor is None else function(factor),
            bounds and (function(bounds[0]), function(bounds[1])),
        )


class Piece(NamedTuple):
    """For each parameter, the stretch between two kinks on which it moves."""

    low: Floats
    high: Floats

    def take(self, entries: Indices) -> "Piece":
        """Return the stretches of some entries of the flattened parameters."""
        return Piece(self.low.take(entries), self.high.take(entries))


@dataclass(frozen=True)
class Penalty:
    """Strengths (columns + 1, 1) or (columns + 1, models, 1), 0 for the intercept."""

    l1: Floats
    l2: Floats
    bounds: tuple[Floats, Floats] | None = None

    @classmethod
    def of(
        cls, n_columns: int, strength: Any, l1_ratio: Any, constraints: Constraints
    ) -> Self:
        """Penalise the weights of one model, or of an array of them."""
        strengths = np.zeros((n_columns + 1, *np.shape(strength)))
        strengths[:-1] = strength
        factor, bounds = constraints
        if factor is not None:
            strengths *= factor if strengths.ndim > 1 else factor[:, 0]
        if bounds and strengths.ndim > 1:
            bounds = bounds[0][:, None], bounds[1][:, None]
        l1, l2 = strengths * l1_ratio, strengths * (1 - l1_ratio)
        return cls(l1[..., None], l2[..., None], bounds)

    def take(self, rows: Indices) -> "Penalty":
        """Return the penalty of a vector of entries, which lie in these rows."""
        bounds = self.bounds and (self.bounds[0].take(rows), self.bounds[1].take(rows))
        return Penalty(self.l1.take(rows), self.l2.take(rows), bounds)

    @cached_property
    def has_l1(self) -> bool:
        """Say whether any weight has an L1 term."""
        return bool(np.count_nonzero(self.l1))

    @cached_property
    def has_l2(self) -> bool:
        """Say whether any weight has an L2 term."""
        return bool(np.count_nonzero(self.l2))

    @property
    def has_strength(self) -> bool:
        """Say whether any weight has either."""
        return self.has_l1 or self.has_l2

    @cached_property
    def has_kinks(self) -> bool:
        """Say whether a step has to be a proximal one."""
        return self.has_l1 or bool(self.bounds)

    @cached_property
    def kinked_at_zero(self) -> Mask:
        """Mark the rows that have an L1 term."""
        return self.l1 > 0

    @cached_property
    def smooth(self) -> Indices:
        """List the rows that have no kink."""
        is_kinked = self.kinked_at_zero
        if self.bounds:
            is_kinked = is_kinked | np.isfinite(self.bounds).any(axis=0)
        return np.flatnonzero(~is_kinked)

    def add_to(self, gradient: Floats, theta: Floats) -> Any:
        """Add the L2 term's gradient to `gradient`, and return each model's penalty."""
        value = 0.0
        if self.has_l2:
            pull = self.l2 * theta
            gradient += pull
            value += _dot(pull, theta) / 2
        if self.has_l1:
            value += _dot(self.l1 * np.sign(theta), theta)
        return value

    def value(self, theta: Floats) -> float:
        """Return the penalty of one model. One shared strength takes one sweep."""
        if self.l1.size > 1:
            return float(self.add_to(np.zeros(theta.shape), theta))
        l1 = self.has_l1 and self.l1.item() * dasum(theta.ravel())
        return float(l1 + (self.has_l2 and self.l2.item() * np.vdot(theta, theta) / 2))

    def project(self, theta: Floats) -> Floats:
        """Return the nearest parameters within the bounds."""
        return theta.clip(*self.bounds) if self.bounds else theta

    def prox(self, theta: Floats, eta: Floats) -> Floats:
        """Let the L1 term have a step of size `eta`, and go back within the bounds."""
        theta = soft_threshold(theta, eta * self.l1) if self.has_l1 else theta
        return self.project(theta)

    def moved(self, theta: Floats, move: Floats) -> Floats:
        """Return `theta - move`, exactly on any bound that it has reached."""
        end = theta - move
        for bound in self.bounds or ():
            has_landed = np.abs(end - bound) <= LANDING * np.abs(move)
            has_landed |= move == theta - bound
            np.copyto(end, bound, where=has_landed)
        return self.project(end)

    def room(self, theta: Floats, move: Floats) -> float:
        """Return the largest multiple of a feasible move that is feasible too."""
        if not self.bounds:
            return inf
        multiples = (theta - np.where(move > 0, *self.bounds)) / move
        return max(1.0, float(multiples.min(where=move != 0, initial=inf)))

    def at_bound(self, theta: Floats) -> Mask:
        """Mark the parameters that lie on a bound."""
        if not self.bounds:
            return np.zeros(theta.shape, bool)
        marks: Mask = (theta == self.bounds[0]) | (theta == self.bounds[1])
        return marks

    def at_kink(self, theta: Floats) -> Mask:
        """Mark the parameters that a small pull does not move."""
        marks: Mask = (theta == 0) & self.kinked_at_zero
        return marks | self.at_bound(theta) if self.bounds else marks

    def slope(self, theta: Floats, gradient: Floats) -> Floats:
        """Return the smallest subgradient of the cost, given its smooth part's."""
        if self.has_l1:  # at zero it cancels as much of the gradient as it can
            wanted = np.where(theta, np.copysign(inf, theta), -gradient)
            gradient = gradient + np.minimum(np.maximum(wanted, -self.l1), self.l1)
        if self.bounds:
            is_blocked = theta == np.where(gradient > 0, *self.bounds)
            gradient = np.where(is_blocked, 0.0, gradient)
        return gradient

    def piece(self, side: Floats) -> Piece:
        """Return the stretches that lie on these sides of zero."""
        lower, upper, above, below = self._ends
        return Piece(np.where(side > 0, above, lower), np.where(side < 0, below, upper))

    @cached_property
    def _ends(self) -> tuple[Floats | float, ...]:
        """Return the bounds, and where the stretches above and below zero stop."""
        zero = np.where(self.kinked_at_zero, 0, inf)
        if not self.bounds:
            return -inf, inf, 0 - zero, zero
        lower, upper = self.bounds
        return lower, upper, np.maximum(lower, 0 - zero), np.minimum(upper, zero)


def _dot(a: Floats, b: Floats) -> Any:
    """Sum the products over each model's parameters."""
    return (
        np.vdot(a, b)
        if a.size == len(a) * a.shape[-1]
        else np.einsum("jmk,jmk->m", a, b)
    )


def soft_threshold(values: Floats, threshold: Floats | float) -> Floats:
    """Move values towards zero by `threshold`, and stop them there."""
    return values - np.minimum(np.maximum(values, -threshold), threshold)
