"""Decides whether one call's results are correct, and explains what is wrong with them."""
