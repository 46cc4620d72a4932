"""What is said of an explained point, on an H100's sweep of `stream` under policy=fixed."""

import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.operator_tables import explanations_of
from gpuexp.results.folder.sweep import SweepFolder
from harness.paths import DATA


@pytest.fixture
def copy():
    return explanations_of(LoadedSweep.of(SweepFolder.open(DATA / "h100_explain/stream")).pooled)[0]


def test_the_launch_and_the_wait_complete_the_step(copy):
    assert copy.lead == (
        "Of a step's 722 µs, operators take 708 µs, and the GPU is idle for 1.40 µs. "
        "The other 12.7 µs is the launch and the wait around each sample."
    )


@pytest.mark.parametrize(
    ("time_s", "sync", "says"),
    [(780e-6, "each", "the launch"), (780e-6, "end", "another speed"), (1e-3, "each", "0.710×")],
)
def test_only_what_a_launch_can_take_is_put_down_to_it(copy, time_s, sync, says):
    copy.record.metrics["time_s"] = time_s
    copy.record.config["policy"] = copy.record.config["policy"] | {"sync": sync}
    assert says in copy.lead


@pytest.mark.parametrize(
    ("timer", "time_s", "says"),
    [
        ("event", 718e-6, "is the pair of events"),
        ("event", 780e-6, "another speed"),
        ("cupti", 780e-6, "another speed"),
    ],
)
def test_only_the_hosts_clock_counts_a_launch(copy, timer, time_s, says):
    copy.record.metrics["time_s"], copy.record.method["timer"] = time_s, timer
    assert says in copy.lead
    assert "launch" not in copy.lead


def test_a_step_without_kernels_says_how_it_was_counted(copy):
    assert "only copies" in copy.brief_tables(5)[-1].caption
