"""repeats=auto."""

import math
import random
from datetime import datetime, timedelta

import pytest

from gpuexp.errors import ConfigError
from gpuexp.planning.building import build_plan
from gpuexp.results.record import Record
from gpuexp.results.repeats import needs_another
from gpuexp.results.statistics import ratio_interval

START = datetime(2027, 1, 1)
# Of an 8 MiB triad on an H100: each time in µs, and how many of 40 processes had it.
SHORT_KERNEL = {4.352: 5, 4.384: 3, 4.48: 10, 4.672: 22}


def repeated(draw, process_s=1, **options):
    span = {"started": START.isoformat(), "ended": str(START + timedelta(seconds=process_s))}
    records = []
    while needs_another(records, "auto"):
        records.append(Record("p", {}, metrics={"time_s": draw()}, environment=span, **options))
    return [record.metrics["time_s"] for record in records]


def test_noise_decides_the_count_within_limits():
    noise = random.Random(0).lognormvariate
    assert len(repeated(lambda: 1e-3)) == 3
    assert 5 < len(repeated(lambda: noise(0, 0.008))) < 60
    assert len(repeated(lambda: noise(0, 0.2))) == 100
    assert len(repeated(lambda: noise(0, 0.2), process_s=60)) == 20


def test_point_that_failed_or_is_invalid_gets_no_more():
    noise = random.Random(0).lognormvariate
    assert len(repeated(lambda: 1.0, status="failed")) == 1
    assert len(repeated(lambda: noise(0, 0.2), findings=[{"code": "non_finite"}])) == 3


def pass_rate(draw, ratio, threshold):
    def passes():
        after = [ratio * time_s for time_s in repeated(draw)]
        return ratio_interval(after, repeated(draw)).high <= 1 + threshold

    return sum(passes() for _ in range(40)) / 40


def test_short_kernel_whose_processes_often_agree_by_chance_passes_a_gate():
    chooser = random.Random(0)

    def draw():
        return 1e-6 * chooser.choices([*SHORT_KERNEL], [*SHORT_KERNEL.values()])[0]

    assert pass_rate(draw, 1, 0.02) >= 0.95


@pytest.mark.parametrize(("ratio", "rate"), [(1, 1), (1.03, 0)])
def test_gate_is_decided(ratio, rate):
    noise = random.Random(0).gauss
    assert pass_rate(lambda: math.exp(noise(0, 0.005)), ratio, 0.02) == rate


@pytest.mark.parametrize("typed", ["0", "2.5", "many", "true"])
def test_other_words_are_refused(typed):
    with pytest.raises(ConfigError, match="greater than 0, or auto"):
        build_plan([f"repeats={typed}"])


def test_it_cannot_be_planned_for_slurm():
    with pytest.raises(ConfigError, match="srun gpuexp"):
        build_plan(["repeats=auto", "hydra/launcher=submitit_slurm"], multirun=True)
