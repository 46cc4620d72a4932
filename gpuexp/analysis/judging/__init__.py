"""Gives each claim of a study its verdict."""
