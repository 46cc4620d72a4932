"""gpuexp's verdicts on the solutions that other suites publish, at all of their listed shapes.

python benchmarks/suites.py FOLDER ...   such as pmpp_v2, or SOL-ExecBench's examples/triton

A solution is expected to be right, unless its path has a part that WRONG lists.
"""

import sys

from reporting import Report

import gpuexp

# The guide to kernels says why. vectorsum's submission.py adds to an output that it never clears.
WRONG = ("/wrong/", "conv2d_py/", "vectorsum_py/", "triton/rmsnorm/")


def main():
    rows = []
    for folder in sys.argv[1:]:
        named = (f"workload.problem={folder}", f"workload.candidate={folder}")
        points = gpuexp.run(
            ["workload=kernel", *named, "policy.time_limit_s=0.05", "tracking=none"]
        )
        for candidate, own in points.groupby("workload.candidate"):
            errors = own[own["status"] != "ok"]["error"].tolist()
            is_expected = bool(errors) == any(part in candidate for part in WRONG)
            right = f"{len(own) - len(errors)} of {len(own)}"
            rows.append([candidate, right, is_expected, " ".join(" ".join(errors[:1]).split())])
    report = Report()  # only now, since it opens the GPU
    report.table("Verdicts", ["Solution", "Right at", "As expected", "First rejection"], rows)
    report.target("other verdicts than expected", sum(not row[2] for row in rows), 0)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
