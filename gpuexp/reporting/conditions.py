"""How a table's numbers were taken: above the table if all rows agree, and else in a column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpuexp.analysis.descriptions import dtype_text, shape_text
from gpuexp.policies.specs import policy_spec
from gpuexp.results.record import Record
from gpuexp.results.stored import disturbance_of
from gpuexp.workloads.lookup import workload_spec
from gpuexp.workloads.spec import Ranks


@dataclass(frozen=True)
class _Condition:
    value: str | None
    # How it reads above the table, with {} for the value.
    phrase: str = "{}"
    # The config key that it shows, if that is not its heading. A swept key has its column already.
    key: str | None = None


def shared_and_varying(
    rows: Sequence[Sequence[Record]], swept: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """The phrases that hold for all rows, and a column for each condition that differs."""
    each, records = [_of_repeats(row, swept) for row in rows], [row[0] for row in rows]
    shared, varying = [], {}
    for heading in _merged_order([list(conditions) for conditions in each]):
        column = [conditions.get(heading, _Condition(None)) for conditions in each]
        known = [condition for condition in column if condition.value]
        if not known or any((condition.key or heading) in swept for condition in known):
            continue
        measured = (c for c, record in zip(column, records, strict=True) if record.status == "ok")
        if len({c.value for c in known}) == 1 and all(c.value for c in measured):
            shared.append(known[0].phrase.format(known[0].value))
        else:
            varying[heading] = [condition.value or "" for condition in column]
    return shared, varying


def _of_repeats(records: Sequence[Record], swept: Sequence[str]) -> dict[str, _Condition]:
    """Repeats may have got other devices or timers, and the row then names them all."""
    each = [_conditions(record, swept) for record in records]
    merged = {}
    for heading, condition in each[0].items():
        values = dict.fromkeys(one[heading].value for one in each if heading in one)
        merged[heading] = replace(condition, value=" and ".join(filter(None, values)) or None)
    return merged


def _merged_order(orders: list[list[str]]) -> list[str]:
    """A heading that only some records have stands after the one that it follows in those."""
    merged: list[str] = []
    for order in dict.fromkeys(map(tuple, orders)):
        for position, heading in enumerate(order):
            if heading not in merged:
                merged.insert(merged.index(order[position - 1]) + 1 if position else 0, heading)
    return merged


def _conditions(record: Record, swept: Sequence[str]) -> dict[str, _Condition]:
    """By the heading that its column would have."""
    config, method = record.config, record.method
    workload, policy = config["workload"], config["policy"]
    spec, collective = workload_spec(workload), method.get("collective", {})
    ranks, variant = spec.ranks or Ranks(), workload.get(spec.variant_key or "")
    transport = ", ".join(collective.get("transports", [])) or collective.get("backend")
    of_policy = policy_spec(policy).conditions().items()
    of_workload = spec.conditions.items()
    is_shared = method.get("process", {}).get("shared")
    return {
        "device": _Condition(record.environment.get("device", {}).get("name")),
        "workload": _Condition(workload["name"]),
        "variant": _Condition(_text(variant), key=f"workload.{spec.variant_key}"),
        "workload.ranks": _Condition(_text(ranks.count), "{} ranks"),
        "workload.mode": _Condition(ranks.mode and ranks.mode.replace("_", " ")),
        "transport": _Condition(transport, "over {}"),
        "sizes": _Condition(shape_text(record, swept)),
        **{f"workload.{key}": _Condition(value, phrase) for key, (phrase, value) in of_workload},
        "dtype": _Condition(dtype_text(record)),
        "policy": _Condition(policy["name"], "policy {}"),
        **{f"policy.{key}": _Condition(value, phrase) for key, (phrase, value) in of_policy},
        "policy.cache": _Condition(policy.get("cache"), "{} cache"),
        "timed by": _Condition(method.get("timer"), "timer {}"),
        "disturbance": _Condition((disturbance_of(config) or {}).get("name"), "disturbance {}"),
        "process": _Condition("shared" if is_shared else None, "{} process"),
    }


def _text(value: object) -> str | None:
    return None if value is None else str(value)
