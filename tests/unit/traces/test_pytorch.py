import codecs
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.errors import ConfigError
from gpuexp.traces.names import classify_kernel
from gpuexp.traces.readers.json_batches import read_batches
from gpuexp.traces.summary import summarize_files
from harness.made_traces import (
    ALL_REDUCE,
    SEND_RECV,
    all_reduce,
    codes,
    described,
    event,
    kernel,
    pytorch_text,
    shapes,
    traffic,
    write_pytorch,
)

TEXTS = st.text('{}[]",:\\ aé\n', max_size=8) | st.just('"traceEvents": [')
VALUES = st.recursive(
    st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)
EVENTS = st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), max_size=6)


@pytest.fixture
def summarize(tmp_path):
    return lambda *args, **kw: summarize_files(write_pytorch(tmp_path / "t", *args, **kw))


def launch(ts, correlation, tid=1, name="cudaLaunchKernel", **args):
    return event("cuda_runtime", name, ts, 1, tid, correlation=correlation, **args)


def blocks_of(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@given(EVENTS, VALUES, st.integers(1, 200), st.sampled_from([None, 2]))
def test_batches_hold_every_event_wherever_blocks_end(events, other, block_bytes, indent):
    events = [
        {"args": {"dtype": one}, "name": json.dumps([n, one]), **one}
        for n, one in enumerate(events)
    ]
    document = {"a": {"traceEvents": [other]}, "traceEvents": events, "schemaVersion": other}
    text = json.dumps(document, indent=indent).encode()
    batches = list(read_batches(blocks_of(text, block_bytes)))
    names = [one.name for batch in batches for one in batch.trace_events]
    assert names == [one["name"] for one in events]
    assert batches[-1].schema_version == other


@given(EVENTS, st.data())
def test_json_cut_anywhere_is_called_truncated(events, data):
    text = pytorch_text(events).encode()
    cut = text[: data.draw(st.integers(1, len(text) - 1))]
    with pytest.raises(ConfigError, match="truncated"):
        list(read_batches(blocks_of(cut, 50)))


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress,
        lambda data: codecs.BOM_UTF8 + data.replace(b', "', b',\r\n"'),
        lambda data: data.decode().encode("utf-16"),
        lambda data: json.dumps(json.loads(data)["traceEvents"]).encode(),
        lambda data: data.replace(b'"args": {', b'"args": {"GB/s": inf, "group": , "x": "\xff\t",'),
    ],
    ids=["gzip", "bom_crlf", "utf16", "bare_array", "profilers_own_bugs"],
)
def test_the_way_it_was_saved_changes_nothing(tmp_path, saved):
    path = write_pytorch(tmp_path / "t", [all_reduce(0, 5), kernel("f(a: inf, b:, c)", 9, 1, x=1)])
    expected = summarize_files(path)
    path.write_bytes(saved(path.read_bytes()))
    assert summarize_files(path) == expected


@pytest.mark.parametrize(
    ("name", "given_", "taken", "op", "size"),
    [
        ("allreduce", 10, 10, "all_reduce", 20),
        ("allgather_into_tensor_coalesced", 10, 40, "all_gather", 80),
        ("_reduce_scatter_base", 40, 10, "reduce_scatter", 80),
        ("all_to_allv", 12, 99, "all_to_all", 24),
        ("gather", 10, 0, "gather", 80),
        ("scatter", 0, 10, "scatter", 80),
        ("reduce", 10, 10, "reduce", 20),
        ("recv", 0, 10, "send_recv", 20),
        ("barrier", 0, 0, "barrier", 0),
        ("coalesced", 0, 0, "send_recv", None),
    ],
)
def test_arguments_overrule_a_kernels_name(summarize, name, given_, taken, op, size):
    summary = summarize([kernel(SEND_RECV, 0, 1, **described(name, given_, taken, 4, "BFloat16"))])
    assert traffic(summary["collectives"]) == {op: (1, size)}


def test_annotation_around_the_launch_on_its_own_thread_gives_the_size(summarize):
    events = [
        kernel(SEND_RECV, 500, 10, correlation=1),
        kernel(SEND_RECV, 510, 10, correlation=2),
        launch(12, 1),
        launch(14, 2),
        event("user_annotation", "nccl:all_reduce", 10, 9, 1, **shapes(([5, 5], "c10::Half"))),
        event("user_annotation", "nccl:broadcast", 11, 9, 2, **shapes(([7], "float"))),
    ]
    summary = summarize(events, rank=0, world_size=4)
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 50)}
    assert summary["collectives"]["all_reduce"]["busbw_gb_s"] == pytest.approx(1.5 * 50 / 20e3)
    assert "groups_assumed" in codes(summary)


