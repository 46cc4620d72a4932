import json
import os
import signal
import sys

import psutil
import pytest

from harness.ddp_program import GRADIENT_BYTES, STEPS, torchrun_command
from harness.made_traces import codes, traffic

ONE_RANK = """
import os, sys, time, torch, torch.distributed as dist
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
def send(count): dist.all_reduce(torch.ones(count, dtype=torch.uint8))
"""
FOREVER = """
import subprocess
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
send(5)
print("pids", os.getpid(), child.pid, file=sys.stderr, flush=True)
while True: time.sleep(0.05)
"""


def arguments(workdir, program, *options):
    workdir.write("train.py", program)
    return "trace", "--json", "--to", "out", *options, "--", sys.executable, "train.py"


def capture(workdir, program, *options, **variables):
    result = workdir.cli(*arguments(workdir, program, *options), **variables)
    assert result.stdout, result.stderr
    return result, json.loads(result.stdout)


def running(line):
    processes = [psutil.Process(p) for p in map(int, line.split()[1:]) if psutil.pid_exists(p)]
    return [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.slow
def test_each_rank_under_torchrun_is_captured_and_nothing_else(workdir):
    result = workdir.cli("trace", "--json", "--duration", "250", "--", *torchrun_command("gloo"))
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert [file["rank"] for file in summary["files"]] == [0, 1]
    assert len(list(workdir.path.glob("outputs/*/traces/*"))) == 2
    all_reduce = summary["collectives"]["all_reduce"]
    assert all_reduce["bytes"] == 2 * STEPS * GRADIENT_BYTES
    assert all_reduce["matched_count"] == all_reduce["count"]
    assert result.stderr.count("trained") == 2


@pytest.mark.slow
def test_crash_keeps_the_trace_and_the_users_sitecustomize_runs(workdir):
    workdir.write("site/sitecustomize.py", "MINE = 7")
    program = ONE_RANK + "import sitecustomize; send(sitecustomize.MINE); raise ValueError"
    result, summary = capture(workdir, program, PYTHONPATH=str(workdir.path / "site"))
    assert (result.returncode, summary["program_exit_code"]) == (1, 1)
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 7)}
    assert "The program exited with 1" in result.stderr


@pytest.mark.slow
def test_programs_own_profiler_takes_over(workdir):
    program = """
send(3)
with torch.autograd.profiler.profile(use_kineto=True) as own: send(50)
assert [event.name for event in own.function_events].count("c10d::allreduce_") == 1
"""
    result, summary = capture(workdir, ONE_RANK + program)
    assert result.returncode == 0, result.stderr
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 3)}
    assert "capture_cut" in codes(summary)


@pytest.mark.slow
def test_program_that_leaves_a_tensor_to_a_gloo_thread_exits_cleanly(workdir):
    # The window closes early, and then the main thread keeps the GIL to the end.
    program = """
send(3)
with torch.autograd.profiler.profile(use_kineto=True): pass
sys.setswitchinterval(60)
dist.all_reduce(torch.ones(50_000_000, dtype=torch.uint8), async_op=True)
dist.all_reduce(torch.ones(1), async_op=True)
end_s = time.monotonic() + 0.5
while time.monotonic() < end_s: pass
"""
    result, summary = capture(workdir, ONE_RANK + program)
    assert (result.returncode, summary["program_exit_code"]) == (0, 0), result.stderr


@pytest.mark.slow
def test_window_opens_late_closes_and_stops_the_program(workdir):
    program = """
import glob
def reached(state):
    while not any(state in open(path).read() for path in glob.glob("out/traces/*.state")):
        time.sleep(0.01)
send(100); reached("recording"); send(20); reached("saved")
"""
    options = "--delay", "2", "--duration", "1", "--stop"
    result, summary = capture(workdir, ONE_RANK + program + FOREVER, *options)
    assert (result.returncode, summary["program_exit_code"]) == (0, None)
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 20)}
    assert not running(next(line for line in result.stderr.splitlines() if "pids" in line))


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["ctrl_c", "to_gpuexp_alone"])
@pytest.mark.slow
def test_interrupt_reports_and_leaves_no_orphan(workdir, send):
    # The first line lets gpuexp see the child before its parent dies.
    program = ONE_RANK + FOREVER.replace("send(5)", "send(5); time.sleep(0.5)")
    with workdir.start(*arguments(workdir, program, "--duration", "250")) as process:
        pids = next(line for line in process.stderr if line.startswith("pids"))
        send(process.pid, signal.SIGINT)
        stdout, _ = process.communicate(timeout=120)
    assert process.returncode == 130
    assert traffic(json.loads(stdout)["collectives"]) == {"all_reduce": (1, 5)}
    assert not running(pids)


@pytest.mark.slow
def test_forked_rank_is_captured_without_its_parent(workdir):
    program = "import os, torch\nif os.fork(): os.wait(); raise SystemExit\n"
    result, summary = capture(workdir, program + ONE_RANK + "send(9); os._exit(0)")
    assert (result.returncode, len(summary["files"])) == (0, 1)
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 9)}


@pytest.mark.parametrize(
    ("ending", "options", "code", "cause"),
    [
        ("", ["--delay", "500"], 2, "Lower --delay"),
        ("os.kill(os.getpid(), 9)", [], 1, "was killed"),
    ],
)
def test_no_trace_is_explained(workdir, ending, options, code, cause):
    result = workdir.cli(*arguments(workdir, ONE_RANK + ending, *options))
    assert (result.returncode, result.stdout) == (code, "")
    assert "Rank 0 left no trace" in result.stderr
    assert cause in result.stderr


def test_label_with_quotes_is_captured(workdir):
    program = ONE_RANK + "with torch.profiler.record_function('load \"train\" split'): send(7)"
    _, summary = capture(workdir, program)
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 7)}
