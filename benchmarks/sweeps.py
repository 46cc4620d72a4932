"""Runs gpuexp as a user would, into a folder that is thrown away."""

import sys
import tempfile

import pandas

import gpuexp

OUTPUT_DIR = tempfile.TemporaryDirectory()


def sweep(*overrides: str) -> pandas.DataFrame:
    frame = gpuexp.run([*overrides, "tracking=none", f"output_dir={OUTPUT_DIR.name}"])
    failures = frame[frame.status != "ok"]
    if len(failures):
        sys.exit(failures[["point", "error"]].to_string())
    return frame
