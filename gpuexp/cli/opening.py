"""Opens the sweep that a command was given."""

from pathlib import Path

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.exits import print_error
from gpuexp.results.folder.sweep import SweepFolder


def open_sweep(path: Path) -> LoadedSweep:
    """Names its damaged records, which everything else then skips."""
    sweep = LoadedSweep.of(SweepFolder.open(path))
    for problem in sweep.damage_notes():
        print_error(problem)
    return sweep
