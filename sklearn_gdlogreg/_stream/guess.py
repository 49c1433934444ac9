"""Take the discriminant out of a full summary again, once real rows can replace it."""

import numpy as np

from sklearn_gdlogreg._descent.factors import WEAK
from sklearn_gdlogreg._descent.transforms import shift
from sklearn_gdlogreg._objective import quadratic
from sklearn_gdlogreg._stream.order import Tally
from sklearn_gdlogreg._stream.past import Past
from sklearn_gdlogreg._stream.seen import Seen
from sklearn_gdlogreg._types import Floats

REPLACED = 0.9  # the rest holds the directions in which real rows left no curvature


def noted(past: Past, tally: Tally, share: float, origin: Floats) -> Seen:
    """Note the past that stands in for all rows but a chunk's `share`."""
    known = {"anchor": past.anchor, "gradient": past.gradient, "offset": origin}
    return known | {
        "curvature": past.curvature,
        "loss": 0.0,
        "of": tally.weight,
        "share": 1 - share,
    }


def is_outgrown(guess: Seen, tally: Tally) -> bool:
    """Say whether each class has had as many rows again as it had then."""
    return bool((tally.weight >= 2 * guess["of"]).all())


def removed(
    past: Past, guess: Seen, tally: Tally, share: float, origin: Floats
) -> Past:
    """Return the past without most of a guess, whose weight the real rows take over."""
    then = REPLACED * guess["of"].sum() / tally.weight.sum()
    old = Past.of(guess, shift(origin - guess["offset"], guess["anchor"]), origin, then)
    pull = old.gradient + quadratic.times(old.curvature, past.anchor - old.anchor)
    scale = (1 - share) / (1 - share - then * guess["share"])
    matrix = quadratic.as_matrix(
        quadratic.mix(scale, past.curvature, -scale, old.curvature)
    )
    gradient = scale * (past.gradient - pull)
    # The guess knew no loss. So the new minimum is put at the loss of the old one.
    change, ridge = (gradient - past.gradient).T.ravel(), WEAK * matrix.diagonal()
    fall = change @ np.linalg.solve(
        matrix + np.diag(np.where(ridge > 0, ridge, 1)), change
    )
    return Past(past.anchor, past.loss + fall / 2, gradient, matrix)
