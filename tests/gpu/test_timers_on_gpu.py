"""The times asserted here are set by the kernels themselves, not by the machine's speed."""

import pytest
import torch
from awkward_steps import KERNEL_S, make_steps

import gpuexp

pytestmark = pytest.mark.gpu

POLICIES = {
    "burst": ["policy=burst", "policy.idle_s=0.005", "policy.time_limit_s=0.3"],
    "sustained": ["policy=sustained", "policy.settle_s=0.02", "policy.window_s=0.15"],
    "fixed_each": ["policy=fixed", "policy.iterations=7"],
    "fixed_end": ["policy=fixed", "policy.iterations=20", "policy.sync=end"],
}
TIMERS = ("auto", "wall", "event", "graph", "cupti")
REFUSED = None


def measure(step, overrides, **options):
    return gpuexp.measure(step, overrides, "monitor=none", **options)


def kernels(count):
    return pytest.approx(count * KERNEL_S, rel=0.07)


@pytest.fixture(scope="module")
def steps():
    return make_steps()


@pytest.mark.parametrize("timer", TIMERS)
@pytest.mark.parametrize("policy", POLICIES)
def test_several_kernels_add_up(steps, policy, timer):
    record = measure(steps["three_kernels"], POLICIES[policy], timer=timer)
    assert record.status == "ok", record.error
    assert record.metrics["time_s"] == kernels(3)
    assert record.metrics["device_time_s"] == kernels(3)
    assert record.method["gpu_step"]["activities"] == 3
    assert "launch_bound" not in record.finding_codes


@pytest.mark.parametrize(
    ("step", "policy", "expected"),
    [
        ("joined_streams", "burst", (1, 1, 1, 1, 1)),
        ("joined_streams", "sustained", (1, 1, 1, 1, 1)),
        ("loose_stream", "burst", (2, 2, REFUSED, REFUSED, 2)),
        ("loose_stream", "sustained", (2, 2, REFUSED, REFUSED, 2)),
        ("sync_inside", "burst", (2, 2, REFUSED, REFUSED, 2)),
        ("sync_inside", "sustained", (2, 2, 2, REFUSED, 2)),
        ("host_bound", "burst", (1, 4, 1, 1, 1)),
    ],
)
def test_awkward_steps_are_timed_rightly_or_refused(steps, step, policy, expected):
    for timer, count in zip(TIMERS, expected, strict=True):
        record = measure(steps[step], POLICIES[policy], timer=timer)
        if count is REFUSED:
            assert record.status == "unsupported", timer
            assert "Use timer=" in record.error
            assert not record.metrics
        else:
            assert record.status == "ok", (timer, record.error)
            # The wall clock also sees the launches and the wait.
            launch_s = 2e-4 if record.method["timer"] == "wall" else 0
            expected_s = pytest.approx(count * KERNEL_S, abs=0.07 * count * KERNEL_S + launch_s)
            assert record.metrics["time_s"] == expected_s, timer


def test_auto_records_its_choice_and_its_fallback(steps):
    chosen = {
        policy: measure(steps["three_kernels"], overrides).method["timer"]
        for policy, overrides in POLICIES.items()
    }
    assert list(chosen.values()) == ["cupti", "event", "wall", "wall"]
    method = measure(steps["loose_stream"], POLICIES["sustained"]).method
    assert method["timer"] == "wall"
    assert "event refused" in method["timer_reason"]


@pytest.mark.parametrize("policy", ["burst", "sustained"])
def test_host_bound_step_shows_both_times(steps, policy):
    record = measure(steps["host_bound"], POLICIES[policy])
    assert record.metrics["device_time_s"] == kernels(1)
    assert record.metrics["call_time_s"] >= 3 * KERNEL_S
    assert "launch_bound" in record.finding_codes


def test_without_the_blocking_kernel_events_include_the_launch(steps):
    overrides = [*POLICIES["burst"], "timer=event", "timer.blocking_kernel=false"]
    assert measure(steps["host_bound"], overrides).metrics["time_s"] >= 3.9 * KERNEL_S


@pytest.mark.parametrize("timer", TIMERS)
@pytest.mark.parametrize("policy", ["burst", "sustained", "fixed_each"])
def test_prepare_and_flush_are_not_timed(steps, policy, timer):
    record = measure(
        steps["three_kernels"],
        [*POLICIES[policy], "policy.cache=cold"],
        prepare=steps["joined_streams"],
        timer=timer,
    )
    assert record.metrics["time_s"] == kernels(3)


def test_refused_capture_leaves_the_process_usable():
    values, stream = torch.ones(8, device="cuda"), torch.cuda.current_stream()
    record = measure(lambda: values.sum().item(), POLICIES["burst"], timer="graph")
    assert "cannot be captured" in record.error
    assert torch.cuda.current_stream() == stream
    assert torch.randn(8, device="cuda").isfinite().all()


def test_step_without_gpu_work_gets_the_wall_clock_and_no_mfu():
    a = torch.randn(64, 64)
    record = measure(lambda: a @ a, POLICIES["burst"])
    assert record.method["timer"] == "wall"
    assert "no_gpu_work" in record.finding_codes
    assert "mfu" not in record.metrics


def test_inside_a_profiler_auto_falls_back_to_events(steps):
    with torch.autograd.profiler.profile():
        record = measure(steps["three_kernels"], POLICIES["burst"])
    assert record.method["timer"] == "event"
    assert record.metrics["time_s"] == kernels(3)
    assert "streams_unchecked" in record.finding_codes


def test_training_step_is_counted_in_the_dtype_that_ran():
    layer = torch.nn.Linear(1024, 2048, bias=False, device="cuda")
    x = torch.randn(512, 1024, device="cuda", requires_grad=True)

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            y = layer(x)
        y.sum().backward()

    record = measure(step, POLICIES["burst"])
    assert record.metrics["flops"] == 3 * 2 * 512 * 1024 * 2048
    assert record.method["dtype_ran"] == "bf16"
    assert record.method["gpu_step"]["activities"] >= 3
