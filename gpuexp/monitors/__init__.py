"""Monitors measure what the hardware did while a step was timed: power, clocks, memory and more."""
