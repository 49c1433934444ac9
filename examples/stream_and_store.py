"""Learn from chunks, store the model, load it, and export it for a server."""

import pickle

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_gdlogreg import GDLogisticRegression

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = GDLogisticRegression()
for rows in np.array_split(np.arange(len(y_train)), 10):
    model.partial_fit(X_train[rows], y_train[rows], classes=range(10))
print(f"after 10 chunks: held-out accuracy {model.score(X_test, y_test):.3f}")

loaded = pickle.loads(pickle.dumps(model))
exported = loaded.to_sklearn()  # a LogisticRegression, which needs only scikit-learn
print(
    f"{type(exported).__name__}: held-out accuracy {exported.score(X_test, y_test):.3f}"
)
