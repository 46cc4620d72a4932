"""Spikes, ranks and traces that were recorded on an H100, through today's code."""

import copy
from dataclasses import fields

import numpy
import pytest

from gpuexp.hardware.cuda import nccl
from gpuexp.reporting.sweep_page import write_report
from gpuexp.results.folder.sample_file import read_sample_columns
from gpuexp.results.folder.sweep import SweepFolder, read_readings
from gpuexp.results.latency import Bursts, add_latency
from gpuexp.results.step_log import StepLog
from gpuexp.traces.summary import summarize_files
from harness.ddp_program import GRADIENT_BYTES, STEPS
from harness.paths import DATA

PACED, RANKS = (SweepFolder.open(DATA / name) for name in ("format1_paced", "format1_ranks"))


def replayed(point):
    record = copy.deepcopy(point.record)
    record.metrics = {"gpu_taken_share": record.metrics["gpu_taken_share"]}
    log = StepLog(**read_sample_columns(point.folder, *(field.name for field in fields(StepLog))))
    edges_s = [r.time_s for r in read_readings(point.folder) if r.channel == "disturbed"]
    add_latency(record, log, Bursts(*numpy.reshape(edges_s, (-1, 2)).T) if edges_s else None)
    return record


def test_what_was_planted_is_named_from_the_folder_alone():
    records = [replayed(point) for point in PACED.finished()]
    named = [{cause["name"] for cause in r.method["spikes"]["causes"]} for r in records]
    assert named == [set(), {"preempted"}, {"gpu_process", "disturbance"}]
    assert records[2].metrics["spike_period_s"] == pytest.approx(0.05, rel=0.01)
    for record, point in zip(records, PACED.finished(), strict=True):
        stored = {name: point.record.metrics[name] for name in record.metrics}
        assert record.metrics == pytest.approx(stored, rel=1e-5)


def test_stored_paced_run_gets_its_figures(tmp_path):
    page = write_report(PACED, tmp_path).read_text()
    assert "Latency in order" in page
    assert "The tail of the latency" in page


def test_nccls_log_and_trace_give_the_transport_and_the_bytes():
    [point] = RANKS.finished()
    assert nccl.transports((point.folder / "nccl.rank1.log").read_text()) == ["NET/Socket"]
    summary = summarize_files(point.folder / "trace")
    assert summary["collectives"]["all_reduce"]["bytes"] == 2 * point.record.metrics["bytes"]
    assert not {"DtoD", "PtoP"} & summary["copies"].keys()


def test_capture_of_ddp_holds_its_gradient_bytes():
    all_reduce = summarize_files(DATA / "h100_ddp")["collectives"]["all_reduce"]
    assert all_reduce["bytes"] == 2 * STEPS * GRADIENT_BYTES
    assert all_reduce["matched_count"] == all_reduce["count"] == 2 * STEPS
