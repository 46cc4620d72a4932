import shutil
from pathlib import Path

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]
KERNELS = Path(__file__).parent / "kernels"
BRIEF = ("policy.time_limit_s=0.05", "report=false")


def judged(workdir, candidates, *overrides):
    shutil.copytree(KERNELS, workdir.path, dirs_exist_ok=True)
    named = ("workload=kernel", "workload.problem=twice.py", f"workload.candidate={candidates}")
    return workdir.run(*named, *BRIEF, *overrides)


def test_libraries_need_no_flags_and_spills_are_found(workdir):
    calling, spilling = judged(workdir, "libraries.cu,spilling.cu")
    assert (calling.status, spilling.status) == ("ok", "ok")
    assert "register_spills" in spilling.finding_codes


def test_an_overrun_gives_the_right_result_and_a_refused_launch_is_named(workdir):
    overrun, refused = judged(workdir, "planted.cu", "workload.args.FAULT=1,4")
    assert (overrun.status, refused.status) == ("ok", "failed")
    assert "CUDA error: invalid" in refused.error


def test_the_sanitizer_names_each_planted_error_and_its_line(workdir):
    sound, *planted = judged(
        workdir, "planted.cu", "workload.args.FAULT=0,1,2,3", "explain=sanitizer"
    )
    assert (sound.status, sound.method["sanitizer"]) == ("ok", ["memcheck", "racecheck"])
    faults = [[record.method["fault"][k] for k in ("kind", "kernel", "line")] for record in planted]
    assert faults == [
        ["memcheck", "doubled", 10],
        ["racecheck", "doubled", 7],
        ["memcheck", "doubled", 11],
    ]


@pytest.mark.parametrize(
    ("study", "size"),
    [("sgemm_ladder", "size=256"), ("transpose", "size=1000"), ("reduction", "count=100003")],
)
def test_the_studies_kernels_are_right_and_pass_the_sanitizer(workdir, study, size):
    sized = (f"experiment={study}", f"workload.sizes.{size}")
    records = workdir.run(*sized, "explain=sanitizer", *BRIEF)
    assert [record.error for record in records] == [None] * len(records)
