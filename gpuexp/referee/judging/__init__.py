"""Whether one call's results are right, and if they are not, why."""
