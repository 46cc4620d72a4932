"""The secrets that this process has met, each with the text that stands for it in a file.

A secret can turn up under any name once code has handled it, as in an error or a log. So it is
also looked for by its value.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import quote

MASK = "***"
# A secret from the environment is stored as its variable, so that `rerun` can read it again.
FROM_ENVIRONMENT = re.compile(r"\$\{oc\.env:(\w+)\}")
_SECRET_VARIABLE = re.compile(
    r"(.*_)?(TOKEN|SECRET|PASSWORD|PASSWD|PASS|KEY|APIKEY|AUTH|CREDENTIALS?|PAT)", re.IGNORECASE
)
# Replacing such values everywhere would garble other text: "default", "bfloat16" or "4096".
_TOO_COMMON = re.compile(r".{0,5}|[a-z]{1,11}(16|32|64)?|[-+.\de]+", re.DOTALL)

_stand_ins: dict[str, str] = {}


def learn(secret: str, stand_in: str = MASK) -> None:
    """Remembers a secret and its replacement. A variable's name is preferred to a plain mask."""
    known = FROM_ENVIRONMENT.fullmatch(stand_ins().get(secret, ""))
    if not (known and os.environ.get(known[1]) == secret) and _stand_ins.get(secret) != stand_in:
        _stand_ins[secret] = stand_in
        forms.cache_clear()
        _pattern.cache_clear()


def learn_all(secrets: Mapping[str, str]) -> None:
    for secret, stand_in in secrets.items():
        learn(secret, stand_in)


def learn_variable(name: str, value: str, is_secret: bool = False) -> None:
    """Remembers a variable's value if its name or `is_secret` marks it, unless it is a path."""
    if value and (is_secret or _SECRET_VARIABLE.fullmatch(name)) and not os.path.exists(value):
        learn(value, f"${{oc.env:{name}}}" if os.environ.get(name) == value else MASK)


def learn_environment() -> None:
    """Remembers the environment's secrets, since the user's code may read and print them."""
    for name, value in os.environ.items():
        if is_distinctive(value):
            learn_variable(name, value)


def is_distinctive(text: str) -> bool:
    return not _TOO_COMMON.fullmatch(text)


def stand_ins() -> Mapping[str, str]:
    return _stand_ins


@cache
def forms() -> dict[str, str]:
    """Maps each spelling of each known secret to its replacement, longest first."""
    found = {
        form: stand_in
        for secret, stand_in in _stand_ins.items()
        if is_distinctive(secret)
        for form in (
            secret,
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            quote(secret, safe="", errors="replace"),
        )
    }
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


@cache
def _pattern() -> re.Pattern[str] | None:
    return re.compile("|".join(map(re.escape, forms()))) if forms() else None


def without_known(text: str) -> str:
    pattern = _pattern()
    return pattern.sub(lambda found: forms()[found[0]], text) if pattern else text
