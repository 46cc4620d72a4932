"""gpuexp [OVERRIDE ...] [-m]"""

import argparse
import re
import shlex
from typing import TYPE_CHECKING

from gpuexp.cli.options import COMMANDS, Parser
from gpuexp.cli.streams import print_error
from gpuexp.errors import ConfigError
from gpuexp.support.credentials import redact_tree
from gpuexp.support.words import did_you_mean
from gpuexp.version import __version__

if TYPE_CHECKING:
    from gpuexp.planning.plan import Plan

_EXAMPLES = """examples:
  gpuexp workload=gemm dtype=fp32,tf32 -m
  gpuexp dtype=bf16 shape.size=1024,4096 policy=burst -m
  gpuexp workload=custom workload.factory=my_model.make
  gpuexp experiment=matmul_peak quick=true"""
_OF_PROGRAM = re.compile(r"\+*workload\.(args|env)\.[^=]+=[^'\"]*")
_CAPITAL_CONSTANT = re.compile(r"(?<=[=,])(True|TRUE|False|FALSE)(?=,|$)")


def main(parser: Parser) -> int:
    commands = "\n".join(f"  gpuexp {name:9} {summary}" for name, summary in COMMANDS.items())
    parser.description = "Measures a workload, or a sweep of them, and logs the results to MLflow."
    parser.epilog = f"other commands:\n{commands}\n\n{_EXAMPLES}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="in Hydra's grammar")
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep over KEY=A,B,...")
    parser.add_run_options()
    parser.add_argument("--cfg", "-c", choices=["job"], help="print each point's config; run none")
    parser.add_argument("--package", "-p", metavar="GROUP", help="with --cfg, print this part")
    parser.add_argument("--version", action="version", version=f"gpuexp {__version__}")
    if "--" in parser.words:
        parser.words = with_program_as_overrides(parser.words)
    options = parser.parse()
    for word in options.overrides:
        if "=" not in word and not word.startswith("~"):
            raise ConfigError(
                f"'{word}' is neither KEY=VALUE nor a command in first place."
                f"{did_you_mean(word, COMMANDS)} See 'gpuexp --help'."
            )
    # The imports are late, so that --help loads no library and the helpers start first.
    if options.cfg:
        return _print_configs(_plan(options), options.package)
    if options.dry_run:
        from gpuexp.cli.printing.dry_run import print_dry_run

        return print_dry_run(_plan(options))
    from gpuexp.runner.helpers import start_helpers

    with start_helpers() as helpers:
        from gpuexp.cli.execution import execute

        return execute(_plan(options), helpers, options)[1]


def with_program_as_overrides(arguments: list[str]) -> list[str]:
    """Turns the command after -- into overrides, so that a sweep stores it as any other."""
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


def _plan(options: argparse.Namespace) -> "Plan":
    from gpuexp.planning.building import build_plan

    plan = build_plan(options.overrides, options.config_dir, options.multirun)
    print_error(*plan.notices)
    return plan


def _print_configs(plan: "Plan", package: str | None) -> int:
    import yaml

    configs = [dict(point.config) for point in plan.points if point.repeat == 0]
    if package and package not in configs[0]:
        raise ConfigError(f"The config has no '{package}'.{did_you_mean(package, configs[0])}")
    parts = [config[package] if package else config for config in configs]
    print(yaml.safe_dump_all(redact_tree(parts), sort_keys=False, allow_unicode=True), end="")
    return 0
