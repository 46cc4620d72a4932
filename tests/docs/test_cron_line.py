import subprocess

import pytest

from harness.manual_pages import blocks, page

STAND_IN = """#!/bin/sh
echo "$1 said this"
[ "$1" != "$FAILING" ]
"""


@pytest.mark.parametrize("failing", ["nothing", "experiment=nightly", "history"])
def test_cron_mails_whenever_either_command_fails(workdir, failing):
    [line] = blocks(page("guides/history.md"), "cron")
    workdir.write("project/.venv/bin/gpuexp", STAND_IN).chmod(0o755)
    variables = {"HOME": str(workdir.path), "FAILING": failing, "PATH": "/usr/bin:/bin"}
    command = ["sh", "-c", line.split(maxsplit=5)[5]]
    mailed = subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    assert f"{failing} said this" in mailed if failing != "nothing" else mailed == ""
