"""The parts of `GDLogisticRegressionCV`: its grid, its folds and its results."""
