"""A GPU that computes nothing, on which a step can be followed. It patches private torch."""
