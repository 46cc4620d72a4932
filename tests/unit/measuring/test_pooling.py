"""What several GPUs would report, which no machine at hand can show."""

import pynvml
import pytest

from gpuexp.hardware import sensors
from gpuexp.hardware.cuda import nccl
from gpuexp.measuring.drivers.ranks import RankResult, pool_ranks
from gpuexp.results.folder.sweep import read_record
from gpuexp.results.metrics.derived import add_rates
from gpuexp.results.record import RawData, Record, Sample
from harness.edited_sweeps import RECORDED


def pooled(*ranks):
    results = []
    for uuid, time_s, watts in ranks:
        workload = {"_base_": "workload/collective", "ranks": len(ranks), "share_gpu": True}
        record = Record("p", {"workload": workload}, method={"placement": {}})
        record.environment["device"] = {"name": "H100", "uuid": uuid}
        record.metrics.update(time_s=time_s, bytes=4e9, calls_per_sample=1)
        if watts:
            record.metrics.update(power_w=watts, energy_j=watts * time_s)
        else:
            record.unavailable["power_w"] = "NVML: Not Supported."
        results.append(RankResult(record, [time_s], "host", ["P2P/CUMEM"]))
    pool_ranks(results[0].record, RawData([Sample(0, 1, 0)], []), results, "nccl")
    return results[0].record


def test_energy_is_summed_over_the_distinct_gpus():
    record = pooled(("a", 1, 300), ("b", 3, 400), ("a", 1, 300), ("b", 3, 400))
    wanted = {"power_w": 700, "energy_j": 1500, "time_s": 2, "rank_skew_s": 2, "busbw_gb_s": 3}
    assert {name: record.metrics[name] for name in wanted} == wanted
    assert record.method["collective"]["gpus"] == 2


def test_part_of_the_sum_is_no_sum():
    record = pooled(("a", 1, 300), ("b", 1, None))
    assert not {"power_w", "energy_j"} & record.metrics.keys()
    assert "Not Supported" in record.unavailable["power_w"]


@pytest.mark.parametrize(
    ("line", "transport"),
    [
        # The first is from an H100; the others follow the same format.
        ("Channel 00/0 : 1[0] -> 0[0] [receive] via NET/Socket/0", "NET/Socket"),
        ("Channel 01/0 : 0[0] -> 8[0] [send] via NET/IB/3(1)/GDRDMA", "NET/IB/GDRDMA"),
        ("Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM", "P2P/CUMEM"),
        ("Channel 00 : 0[0] -> 1[1] via SHM/direct/direct", "SHM/direct"),
    ],
)
def test_transport_is_read_from_nccls_log(line, transport):
    log = f"vm:1:1 [0] NCCL INFO Channel 00/02 : 0 1\nvm:1:1 [0] NCCL INFO {line}\n"
    assert nccl.transports(log * 2) == [transport]


def test_config_becomes_nccls_variables():
    workload = {"algorithm": "Ring", "protocol": None, "p2p": False, "env": {"NCCL_X": 1}}
    expected = {"NCCL_ALGO": "Ring", "NCCL_P2P_DISABLE": "1", "NCCL_X": "1"}
    assert nccl.chosen_variables(workload) == expected


def test_nvlink_counters_in_kib_become_rates(monkeypatch):
    counts, seconds = iter([[0, 10], [10**6, 10], pynvml.NVMLError_NotSupported()]), iter([1, 3])

    def field_values(handle, ids):
        assert ids == [(138, 0xFFFFFFFF), (139, 0xFFFFFFFF)]
        if isinstance(answer := next(counts), Exception):
            raise answer
        return answer

    monkeypatch.setattr(sensors, "handle_of", str)
    monkeypatch.setattr(sensors, "field_values", field_values)
    monkeypatch.setattr(sensors, "monotonic", seconds.__next__)
    read = sensors.nvlink({"uuid": "a"})
    assert [read(), read()] == [None, [0.512, 0]]
    with pytest.raises(LookupError, match="no NVLink"):
        read()


def test_rate_of_several_cards_is_held_against_the_peak_of_all():
    results = []
    for uuid in "ab":
        record = read_record(RECORDED / "result.json")
        record.environment["device"]["uuid"], record.method["placement"] = uuid, {}
        results.append(RankResult(record, [record.metrics["time_s"]], "host", []))
    alone = dict(results[0].record.metrics)
    pool_ranks(record := results[0].record, RawData([Sample(0, 1, 0)], []), results, "nccl")
    add_rates(record)
    gains = [record.metrics[name] / alone[name] for name in ("tflops", "energy_j", "mfu")]
    assert gains == pytest.approx([2, 2, 1])
