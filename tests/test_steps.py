"""The active set and L-BFGS, against the algebra written out."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import cho_solve

from sklearn_gdlogreg._descent import active_set, lbfgs
from sklearn_gdlogreg._descent.face import Face
from sklearn_gdlogreg._descent.factors import Gram, Root
from sklearn_gdlogreg._objective.penalty import Penalty, Piece


def positive_definite(size, rng):
    A = rng.normal(size=(2 * size, size)) + rng.normal(size=(2 * size, 1))
    return A.T @ A / size


def best_of_all_faces(H, l1, start, gradient):
    """Solve on every pattern of signs, and keep the lowest result."""

    def on_face(signs):
        free, x = (signs != 0) | (l1 == 0), np.zeros(len(H))
        right = H @ start - gradient - l1 * signs
        x[free] = np.linalg.solve(H[np.ix_(free, free)], right[free])
        return x

    def cost(x):
        return (gradient + H @ (x - start) / 2) @ (x - start) + l1 @ np.abs(x)

    return min(
        map(on_face, map(np.array, product([-1, 0, 1], repeat=len(H)))), key=cost
    ), cost


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("as_root", [False, True])
def test_the_active_set_descends_to_the_best_face(seed, as_root):
    rng, zeros = np.random.default_rng(seed), np.zeros(6)
    H, l1 = positive_definite(6, rng), np.append(rng.random(5), 0)
    start, gradient = rng.normal(size=6) * (rng.random(6) < 0.7), rng.normal(size=6)
    held = Gram(H, zeros, zeros)
    if as_root:
        held = Root.of(held, zeros + 1, zeros, lambda V: V.T @ H @ V)
    expected, cost = best_of_all_faces(H, l1, start, gradient)
    x, face = start, None
    for _ in range(4):
        before = cost(x)
        x, face = active_set.minimise(
            held, zeros, Penalty(l1, zeros), x, gradient + H @ (x - start), face
        )
        assert cost(x) <= before + 1e-12
    assert_allclose(x, expected, atol=1e-10)
    assert_array_equal(x == 0, expected == 0)


def test_a_walk_holds_weights_at_zero_and_leaves_its_face_as_it_was():
    rng, zeros = np.random.default_rng(0), np.zeros(40)
    H, gradient, x = positive_definite(40, rng), rng.normal(size=40), np.full(40, 0.1)
    face = Face(Gram(H, zeros, zeros), np.arange(40), zeros)
    end, left = face.walk(x, -face.solve(gradient), Piece(zeros, zeros + np.inf))
    assert end.min() == 0
    assert 5 < np.count_nonzero(end) < 35
    assert_allclose((gradient + H @ (end - x))[end > 0], 0, atol=1e-10)
    assert_array_equal(left.moving, end > 0)
    assert_allclose(H @ face.solve(gradient), gradient)


def test_a_face_keeps_the_head_of_its_factor(monkeypatch):
    rng = np.random.default_rng(0)
    H, gradient, l2 = positive_definite(200, rng), rng.normal(size=200), rng.random(200)
    order, damping = rng.permutation(200), np.full(200, 0.01)
    face = Face(Gram(H, l2, damping), order[:150], damping)
    monkeypatch.setattr(Gram, "factor", None)
    for dropped in [], [149], [120, 135, 160], range(150, 200), range(110, 200):
        kept = np.delete(order, dropped)
        face = face.towards(np.isin(np.arange(200), kept), kept)
        expected = np.zeros(200)
        own = (H + np.diag(l2 + damping))[np.ix_(kept, kept)]
        expected[kept] = np.linalg.solve(own, gradient[kept])
        assert_allclose(face.solve(gradient), expected, atol=1e-10)


@pytest.mark.parametrize("n_groups", [5, 40])
def test_a_walk_along_flat_directions_ends_at_the_minimum_of_its_face(n_groups):
    rng, n = np.random.default_rng(0), 4 * n_groups
    centring = np.kron(np.eye(n_groups), np.eye(4) - 1 / 4)  # as in a softmax
    H, zeros = centring @ positive_definite(n, rng) @ centring, np.zeros(n)
    slope, x = centring @ rng.normal(size=n) + 0.1, rng.random(n)
    face = Face(Gram(H, zeros, zeros), np.arange(n), zeros + 1e-9)
    end, left = face.walk(x, -face.solve(slope), Piece(zeros, zeros + np.inf))
    assert (end.reshape(-1, 4).min(axis=1) == 0).all()
    assert_array_equal(left.moving, end > 0)
    assert_allclose((slope + H @ (end - x))[end > 0], 0, atol=1e-4)


def test_a_root_tells_a_faint_direction_from_a_redundant_one():
    a, b, c = np.random.default_rng(0).normal(size=(3, 200))
    A, zeros = np.column_stack([a, a + 1e-9 * b, c, a + c]), np.zeros(4)
    root = Root.of(
        Gram(A.T @ A, zeros, zeros), zeros + 1, zeros, lambda V: (A @ V).T @ (A @ V)
    )
    (direction,) = root.redundant.T
    assert_allclose(direction / direction[3], [-1, 0, -1, 1], atol=1e-3)
    target = a - 2 * b + c  # which only the faint direction can fit
    factor, _ = root.factor(None, zeros)
    fitted = A @ cho_solve((factor, True), root.informative(target @ A))
    assert_allclose(fitted, target, atol=1e-2)


def test_lbfgs_is_the_dense_update_of_its_last_pairs():
    rng = np.random.default_rng(0)
    H, P = positive_definite(10, rng), positive_definite(10, rng)
    steps, pairs = rng.normal(size=(lbfgs.MEMORY + 2, 10)), ()
    for s in steps:
        pairs = lbfgs.remember(pairs, s, H @ s)
    assert lbfgs.remember(pairs, s, -s) is pairs  # no convex cost gives that
    dense = P * (s @ H @ s) / (s @ H @ P @ H @ s)
    for s in steps[2:]:
        V = np.eye(10) - np.outer(H @ s, s) / (s @ H @ s)
        dense = V.T @ dense @ V + np.outer(s, s) / (s @ H @ s)
    gradient = rng.normal(size=(10, 1))
    assert_allclose(lbfgs.apply(pairs, P.__matmul__, gradient), dense @ gradient)
