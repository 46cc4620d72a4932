"""The stacks of a point that ran out of time."""

import subprocess
import sys
import time

from gpuexp.runner.workers.fork_server import request_stacks
from harness.workdir import wait_until

THREADS, DEPTH = 3, 60
TICKING = f"""
import fcntl, os, threading, time
from gpuexp.runner.workers.fork_server import write_stack_on_request

def tick(depth, mark):
    if depth:
        tick(depth - 1, mark)
    while True:
        os.write(1, mark)
        time.sleep(0.001)

fcntl.fcntl(2, fcntl.F_SETPIPE_SZ, 4096)  # the stacks do not fit, so writing them waits for us
write_stack_on_request()
for thread in range({THREADS}):
    threading.Thread(target=tick, args=({DEPTH - 1}, b"%d" % thread)).start()
threading.Event().wait()
"""


def test_no_thread_runs_while_the_stacks_are_written(tmp_path):
    ticks = tmp_path / "ticks"
    with (
        ticks.open("wb") as sink,
        subprocess.Popen(
            [sys.executable, "-c", TICKING], stdout=sink, stderr=subprocess.PIPE, bufsize=0
        ) as step,
    ):
        try:
            wait_until(lambda: len(set(ticks.read_bytes())) == THREADS)
            request_stacks(step.pid)  # gives up waiting, since nobody reads yet
            ticks_before = ticks.stat().st_size
            time.sleep(0.1)
            assert (step.poll(), ticks.stat().st_size) == (None, ticks_before)
            stacks = step.communicate(timeout=60)[1].decode()
        finally:
            step.kill()
    assert stacks.count(" in tick\n") == THREADS * DEPTH
