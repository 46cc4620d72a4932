"""Reads sweeps' folders: claims, comparisons, estimates, figures and the report."""
