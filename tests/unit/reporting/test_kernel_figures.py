from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.figures.render import render
from harness.edited_sweeps import edited_sweep
from harness.kernel_files import PROBLEM


def test_of_too_many_points_each_figure_shows_those_that_matter_and_says_which(workdir):
    workdir.write("scale.py", PROBLEM)
    kernels = ["workload=kernel", "workload.problem=scale.py", "workload.candidate=reference"]

    def metrics_of(settings, _):
        return {"speedup": settings["seed"] - 99.0, "rel_error": 1e-3 / settings["seed"]}

    sweep = edited_sweep([*kernels, "seed=range(100,141)"], metrics_of, method={"tolerance": 2e-5})
    speedups, errors = render(LoadedSweep.of(sweep))[:2]
    assert speedups.caption.endswith("Of 41 points, these 40 gain the most.")
    assert errors.caption.endswith("Of 41 points, these 40 are nearest to their limit.")
    shown = [[f"seed={seed}" in one.svg for seed in (100, 140)] for one in (speedups, errors)]
    assert shown == [[False, True], [True, False]]


def test_sizes_are_drawn_as_a_line(workdir):
    workdir.write(
        "sized.py", "ROWS = 1\ndef reference(x): ...\ndef make_inputs(device, dtype): ..."
    )
    kernels = [
        "workload=kernel",
        "workload.problem=sized.py",
        "workload.candidate=reference,compile",
    ]
    sweep = edited_sweep([*kernels, "workload.sizes.ROWS=1,8,64"], lambda *_: {"speedup": 2.0})
    [line] = (one for one in render(LoadedSweep.of(sweep)) if one.name.endswith("_lines"))
    assert ("ROWS" in line.title, "compile" in line.svg) == (True, True)


def test_record_without_a_speedup_per_call_still_gets_its_answer(workdir):
    workdir.write("scale.py", PROBLEM)
    kernel = ["workload=kernel", "workload.problem=scale.py", "workload.candidate=reference"]
    sweep = LoadedSweep.of(edited_sweep(kernel, lambda *_: {"speedup": 2.0}))
    [sentence] = answer_of(sweep).sentences
    assert ("as fast as the reference" in sentence, "Whole calls" in sentence) == (True, False)
