"""Search the learning rate in a Pipeline, score on held-out rows, and plot the cost."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlogreg import (
    GDLogisticRegression,
    GDLogisticRegressionCV,
    LossCurveDisplay,
)

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

# With no rate it tunes itself, and raw features are fine.
model = GDLogisticRegression().fit(X_train, y_train)
accuracy = model.score(X_test, y_test)
print(
    f"auto, raw features: {model.n_iter_[0]} updates, held-out accuracy {accuracy:.3f}"
)

# With a rate it is the textbook update. tol=None makes exactly max_iter updates.
rates = [0.001, 0.01, 0.1, 1.0]
textbook = GDLogisticRegression(alpha=1, max_iter=200, tol=None)
pipeline = Pipeline([("scale", StandardScaler()), ("model", textbook)])
search = GridSearchCV(pipeline, {"model__learning_rate": rates}, scoring="neg_log_loss")
best = search.fit(X_train, y_train).best_estimator_
accuracy = best.score(X_test, y_test)
print(
    f"learning_rate={best[-1].learning_rate}, scaled: held-out accuracy {accuracy:.3f}"
)

# The same search in one pass over the data, with one more rate that is far too large.
together = GDLogisticRegressionCV(
    learning_rates=[*rates, 15.0], alphas=[1], max_iter=200, tol=None
)
pipeline.set_params(model=together).fit(X_train, y_train)
LossCurveDisplay.from_estimator(pipeline).figure_.savefig("loss_curves.png")
print("The cost at each rate is in loss_curves.png")
