"""A study's claims.json and a tuned sweep's best.json. They need no matplotlib."""

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.results.folder.sweep import BEST_FILE, CLAIMS_FILE
from gpuexp.support.files import json_text

VERDICT_FILES = (CLAIMS_FILE, BEST_FILE)


def verdict_files(sweep: LoadedSweep) -> dict[str, str]:
    """The text of those that the sweep has, by name."""
    files = {}
    if sweep.study:
        files[CLAIMS_FILE] = json_text([judgement.to_dict() for judgement in sweep.judgements])
    if best := sweep.tuned and sweep.tuned.best():
        files[BEST_FILE] = json_text(best)
    return files
