"""The examples of the tutorial and the guides at commit 992063b, exactly as they were written."""

import subprocess
import sys
from pathlib import Path

import pytest

from gpuexp.cli.options import COMMANDS
from harness.manual_pages import blocks, commands, output_of, save_files

MANUAL = Path(__file__).with_name("manual")
pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", sorted({path.stem for path in MANUAL.iterdir()} - {"python"}))
def test_commands_still_run(workdir, name):
    text, statuses = (MANUAL / f"{name}.md").read_text(encoding="utf-8"), set()
    save_files(workdir, text)
    for arguments in commands(workdir, text):
        if arguments[0] != "ui":  # which serves until it is stopped
            output_of(workdir, arguments)
        if not {"--cfg", "--dry-run", *COMMANDS} & set(arguments):
            statuses |= {record.status for record in workdir.records()}
    assert statuses == {"ok"}


def test_python_example_still_runs(workdir):
    [example] = blocks((MANUAL / "python.md").read_text(encoding="utf-8"), "python")
    script = workdir.write("example.py", example)
    assert "tflops" in subprocess.check_output([sys.executable, script], text=True)
