"""The log loss and its derivative, as functions of the scores `X w + b`.

Scores are (models, outputs, rows), with one output for two classes and one a class
otherwise. These functions work in place on them, and on arrays of any library.
"""

from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Block
from sklearn_gdlogreg._types import Array, Floats

# exp(40) fits in float32, and beyond it 1 + exp(z) rounds to exp(z) in float64.
SATURATED = 40.0


def scores_of(X: Matrix, theta: Floats) -> Array:
    """Return `X w + b` for parameters (columns + 1, models, outputs)."""
    stacked = X.place(theta.reshape(len(theta), -1))
    scores = X.forward(stacked[:-1, :])
    scores += stacked[-1, :, None]
    return X.xp.reshape(scores, (*theta.shape[1:], X.shape[0]))


def softmax(X: Matrix, scores: Array) -> tuple[Array, Array]:
    """Return probabilities and their divisor, leaving each row's top score at 0."""
    scores -= X.xp.max(scores, axis=1, keepdims=True)
    probabilities = X.xp.exp(scores)
    divisor = X.xp.sum(probabilities, axis=1, keepdims=True)
    probabilities /= divisor
    return probabilities, divisor


def loss_and_residuals(X: Matrix, scores: Array, block: Block) -> tuple[Array, Array]:
    """Return each row's loss (models, rows) and `a - y`, shaped like the scores."""
    xp = X.xp
    if block.n_classes == 2:
        # Score the wrong class, whose small probability keeps all its digits.
        scores *= block.signs
        odds = xp.exp(xp.minimum(scores, X.filled(SATURATED)))
        loss = xp.maximum(xp.log1p(odds), scores)
        odds /= odds + 1
        odds *= block.signs
        return loss[:, 0, :], odds
    residuals, divisor = softmax(X, scores)
    X.add_at(residuals, block.label_entries, -1)
    return xp.log(divisor[:, 0, :]) - X.pick(scores, block.label_entries), residuals
