import json
import re
from xml.etree import ElementTree

import matplotlib
import pytest

from gpuexp.analysis.pooling import pooled_points
from gpuexp.reporting.figures.canvas import new_canvas, set_up_axis
from gpuexp.reporting.figures.choice import choose_figures
from gpuexp.reporting.sweep_page import write_report
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.registry import describe
from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import mixed_sweep
from harness.paths import DATA

STORED = DATA / "format1"


def unchanged(*_):
    return {}


def test_report_leads_with_the_answer_and_needs_no_other_file(tmp_path):
    before = dict(matplotlib.rcParams)
    page = write_report(SweepFolder.open(STORED), tmp_path).read_text()
    assert dict(matplotlib.rcParams) == before
    parts = ["fastest is dtype=tf32: 360 TFLOP/s", "6.99×", "<svg", "power_capped", "21.32 ms"]
    parts += ["580.178.04", "gpuexp workload=gemm dtype=fp32,tf32 -m"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert not re.search(r'(src|href)="(?!#)|url\((?!#)|@import', page)
    for name in ("1_bars", "2_roofline", "3_timeline"):
        assert ElementTree.parse(tmp_path / f"figures/{name}.svg").getroot().tag.endswith("svg")
        pdf = (tmp_path / f"figures/{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf
        assert b"hover:" not in pdf


@pytest.mark.parametrize(
    ("overrides", "kind"),
    [
        ([], "samples"),
        (["dtype=fp32,bf16"], "bars"),
        (["seed=1,2,3"], "bars"),
        (["dtype=fp32,bf16", "shape.size=64,128,256"], "lines"),
        (["shape=uniform", "dtype=fp32,bf16"], "scatter"),
        (["seed=range(45)"], "scatter"),
    ],
)
def test_figure_follows_the_swept_axes(workdir, overrides, kind):
    sweep = edited_sweep(overrides, unchanged)
    assert choose_figures(pooled_points(sweep))[0].kind == kind
    write_report(sweep)
    assert (sweep.path / f"figures/1_{kind}.svg").exists()


def test_images_and_tokens_share_no_axis(workdir):
    figures = [figure for figure in choose_figures(mixed_sweep(workdir).pooled) if figure.y]
    assert [(figure.title, figure.y[0], figure.where) for figure in figures] == [
        ("Throughput: text", "tokens_per_s", {"workload.args.net": ["text"]}),
        ("Throughput: vision", "items_per_s", {"workload.args.net": ["vision"]}),
    ]


def test_kinds_of_item_that_no_key_tells_apart_are_drawn_by_their_times(workdir):
    points = mixed_sweep(workdir).pooled
    points[-2].records[0].method["shape_keys"] = ["batch", "seconds"]
    assert [figure.y for figure in choose_figures(points) if figure.y] == [["time_s"]]


@pytest.mark.parametrize(
    ("most_bytes", "ticks"),
    [(23 * 2**30, ["0", "16 GiB"]), (10**10, ["0", "8 GiB"]), (3 * 2**20, ["0", "2 MiB"])],
)
def test_bytes_have_round_ticks(most_bytes, ticks):
    with new_canvas("bytes") as canvas:
        axes = canvas.figure.add_subplot()
        axes.locator_params("x", nbins=2)
        axes.barh(0, most_bytes)
        set_up_axis(axes, "x", [describe("peak_memory_bytes")], [most_bytes])
        assert re.findall(r">(0|[\d.]+ .iB)</text>", canvas.svg()) == ticks


def test_line_runs_along_the_key_that_moves_x(workdir):
    sweep = {"shape.size": [1, 2, 4], "dtype": ["fp32", "bf16"]}
    figure = {"kind": "lines", "x": "flops", "y": "tflops"}
    workdir.write("study.yaml", json.dumps({"question": "?", "sweep": sweep, "figures": [figure]}))
    sweep = edited_sweep(["experiment=study.yaml"], lambda s, _: {"flops": s["shape.m"]})
    assert re.findall(r">(\S+=\S+)</text>", write_report(sweep).read_text()) == [
        "dtype=fp32",
        "dtype=bf16",
    ]


def _x_of(group):
    """Matplotlib writes a mark as a path of its own, or as a use of a shared one."""
    use = group.find(".//{*}use")
    return float(group.find(".//{*}path").get("d").split()[1] if use is None else use.get("x"))


def test_each_mark_shows_its_own_shape_on_hover(workdir):
    workdir.write(
        "study.yaml",
        """
        question: Where are they?
        sweep:
          shape: {name: list, shapes: [[10, 1, 1], [30, 2, 2], [20, 3, 3]]}
          dtype: [fp32, bf16]
        figures: [{kind: scatter, x: shape.m, y: tflops, color: bytes, marker: dtype}]
        """,
    )
    sweep = edited_sweep(["experiment=study.yaml"], lambda s, _: {"bytes": 100 ** s["shape.n"]})
    write_report(sweep)
    groups = ElementTree.parse(sweep.path / "figures/1_scatter.svg").iterfind(".//{*}g[{*}title]")
    marks = [(_x_of(group), group.find("{*}title").text) for group in groups]
    shapes = [re.search(r"\d+×\d+×\d+", text)[0] for _, text in sorted(marks)]
    assert shapes == ["10×1×1"] * 2 + ["20×3×3"] * 2 + ["30×2×2"] * 2


def test_hostile_text_stays_text_everywhere(workdir):
    text = r"</svg><script>$\frac{$</script>_漢" + "\x07"
    study = {
        "question": text,
        "source": text,
        "answer": text,
        "arms": {text: {"about": text, "+label": [text, "b"]}},
        "claims": [{"name": "a", "says": text, "published": text, "metric": "mfu", "above": 1}],
        "figures": [
            {"kind": "bars", "y": "mfu", "title": text},
            {"kind": "scatter", "x": "mfu", "y": "tflops", "color": "label", "marker": "label"},
        ],
    }
    workdir.write("study.yaml", json.dumps(study, ensure_ascii=False))
    sweep = edited_sweep(["experiment=study.yaml"], unchanged)
    page = write_report(sweep).read_text()
    assert "<script" not in page
    assert page.count("</svg>") == 2
    for path in sweep.path.glob("figures/*.svg"):
        assert "<script>" in "".join(ElementTree.parse(path).getroot().itertext())


@pytest.mark.parametrize(("outcome", "expected"), [("oom", "2 oom"), (None, "2 not run")])
def test_sweep_without_numbers_still_has_a_report(workdir, outcome, expected):
    page = write_report(edited_sweep(["dtype=fp32,bf16"], lambda *_: outcome)).read_text()
    assert "No point gave a number." in page
    assert expected in page
