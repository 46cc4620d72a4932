"""Finds the secrets in a sweep before anything is stored, and restores them to stored configs."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from gpuexp.config.values import map_leaves
from gpuexp.errors import ConfigError
from gpuexp.planning.expansion import Variant
from gpuexp.results.stored import Config, as_parts
from gpuexp.support import credentials
from gpuexp.support.credentials import MASK, is_redacted, learn, redact_tree, secrets_in


def without_secrets(variants: Sequence[Variant]) -> list[Variant]:
    """Masks the secrets in swept values, from which labels are made. Configs keep theirs."""
    credentials.learn_environment()
    # Points share most parts of their configs, so look at each part once.
    parts = {(id(part), name): part for v in variants for name, part in v.config.items()}
    for (_, name), part in parts.items():
        for secret in secrets_in(part, name):
            learn(secret)
    swept = defaultdict[str, dict[str, Any]](dict)
    for variant in variants:
        for key, value in variant.swept.items():
            swept[key][repr(value)] = value
    for key, values in swept.items():
        _number_if_alike(key, [*values.values()])
    return [replace(variant, swept=redact_tree(variant.swept)) for variant in variants]


def _number_if_alike(key: str, values: Sequence[Any]) -> None:
    """Points that differ only in a secret need different labels: ***1, ***2 and so on."""
    hidden = [redact_tree({key: value})[key] for value in values]
    if len(set(map(repr, hidden))) == len(values):
        return
    for number, (value, text) in enumerate(zip(values, hidden, strict=True), start=1):
        if isinstance(text, str) and is_redacted(text):
            learn(str(value), re.sub(r"\*\*\*\d*", f"{MASK}{number}", text, count=1))
        elif text != value:
            for secret in secrets_in(value, key if credentials.is_secret_key(key) else ""):
                learn(secret, f"{MASK}{number}")


def with_secrets(stored: Config) -> Config:
    """Reads the secrets that came from environment variables again, except under `tracking`."""
    parts = {name: part for name, part in as_parts(stored).items() if name != "tracking"}
    if is_redacted(repr(parts)):
        raise ConfigError(
            "A config holds credentials, which are not stored. Run the command in the sweep's "
            "report with them. To keep a sweep whole, pass them as ${oc.env:NAME}."
        )
    parts = map_leaves(_read_variables, parts)
    for secret in secrets_in(parts):
        learn(secret)
    return cast(Config, as_parts(stored) | parts)


def _read_variables(_: str, value: Any) -> Any:
    def read(found: re.Match[str]) -> str:
        if not (text := os.environ.get(name := found[1])):
            raise ConfigError(f"A config reads the variable {name}, which is not stored. Set it.")
        learn(text, found[0])
        return text

    return credentials.FROM_ENVIRONMENT.sub(read, value) if isinstance(value, str) else value
