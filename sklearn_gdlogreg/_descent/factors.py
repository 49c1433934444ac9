"""Two ways to hold a Hessian: as a matrix, or as its root, with twice the digits."""

from collections.abc import Callable
from math import log10
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from sklearn_gdlogreg._data.linalg import cholesky
from sklearn_gdlogreg._types import Floats, Indices, Mask

# Of the diagonal. It is well above the rounding of a sum of squares in float64, so that
# collinear columns can be factored.
DAMPING = 1e-12
# Below this share of the diagonal, an eigenvalue has lost half its digits to DAMPING.
WEAK = DAMPING**0.5
# Columns that agree to this count as identical. To tell them apart would take weights
# so large that float64 gave the scores to fewer than five digits.
RESOLUTION = 1e-11


class Gram(NamedTuple):
    """A Hessian as it was summed, with the L2 term and the damping apart."""

    matrix: Floats
    l2: Floats
    damping: Floats

    @property
    def diagonal(self) -> Floats:
        """Return the diagonal of the loss's Hessian."""
        return self.matrix.diagonal()

    def times(self, vector: Floats) -> Floats:
        """Multiply by the Hessian, without its damping."""
        product: Floats = self.matrix @ vector + self.l2 * vector
        return product

    def only(self, kept: Mask) -> "Gram":
        """Return the Hessian of some of the entries."""
        return Gram(self.matrix[np.ix_(kept, kept)], self.l2[kept], self.damping[kept])

    @property
    def is_well_conditioned(self) -> bool:
        """Say whether it has no weak direction, and so digits enough as it is."""
        return self.exceeds(WEAK * self.diagonal)

    def exceeds(self, diagonal: Floats) -> bool:
        """Say whether the loss has more curvature than this in every direction."""
        return not cholesky(self.matrix - np.diag(diagonal))[1]

    def informative(self, gradient: Floats) -> Floats:
        """Return the gradient, as a matrix cannot tell which part of it is noise."""
        return gradient

    def factor(self, free: Indices | None, damping: Floats) -> tuple[Floats, Floats]:
        """Return the lower Cholesky factor of some entries, and its damping."""
        chosen = slice(None) if free is None else free
        for _ in range(round(-log10(DAMPING))):  # once, unless rounding was worse
            matrix = (
                self.matrix.copy()
                if free is None
                else self.matrix.take(free, 0).take(free, 1)
            )
            matrix.reshape(-1)[:: len(matrix) + 1] += (self.l2 + damping)[chosen]
            factor, failed = cholesky(matrix)
            if not failed:
                break
            damping = 100 * damping
        return factor, damping

    def refactor(
        self, factor: Floats, old: Indices, n_kept: int, tail: Indices, damping: Floats
    ) -> Floats | None:
        """Return the factor of `old[:n_kept]` and then `tail`, from that of `old`.

        The first columns of a Cholesky factor do not depend on the entries after them.
        Only its lower triangle is set. It is None if rounding has left it no pivot.
        """
        places = np.full(len(damping), -1)
        places[old] = np.arange(len(old))
        rows, lines = places[tail], self.matrix.take(tail, 0)
        below = factor.T[:n_kept].take(rows, 1).T
        if len(new := (rows < 0).nonzero()[0]):
            solved = blas.dtrsm(1.0, factor, lines[new].take(old, 1).T, lower=1)
            below[new] = solved[:n_kept].T
        rest = lines.take(tail, 1) - below @ below.T
        rest.reshape(-1)[:: len(tail) + 1] += (self.l2 + damping)[tail]
        corner, failed = cholesky(rest)
        found = np.empty((n_kept + len(tail),) * 2, order="F")
        found[:n_kept, :n_kept] = factor[:n_kept, :n_kept]
        found[n_kept:, :n_kept], found[n_kept:, n_kept:] = below, corner
        return None if failed else found


class Root(NamedTuple):
    """A Hessian `rootᵀ·root`, and the directions that only X's last bits inform."""

    root: Floats
    diagonal: Floats
    damping: Floats
    redundant: Floats  # (entries, directions)
    coordinates: Floats  # the same shape: a move's amount of each direction

    @classmethod
    def of(
        cls,
        gram: Gram,
        units: Floats,
        noise: Floats,
        along: Callable[[Floats], Floats],
        span: Floats | float = 0.0,
    ) -> "Root":
        """Refine a matrix, where `along(V)` measures `VᵀHV` on the rows.

        `noise` is the curvature that rounding X alone could give each entry. Weak
        eigenvectors are measured anew, as in the second step of CholeskyQR2. `span` is
        how far L1 may yet move each entry, over the root of the cost.
        """
        scale = np.sqrt(gram.diagonal + gram.l2)
        scale = np.where(scale > 0, scale, units)
        noise, l2 = noise / scale**2 + RESOLUTION**2, gram.l2 / scale**2
        noise += 100 * DAMPING * noise.max()  # or the largest one's rounding hides it
        values, vectors = linalg.eigh(
            gram.matrix / scale / scale[:, None] + np.diag(l2)
        )
        weak = values < WEAK + noise @ vectors**2 / WEAK**0.5
        lengths = np.sqrt(np.maximum(values, DAMPING))
        V, rows = (vectors / lengths)[:, weak], (vectors * lengths).T
        root, found, amounts = [rows[~weak]], V, V
        if weak.any():
            N = (V.T * noise) @ V
            measured = along(V / scale[:, None]) + (V.T * l2) @ V + N
            measured += DAMPING * np.diag(measured.diagonal())
            noise_shares, mixes = linalg.eigh(N, measured)
            is_noise = noise_shares > 1 / 2
            found = V @ mixes[:, is_noise]
            amounts = noise[:, None] * found / noise_shares[is_noise]
            # The solves need some curvature where the loss has none. It hides L1's
            # slope there, unless it adds next to nothing to the cost over the span.
            least = WEAK / max(1, WEAK**0.5 * float(np.linalg.norm(span * scale)))
            stiff = amounts * np.linalg.norm(found, axis=0) * least
            root += [linalg.cholesky(measured) @ rows[weak], stiff.T]
        found, amounts = found / scale[:, None], amounts * scale[:, None]
        return cls(np.vstack(root) * scale, gram.diagonal, 0 * scale, found, amounts)

    def times(self, vector: Floats) -> Floats:
        """Multiply by the Hessian."""
        product: Floats = (self.root @ vector) @ self.root
        return product

    def decrement(self, gradient: Floats) -> float:
        """Return `gᵀH⁻¹g`."""
        factor, _ = self.factor(None, 0 * self.damping)
        half = linalg.solve_triangular(factor, gradient, lower=True, check_finite=False)
        return float(half @ half)

    def informative(self, gradient: Floats) -> Floats:
        """Return the gradient without its slope along the redundant directions."""
        kept: Floats = gradient - self.coordinates @ (gradient @ self.redundant)
        return kept

    def factor(self, free: Indices | None, damping: Floats) -> tuple[Floats, Floats]:
        """Return the lower Cholesky factor for some entries, by QR, and the damping."""
        root = np.vstack([self.root, np.diag(np.sqrt(damping))[damping > 0]])
        upper = np.asarray(np.linalg.qr(root if free is None else root[:, free], "r"))
        return upper.T, damping


Hessian = Gram | Root
