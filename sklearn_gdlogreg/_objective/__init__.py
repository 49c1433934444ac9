"""The cost, its gradient and its curvature, summed over blocks of rows."""
