"""The formulas for one row. They run on whole arrays, and inside the kernels.

`xp` is the library that they are computed with. A *margin* is the score of a wrong
class less that of the row's own. The loss is `log(1 + odds) + excess`, where the odds
are those of the wrong classes, whose small probabilities keep all their digits.
"""

from typing import Any

from sklearn_gdlogreg._types import Array

GOLDEN = (5**0.5 - 1) / 2
LINEAR = 40.0  # exp(40) fits in float32, and beyond it 1 + exp(z) rounds to exp(z)


def saturate(xp: Any, margin: Array, linear: Array) -> tuple[Array, Array]:
    """Split a margin into the part up to `LINEAR`, and the excess."""
    return xp.minimum(margin, linear), xp.maximum(margin, linear) - linear


def binomial(odds: Array) -> Array:
    """Return the probability of the wrong one of two classes, from `exp(margin)`."""
    return odds / (odds + 1)


def softmax(own: Array, wrong: Array) -> tuple[Array, Array, Array]:
    """Return the odds, the own class's residual, and what scales the others'.

    `own` and `wrong` are sums of `exp(score - top score)`. The excess is by how much
    the row's own score is below the top.
    """
    scale = 1 / (own + wrong)
    return own - 1 + wrong, -wrong * scale, scale


def joined(a: Array, b: Array) -> Array:
    """Return the odds whose loss is the sum of two: `(1 + a)(1 + b) - 1`."""
    odds = a * b
    odds += a
    odds += b
    return odds


def hessian_weight(residual: Array) -> Array:
    """Return the second derivative in a score, `a (1 - a) = |r| (1 - |r|)`."""
    size = abs(residual)
    size *= 1 - size
    return size


def draw(xp: Any, row: Array) -> Array:
    """Return a row's number in [0, 1). They fill it evenly, with no random state."""
    multiple = row * GOLDEN
    return multiple - xp.floor(multiple)


def chance(importance: Array, weight: Array, norm: Array, scales: Any) -> Array:
    """Return a row's chance to be sampled, which may be above 1."""
    return (importance * scales[0] + weight * scales[1]) * norm


def probed(
    margin: Array, move: Array, limits: tuple[float, float, float]
) -> tuple[Array, Array]:
    """Say whether a margin has moved far to get here, and whether it is ruled out."""
    underflow, far, ruled_out = limits
    had_say = margin + move > underflow  # a probability of exactly 0 had none
    return had_say & (abs(move) > far), margin < ruled_out
