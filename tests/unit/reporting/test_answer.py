"""What a sweep's first lines, its table and its notes say."""

import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.notes import notes_by_code
from gpuexp.reporting.sweep_table import summarize
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.words import within_a_sentence
from harness.edited_sweeps import edited_sweep, sweep_of
from harness.kernel_sweeps import OWN_STEP, UNCOUNTED, batch_sweep, kernel_sweep, mixed_sweep
from harness.paths import DATA


def answer(sweep):
    return " ".join(answer_of(LoadedSweep.of(sweep)).sentences)


def table(sweep):
    sweep = LoadedSweep.of(sweep)
    return summarize(sweep.pooled, sweep.plan["swept_keys"], sweep.speedups)


def test_batch_sweep_leads_with_the_work_a_second(workdir):
    sweep = batch_sweep(workdir, "repeats=3")
    text = answer(sweep)
    assert text.startswith("The fastest is batch=64: 1100 items/s, 58.2 ms a step")
    assert "64.0 GiB of memory" in text
    assert "1.10× apart in throughput" in text
    assert "A step is shortest at batch=8, 8.00 ms" in text
    assert "3 oom (batch=128)" in answer_of(LoadedSweep.of(sweep)).caveats[0]
    cells = table(sweep).numbers
    assert list(cells)[:2] == ["items/s", "time"]
    assert cells["memory"] == ["8.00 GiB", "32.0 GiB", "64.0 GiB", "-"]


def test_images_a_second_are_not_ranked_against_sequences(workdir):
    assert answer_of(mixed_sweep(workdir)).sentences[:3] == [
        "These points do different work, and no one rate ranks them.",
        "Of the 3 in tokens/s, the fastest is net=text batch=4: 5120 tokens/s.",
        "Of the 3 in items/s, the fastest is net=vision batch=4: 4000 items/s.",
    ]


def test_two_kinds_of_item_in_one_unit_are_told_apart_by_their_sizes(workdir):
    sweep = mixed_sweep(workdir)
    for point in (point for point in sweep.pooled if point.records):
        [record] = point.records
        is_sound = record.metrics.pop("tokens_per_s", None)
        record.method["shape_keys"] = ["batch", "audio_s" if is_sound else "image"]
    assert [line.partition(",")[0] for line in answer_of(sweep).sentences[1:3]] == [
        "Of the 3 in items/s that are sized by audio_s and batch",
        "Of the 3 in items/s that are sized by batch and image",
    ]


def test_short_step_is_not_called_fast_where_the_work_is_unknown(workdir):
    def metrics_of(settings, _):
        return UNCOUNTED | {"time_s": settings["workload.args.batch"] / 1000}

    text = answer(
        kernel_sweep(workdir, *OWN_STEP, "workload.args.batch=8,64", metrics_of=metrics_of)
    )
    assert "fastest" not in text
    assert "shortest at batch=8" in text
    assert "how many items or tokens" in text


def test_variant_that_moves_more_bytes_is_not_the_faster_for_it(workdir):
    def metrics_of(settings, _):
        time_s, rate = {"fp32": (2e-3, 1000), "bf16": (1.2e-3, 833)}[settings["dtype"]]
        return UNCOUNTED | {"time_s": time_s, "bandwidth_gb_s": rate}

    text = answer(kernel_sweep(workdir, *OWN_STEP, "dtype=fp32,bf16", metrics_of=metrics_of))
    assert text.startswith("The fastest is dtype=bf16: 1.20 ms")


def test_kernels_are_compared_at_each_size(workdir):
    assert answer(kernel_sweep(workdir)) == (
        "The fastest at 4 of 5 sizes (cols=256, cols=512, cols=1024 and cols=2048) is impl=mine: "
        "1.21× to 2.96× as fast as impl=torch. "
        "The fastest at cols=128 is impl=torch: 1.15× as fast as impl=mine."
    )


def test_tie_at_a_size_names_no_winner_and_says_who_is_behind(workdir):
    times_s = {"a": 1.0, "b": 1.004, "c": 2.0}

    def metrics_of(settings, _):
        return UNCOUNTED | {"time_s": times_s[settings["workload.args.impl"]], "time_ci": 0.01}

    swept = ("workload.args.impl=a,b,c", "shape.cols=1,2")
    assert answer(kernel_sweep(workdir, *OWN_STEP, *swept, metrics_of=metrics_of)) == (
        "At both sizes, none is clearly ahead: impl=a and impl=b are up to 1.00× apart, and their "
        "intervals overlap. impl=c is behind at both sizes, by 2.00×."
    )


