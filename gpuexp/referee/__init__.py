"""Checks that a candidate kernel gives its reference's results, and then times the two."""
