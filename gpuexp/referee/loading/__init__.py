"""Loads a problem and its candidate from a user's files and names."""
