"""The guide's example, with a real server and a real load generator."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness.manual_pages import blocks, page
from harness.paths import HARNESS, python_path

pytestmark = pytest.mark.slow


def test_llama_cpp_under_guidellm(workdir):
    if not (
        os.environ.get("GPUEXP_TEST_SERVING")
        or all(map(shutil.which, ["llama-server", "guidellm"]))
    ):
        pytest.skip("needs llama-server and guidellm on PATH, which .ci/run installs")
    python = Path(shutil.which("guidellm")).resolve().with_name("python")
    subprocess.run([python, HARNESS / "tiny_gguf.py"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    [example] = blocks(page("guides/programs.md"), "console")
    script = example.replace("$ gpuexp", f"{sys.executable} -m gpuexp").removeprefix("$ ")
    script = script.replace("8080", port).replace("1,4 repeats=3", "4 tracking=none report=false")
    variables = os.environ | {"PYTHONPATH": python_path(), "HF_HUB_OFFLINE": "1"}
    subprocess.run(["sh", "-c", script], check=True, env=variables)
    [record] = workdir.records()
    assert record.display["lead"] == "tokens_per_s"
    assert record.metrics["tokens_per_s"] > 40 * 32 / record.metrics["run_time_s"]
    assert 0 < record.metrics["first_token_ms"] < 1000 * record.metrics["run_time_s"]
    [log] = workdir.path.glob("outputs/*/*/server.log")
    assert log.read_text().count("stop processing") == 40
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(port)))
