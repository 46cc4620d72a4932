"""One point in one process, and a sweep of points."""
