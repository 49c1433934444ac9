"""The loops that minimise the objective. Start reading at `textbook`."""
