"""A study's `labels`: the words that its figures and tables show in place of keys and values."""

from collections.abc import Iterable, Mapping, Sequence

from gpuexp.errors import ConfigError
from gpuexp.planning.labels import short_key

# By KEY or by KEY=VALUE, where an arm is arm=NAME.
Labels = Mapping[str, str]


def key_label(labels: Labels, key: str, keys: Sequence[str]) -> str:
    return labels.get(key) or short_key(key, keys)


def value_label(labels: Labels, key: str, text: str) -> str:
    """For a value that stands alone, and so needs some text even if its label is empty."""
    return labels.get(f"{key}={text}") or text


def require_distinct(labels: Labels, names: Iterable[str]) -> None:
    """Two lines or two columns with one label would become one."""
    first_with: dict[str, str] = {}
    for name in names:
        label = labels.get(name, name.partition("=")[2] or name)
        if (first := first_with.setdefault(label, name)) != name:
            raise ConfigError(f"{first} and {name} would both read '{label}'. Change one.")
