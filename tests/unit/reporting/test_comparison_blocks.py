"""One list of blocks gives a comparison in the terminal and in Markdown."""

import json

from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.reporting.blocks import Items, Table
from gpuexp.reporting.markup import to_markdown
from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import command


def test_baseline_says_once_why_a_point_is_invalid(workdir, capsys):
    sweep = edited_sweep(["dtype=fp32,bf16"], lambda *_: {})
    [path] = sweep.path.glob("*bf16*/result.json")
    record = json.loads(path.read_text())
    record["findings"] = [{"code": "non_finite", "message": "It gave NaN."}]
    path.write_text(json.dumps(record))
    arguments = ["compare", sweep.path, "--baseline", "dtype=fp32"]
    for form in ([], ["--markdown"]):
        assert command(capsys, *arguments, *form)[1].count("inf or NaN") == 1
    [pair] = json.loads(command(capsys, *arguments, "--json")[1])
    assert (pair["invalid"], pair["lacks_repeats"], pair["decided_by_wait"]) == (True, False, False)


def test_long_point_names_are_wrapped_to_100_columns(capsys):
    words = [f"workload.args.setting_{number}=value" for number in range(5)]
    numbers = {heading: ["12.34 ms"] for heading in ("sweeps", "latest level", "noise")}
    print_blocks([Table("", {"point": [" ".join(words)]}, numbers, {"status": ["too few sweeps"]})])
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 100
    assert [out.count(text) for text in (*words, "12.34 ms", "status")] == [1] * 5 + [3, 1]


def test_markdown_drops_details_to_fit_a_comment():
    table = Table("more", {"point": ["x" * 150] * 50}, {"A": ["1"] * 50}, is_detail=True)
    text = to_markdown("Title", [*[table] * 20, Items("", ["A point broke."])])
    assert 50_000 < len(text) < 65_536
    assert text.endswith("- A point broke.\n\nSome parts are left out, to fit a comment.")
