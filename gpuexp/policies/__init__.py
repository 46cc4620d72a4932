"""When to warm up, sample and stop."""
