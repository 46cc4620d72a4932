"""Reads a user's YAML file, and masks the secrets in its text."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from gpuexp.config.values import Unquoted
from gpuexp.errors import ConfigError
from gpuexp.support.credentials import MASK, is_secret, is_secret_key, learn, redact

_UNQUOTED_TAG, _MERGE_TAG = "!word", "tag:yaml.org,2002:merge"
# Comments and document markers may come before the header.
_PACKAGE_HEADER = re.compile(
    r"(?:[ \t]*(?:#.*|%.*|---(?:[ \t]+#.*)?)?[ \t]*\n)*?[-\s]*#\s*@package +(\S+)"
)
# YAML aliases can expand a small file without limit.
_MAX_VALUES = 10**6
# Matches a setting that was commented out.
_IN_COMMENT = re.compile(r"([\w.-]+) *: *(\S.*)")


class EmptyValue(Unquoted):
    """The value of a key that has nothing after its colon."""


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_plain = kind is yaml.ScalarNode and implicit[0]
        return _UNQUOTED_TAG if is_plain and tag != _MERGE_TAG else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE_TAG:
                if key.value in seen:
                    problem = f"found duplicate key {key.value}"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        self.flatten_mapping(node)
        for key, _ in node.value:  # a name stays as it was typed
            key.tag = self.DEFAULT_SCALAR_TAG if key.tag == _UNQUOTED_TAG else key.tag
        return super().construct_mapping(node, deep)


def _unquoted(_: _Loader, node: Any) -> Unquoted:
    if not node.value:
        return EmptyValue("null")
    return Unquoted("null" if node.value == "~" else node.value)


_Loader.add_constructor(_UNQUOTED_TAG, _unquoted)


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise ConfigError(f"It cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"Line {line} is not UTF-8. Save the file as UTF-8.") from error


def package_of(text: str) -> str | None:
    """The package in Hydra's `# @package` header, if the file has one."""
    header = _PACKAGE_HEADER.match(text)
    return header[1] if header else None


def parse_yaml(text: str) -> Any:
    """Unquoted values are left as `Unquoted`, for the caller to convert. None for an empty file."""
    try:
        documents = [one for one in yaml.load_all(text, _Loader) if not isinstance(one, EmptyValue)]
        _count_values(documents, _MAX_VALUES)
    except yaml.MarkedYAMLError as error:
        mark, start = error.problem_mark, error.context_mark
        where = f" on line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        context = f" ({error.context}, from line {start.line + 1})" if start else ""
        raise ConfigError(
            f"The YAML is broken{where}: {error.problem}{context}. Indent with spaces, and quote "
            "text that holds ': ' or starts with a bracket."
        ) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigError(f"It cannot be read as YAML: {str(error).splitlines()[0]}.") from error
    if len(documents) > 1:
        raise ConfigError("A '---' line splits it into several documents. Remove that line.")
    return documents[0] if documents else None


def _count_values(value: Any, allowed: int) -> int:
    count = 1
    for item in value.values() if isinstance(value, dict) else value if type(value) is list else ():
        count += _count_values(item, allowed - count)
    if count > allowed:
        raise ConfigError(f"It holds over {_MAX_VALUES:,} values, with its aliases. Split it.")
    return count


def redact_yaml(text: str) -> str:
    """Masks the secrets in a file's text, and leaves the rest as it was written."""
    documents = yaml.compose_all(text, yaml.BaseLoader)
    nodes = {node.start_mark.index: node for one in documents for node in _secrets(one, "")}
    for start, node in sorted(nodes.items(), reverse=True):
        learn(node.value)
        written = text[start : node.end_mark.index]
        anchor = found[0] if (found := re.match(r"&\S+ ", written)) else ""
        after = written[len(written.rstrip()) :] + text[node.end_mark.index :]
        text = f"{text[:start]}{anchor}'{MASK}'{after}"
    lines = re.sub(r"(?<!\S)#.*", lambda comment: _comment(comment[0]), text).split("\n")
    return "\n".join(map(redact, lines))


def _secrets(node: yaml.Node, key: str) -> Iterator[yaml.ScalarNode]:
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            yield from _secrets(value, key if is_secret_key(key) else str(name.value))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _secrets(item, key)
    elif isinstance(node, yaml.ScalarNode) and is_secret_key(key) and is_secret(key, node.value):
        yield node


def _comment(text: str) -> str:
    if not (found := _IN_COMMENT.search(text)):
        return text
    return text[: found.start(2)] + (MASK if is_secret_key(found[1]) else _comment(found[2]))
