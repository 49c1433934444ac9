"""The maths written out plainly, sharing no code with the package."""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression


def one_hot(y):
    classes = np.unique(y)
    return (np.asarray(y)[:, None] == classes).astype(float)


def loss_and_gradient(X, y, coef, intercept, weights=None):
    """Return the mean log loss and its gradients for `coef` and `intercept`."""
    Y = one_hot(y)
    s = np.ones(len(Y)) if weights is None else np.asarray(weights, float)
    s = s / s.sum()
    scores = X @ np.asarray(coef, float).T + intercept
    if scores.shape[1] == 1:
        z, target = scores[:, 0], Y[:, 1]
        loss = np.logaddexp(0, np.where(target == 1, -z, z))
        errors = (expit(z) - target)[:, None]
    else:
        loss = logsumexp(scores, axis=1) - (scores * Y).sum(axis=1)
        errors = softmax(scores, axis=1) - Y
    errors = errors * s[:, None]
    return s @ loss, (X.T @ errors).T, errors.sum(axis=0)


def strength(alpha, y, weights):
    return alpha / (len(y) if weights is None else np.sum(weights))


def objective(model, X, y, alpha=1.0, l1_ratio=0.0, weights=None):
    coef = model.coef_.astype(float)
    loss, _, _ = loss_and_gradient(X, y, coef, model.intercept_, weights)
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) / 2 * (coef**2).sum()
    return loss + strength(alpha, y, weights) * penalty


def textbook(
    X, y, rate, n_steps, alpha=0.0, l1_ratio=0.0, weights=None, start=None, bias=True
):
    """Return the coefficients, intercept and costs of the literal loop."""
    n_classes = len(np.unique(y))
    n_outputs = 1 if n_classes == 2 else n_classes
    w, b = start or (np.zeros((n_outputs, X.shape[1])), np.zeros(n_outputs))
    l1, l2 = strength(alpha, y, weights) * np.array([l1_ratio, 1 - l1_ratio])
    costs = []
    for step in range(n_steps + 1):
        loss, dw, db = loss_and_gradient(X, y, w, b, weights)
        costs.append(loss + l1 * np.abs(w).sum() + l2 / 2 * (w**2).sum())
        if step < n_steps:
            w, b = w - rate * (dw + l2 * w), b - rate * db * bias
            w = np.sign(w) * np.maximum(np.abs(w) - rate * l1, 0)
    return w, b, np.array(costs)


def newton_minimum(X, y, alpha=1.0, weights=None, bias=True):
    """Return the minimum of the L2 objective, by exact Newton steps on a whitened X."""
    X = X.toarray() if sparse.issparse(X) else X
    X, Y = np.asarray(X, float), one_hot(y)
    s = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    l2, s = alpha / s.sum(), s / s.sum()
    if bias:
        X = X - s @ X
        X = X - s @ X
    n_rows, n_columns = X.shape
    stacked = np.vstack([X * np.sqrt(s)[:, None], np.sqrt(l2) * np.eye(n_columns)])
    scale = np.linalg.norm(stacked, axis=0) + 1e-300
    _, singular, right = np.linalg.svd(stacked / scale, full_matrices=False)
    kept = singular > 1e-11 * singular[0]
    basis = right[kept].T / singular[kept] / scale[:, None]
    A = np.column_stack([X @ basis, np.full(n_rows, float(bias))])
    root = np.pad(np.sqrt(l2) * basis, (0, 1))
    ridge = root.T @ root
    n_outputs, size = (1 if Y.shape[1] == 2 else Y.shape[1]), A.shape[1]

    def cost(theta):
        loss, gradient, _ = loss_and_gradient(A, y, theta, 0, s)
        # Through the root, since θᵀ·ridge·θ cancels half its digits on twin columns.
        shrunk = theta @ root.T
        return loss + np.sum(shrunk**2) / 2, gradient + shrunk @ root

    theta = np.zeros((n_outputs, size))
    value, gradient = cost(theta)
    for _ in range(200):
        p = expit(A @ theta.T) if n_outputs == 1 else softmax(A @ theta.T, axis=1)
        hessian = np.kron(np.eye(n_outputs), ridge)
        blocks = hessian.reshape(n_outputs, size, n_outputs, size)
        for j, k in zip(*np.triu_indices(n_outputs), strict=True):
            slopes = s * p[:, j] * ((j == k) - p[:, k])
            blocks[j, :, k] += (A.T * slopes) @ A
            blocks[k, :, j] = blocks[j, :, k].T
        hessian += 1e-14 * np.trace(hessian) / len(hessian) * np.eye(len(hessian))
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(theta.shape)
        if np.vdot(step, gradient) < 1e-10 * value:
            return value
        while (trial := cost(theta - step))[0] > value:
            step /= 2
        theta, (value, gradient) = theta - step, trial
    raise AssertionError("the oracle did not converge")


