"""Reads profilers' files into one event table, and adds it up. Nothing here imports torch."""
