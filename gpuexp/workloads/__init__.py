"""What runs: a step, its cost and its check."""
