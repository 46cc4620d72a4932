import gzip
import json
import re

import pytest

from gpuexp.cli.main import main
from gpuexp.traces.summary import summarize_files
from harness.made_traces import (
    NVPROF_CSV,
    NsightExport,
    all_reduce,
    codes,
    event,
    kernel,
    pytorch_text,
    write_pytorch,
)

GOOD = pytorch_text([all_reduce(0, 5), kernel("scale", 5, 5)]).encode()
BAD_FILES = {
    "empty": (b"", "empty"),
    "no_events": (pytorch_text([]).encode(), "empty"),
    "cut": (GOOD[:-30], "truncated"),
    "cut_gzip": (gzip.compress(GOOD)[:-9], "truncated"),
    "damaged_gzip": (gzip.compress(GOOD)[:-8] + bytes(8), "damaged"),
    "damaged": (GOOD.replace(b'"ph": ', b'"ph" '), "damaged"),
    "text_after_a_list": (GOOD.replace(b'"dur": 5', b'"dur": 5, "x": [1,]x'), "damaged"),
    "two_documents": (GOOD + GOOD, "damaged"),
    "wrong_type": (GOOD.replace(b'"dur": 5', b'"dur": [5]'), "dur"),
    "huge_time": (GOOD.replace(b'"ts": 5', b'"ts": 1e300'), "ts"),
    "no_time": (GOOD.replace(b'"dur"', b'"x"'), "no time"),
    "other_json": (b'{"name": "package"}', "without 'traceEvents'"),
    "browser": (json.dumps([event("v8", "Compile", 0, 1)]).encode(), "none of the PyTorch"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a PyTorch profiler trace"),
    "a.nsys-rep": (b"NVIDIA\0", "nsys export"),
    "summary": (b"==1== Profiling result:\nType Time(%) Time Calls Name\n", "--print-gpu-trace"),
    "no_units": (re.sub("ms,us.*\n", "", NVPROF_CSV).encode(), "row of units"),
    "nested": (b'{"traceEvents": [' + b'{"a": ' * 10**5, "limit of 64 levels"),
    "endless_event": (gzip.compress(b'[{"a": "' + b"a" * 2**25 * 2, 1), "32 MiB"),
}


@pytest.fixture
def trace(workdir, capsys):
    def run(*arguments):
        return main(["trace", *map(str, arguments)]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_file_exits_2_with_its_name_and_the_cause(trace, workdir, name):
    content, cause = BAD_FILES[name]
    (workdir.path / name).write_bytes(content)
    code, stdout, stderr = trace(name)
    assert (code, stdout) == (2, "")
    assert cause in stderr.partition(f"Cannot read {name}: ")[2]
    assert not (workdir.path / "outputs").exists()


def test_content_over_the_limit_is_refused_before_all_is_parsed(trace, workdir):
    mebibyte = gzip.compress((b"{}," + b" " * 1021) * 1024)
    parts = [gzip.compress(b"["), mebibyte * 48, gzip.compress(b"{broken},"), mebibyte * 48]
    (workdir.path / "t").write_bytes(b"".join(parts))
    code, _, stderr = trace("t", "--max-gib", 1 / 16)
    assert (code, "limit of 64 MiB" in stderr) == (2, True), stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "either trace files"),
        (["t", "--", "python"], "either trace files"),
        (["t", "--delay", "1"], "need a command"),
        (["--duration", "nan", "--", "python"], "plain number"),
        (["--", "./absent"], "Cannot run ./absent"),
        (["--", "true"], "Nothing was captured"),
        (["absent"], "No such file"),
        (["."], "holds no trace"),
    ],
)
def test_bad_usage(trace, arguments, cause):
    code, _, stderr = trace(*arguments)
    assert (code, cause in stderr) == (2, True), stderr


def test_folder_may_hold_other_files_but_no_broken_trace(trace, workdir):
    for name, text in {"0.json": GOOD.decode(), "notes": "hi", "args.json": '{"lr": 1}'}.items():
        workdir.write(f"run/{name}", text)
    code, stdout, _ = trace("--json", "run")
    assert (code, json.loads(stdout)) == (0, summarize_files("run"))
    assert "files_skipped" in codes(json.loads(stdout))
    workdir.write("run/1.json", "")
    assert trace("run")[0] == 2


def test_names_stay_text(trace, workdir):
    name = "[bold]&\x1b[2J"
    path = write_pytorch(workdir.path / "<b>.json", [kernel(name, 0, 1, device="<script>")])
    _, stdout, _ = trace(path, "--to", "out")
    page = (workdir.path / "out/report.html").read_text()
    assert "[bold]&\ufffd[2J" in stdout
    assert "&lt;script&gt;" in page
    assert not re.search("<b>|<script|\x1b", page)


def test_environment_in_an_export_reaches_no_output(trace, workdir):
    export = NsightExport()
    export.string("API_TOKEN=hunter2")
    export.add("TARGET_INFO_SYSTEM_ENV", name="Environment", value="API_TOKEN=hunter2")
    export.kernel("ncclDevKernel_AllReduce", 0, 10)
    path = export.write(workdir.path / "t")
    printed = [*trace(path, "--to", "out")[1:], *trace(path, "--json")[1:]]
    outputs = [*printed, *(file.read_text() for file in workdir.path.glob("out/*"))]
    assert sum("ncclDevKernel_AllReduce" in text for text in outputs) == 3
    assert not any("hunter2" in text for text in outputs)


def test_report_does_not_grow_with_the_trace(trace, workdir):
    events = [kernel(f"k{n}", 10 * n, n % 11) for n in range(20_000)]
    assert trace(write_pytorch(workdir.path / "t", events))[0] == 0
    [report] = workdir.path.glob("outputs/*/report.html")
    assert report.read_text().count("<svg") == 2
    assert report.stat().st_size < 50_000
