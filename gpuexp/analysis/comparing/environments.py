"""The facts of the machine and the software that records hold, and how two sets of them differ."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gpuexp.analysis.points import PooledPoint
from gpuexp.results.labels import value_text
from gpuexp.results.record import Record, flatten

_ALWAYS_DIFFERENT = ("started", "ended")


def environment_facts(points: Sequence[PooledPoint]) -> dict[str, str]:
    return facts_of(finished.record for point in points for finished in point.finished)


def facts_of(records: Iterable[Record]) -> dict[str, str]:
    """By dotted name, with every value that the records hold for it."""
    seen: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for name, value in flatten(record.environment).items():
            if name not in _ALWAYS_DIFFERENT and value is not None:
                text = ".".join(map(str, value)) if isinstance(value, list) else value_text(value)
                seen[name].add(text)
    return {name: ", ".join(sorted(values)) for name, values in seen.items()}


def differences_of(a: Mapping[str, str], b: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """By dotted name: its values in the one and in the other."""
    return {
        name: (a.get(name, "none"), b.get(name, "none"))
        for name in {**a, **b}
        if a.get(name) != b.get(name)
    }
