"""One reader for each profiler's format."""
