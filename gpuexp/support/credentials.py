"""Keeps passwords and tokens out of records, logs and messages.

A secret is found by its name or its pattern. People paste them with spaces, '@' and '/' unescaped,
so if its end is unclear, more is hidden. Once code has handled a secret, it can turn up under any
name, as in an error or a log. So the secrets that this process has met are also found by value.
"""

import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
# A secret from the environment is stored as its variable, so that `rerun` can read it again.
FROM_ENVIRONMENT = re.compile(r"\$\{oc\.env:(\w+)\}")
_SECRET_VARIABLE = re.compile(
    r"(.*_)?(TOKEN|SECRET|PASSWORD|PASSWD|PASS|KEY|APIKEY|AUTH|CREDENTIALS?|PAT)", re.IGNORECASE
)
# Replacing such values everywhere would garble other text: "default", "bfloat16" or "4096".
_TOO_COMMON = re.compile(r".{0,5}|[a-z]{1,11}(16|32|64)?|[-+.\de]+", re.DOTALL)

# Each secret that this process has met, and its replacement. Add to it only through `learn`.
stand_ins: dict[str, str] = {}

# Names that end in "token" but are not secrets, such as a tokenizer's special tokens.
_NO_SECRET = (
    r"(?![\w-]*?(?<![a-z])(?:[be]os|pad|unk|sep|cls|class|mask|start|end|stop|first|last|next|new|per"
    r"|image|video|audio|special)[_-]?token)"
)
_SECRET_NAME = (
    rf"{_NO_SECRET}[\w-]{{0,40}}?(?:pass(?:word|wd|phrase)|secret|token|credentials?|authorization"
    r"|(?<![a-z])(?:auth|pwd)|(?:api|access|secret|private|account|license|wandb)[_-]?key(?:_id)?)"
)
_SECRET_KEY = re.compile(_SECRET_NAME, re.IGNORECASE)
_STAND_IN = rf"\*\*\*\d*|{FROM_ENVIRONMENT.pattern}"
_HIDES_NOTHING = re.compile(rf"""['"]?(?:{_STAND_IN}|null|none|true|false)?['"]?""", re.IGNORECASE)
# Under a name that ends in "token", these are counts or ids.
_SMALL_NUMBERS = re.compile(r"-?\d{1,6}(,-?\d{1,6})*")
# A name=value in an override or a URI's query, perhaps percent-encoded, up to the next name.
_PARAMETER = re.compile(
    r"(?P<name>(?:[?&;]|%3B|%26)[\w.-]{0,40}(?:pass|pwd|token|secret|key|sig|auth|credential)"
    rf"[\w.-]{{0,40}}|(?<![\w-]){_SECRET_NAME})(?:\\?=|%3D)"
    rf"""(?P<value>(?:{_STAND_IN})(?![^\s&;'"%:.,)])|'[^'\n]*'|"[^"\n]*"|[^\s&;].*?"""
    r"""(?=(?:[&;\s]|%3B|%26)\+*[\w.-]+(?:\\?=|%3D)|['"](?:[:.,)]?(?:\s|$))|$))""",
    re.IGNORECASE | re.MULTILINE,
)
# An entry of a mapping that is written on one line.
_ENTRY = re.compile(
    rf"""[{{,] ?['"]?(?P<name>{_SECRET_NAME})['"]? ?: ?"""
    rf"""(?P<value>{_STAND_IN}|'[^'\n]*'|"[^"\n]*"|[^\s,{{}}]+)(?= ?[,}}])""",
    re.IGNORECASE,
)
# The tokens of Hugging Face, OpenAI, GitHub, AWS and Slack, and HTTP bearer tokens.
_TOKEN = re.compile(
    r"\b(?:hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}"
    r"|A[KS]IA[A-Z0-9]{16}|xox[abp]-[\w-]{10,}|(?<=Bearer )[\w.~+/=-]{12,})"
)
# A URI after its scheme, up to the next URI. One like sqlite:/// has no user, and is skipped.
_AFTER_SCHEME = re.compile(r"(?<=://)(?!/)(?:(?![ ,]\S*://).)*")
_HOST_AND_PORT = re.compile(r"[^\s:/]*:[0-9]{1,5}(?:[/?]|$)")
_ONLY_A_URI = re.compile(r"""(?:\S+=)?['"]?[\w+.-]+://""")
# Hiding a shorter secret wherever it appears would garble a message.
_MIN_KNOWN_LENGTH = 3
# The parts of a record in which a name such as "token" is that of a metric or a column.
_MEASURED = ("metrics", "unavailable", "method")


def learn(secret: str, stand_in: str = MASK) -> None:
    """Remembers a secret and its replacement. A variable's name is preferred to a plain mask."""
    known = FROM_ENVIRONMENT.fullmatch(stand_ins.get(secret, ""))
    if not (known and os.environ.get(known[1]) == secret) and stand_ins.get(secret) != stand_in:
        stand_ins[secret] = stand_in
        forms.cache_clear()
        _pattern.cache_clear()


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


