"""Any program, unchanged: a training script, a CUDA binary, or a server with its client."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.record import Record
from gpuexp.results.stored import Option
from gpuexp.support.credentials import is_secret, is_secret_key, learn
from gpuexp.support.keys import key, not_blank
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.base import Context
from gpuexp.workloads.program.metrics import OF_PROGRAMS
from gpuexp.workloads.program.outputs import Outputs, compiled
from gpuexp.workloads.spec import BuiltInWorkload, WorkloadSpec

RUN = "run"
_STEP_KINDS = ("auto", "optimizer", "forward", RUN)
_COMMAND_KEYS = ("setup", "server", "command")
_PLACEHOLDER = re.compile(r"\{\{([A-Za-z_]\w*)\}\}|\{([A-Za-z_]\w*)\}")
# Braces within longer text may be those of a script, as in python -c or awk.
_ONLY_A_PLACEHOLDER = re.compile(r"(?:[-+\w.]+=)?\{([A-Za-z_]\w*)\}")
# The driver fills these in: an empty folder for the point, and the folder of gpuexp's package.
_BUILT_IN = ("scratch", "gpuexp")
_SHELL_OPERATORS = ("|", "||", "&&", ">", ">>", "2>&1")
_REMEDIES = {
    "compute_bound": "A narrower dtype in the program would be faster, as under torch.autocast.",
    "tf32_available": 'Call torch.set_float32_matmul_precision("high"), or use torch.autocast.',
    "power_capped": "A long job runs at this rate.",
    "launch_gaps": 'Try a larger batch, or torch.compile with mode="reduce-overhead".',
    "shape_ignored": "A program gets its sizes through workload.args.",
}


def steps_found(record: Record) -> str | None:
    return record.method["program"]["description"] or None


class Program(BuiltInWorkload):
    findings = (steps_found,)

    command: Any = key(
        "A program and its arguments, in which {NAME} stands for args.NAME", role="subject"
    )
    args: dict[str, Any] = key("The values of the placeholders", default={})
    env: dict[str, Any] = key("Environment variables; null removes one", default={})
    setup: Any = key("An untimed command that runs first, such as a build")
    step: str = key(
        "One step: auto, optimizer, forward, run, or a pattern for a line of output",
        not_blank,
        default="auto",
    )
    metrics: dict[str, Any] = key(
        "By name: a pattern whose group is a number in the output, or FILE.json:a.b", default={}
    )
    server: Any = key("A command that runs beside it, and is started first")
    ready: str | None = key(
        "A URL that answers, or a pattern for a line of output, once the server is ready", not_blank
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(
            metrics=[*OF_PROGRAMS, *self.metrics],
            incidental_keys=["metrics", "ready"],
            remedies=_REMEDIES,
            uses_inputs=False,
            needs_own_process=True,
            may_use_all_gpus=True,
            driver="gpuexp.measuring.drivers.program.ProgramDriver",
        )

    def build(self, context: Context) -> "Program":
        return self

    @property
    def step_pattern(self) -> re.Pattern[str] | None:
        return None if self.step in _STEP_KINDS else compiled("step", self.step)

    def in_scratch(self, folder: Path) -> "Program":
        own = tempfile.mkdtemp(dir=folder)
        paths = dict(zip(_BUILT_IN, (own, Path(__file__).parents[2]), strict=True))
        return replace(self, args=paths | self.args)

    def filled(self, value: object) -> str:
        def text(found: re.Match[str]) -> str:
            if found[1]:
                return f"{{{found[1]}}}"
            return _text(self.args[found[2]]) if found[2] in self.args else found[0]

        return _PLACEHOLDER.sub(text, _text(value))

    def words(self, name: str) -> list[str]:
        """The command under this key. It is split first, so that no value can split a word."""
        return [os.path.expanduser(self.filled(word)) for word in self._split(name)]

    def variables(self) -> dict[str, str | None]:
        return {name: v if v is None else self.filled(v) for name, v in self.env.items()}

    def outputs(self) -> Outputs:
        return Outputs({name: self.filled(source) for name, source in self.metrics.items()})

    def _split(self, name: str) -> list[str]:
        if isinstance(command := getattr(self, name), list):
            return list(map(_text, command))
        try:
            return [] if command is None else shlex.split(_text(command))
        except ValueError as error:
            raise ConfigError(f"Cannot split workload.{name}: {error}. Fix its quotes.") from error

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        commands = {name: words for name in _COMMAND_KEYS if (words := self._split(name))}
        if "command" not in commands:
            raise ConfigError("workload=program needs a command, as in: gpuexp -- python train.py")
        if ("server" in commands) != (self.ready is not None):
            raise ConfigError(
                "Give workload.server together with workload.ready: a URL such as "
                "http://127.0.0.1:8000/health, or a pattern for a line of the server's output."
            )
        self._check_placeholders([word for words in commands.values() for word in words])
        for name in commands:
            self._check_command(name)
        _ = self.outputs(), self.step_pattern, compiled("ready", self.filled(self.ready))
        return {name: shlex.join(words) for name, words in commands.items()}

    def _check_placeholders(self, words: list[str]) -> None:
        texts = [*words, self.ready, *self.env.values(), *self.metrics.values()]
        used = {name for text in texts for _, name in _PLACEHOLDER.findall(str(text)) if name}
        for found in filter(None, map(_ONLY_A_PLACEHOLDER.fullmatch, words)):
            if (name := found[1]) not in (*self.args, *_BUILT_IN):
                raise ConfigError(
                    f"The command has {{{name}}}, but workload.args.{name} is not set."
                    f"{did_you_mean(name, self.args)} For the braces themselves, double them."
                )
        for name, value in self.args.items():
            if name not in used:
                raise ConfigError(
                    f"workload.args.{name} would have no effect. Write {{{name}}} where it belongs "
                    f"in the command, as in: --{name} {{{name}}}"
                )
            if value is None or isinstance(value, dict):
                raise ConfigError(f"workload.args.{name} must be a number or text. Quote it.")

    def _check_command(self, name: str) -> None:
        program, *arguments = words = self.words(name)
        for option, value in pairwise(words):  # as in --api-key VALUE
            is_named = option.startswith("--") and is_secret_key(option[2:])
            if is_named and is_secret(option, value) and not value.startswith("-"):
                learn(value)
        if operator := next((word for word in self._split(name) if word in _SHELL_OPERATORS), None):
            raise ConfigError(
                f"workload.{name} has '{operator}', but runs without a shell. Use: sh -c '...'"
            )
        if arguments and re.match(r"\w+=", program):
            raise ConfigError(f"workload.{name} runs without a shell. Use workload.env.{program}.")
        is_built = self.setup and name != "setup"
        if not (is_built or shutil.which(program, path=self.variables().get("PATH"))):
            fix = "Check its name, and PATH."
            if os.path.isfile(program):
                fix = "It is a file. Put its interpreter first, or ./ before an executable's name."
            raise ConfigError(f"workload.{name}: there is no program {shlex.quote(program)}. {fix}")


def _text(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
