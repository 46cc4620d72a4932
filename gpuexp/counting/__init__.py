"""Runs one call of a step to count its FLOPs and bytes, and to check the values it computes."""
