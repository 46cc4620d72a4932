import pytest
import torch

pytestmark = pytest.mark.gpu

TWO_RANKS = ["workload=collective", "workload.ranks=2", "workload.share_gpu=true"]
FEW_CALLS = ["policy=fixed", "policy.warmup=1", "policy.iterations=2", "timeout_s=60"]


def test_two_nccl_ranks_pass_every_check(workdir):
    workdir.write(
        "experiments/all.yaml",
        """
        question: Are the results right?
        sweep:
          cases:
            - {workload.op: all_reduce, workload.reduction: sum, dtype: fp32}
            - {workload.op: all_reduce, workload.reduction: product, dtype: fp16}
            - {workload.op: all_reduce, workload.reduction: min, dtype: int8}
            - {workload.op: all_reduce, workload.reduction: max, dtype: fp64, timer: event}
            - {workload.op: all_gather, dtype: fp8}
            - {workload.op: reduce_scatter, dtype: bf16}
            - {workload.op: broadcast, workload.protocol: LL, workload.p2p: false}
            - {workload.op: reduce, placement.numa: local, placement.cpus: last}
            - {workload.op: all_to_all}
            - {workload.op: send_recv}
        """,
    )
    records = workdir.run("experiment=all", *TWO_RANKS, *FEW_CALLS, "monitor=none")
    assert [(r.status, r.error) for r in records] == [("ok", None)] * 10
    for record in records:
        collective = record.method["collective"]
        assert (collective["backend"], record.metrics["rel_error"]) == ("nccl", 0)
        assert collective["transports"]
        assert all(rank["lined_up_share"] is not None for rank in collective["ranks"])
        assert ("no_interconnect" in record.finding_codes) == (torch.cuda.device_count() < 2)
    assert records[6].environment["variables"]["NCCL_PROTO"] == "LL"
    assert (
        len({rank["placement"]["cpus"] for rank in records[7].method["collective"]["ranks"]}) == 2
    )


def test_a_shared_gpu_counts_once_and_refusals_are_answers(workdir):
    if torch.cuda.device_count() > 1:
        pytest.skip("needs the ranks to share a GPU")
    workdir.write(
        "experiments/shared.yaml",
        """
        question: What does sharing change?
        sweep: {workload: collective, timeout_s: 60}
        arms:
          window: {workload.share_gpu: true, monitor: auto+trace}
          unasked: {}
          no_tree: {workload: {share_gpu: true, op: all_gather, algorithm: Tree}}
        """,
    )
    window, unasked, no_tree = workdir.run("experiment=shared")
    assert window.status == "ok", window.error
    collective, metrics = window.method["collective"], window.metrics
    assert (collective["gpus"], collective["transports"]) == (1, ["NET/Socket"])
    assert metrics["power_w"] in [rank["power_w"] for rank in collective["ranks"]]
    assert metrics["trace_collective_bytes"] == metrics["bytes"], window.unavailable
    assert (metrics["trace_nccl_kernels"], metrics["trace_device_copy_bytes"]) == (1, 0)
    assert (unasked.status, no_tree.status) == ("unsupported", "unsupported"), no_tree.error
    assert "workload.share_gpu=true" in unasked.error
    assert "NCCL_ALGO=Tree" in no_tree.error


def test_link_counters_and_a_trace_see_a_copy(workdir):
    overrides = ["workload=copy", "shape.bytes=64MiB", "workload.direction=h2d,d2h"]
    windows = ["policy.settle_s=0.3", "policy.window_s=0.8"]
    h2d, d2h = workdir.run(*overrides, *windows, "monitor=links+trace")
    for record, along, against in ((h2d, "rx", "tx"), (d2h, "tx", "rx")):
        metrics = record.metrics
        assert metrics["trace_copy_bytes"] == 2**26, record.unavailable
        assert 0.95 < metrics[f"pcie_{along}_gb_s"] / metrics["bandwidth_gb_s"] < 1.25, metrics
        assert metrics[f"pcie_{against}_gb_s"] < 0.25 * metrics["bandwidth_gb_s"]
        assert "nvlink_tx_gb_s" in metrics.keys() | record.unavailable.keys()
