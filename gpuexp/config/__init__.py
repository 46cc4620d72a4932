"""Typed schemas, and the way from overrides to a validated plan."""
