"""Models beside a plain script, their operators beside their steps, and estimates beside gains.

python benchmarks/models.py [ARM ...]
"""

import argparse
import statistics
import sys
from pathlib import Path

import torch
from plain_models import seconds_per_step
from reporting import Report, percent_above

import gpuexp
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.registry import describe

# For an arm: its finding, the place that this may have at the most, and the arm that follows it.
ADVICE = {
    "gpt2": ("misaligned_size", 2, "gpt2_padded"),
    "decode": ("launch_gaps", 1, "decode_graph"),
}
RATES = ("tokens_per_s", "items_per_s", "mfu", "mbu", "power_w")


def rate_cell(record, name):
    return describe(name, [record]).cell(record.metrics[name]) if name in record.metrics else ""


def check_advice(report, by_arm):
    for arm, (code, place, follower) in ADVICE.items():
        if not {arm, follower} <= by_arm.keys():
            continue
        record = by_arm[arm]
        report.target(f"the place of {code} at {arm}", record.finding_codes.index(code) + 1, place)
        [loss] = [loss for loss in record.method["explain"]["losses"] if loss["code"] == code]
        ratio = (record.metrics["time_s"] - by_arm[follower].metrics["time_s"]) / loss["time_s"]
        report.target("the factor between its estimate and the gain", max(ratio, 1 / ratio), 2)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("arms", nargs="*", help="of models.yaml; all of them by default")
    parser.add_argument("--output", default="outputs")
    options, study = parser.parse_args(), Path(__file__).with_suffix(".yaml")
    only = [f"arm={','.join(options.arms)}"] if options.arms else []
    rows = gpuexp.run([f"experiment={study}", f"output_dir={options.output}", *only])
    records = [point.record for point in SweepFolder.open(Path(rows.attrs["path"])).finished()]
    report, cells, rates = Report(), [], []
    report.target("points without a time", sum(record.status != "ok" for record in records), 0)
    for record in (record for record in records if record.status == "ok"):
        windows_s = seconds_per_step(record.config)
        print(f"{record.point}, plain windows:", *(f"{1e3 * one_s:.2f} ms" for one_s in windows_s))
        time_s, plain_s = record.metrics["time_s"], statistics.median(windows_s)
        torch.cuda.empty_cache()
        parts_s = sum(row["time_s"] for row in record.tables["operators"])
        times_s = time_s, plain_s, parts_s, record.metrics["device_time_s"]
        cells.append([record.point, *(f"{1e3 * seconds:.2f}" for seconds in times_s)])
        rates.append([record.point, *(rate_cell(record, name) for name in RATES)])
        if record.arm != "decode":  # the host sets its pace
            report.target(f"{record.point} from plain", abs(percent_above(time_s, plain_s)), 2, "%")
        report.target(f"{record.point} from its parts", abs(percent_above(parts_s, time_s)), 5, "%")
    report.table(
        "Milliseconds", ["Point", "gpuexp", "Plain", "Operators and idle", "Kernels"], cells
    )
    report.table("Rates", ["Point", *RATES], rates)
    check_advice(report, {record.arm: record for record in records})
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
