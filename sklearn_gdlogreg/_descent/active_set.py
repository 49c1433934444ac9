"""Minimise a quadratic under L1 and bounds: the proximal step in a full metric."""

import numpy as np

from sklearn_gdlogreg._descent.face import LARGE_FACE, Face
from sklearn_gdlogreg._descent.factors import Hessian, Root
from sklearn_gdlogreg._objective.penalty import Penalty, Piece
from sklearn_gdlogreg._types import Floats, Indices, Mask

MAX_FACES = 2  # the quadratic is only an estimate, so a new gradient soon helps more
SOLVES_PER_FACTOR = 4  # about as many holds cost what a new factor does
SMALL_FACE = 48  # up to here, a factorisation is quicker than the Python of one hold


def minimise(
    hessian: Hessian,
    damping: Floats,
    kinks: Penalty,
    start: Floats,
    gradient: Floats,
    face: Face | None,
) -> tuple[Floats, Face]:
    """Lower `gᵀδ + δᵀ(H + damping)δ/2 + l1·|start + δ|`, and return `start + δ`.

    The face of an earlier call saves a factorisation, or most of one.
    """
    x, slope = start, kinks.slope(start, gradient)
    is_exact = isinstance(hessian, Root)
    face = face if face and (face.damping == damping).all() else None

    def reached(face: Face) -> Floats:
        return gradient + hessian.times(x - start) + face.damping * (x - start)

    at_kink = kinks.at_kink(x)
    for _ in range(MAX_FACES * (4 if is_exact else 1)):
        piece = kinks.piece(np.where(x, x, -slope))
        wanted = ~at_kink | (slope != 0)
        order = _firmest_first(wanted, x, piece, hessian)
        while True:
            if not face:
                face = Face(hessian, order, damping)
            elif np.count_nonzero(face.moving != wanted):
                face = face.towards(wanted, order)
            move = -face.solve(slope)
            turned_back = (at_kink & (slope * move > 0)).nonzero()[0]
            if len(turned_back) <= SOLVES_PER_FACTOR * (len(order) > SMALL_FACE):
                break
            wanted[turned_back] = False
            order = order[wanted[order]]
        x, face = face.walk(x, move, piece)
        while is_exact and face.has_held:
            # A flat direction may have made the move far larger than what is left of
            # it. So solve for that rounding, on the face that remains.
            face = Face(hessian, np.flatnonzero(~kinks.at_kink(x)), damping)
            move = -face.solve(kinks.slope(x, reached(face)))
            x, face = face.walk(x, move, kinks.piece(x))
        if not np.count_nonzero(at_kink := kinks.at_kink(x)):
            break
        slope = kinks.slope(x, reached(face))
        if not np.count_nonzero(slope[at_kink]):
            break
    assert face
    return x, face


def _firmest_first(wanted: Mask, x: Floats, piece: Piece, hessian: Hessian) -> Indices:
    """List those near a kink last, so that a factor loses little as they leave."""
    order = wanted.nonzero()[0]
    if len(order) > LARGE_FACE:
        firmness = np.minimum(x - piece.low, piece.high - x) ** 2 * hessian.diagonal
        order = order[np.argsort(-firmness[order], kind="stable")]
    return order
