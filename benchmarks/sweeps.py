"""Runs gpuexp as a user would, into a folder that is thrown away."""

import json
import subprocess
import sys
import tempfile
from typing import Any

import pandas

import gpuexp

OUTPUT_DIR = tempfile.TemporaryDirectory()


def sweep(*overrides: str) -> pandas.DataFrame:
    frame = gpuexp.run(["tracking=none", f"output_dir={OUTPUT_DIR.name}", *overrides])
    failures = frame[frame.status != "ok"]
    if len(failures):
        sys.exit(failures[["point", "error"]].to_string())
    return frame


def command_json(*arguments: str) -> Any:
    command = [sys.executable, "-m", "gpuexp", *arguments, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    return json.loads(result.stdout) if result.returncode == 0 else sys.exit(result.stderr)
