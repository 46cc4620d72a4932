"""Saves memory when a sweep is read: the parts that its points have in common are held once."""

import sys
from typing import Any


class SharedParts:
    """An object_hook for json that saves memory by sharing equal strings and nested dicts.

    Several records may then hold the same dict, so copy one before changing it.
    """

    def __init__(self) -> None:
        self._seen: dict[str, Any] = {}

    def __call__(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {sys.intern(name): self._shared(value) for name, value in fields.items()}

    def _shared(self, value: Any) -> Any:
        if isinstance(value, str):
            return sys.intern(value)
        # These keys mark a record's config, metrics, method and environment, which never repeat.
        if not isinstance(value, dict) or value.keys() & {"workload", "time_s", "phases", "ended"}:
            return value
        return self._seen.setdefault(repr(value), value)  # unlike ==, repr tells 1 from true
