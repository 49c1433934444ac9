"""Logistic regression by batch gradient descent, as a scikit-learn classifier."""

from sklearn_gdlogreg.classifier import GDLogisticRegression
from sklearn_gdlogreg.display import LossCurveDisplay
from sklearn_gdlogreg.search import GDLogisticRegressionCV

__all__ = ["GDLogisticRegression", "GDLogisticRegressionCV", "LossCurveDisplay"]
__version__ = "0.1.0"
