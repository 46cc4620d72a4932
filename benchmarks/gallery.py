"""Runs shipped studies in both forms, and keeps the records of the full one for the manual.

python benchmarks/gallery.py [STUDY ...] [--form quick|full]
python benchmarks/gallery.py --keep SWEEP   # keeps a sweep that has run already
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from reporting import Report

ROOT = Path(__file__).resolve().parents[1]
RECORDS = ROOT / "docs/studies/records"
STUDIES = (
    *("gpt2_ladder", "decode_speed", "attention", "awkward_sizes", "fusion", "cuda_graphs"),
    *("memory_latency", "channels_last", "energy_per_token", "mfu_vs_power"),
    *("sgemm_ladder", "transpose", "reduction", "data_loader", "compile_pays", "sparsity"),
)
MOST_S = {"quick": 75, "full": 300}
MOST_FULL_S = {"mfu_vs_power": 600} | dict.fromkeys(STUDIES[-6:], 180)


def keep(sweep):
    """The first figure, and what `compare` reads: the plan, the verdicts and the records."""
    plan = json.loads((sweep / "plan.json").read_bytes())
    kept = RECORDS / plan["study"]["name"]
    shutil.rmtree(kept, ignore_errors=True)
    if kept.name in STUDIES:  # the page of another study may show a later figure
        [figure] = sweep.glob("figures/1_*.svg")
        shutil.copy(figure, ROOT / f"docs/figures/{kept.name}.svg")
    files = {Path("plan.json"): plan | {"import_folders": ["."], "config_dirs": []}}
    files[Path("claims.json")] = json.loads((sweep / "claims.json").read_bytes())
    for path in sweep.glob("*/result.json"):
        record = files[path.relative_to(sweep)] = json.loads(path.read_bytes())
        record["environment"]["host"]["name"] = "gallery"
        record["unavailable"] = {}  # a third of a record, and the same in most
    for name, content in files.items():
        (kept / name).parent.mkdir(parents=True, exist_ok=True)
        (kept / name).write_text(json.dumps(content, separators=(",", ":")) + "\n")


def run(study, form):
    """Returns the seconds that it took, and its exit code."""
    name, started_s = f"{study}_{form}", time.monotonic()
    command = [sys.executable, "-m", "gpuexp", f"experiment={study}", f"sweep_name={name}"]
    exit_code = subprocess.call([*command, f"quick={form == 'quick'}", "tracking=none"])
    took_s = time.monotonic() - started_s
    print(f"{name}: {took_s:.1f} s, exit code {exit_code}", flush=True)  # in case it is cut off
    if form == "full" and exit_code == 0:
        keep(Path("outputs", name))
    return took_s, exit_code


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", default=STUDIES)
    parser.add_argument("--form", choices=MOST_S, help="run only this one")
    parser.add_argument("--keep", type=Path, metavar="SWEEP")
    options = parser.parse_args()
    if options.keep:
        return keep(options.keep)
    forms = [options.form] if options.form else MOST_S
    runs = {(study, form): run(study, form) for study in options.studies for form in forms}
    report = Report()  # only now, since it opens the GPU
    for (study, form), (took_s, exit_code) in runs.items():
        most_s = MOST_FULL_S.get(study, MOST_S[form]) if form == "full" else MOST_S[form]
        report.target(f"the {form} form of {study}", took_s, most_s, " s")
        report.target("its exit code", exit_code, 0)
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
