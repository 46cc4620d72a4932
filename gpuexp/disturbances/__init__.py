"""Background load that runs beside a point on purpose, to test a suspected cause of noise."""
