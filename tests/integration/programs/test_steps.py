"""workload=program on PyTorch scripts."""

import subprocess
import sys

import pytest

from harness.ddp_program import torchrun_command

COUNTS = ("policy=fixed", "policy.warmup=3", "policy.iterations=12", "report=false")
START = """
import itertools, sys, time, torch
from torch import nn
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(nn.Embedding(50, 16), nn.Dropout(), nn.Linear(16, 50))
optimizer = torch.optim.Adam(model.parameters())
def loss_of(model, rows=4): return model(torch.randint(50, (rows, 8))).square().mean()
"""
# Its product, and the gradients of both factors.
FLOPS_PER_TOKEN = 3 * 2 * 16 * 50
# It evaluates first and in between, accumulates, skips updates, and its batches vary.
AWKWARD = """
def evaluate():
    with torch.no_grad():
        for _ in range(30): loss_of(model), time.sleep(0.01)
if "compile" in sys.argv: model = torch.compile(model, backend="aot_eager", dynamic=True)
for step in range(int(sys.argv[1])):
    if step % 7 == 0: evaluate()
    for _ in range(3): (loss := loss_of(model, 4 + step % 2)).backward()
    if step % 11 != 10: optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item())
"""
# It must run where gpuexp's other libraries cannot be imported.
BARE = "import sys; sys.modules.update(dict.fromkeys(['msgspec', 'pandas', 'psutil', 'hydra']))"


def measure(workdir, script, *overrides, arguments=""):
    workdir.write("train.py", START + script)
    command = f"workload.command={sys.executable} train.py {arguments}"
    [record] = workdir.run("workload=program", command, *COUNTS, *overrides)
    assert record.status == "ok", record.error
    return record


def per_step(record, rate):
    return record.metrics[rate] * record.metrics["time_s"]


@pytest.mark.parametrize("mode", ["eager", pytest.param("compile", marks=pytest.mark.slow)])
def test_awkward_loop_is_timed_counted_and_undisturbed(workdir, mode):
    record = measure(workdir, BARE + AWKWARD, arguments=f"1000000 {mode}")
    info, tokens = record.method["program"], per_step(record, "tokens_per_s")
    assert info["step"] == "optimizer"
    assert "calls a model 3 times" in info["description"]
    assert "leaves out 3 steps" in info["description"]
    assert record.metrics["time_max_s"] < 0.3  # which an evaluation takes
    assert 3 * 4 * 8 < tokens < 3 * 5 * 8
    assert record.metrics["flops"] == pytest.approx(FLOPS_PER_TOKEN * tokens, abs=1)
    assert ("compile_time_s" in record.metrics) == (mode == "compile")
    if mode == "compile":
        [log] = workdir.path.glob("outputs/*/*/output.log")
        losses = [line for line in log.read_text().splitlines() if line.startswith("loss")]
        alone = [sys.executable, "train.py", str(len(losses)), mode]
        assert losses == subprocess.check_output(alone, text=True).splitlines()


@pytest.mark.slow
def test_first_use_of_a_shape_is_left_out_under_accumulation(workdir):
    script = """
planned = set()
for step in itertools.count():
    # The sum of the rows stays the same.
    for rows in (20 - step // 4 % 9, 20 + step // 4 % 9):
        time.sleep(0.005 if rows in planned else 0.3), planned.add(rows)
        loss_of(model, rows).backward()
    optimizer.step()
"""
    record = measure(workdir, script)
    assert record.metrics["time_max_s"] < 0.3
    assert "leaves out 4 steps" in record.method["program"]["description"]
    assert "Tokens (320 a step) are the ids" in record.method["program"]["description"]


@pytest.mark.slow
def test_slow_loader_comes_first_with_its_line(workdir):
    script = """
class Slow(torch.utils.data.Dataset):
    def __len__(self): return 10**6
    def __getitem__(self, index): return time.sleep(0.01) or torch.randn(16)
critic, maker = nn.Linear(16, 1), nn.Linear(16, 16)
of_critic, of_maker = (torch.optim.SGD(one.parameters(), 1e-4) for one in (critic, maker))
for step, real in enumerate(torch.utils.data.DataLoader(Slow(), batch_size=3)):
    (critic(real) - critic(maker(real).detach())).mean().backward()
    of_critic.step()
    if step % 2:
        critic(maker(real)).mean().backward()
        of_maker.step()
"""
    record = measure(workdir, script, "explain=operators")
    assert per_step(record, "items_per_s") == pytest.approx(2 * 3)
    assert 0.06 < record.metrics["data_wait_s"] < record.metrics["time_mean_s"]
    assert record.finding_codes[0] == "data_starved"
    assert "train.py:12" in record.findings[0]["message"]
    assert {row["operator"]: row["calls"] for row in record.tables["operators"]}["aten::addmm"] == 8


@pytest.mark.slow
def test_brief_inference_script_is_stepped_by_its_model(workdir):
    script = "with torch.inference_mode():\n  for _ in range(20): nn.ReLU()(loss_of(model))"
    record = measure(workdir, script)
    assert (record.method["program"]["step"], record.metrics["flops"]) == (
        "forward",
        32 * 2 * 16 * 50,
    )
    assert record.metrics["run_time_s"] > record.metrics["startup_s"]
    command = f"workload.command={sys.executable} train.py"
    [none] = workdir.run("workload=program", command, "workload.step=optimizer", *COUNTS)
    assert "ended with no steps, under workload.step=optimizer" in none.error


@pytest.mark.slow
def test_checkpoints_are_whole_and_no_handler_saves_another(workdir):
    script = """
import signal
signal.signal(signal.SIGTERM, lambda *_: open("handled", "w"))
log = open("log.txt", "w")
try:
    for step in itertools.count():
        loss_of(model).backward(), optimizer.step()
        with open("checkpoint.txt", "w") as file:
            file.write("begun "), file.flush(), time.sleep(0.02), file.write(f"{step}")
        print(step, file=log)
finally: open("handled", "w")
"""
    measure(workdir, script)
    last = (workdir.path / "log.txt").read_text().split()[-1]
    assert (workdir.path / "checkpoint.txt").read_text() == f"begun {last}"
    assert not (workdir.path / "handled").exists()


@pytest.mark.slow
def test_two_ranks_under_torchrun_add_up(workdir):
    script = """
torch.distributed.init_process_group("gloo")
model = nn.parallel.DistributedDataParallel(model)
while True: loss_of(model).backward(), optimizer.step()
"""
    workdir.write("train.py", START + script)
    command = *torchrun_command("gloo")[:-2], "train.py"
    result = workdir.cli("tracking=none", *COUNTS, "--", *command, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0, result.stdout
    [record] = workdir.records()
    assert per_step(record, "tokens_per_s") == pytest.approx(2 * 32)
    assert record.metrics["flops"] == 2 * 32 * FLOPS_PER_TOKEN


@pytest.mark.slow
def test_short_step_says_what_the_hooks_add_and_a_compiled_layer_stays_compiled(workdir):
    script = """
def backend(graph, _): return lambda *inputs: open("ran", "w").close() or graph(*inputs)
class Double(nn.Module):
    def forward(self, x): return 2 * x
model.append(Double())[-1].compile(backend=backend)
with torch.no_grad():
    while True: loss_of(model)
"""
    record = measure(workdir, script, "policy.iterations=200")
    assert "of the time is gpuexp's own hooks" in record.method["program"]["description"]
    assert (workdir.path / "ran").exists()
