"""Attributes the time in a trace to the torch operators that the host called."""
