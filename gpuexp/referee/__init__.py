"""Judges a candidate kernel against a reference: first whether it is right, then how fast."""
