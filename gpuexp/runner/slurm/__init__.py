"""Runs a plan's points as Slurm jobs, which write nothing but those points' folders."""
