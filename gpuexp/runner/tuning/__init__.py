"""Searches a sweep's points for the best, in place of running them all."""
