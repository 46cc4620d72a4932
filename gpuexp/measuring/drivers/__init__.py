"""The ways to run and sample a step: alone, paired with a reference, or on several ranks."""
