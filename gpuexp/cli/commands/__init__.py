"""A file for each command, with a `main(parser)` that returns the exit code."""
