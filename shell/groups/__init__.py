"""`Group` and `AsyncGroup`."""
