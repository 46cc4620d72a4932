"""Policies decide when to warm up, sample and stop."""
