import pytest
import torch

pytestmark = pytest.mark.gpu

SHORT = ["dtype=bf16", "policy.settle_s=0.3", "policy.window_s=0.6", "monitor=utilization"]


@pytest.fixture(autouse=True)
def _needs_sm_activity():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("needs a GPU that reports its SMs' activity")


def test_only_the_granted_sms_work_eagerly_in_a_graph_and_in_a_backward_pass(workdir):
    workdir.write(
        "limited.py",
        """
        import torch

        def make(device, dtype):
            a = torch.randn(2048, 2048, device=device, dtype=dtype)

            def step():
                torch.cuda.set_device(device)  # as compiled code does
                return a @ a

            return step
        """,
    )
    workdir.write(
        "experiments/limited.yaml",
        """
        question: Does the limit hold?
        sweep: {placement.sms: 13}
        arms:
          product: {shape.size: 2048, timer: [event, graph]}
          training: {workload: {name: transformer, mode: train}, shape: {size: 2048, batch: 2}}
          sets_device: {workload: {name: custom, factory: limited.make}, timer: [event, graph]}
          too_many: {placement.sms: 1000}
        """,
    )
    *limited, too_many = workdir.run("experiment=limited", *SHORT)
    for record in limited:
        assert record.status == "ok", record.error
        assert record.metrics["sm_count"] == 16
        assert 8 < record.metrics["active_sms"] < 18.5
        assert "placement.sms=16" in record.findings[0]["message"]
        assert not {"busy_but_empty", "sms_not_applied"} & set(record.finding_codes)
    assert too_many.status == "unsupported"
    assert "Ask for fewer" in too_many.error


def test_fp8_output_is_checked_after_refills(workdir):
    overrides = ["workload.fp8_output=true", "workload.refill_output=true", "policy.cache=cold"]
    [record] = workdir.run("dtype=fp8", "shape.size=1024", "policy=fixed", *overrides)
    assert record.status == "ok", record.error
    assert record.metrics["bytes"] == 3 * 1024**2
    assert 0.01 < record.metrics["rel_error"] < 0.04
