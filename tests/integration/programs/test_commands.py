"""workload=program on commands without torch."""

import os
import signal
import socket
import sys

import psutil
import pytest

from harness.workdir import wait_until

ONCE = ("policy=fixed", "policy.warmup=0", "policy.iterations=1", "report=false")
DAEMON = "setsid sleep 600 & echo $$ $! > pids; mv pids ready; echo started"


def is_running(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def left_running(workdir):
    return list(filter(is_running, map(int, (workdir.path / "ready").read_text().split())))


def log_of(workdir, name="output.log"):
    [path] = workdir.path.glob(f"outputs/*/*/{name}")
    return path.read_text()


@pytest.mark.slow
def test_values_stay_single_arguments_and_numbers_are_read(workdir):
    script = """
        import json, os, sys
        print(sys.argv[1:], os.environ["MODE"], file=open("calls", "a"))
        print("rate 1.5\\rrate 1,024.5 tokens: 300")
        json.dump({"runs": [{"p99.9": len(open("calls").readlines())}]}, open(sys.argv[3], "w"))
    """
    workdir.write("tool.py", script)
    result = workdir.cli(
        *(
            "tracking=none",
            "report=false",
            "policy=fixed",
            "policy.warmup=1",
            "policy.iterations=3",
        ),
        *(
            "workload.args.text='a b; touch hacked'",
            "workload.args.on=True",
            "workload.env.MODE={on}",
        ),
        r"workload.metrics.rows_per_s=rate ([\d,.]+)",
        r"workload.metrics.tokens=tokens: (\d+)",
        "workload.metrics.calls={scratch}/out.json:runs.-1.p99.9",
        "workload.setup=touch built",
        *("--", sys.executable, "tool.py", "{text}", "${HOME} {{on}}", "{scratch}/out.json"),
    )
    assert result.returncode == 0, result.stderr
    [record], calls = workdir.records(), (workdir.path / "calls").read_text().splitlines()
    assert len(calls) == 4
    assert calls[0].startswith("['a b; touch hacked', '${HOME} {on}', '/")
    assert calls[0].endswith("] True")
    assert {path.name for path in workdir.path.iterdir()} == {
        "tool.py",
        "calls",
        "built",
        "outputs",
    }
    metrics = record.metrics
    assert (metrics["samples"], metrics["rows_per_s"], metrics["calls"]) == (3, 1024.5, 3)
    assert metrics["tokens_per_s"] == 300 / metrics["run_time_s"]
    assert log_of(workdir).count("tokens: 300") == 4
    assert workdir.cli("rerun", "outputs").returncode == 0
    assert workdir.records()[0].metrics["calls"] == 7


def test_each_failure_has_one_message_with_the_end_of_the_output(workdir):
    cases = {
        "echo loading; echo bad flag >&2; exit 3": ("failed", "sh exited with 3.", "bad flag"),
        "echo CUDA out of memory; exit 1": ("oom", "sh exited with 1.", "CUDA out of memory"),
        "kill -SEGV $$": ("failed", "sh died of a signal", "It printed nothing."),
        "echo los 4": ("failed", "workload.metrics.loss: no line matches 'loss (.+)'.", "los 4"),
        "echo loss 1,5": ("failed", "workload.metrics.loss found '1,5'", "loss 1,5"),
    }
    scripts = ",".join(f"'{script}'" for script in cases)
    overrides = "workload.command=sh -c {script}", "workload.metrics.loss=loss (.+)"
    records = workdir.run("workload=program", f"workload.args.script={scripts}", *overrides, *ONCE)
    for record, (status, start, end) in zip(records, cases.values(), strict=True):
        assert record.status == status
        assert record.error.startswith(start)
        assert record.error.endswith(end)
    assert not any("Traceback" in log.read_text() for log in workdir.path.glob("outputs/*/*/*.log"))


def test_printed_steps_end_an_endless_program_and_its_daemon(workdir):
    workdir.write("loop.sh", f"{DAEMON}\nwhile :; do sleep 0.05; echo step; done")
    counts = "policy=fixed", "policy.warmup=2", "policy.iterations=4", "report=false"
    [record] = workdir.run(
        "workload=program", "workload.command=sh loop.sh", "workload.step=^step", *counts
    )
    assert record.findings[0]["message"].endswith("ended the program after timing 4 steps.")
    assert record.metrics["time_mean_s"] > 0.03
    assert not left_running(workdir)


@pytest.mark.slow
def test_endless_output_is_bounded_and_times_out(workdir):
    workdir.write("flood.sh", f"{DAEMON}\nexec yes")
    [record] = workdir.run("workload=program", "workload.command=sh flood.sh", "timeout_s=4", *ONCE)
    assert (record.status, record.error[-4:]) == ("timeout", "\ny\ny")
    assert len(log := log_of(workdir)) < 5 * 2**20
    assert log.startswith("started")
    assert "[gpuexp left out " in log
    assert not left_running(workdir)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopped_runner_leaves_no_process(workdir, number):
    with workdir.start("tracking=none", "--", "sh", "-c", f"{DAEMON}; sleep 600") as runner:
        wait_until((workdir.path / "ready").exists)
        os.kill(runner.pid, number)
        runner.wait(60)
    wait_until(lambda: not left_running(workdir), 20)


def test_server_is_awaited_and_its_troubles_are_named(workdir):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, serve = f"http://127.0.0.1:{port}/", f"{sys.executable} -m http.server -b 127.0.0.1 {port}"
    workdir.write(
        "client.py", f"import urllib.request as r; print(r.urlopen('{url}').status, 'ms')"
    )
    overrides = "workload=program", f"workload.command={sys.executable} client.py", "report=false"
    served, crashed = workdir.run(
        *overrides,
        f"workload.server={serve},{serve} --no-such-flag",
        f"workload.ready={url}",
        "workload.metrics.latency_ms=([0-9]+) ms",
    )
    assert (served.metrics["latency_ms"], served.metrics["samples"]) == (200, 1)
    assert served.display["lead"] == "latency_ms"
    assert crashed.error.startswith("The server exited with 2 before its client ran.")
    assert "--no-such-flag" in crashed.error
    [silent] = workdir.run(
        *overrides, f"workload.server={serve}", "workload.ready=Go", "timeout_s=2"
    )
    assert silent.status == "timeout"
    assert "no line matched 'Go'" in silent.error
    assert "Serving HTTP" in silent.error


def test_secret_in_the_command_is_not_stored(workdir):
    secret = "Zq7-not-a-real-key"
    result = workdir.cli("tracking=none", *ONCE, "--", "echo", "--api-key", secret)
    assert result.returncode == 0, result.stderr
    files = [path for path in (workdir.path / "outputs").rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]
