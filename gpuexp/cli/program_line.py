"""Turns the command after -- into overrides, so that a sweep stores and repeats it as any other."""

import re
import shlex

from gpuexp.errors import ConfigError

_OF_PROGRAM = re.compile(r"\+*workload\.(args|env)\.[^=]+=[^'\"]*")
_CAPITAL_CONSTANT = re.compile(r"(?<=[=,])(True|TRUE|False|FALSE)(?=,|$)")


def with_program_as_overrides(arguments: list[str]) -> list[str]:
    split = arguments.index("--")
    own, command = arguments[:split], arguments[split + 1 :]
    if not command or any(word.startswith("workload.command=") for word in own):
        raise ConfigError("Give the command once, after --, as in: gpuexp -- python train.py")
    # A program may tell True from true, so it gets the one that was typed.
    own = [_CAPITAL_CONSTANT.sub(r"'\1'", w) if _OF_PROGRAM.fullmatch(w) else w for w in own]
    return ["workload=program", *own, f"workload.command={_quoted(shlex.join(command))}"]


def _quoted(text: str) -> str:
    """Escapes it for OmegaConf's interpolations, and then for Hydra's quotes."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return '"' + re.sub(r'(\\*)("|\Z)', lambda m: 2 * m[1] + (m[2] and '\\"'), text) + '"'
