"""A point's sizes and dtype, and a sweep's title, as people read them."""

from collections.abc import Collection

from gpuexp.results.labels import short_key
from gpuexp.results.record import Record
from gpuexp.results.sizes import STANDARD_SIZES
from gpuexp.results.stored import StoredPlan
from gpuexp.support.units import format_bytes
from gpuexp.support.words import listed
from gpuexp.workloads.lookup import subjects_of


def shape_text(record: Record, shown_elsewhere: Collection[str] = ()) -> str | None:
    """The sizes that the step used, without the keys in `shown_elsewhere`."""
    shape, parts = record.config["shape"], []
    used = [name for name in record.method.get("shape_keys", []) if shape.get(name) is not None]
    named = [name for name in used if name not in STANDARD_SIZES]
    if "bytes" in used:
        parts.append(format_bytes(shape["bytes"]))
    elif {"m", "n", "k"} <= set(used):
        batch = f"{shape['batch']} of " if (shape.get("batch") or 1) > 1 else ""
        parts.append(batch + "×".join(str(shape[name]) for name in "mnk"))
    else:
        named = used
    parts += [f"{name}={shape[name]}" for name in named if f"shape.{name}" not in shown_elsewhere]
    return ", ".join(parts) or None


def dtype_text(record: Record) -> str | None:
    """The dtype that ran, where that is known. A step outside torch may have used any."""
    asked = None if record.method.get("is_outside_torch") else record.config["dtype"]["name"]
    return record.method.get("dtype_ran") or asked


def sweep_title(plan: StoredPlan) -> str:
    """What ran, and what was swept."""
    options = [point["config"]["workload"] for point in plan["points"]]
    names = dict.fromkeys(option["name"] for option in options)
    # The name of a user's function is more useful than "custom".
    subjects = {value for option in options for value in [*subjects_of(option).values()][:1]}
    subject = str(*subjects) if len(names) == len(subjects) == 1 else ", ".join(names)
    swept = plan["swept_keys"]
    keys = ["shape" if key == "shape.index" else short_key(key, swept) for key in swept]
    return f"{subject}, by {listed(keys)}" if keys else subject