@cache
def forms() -> dict[str, str]:
    """Maps each spelling of each known secret to its replacement, longest first."""
    found = {
        form: stand_in
        for secret, stand_in in stand_ins.items()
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
def _pattern() -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, forms())))


def without_known(text: str) -> str:
    return _pattern().sub(lambda found: forms()[found[0]], text) if forms() else text


def redact(text: str) -> str:
    return _masked(without_known(text))


@lru_cache(maxsize=2**14)  # a plan has the same texts in every point
def _masked(text: str) -> str:
    parts, done = [], 0
    for start, end in sorted(_secret_spans(text)):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    yield from (found.span() for found in _TOKEN.finditer(text))
    named = [*_PARAMETER.finditer(text)] if "=" in text or "%" in text else []
    parameters = [found.span("value") for found in named]
    for found in (*named, *(_ENTRY.finditer(text) if "{" in text else ())):
        if is_secret(found["name"], found["value"]):
            yield found.span("value")
    for uri in _AFTER_SCHEME.finditer(text):
        rest, start = uri[0], uri.start()
        has_password = re.match(r"[^/?@]*:", rest) and not _HOST_AND_PORT.match(rest)
        # In prose, a space ends a URI that has shown no sign of a password, or has passed it.
        word = rest.split()[0] if rest.split() else ""
        is_prose = not _ONLY_A_URI.match(text)
        if not has_password or (is_prose and (":" not in word or re.search(r":\d+\W*$", word))):
            rest = word
        ends = [start + found.start() for found in re.finditer("@", rest)]
        outside = [end for end in ends if not any(a <= end < b for a, b in parameters)]
        if outside or (ends and has_password):
            end = (outside or ends)[-1]
            if not _HIDES_NOTHING.fullmatch(text[start:end]):
                yield start, end


def is_secret(name: str, value: object) -> bool:
    """Whether a value under a secret's name really needs hiding, unlike a count or a mask."""
    text = str(value)
    is_count = name.lower().endswith("token") and _SMALL_NUMBERS.fullmatch(text)
    return not (is_count or _HIDES_NOTHING.fullmatch(text))


def secrets_in(value: Any, key: str = "") -> Iterator[str]:
    """Yields the secrets in JSON-like data, which is itself stored under `key`."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from secrets_in(item, key if is_secret_key(key) else name)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, key)
    elif is_secret_key(key):
        yield from [str(value)] if is_secret(key, value) else ()
    elif isinstance(value, str) and _masked(value) != value:
        for start, end in _secret_spans(value):
            password = value[start:end].partition(":")[2] or value[start:end]
            yield from (password.strip("'\""), unquote(password))


def without_secrets_of(uri: str, text: str) -> str:
    """Hides a URI's secrets in a library's message, which may quote them in any form."""
    for start, end in _secret_spans(uri):
        secret = uri[start:end]
        for form in (secret, unquote(secret), secret.partition(":")[2]):
            text = text.replace(form, MASK) if len(form) >= _MIN_KNOWN_LENGTH else text
    return redact(text)


def is_redacted(text: str) -> bool:
    """Whether `redact` has taken credentials out of it."""
    return MASK in text


def holds_credentials(config: Mapping[str, object]) -> bool:
    """Whether a config has secrets, or had before it was stored.

    Those under `tracking` do not count, since a point does not need them.
    """
    return is_redacted(repr(redact_tree({**config, "tracking": None})))


def redact_tree(value: Any) -> Any:
    """A copy of JSON-like data with every string redacted, and every value of a secret's key."""
    if not isinstance(value, dict):
        return _redacted(value, "")
    return {
        name: _redacted(item, None if name in _MEASURED else name) for name, item in value.items()
    }


def _redacted(value: Any, key: str | None) -> Any:
    """With `key=None`, the names within the value are not treated as marking secrets."""
    if isinstance(value, dict):
        is_inherited = key is None or is_secret_key(key)
        return {
            redact(name) if isinstance(name, str) else name: _redacted(
                item, key if is_inherited else name
            )
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_redacted(item, key) for item in value]
    if key and is_secret_key(key) and is_secret(key, value):
        return stand_ins.get(str(value), MASK)
    if not isinstance(value, str):
        return value
    # Even a short secret is replaced by its variable, from which it can be read again.
    stand_in = stand_ins.get(value, "") if key not in (None, "name") else ""
    return stand_in if FROM_ENVIRONMENT.fullmatch(stand_in) else redact(value)


@cache
def is_secret_key(key: object) -> bool:
    return bool(_SECRET_KEY.fullmatch(str(key).rpartition(".")[2]))


def redact_file(path: Path) -> None:
    """Removes the known secrets from a file that a user's code has written, such as a log."""
    with path.open("r+b") as file:
        if not os.fstat(file.fileno()).st_size:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if all(content.find(form.encode(errors="replace")) < 0 for form in forms()):
                return
        # In place, since a process that stays for the next point may still have it open.
        text = without_known(file.read().decode(errors="surrogateescape"))
        file.seek(0)
        file.write(text.encode(errors="surrogateescape"))
        file.truncate()
