"""Load that runs beside a point on purpose, so that a suspect can be tested."""
