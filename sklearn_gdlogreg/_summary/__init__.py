"""The parts of `summarize`: the covariance, what makes it valid, and the table."""
