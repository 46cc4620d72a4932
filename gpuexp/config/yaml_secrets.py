"""Takes the secrets out of a YAML file's text, and leaves the rest as it was written."""

import re
from collections.abc import Iterator

import yaml

from gpuexp.support.credentials import MASK, is_secret, is_secret_key, learn, redact

# A setting that was commented out.
_IN_COMMENT = re.compile(r"([\w.-]+) *: *(\S.*)")


def redact_yaml(text: str) -> str:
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
