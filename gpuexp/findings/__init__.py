"""Small rules that read a record and explain it."""
