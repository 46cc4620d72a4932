"""explain=counters, with a program in ncu's place that gives what it gave on an H100."""

import gzip

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.measuring.explaining.counters import add_counters
from gpuexp.traces.readers.ncu import METRICS, counter_rows
from harness.in_process import measured
from harness.paths import DATA

RECORDED = gzip.decompress((DATA / "h100_explain/ncu.csv.gz").read_bytes()).decode()
ONE_LAUNCH = "\n".join(RECORDED.splitlines()[:6])
STAND_IN = """#!/bin/bash
echo "$@" >>"$0.calls"
for word; do [[ $word == --log-file=* ]] && log=${word#*=}; done
[[ $* == *app-range* ]] && cp "$0.range" "$log" || cp "$0.kernels" "$log"
"""


@pytest.fixture
def counted(tmp_path, monkeypatch):
    def count(kernels, by_kernel=RECORDED, as_range=ONE_LAUNCH, program=STAND_IN, time_left_s=60):
        for suffix, text in ("", program), (".kernels", by_kernel), (".range", as_range):
            (tmp_path / f"ncu{suffix}").write_text(text)
        (tmp_path / "ncu").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        record = measured("shape.size=8", "explain=counters")
        record.tables["operator_shapes"][:] = [{"kernels": name} for name in kernels]
        record.method["explain"]["kernels"] = len(kernels)
        add_counters(record, torch.device("cuda:0"), time_left_s)
        calls = tmp_path / "ncu.calls"
        return record, calls.read_text().splitlines() if calls.exists() else []

    return count


def dram_bytes(text):
    [row] = counter_rows(text)
    return row["dram_read_bytes"] + row["dram_written_bytes"]


def test_the_recorded_table_is_read_with_its_separators_and_units():
    first, *_ = rows = counter_rows(RECORDED)
    assert sum(row["launches"] for row in rows) == 13
    assert (first["launches"], first["dram_read_bytes"]) == (3, 16_871_936)
    assert first["time_s"] == pytest.approx(26.912e-6)
    assert first["tensor_share"] == pytest.approx(0.328, abs=0.001)
    assert first["load_coalescing"] is None  # it loads by TMA
    assert "elementwise_kernel<MulFunctor>" in [row["kernel"] for row in rows]


@given(st.lists(st.lists(st.sampled_from(["1,024", "n/a", "", "-1", "inf", "0", "7.5"]))))
def test_any_cells_give_numbers_or_none(lines):
    text = "\n".join(",".join(f'"{cell}"' for cell in line) for line in [METRICS, *lines])
    for row in counter_rows(text):
        assert row["time_s"] > 0
        assert all(v is None or 0 <= v < 1e9 for v in row.values() if not isinstance(v, str))


def test_one_kernel_takes_one_run_which_leaves_the_clocks_alone(counted):
    record, [call] = counted(["triad"], by_kernel=ONE_LAUNCH)
    assert "--clock-control=none" in call
    assert record.metrics["dram_bytes"] == dram_bytes(ONE_LAUNCH)
    assert "counters.csv" not in record.unavailable


def test_a_long_step_has_its_top_kernels_and_its_traffic_from_a_range(counted):
    record, (by_kernel, as_range) = counted(["nvjet", *["Memset; k<MulFunctor>"] * 40])
    assert "regex:nvjet|k.*MulFunctor " in by_kernel
    assert "--clock-control=none" in as_range
    whole = record.tables["counters"][0]
    assert (whole["kernel"], whole["time_s"]) == ("(whole step)", None)
    assert record.metrics["dram_bytes"] == dram_bytes(ONE_LAUNCH)


def test_a_copy_is_measured_as_a_range_since_it_is_no_kernel(counted):
    record, [call] = counted(["Memcpy DtoD"])
    assert "app-range" in call
    assert record.metrics["dram_bytes"] == dram_bytes(ONE_LAUNCH)


def test_the_kernels_traffic_does_not_stand_in_for_the_steps(counted):
    record, _ = counted(["nvjet", "Memcpy DtoD"], as_range="==ERROR== Not supported.")
    assert record.tables["counters"]
    assert "Not supported" in record.unavailable["dram_bytes"]


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"by_kernel": "==ERROR== ERR_NVGPUCTRPERM - no permission"}, "--cap-add=SYS_ADMIN"),
        ({"by_kernel": "==WARNING== Note: clocks\n==WARNING== No kernels."}, ": No kernels."),
        ({"time_left_s": 1}, "Use a longer timeout_s"),
        ({"program": "not a program"}, "cannot be run"),
    ],
)
def test_what_stops_it_is_named_and_costs_no_other_figure(counted, options, says):
    record, _ = counted(["nvjet"], **options)
    assert says in record.unavailable["counters.csv"]
    assert "dram_bytes" not in record.metrics
    assert record.tables["operators"]


def test_a_run_that_hangs_is_ended(counted, monkeypatch):
    monkeypatch.setattr("gpuexp.measuring.explaining.counters._MIN_TIME_S", 0)
    record, _ = counted(["nvjet"], program="#!/bin/bash\nsleep 600", time_left_s=1)
    assert "did not finish" in record.unavailable["counters.csv"]


def test_without_ncu_the_fix_is_named(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    add_counters(record := measured("shape.size=8", "explain=counters"), torch.device("cuda:0"), 60)
    assert "Put its ncu on PATH" in record.unavailable["counters.csv"]


def one_kernel(**cells):
    cells = {"Kernel Name": "k", "Grid Size": "(1, 1, 1)", **cells}
    rows = (cells, [""] * len(cells), cells.values())
    [row] = counter_rows("\n".join(",".join(f'"{cell}"' for cell in row) for row in rows))
    return row


@given(
    st.integers(1, 10**13),
    st.integers(1, 9999),
    st.sampled_from([",.", ".,", "\u202f,", "\xa0,", " ,", "\u2019."]),
)
def test_numbers_are_read_in_any_locale(count, hundredths, separators):
    def written(text):
        return text.translate(str.maketrans(",.", separators))

    row = one_kernel(
        **dict.fromkeys(["gpu__time_duration.sum", "dram__bytes_read.sum"], written(f"{count:,}")),
        **{"sm__warps_active.avg.pct_of_peak_sustained_active": written(f"{hundredths / 100:.2f}")},
    )
    assert (row["dram_read_bytes"], row["time_s"]) == (count, count / 1e9)
    assert row["occupancy"] == pytest.approx(hundredths / 10_000)


def test_gb202s_names_of_the_dram_counters_are_asked_for_and_read():
    names = ["gpu__time_duration.sum", "dram__bytes_op_read.sum", "dram__bytes_op_write.sum"]
    row = one_kernel(**dict(zip(names, ["1,000", "2,048", "512"], strict=True)))
    assert (row["dram_read_bytes"], row["dram_written_bytes"]) == (2048, 512)
    assert set(names) <= set(METRICS)
