"""Turns names into valid MLflow keys. One invalid key would make MLflow reject a whole batch."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

MAX_KEY_LENGTH = 240
_INVALID = re.compile(r"[^\w.\- ]|^\.")
_SPELLED = {"@": "at", "%": "percent", "/": "per", "+": "plus", "=": "is", "#": "number"}
_HASH_LENGTH = 8


class Keys:
    """Gives each of a sweep's names a distinct key."""

    def __init__(self, all_names: Callable[[], Iterable[str]]) -> None:
        """`all_names` reads the whole sweep, so it is called only if a name is invalid."""
        self._all_names = all_names

    def __call__(self, name: str) -> str:
        key = _sanitized(name)
        return key if key == name else self._distinct_keys.get(name, key)

    @cached_property
    def _distinct_keys(self) -> dict[str, str]:
        """Keys for the names that would collide, as top@5 and top%5 would in top_5."""
        names, alike = sorted(set(self._all_names())), defaultdict(list)
        for name in names:
            alike[_sanitized(name)].append(name)
        keys, taken = {}, set(alike)
        for name in (
            n for group in alike.values() if group[1:] for n in group if n != _sanitized(n)
        ):
            key = _sanitized(_INVALID.sub(lambda found: f"_{_SPELLED.get(found[0], '')}_", name))
            if key in taken:
                digest = zlib.crc32(name.encode(errors="backslashreplace"))
                key = f"{key[: MAX_KEY_LENGTH - _HASH_LENGTH - 1]}_{digest:0{_HASH_LENGTH}x}"
            taken.add(key)
            keys[name] = key
        return keys


def _sanitized(name: str) -> str:
    return _INVALID.sub("_", name)[:MAX_KEY_LENGTH]
