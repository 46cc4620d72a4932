import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.reporting.sweep_page import write_report
from gpuexp.results.labels import short_settings
from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import batch_sweep, figure_texts


def drawn(workdir, figure, metrics_of):
    sweep = {"shape.size": [64, 128, 256, 512]}
    workdir.write("study.yaml", json.dumps({"question": "?", "sweep": sweep, "figures": [figure]}))
    report = write_report(edited_sweep(["experiment=study.yaml"], metrics_of))
    return figure_texts(report.parent / f"figures/1_{figure['kind']}.svg"), report.read_text()


@pytest.mark.parametrize("kind", ["bars", "lines", "scatter"])
def test_each_unit_has_its_axis_and_failures_are_marked(workdir, kind):
    figure = {"kind": kind, "y": ["mfu", "flops"]} | ({} if kind == "bars" else {"x": "shape.size"})
    outcomes = {256: "failed", 512: "oom"}
    texts, _ = drawn(workdir, figure, lambda s, _: outcomes.get(s["shape.size"], {"flops": 6e10}))
    assert {"MFU", "Operations per step"} <= set(texts)
    assert max(float(text[:-1]) for text in texts if text.endswith("%")) <= 100
    assert {"failed", "out of memory"} <= {text.removeprefix("× ") for text in texts}


def test_failed_point_without_a_place_is_named_in_the_caption(workdir):
    figure = {"kind": "scatter", "x": "flops", "y": "tflops"}
    _, page = drawn(workdir, figure, lambda s, _: "oom" if s["shape.size"] == 512 else {})
    assert "Not drawn: size=512 (out of memory)." in page


def test_batch_sweep_shows_throughput_time_and_memory_up_to_what_did_not_fit(workdir):
    texts = figure_texts(write_report(batch_sweep(workdir)).parent / "figures/1_lines.svg")
    assert {"Throughput, items/s", "Time per step", "Peak memory", "128", "out of memory"} <= set(
        texts
    )


def short(*swept, shape=None):
    points = [{"swept": one, "config": {"shape": shape or {}}} for one in swept]
    return [" ".join(settings.values()) for settings in short_settings(points)]


def test_labels_keep_only_what_tells_points_apart():
    factories = [{"workload.factory": f"lab.kernels.{name}.make"} for name in ("naive", "fused")]
    assert short(*factories) == ["factory=naive.make", "factory=fused.make"]
    assert short({"workload.args.block": 64, "shape.bytes": 2**30}) == ["block=64 bytes=1GiB"]
    assert short({"shape.n": 1, "workload.args.n": 2}) == ["shape.n=1 args.n=2"]
    assert short({"v": "2.1"}, {"v": "2.10"}) == ["v=2.1", "v=2.10"]
    assert short({"shape.index": 0}, shape={"m": 1, "n": 2, "k": 3, "index": 0}) == ["1×2×3"]


@given(st.lists(st.text("ab./1", max_size=5), min_size=1, max_size=5, unique=True))
def test_short_labels_stay_apart(values):
    assert len(set(short(*({"workload.args.x": value} for value in values)))) == len(values)


def test_long_warm_up_does_not_fill_the_timeline(workdir):
    sweep = edited_sweep([], lambda *_: {})
    [point] = sweep.finished()
    first_s = point.record.method["phases"][0]["start_s"]
    with (point.folder / "readings.csv").open("a") as file:
        file.write(f"power_instant_w,{first_s - 300},120\n")
    write_report(sweep)
    texts = figure_texts(next(sweep.path.glob("figures/*_timeline.svg")))
    assert min(int(t.replace("\u2212", "-")) for t in texts if t.lstrip("\u2212").isdigit()) >= -3