@pytest.mark.parametrize(("outer", "size"), [("c10d::_allgather_base_", 80), ("aten::add", None)])
def test_gather_in_one_of_several_groups_is_not_sized_by_the_world(summarize, outer, size):
    events = [
        event("cpu_op", outer, 0, 20, 1, **shapes(([20], "float"), ([10], "float"))),
        event("user_annotation", "nccl:_all_gather_base", 1, 9, 1, **shapes(([10], "float"))),
        launch(2, 1),
        kernel(SEND_RECV, 50, 10, correlation=1),
    ]
    summary = summarize(events, rank=0, world_size=8, pg_config=[{"pg_size": 8}, {"pg_size": 2}])
    assert traffic(summary["collectives"]) == {"all_gather": (1, size)}


def test_one_unknown_size_makes_the_total_unknown(summarize):
    copies = [event("gpu_memcpy", "Memcpy HtoD", 0, 2, **size) for size in ({"bytes": 8000}, {})]
    summary = summarize([all_reduce(0, 1), kernel(ALL_REDUCE, 5, 100), *copies])
    for account, size in (
        (summary["collectives"]["all_reduce"], 1000),
        (summary["copies"]["HtoD"], 8000),
    ):
        assert (account["bytes"], account["known_bytes"], account["known_share"]) == (
            None,
            size,
            0.5,
        )
    assert summary["collectives"]["all_reduce"]["busbw_gb_s"] == pytest.approx(1)
    assert summary["copies"]["HtoD"]["bandwidth_gb_s"] == pytest.approx(4)
    assert {"unknown_collective_bytes", "unknown_copy_bytes"} <= set(codes(summary))


def test_rocm_and_old_categories(summarize):
    events = [
        event("Kernel", "ncclDevKernel_Generic(ncclDevComm*)", 50, 1, "stream 3", correlation=1),
        event("Operator", "nccl:all_reduce", 0, 9, 1, **shapes(([3], "long int"))),
        event("Runtime", "hipExtLaunchKernel", 1, 1, 1, correlation=1),
        kernel("CopyHostToDevice", 60, 1, correlation=2),
        launch(20, 2, name="hipMemcpyAsync", size="4096"),
        event("Memcpy", "Memcpy DtoH (Device -> Pinned)", 70, 1, bytes=4),
        kernel("FillBuffer", 80, 1),
        event("Memset", "Memset (Device)", 90, 1, bytes=64),
    ]
    summary = summarize(events)
    assert traffic(summary["collectives"]) == {"all_reduce": (1, 24)}
    assert traffic(summary["copies"]) == {"HtoD": (1, 4096), "DtoH": (1, 4)}
    assert (summary["kernels"]["count"], summary["memsets"]["count"]) == (1, 2)


@pytest.mark.parametrize(
    ("name", "kind", "op"),
    [
        (
            "void AllReduceKernel<int=512, FuncSum, float>(KernelArgs<FuncSum>)",
            "nccl",
            "all_reduce",
        ),
        ("void ReduceKernel<int=256, FuncSum, float>(KernelArgs<FuncSum>)", "nccl", "reduce"),
        ("ncclAllGatherRingLLKernel_copy_i8(ncclColl)", "nccl", "all_gather"),
        ("ncclSymkDevKernel_ReduceScatter_LL_sum_f32(Args)", "nccl", "reduce_scatter"),
        ("_Z31ncclDevKernel_Broadcast_RING_LL24ncclDevKernelArgs", "nccl", "broadcast"),
        ("rccl_main_kernel(ncclDevComm*)", "nccl", "unknown"),
        ("void vllm::cross_device_reduce_1stage<half, 2>(int)", "other_collective", "all_reduce"),
        ("(anonymous namespace)::multimem_all_gather_kernel<16>", "other_collective", "all_gather"),
        ("void at::native::reduce_kernel<512, 1>(ReduceOp)", "compute", ""),
        ("void phi::ReduceKernel<float>(float*)", "compute", ""),
        ("triton_poi_fused_one_shot_all_reduce_0", "compute", ""),
        ("void prepare<float>(ncclComm*)", "compute", ""),
    ],
)
def test_kernels_are_told_apart(name, kind, op):
    assert classify_kernel(name) == (kind, op)
