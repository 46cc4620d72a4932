"""The nearest valid name for a typo."""

from collections.abc import Iterable
from difflib import SequenceMatcher

_MIN_SIMILARITY = 0.6


def did_you_mean(typed: str, valid: Iterable[str]) -> str:
    """A sentence for an error that names the closest valid name, or "" if none is close."""

    def similarity(name: str) -> float:
        if name.endswith("." + typed):
            return 1.0
        return SequenceMatcher(None, typed.lower(), name.lower()).ratio()

    nearest = max(valid, key=similarity, default=None)
    if nearest is None or similarity(nearest) < _MIN_SIMILARITY:
        return ""
    return f" Did you mean '{nearest}'?"
