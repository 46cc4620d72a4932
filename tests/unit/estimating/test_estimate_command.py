"""The command estimate, its choice, and the dry run that shares its model."""

import json
import re

import pytest

from gpuexp.cli.printing.estimates import answer_blocks
from gpuexp.estimating.choice import choose, is_sure
from gpuexp.estimating.estimates import Estimate
from harness.kernel_sweeps import command
from harness.paths import DATA

SWEEP = str(DATA / "h100_sustained")
LLAMA = "workload=model", "workload.source=hf:meta-llama/Llama-3.1-8B", "dtype=bf16"
pytestmark = pytest.mark.usefixtures("workdir")


def decoding(on, batch, time_s, fits=True):
    rate = batch / time_s
    return Estimate(
        f"b={batch}", on, time_s, time_s / 1.2, time_s * 1.2, fits=fits, tokens_per_s=rate
    )


def test_cheapest_that_fits_and_meets_the_target_leads():
    slow, big = decoding("a", 100, 0.1), decoding("a", 50, 0.02, fits=False)
    close, dear = decoding("a", 10, 0.024), decoding("b", 10, 0.01)
    unknown, targets = Estimate("b=10", "c"), {"time_s": 0.025}
    jobs = [("decode", one) for one in (unknown, slow, big, dear, close)]
    [ranking] = choose(jobs, {"a": 3.6, "b": 36}, targets)
    assert ranking == [close, dear, slow, unknown, big]
    assert [one.meets_targets for one in ranking] == [True, True, False, None, False]
    assert (close.dollars_per_million, dear.dollars_per_million) == pytest.approx((2.4, 10))
    assert (is_sure(close, targets), is_sure(dear, targets)) == (False, True)


def test_cards_that_wait_for_the_host_tie():
    rows = [decoding(on, 1, 0.02) for on in ("slow", "fast")]
    for row, gpu_s in zip(rows, (0.015, 0.005), strict=True):
        row.bound, row.kinds_s = "host", {"matmul": gpu_s}
    lead, *_ = answer_blocks(choose([("decode", row) for row in rows], {}, {}), {})
    assert "2 are equally fast, from fast down to slow" in str(lead)


@pytest.mark.slow
def test_each_task_gets_its_own_choice_among_its_sizes(capsys):
    model = "workload=model", "workload.source=hf:gpt2", "workload.config.n_layer=1", "dtype=bf16"
    sweep = "workload.task=prefill,decode", "shape.batch=1,8", "-m"
    _, out, _ = command(capsys, "estimate", *model, *sweep, "--price", "L40S=2", "--json")
    assert [row["point"] for row in json.loads(out)["choices"]] == [
        "workload.task=prefill shape.batch=8",
        "workload.task=decode shape.batch=8",
    ]


def test_json_has_a_row_for_each_point_and_card_in_the_order_given(capsys):
    code, out, _ = command(capsys, "estimate", SWEEP, "--on", "L40S", "--on", "h200", "--json")
    answer = json.loads(out)
    assert (code, [row["on"] for row in answer["points"]]) == (0, ["L40S", "H200"] * 3)
    assert all(
        row["low_s"] < row["time_s"] < row["high_s"] and row["fits"] for row in answer["points"]
    )
    assert [row["on"] for row in answer["choices"]] == ["H200"] * 3  # the points do different work


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--on", "A10000"], "nearest names are A10"),
        (["--price", "L4"], "write CARD=DOLLARS_AN_HOUR"),
        (["--price", "L4=-1"], "write CARD=DOLLARS_AN_HOUR"),
        (["--price", "L4=1", "--price", "l4=$2"], "two prices"),
        (["--at-most", "time=1s"], "write time_s=25ms"),
        (["--at-most", "time_s=25GiB"], "write time_s=25ms"),
        (["--at-most", "dollars_per_million=1"], "needs a price"),
        (["dtype=bf16"], "Give one sweep, or only overrides"),
    ],
)
def test_bad_usage_names_its_fix(capsys, options, why):
    code, _, error = command(capsys, "estimate", SWEEP, *options)
    assert (code, why in error) == (2, True), error


@pytest.mark.slow
def test_choice_with_no_run_is_printed_and_drawn(capsys, workdir):
    point = (
        *LLAMA,
        "workload.task=decode",
        "workload.execution=graph",
        "shape.batch=1,32,2048",
        "-m",
    )
    prices = "--price", "L4=0.8", "--price", "H100 SXM=3", "--on", "T4"
    code, out, _ = command(capsys, "estimate", *point, *prices, "--at-most", "time_s=25ms")
    assert code == 0
    assert out.startswith(
        "The cheapest that fits and meets the target: H100 80GB HBM3 at shape.batch=32"
    )
    assert "T4: The card has no bf16" in out
    assert "Dollars per million tokens" in (workdir.path / "outputs/estimate.svg").read_text()


@pytest.mark.slow
def test_dry_run_knows_a_models_time_and_whether_it_fits(capsys, monkeypatch):
    for module in ("planning.forecast", "cli.printing.dry_run"):
        monkeypatch.setattr(f"gpuexp.{module}.expected_gpu_name", lambda: "NVIDIA H100 80GB HBM3")
    point = (
        *LLAMA,
        "shape.tokens=8192",
        "shape.batch=4,256",
        "policy=fixed",
        "policy.iterations=1e3",
    )
    code, out, _ = command(capsys, *point, "-m", "--dry-run")
    assert (code, "shape.batch=256 would not fit" in out) == (0, True)
    # A step has 560 TFLOP, and so takes about a second.
    assert 900 < int(re.search(r"batch=4 would time out. It needs about (\d+) s", out)[1]) < 1400


def test_dry_run_runs_no_code_of_the_users(capsys, workdir):
    workdir.write("mine.py", "open('ran', 'w')\ndef make():\n    pass\n")
    assert command(capsys, "workload=model", "workload.source=mine.make", "--dry-run")[0] == 0
    assert not (workdir.path / "ran").exists()
