"""`partial_fit`: learn from one chunk, beside a summary of all earlier rows."""
