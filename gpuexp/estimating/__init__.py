"""Estimates a step's time and memory on any card, with no run or from a run on another."""
