"""Profilers' files, read into one event table and accounted for. Nothing here imports torch."""