def gap_bound(model, X, y, alpha=1.0):
    """Bound the relative gap of an L2 model: no curvature is below the penalty's."""
    l2 = alpha / len(y)

    def at(intercept):
        loss, dw, db = loss_and_gradient(X, y, model.coef_, intercept)
        return loss, db, dw

    exact = {"gtol": 1e-13, "ftol": 0}
    best = minimize(
        lambda b: at(b)[:2],
        model.intercept_,
        jac=True,
        method="L-BFGS-B",
        options=exact,
    )
    dw = at(best.x)[2] + l2 * model.coef_
    gap = at(model.intercept_)[0] - best.fun + np.sum(dw**2) / (2 * l2)
    return gap / objective(model, X, y, alpha)


def optimality_violation(model, X, y, alpha, l1_ratio):
    """Return the worst violation of the optimality conditions, in L1 units."""
    l1, l2 = alpha / len(y) * l1_ratio, alpha / len(y) * (1 - l1_ratio)
    w = model.coef_
    _, dw, db = loss_and_gradient(X, y, w, model.intercept_)
    dw = dw + l2 * w
    excess = np.where(w == 0, np.abs(dw) - l1, np.abs(dw + l1 * np.sign(w)))
    # `tol` bounds the gradient in standardised units, so large columns get more room.
    squares = X.power(2) if sparse.issparse(X) else X.astype(float) ** 2
    excess -= model.tol * np.sqrt(np.ravel(squares.mean(axis=0)))
    return max(excess.max(), np.abs(db).max() * model.fit_intercept) / l1


def constrained_minimum(X, y, alpha, l1_ratio, factor, bounds, offset, near):
    """Return the cost of a model, and the least that L-BFGS-B finds, from zero.

    Each weight is the difference of two that are not negative, which makes L1 smooth.
    """
    (k, d), (lower, upper) = near.coef_.shape, bounds
    l1, l2 = (alpha / len(y) * factor * share for share in (l1_ratio, 1 - l1_ratio))

    def cost(v):
        (up, down), b = v[:-k].reshape(2, k, d), v[-k:]
        w = up - down
        loss, dw, db = loss_and_gradient(X, y, w, b + offset.reshape(len(y), k))
        dw = dw + l2 * w
        value = loss + np.sum(l1 * (up + down) + l2 * w**2 / 2)
        return value, np.append([l1 + dw, l1 - dw], db)

    def halves(up, down, b):
        both = [np.broadcast_to(np.maximum(w, 0), (k, d)) for w in (up, down)]
        return np.append(both, np.broadcast_to(b, k))

    ends = np.c_[halves(lower, -upper, -np.inf), halves(upper, -lower, np.inf)]
    exact = {"gtol": 1e-10, "ftol": 0, "maxiter": 3000}
    start = np.maximum(ends[:, 0], 0)
    best = minimize(
        cost, start, jac=True, method="L-BFGS-B", bounds=ends, options=exact
    )
    return cost(halves(near.coef_, -near.coef_, near.intercept_))[0], best.fun


def ridge(alpha, **settings):
    """Return scikit-learn's model, whose penalty is spelled `alpha` from 1.10."""
    has_alpha = "alpha" in LogisticRegression().get_params()
    penalty = {"alpha": alpha} if has_alpha else {"C": 1 / alpha}
    return LogisticRegression(**penalty, **settings)