@pytest.mark.parametrize(
    ("rates", "margin", "expected"),
    [
        ((100, 103, 50), 0.02, "No point is clearly ahead: the intervals of seed=1 and seed=0"),
        ((100, 100.3, 50), 0.0001, "No point is clearly ahead"),  # processes differ by more
        ((100, 100, 100), 0, "No point is clearly ahead"),
        ((100, 106, 50), 0.02, "The fastest is seed=1"),
    ],
)
def test_no_winner_is_named_among_overlapping_intervals(workdir, rates, margin, expected):
    def metrics_of(settings, _):
        rate = rates[settings["seed"]]
        return {"tflops": rate, "time_s": 1 / rate, "time_ci": margin}

    text = answer(edited_sweep(["seed=0,1,2"], metrics_of))
    assert text.startswith(expected)
    assert ("fastest" in text) == expected.startswith("The fastest")


def test_repeats_make_one_row_with_the_interval_between_them(workdir):
    summary = table(sweep_of([1.0, 1.1, 1.21]))
    assert len(summary.numbers["time"]) == 1
    assert "3 repeats" in summary.title.split(" · ")
    # Student's t for two degrees of freedom is 4.303, and the logarithms are 0.0953 apart.
    assert (summary.numbers["time"], summary.numbers["95% CI"]) == (["1.100 s"], ["±26.7%"])


def test_row_says_how_many_of_its_repeats_failed(workdir):
    assert table(sweep_of([1.0, "oom", 1.0])).labels["status"] == ["2 ok, 1 oom"]


def test_share_of_the_peak_bandwidth_is_shown_where_memory_is_the_bound():
    assert "of peak GB/s" not in table(SweepFolder.open(DATA / "format1")).numbers
    sweep = LoadedSweep.of(SweepFolder.open(DATA / "h100_sustained"))
    stream = sweep.pooled[1]
    share = stream.value("bandwidth_gb_s") / 3350
    assert table(sweep).numbers["of peak GB/s"] == ["-", f"{share:.1%}", "-"]
    assert 0.8 < share < 1


@pytest.mark.parametrize(("mfu", "is_shown"), [(0.12, False), (0.001, True), (None, True)])
def test_least_bytes_share_is_hidden_where_it_would_belie_the_finding(workdir, mfu, is_shown):
    metrics = {"mbu": 0.005, "mfu": mfu}
    sweep = LoadedSweep.of(edited_sweep([], lambda *_: metrics, method={"has_products": True}))
    sweep.pooled[0].records[0].findings = [{"code": "memory_bound", "message": "By its sensor."}]
    assert ("of peak GB/s" in table(sweep).numbers) == is_shown


def test_finding_stands_once_with_its_points():
    notes = notes_by_code(LoadedSweep.of(SweepFolder.open(DATA / "format1")).pooled)
    [note] = notes["compute_bound"]
    assert note.points == "dtype=fp32 and dtype=tf32"
    assert [text[:39] for text in note.messages] == ["At dtype=tf32: Arithmetic sets the pace"]


def test_noisy_quotes_the_noisiest_point():
    points = LoadedSweep.of(SweepFolder.open(DATA / "format1")).pooled
    for point, time_ci in zip(points, (1.2, 0.1), strict=True):
        point.records[0].metrics["time_ci"] = time_ci
        point.records[0].findings = [{"code": "noisy", "message": str(time_ci)}]
    [note] = notes_by_code(points)["noisy"]
    assert note.messages == ["At dtype=fp32: 1.2"]


@pytest.mark.parametrize(
    ("title", "says"),
    [("Time on the GPU", "time on the GPU"), ("Speed-up", "speed-up"), ("MFU",) * 2, ("L2",) * 2],
)
def test_title_keeps_its_acronyms_within_a_sentence(title, says):
    assert within_a_sentence(title) == says


def test_finding_keeps_each_of_its_causes():
    points = LoadedSweep.of(SweepFolder.open(DATA / "format1_paced")).pooled
    [note] = notes_by_code(points)["latency_spikes"]
    on_cpu, on_gpu = note.messages
    assert ("its turn on the CPU" in on_cpu, "a wait for the GPU" in on_gpu) == (True, True)


def test_product_is_not_ranked_against_a_copy():
    text = answer(SweepFolder.open(DATA / "h100_sustained"))
    assert text.startswith("These points do different work")
    assert "gemm: 684 TFLOP/s" in text
    assert "stream: 3034 GB/s, 708 µs a step, 90.6% of the peak bandwidth" in text


def test_errors_that_differ_only_in_numbers_stand_once(workdir):
    sweep = LoadedSweep.of(edited_sweep(["seed=0,1,2"], lambda *_: "failed"))
    errors = ["Needs 2.00 GiB.", "Needs 512 MiB.", "CompilationError: at 3:11:\na\n ^\nNo such.\nb"]
    for point, error in zip(sweep.finished_points, errors, strict=True):
        point.record.error = error
    sizes, compiled = notes_by_code(sweep.pooled)["failed"]
    assert (sizes.points, sizes.detail) == ("seed=0 and seed=1", "")
    assert (*compiled.messages, compiled.detail) == (
        "CompilationError: at 3:11: … No such.",
        errors[2],
    )
