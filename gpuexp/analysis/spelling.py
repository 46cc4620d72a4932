"""Lets a study's labels and published figures find a value however it was typed.

They name a value as a config holds it, such as 200.0 or 1MiB. Tables and figures name it as it was
swept, such as 200 or 1048576.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpuexp.results.labels import setting_text
from gpuexp.results.plan import StoredPoint
from gpuexp.results.record import flat_keys
from gpuexp.studies.study import Study

# By key, and by a value's text in the config: its texts as it was swept.
_Spellings = Mapping[str, Mapping[str, set[str]]]


def as_swept(study: Study, points: Sequence[StoredPoint]) -> Study:
    if not (study.labels or any(table.published for table in study.tables)):
        return study
    spellings = defaultdict[str, dict[str, set[str]]](dict)
    for point in points:
        held = flat_keys(point["config"])
        for key, value in point["swept"].items():
            text = setting_text(key, held.get(key, value))
            spellings[key].setdefault(text, set()).add(setting_text(key, value))
    labels = dict(study.labels)
    for name, label in study.labels.items():
        key, _, text = name.partition("=")
        labels |= {f"{key}={swept}": label for swept in spellings[key].get(text, ())}
    tables = [
        replace(one, published=_respelled(one.published, [*one.rows, *one.columns], spellings))
        for one in study.tables
    ]
    return replace(study, labels=labels, tables=tables)


def _respelled(figures: Any, keys: Sequence[str], spellings: _Spellings) -> Any:
    if not (keys and isinstance(figures, dict)):
        return figures
    return {
        spelling: _respelled(inner, keys[1:], spellings)
        for text, inner in figures.items()
        for spelling in (text, *spellings[keys[0]].get(text, ()))
    }
