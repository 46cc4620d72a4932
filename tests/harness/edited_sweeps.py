"""Sweep folders whose records are an H100's, with the numbers that a test needs put in."""

import copy
import json
import shutil
from dataclasses import asdict

from gpuexp.planning.building import build_plan
from gpuexp.results.folder.sweep import SweepFolder, read_record
from gpuexp.results.record import flat_keys
from gpuexp.support.files import write_json
from harness.paths import DATA

RECORDED = DATA / "format1/001_dtype=tf32"
STEADY = [1.0, 1.001, 0.999]


def edited_sweep(overrides, metrics_of, device=None, method=None):
    """`metrics_of(settings, repeat)` gives metrics (None drops one), a status, or no record."""
    return edited_sweep_of(build_plan([*overrides, "tracking=none"]), metrics_of, device, method)


def edited_sweep_of(plan, metrics_of, device=None, method=None):
    sweep = SweepFolder.create(plan.output_dir, "edited", asdict(plan))
    for point in plan.points:
        changes = metrics_of(flat_keys(point.config) | {"arm": point.arm}, point.repeat)
        if changes is None:
            continue
        record = read_record(RECORDED / "result.json")
        record.point, record.arm, record.repeat = point.label, point.arm, point.repeat
        record.config = copy.deepcopy(point.config)
        record.environment["device"].update(
            device(point.config) if callable(device) else device or {}
        )
        record.method.update({"dtype_ran": point.config["dtype"]["name"], **(method or {})})
        if isinstance(changes, str):
            record.status, record.error = changes, "It went wrong."
            record.metrics, record.method, record.findings = {}, {}, []
        else:
            merged = record.metrics | changes
            record.metrics = {name: value for name, value in merged.items() if value is not None}
            shape = record.config["shape"]
            shape.update({name: shape[name] or 8192 for name in "mnk"}, batch=shape["batch"] or 1)
        if point.is_largest:
            record.method["is_largest"] = True
        shutil.copytree(RECORDED, sweep.path / point.folder)
        write_json(sweep.path / point.folder / "result.json", record.to_dict())
    return sweep


def sweep_of(times_s, *overrides, **options):
    """Each repeat takes its own time, or ends with that status."""

    def metrics_of(_, repeat):
        return (
            {"time_s": times_s[repeat]} if isinstance(times_s[repeat], float) else times_s[repeat]
        )

    return edited_sweep([*overrides, f"repeats={len(times_s)}"], metrics_of, **options)


def give_finding(sweep_path, code, folders="*"):
    for path in sweep_path.glob(f"{folders}/result.json"):
        found = {"findings": [{"code": code, "message": "It happened."}]}
        path.write_text(json.dumps(json.loads(path.read_bytes()) | found))
