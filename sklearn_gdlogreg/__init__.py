"""Logistic regression by batch gradient descent, as a scikit-learn classifier."""

from sklearn_gdlogreg.classifier import GDLogisticRegression
from sklearn_gdlogreg.display import LossCurveDisplay, PathDisplay, SearchDisplay
from sklearn_gdlogreg.path import logistic_path
from sklearn_gdlogreg.search import GDLogisticRegressionCV
from sklearn_gdlogreg.summary import summarize

__all__ = [
    "GDLogisticRegression",
    "GDLogisticRegressionCV",
    "LossCurveDisplay",
    "PathDisplay",
    "SearchDisplay",
    "logistic_path",
    "summarize",
]
__version__ = "0.2.0"
