"""The commands, and the command-line options that several of them share."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from gpuexp.errors import ConfigError

SWEEP_HELP = "a sweep's folder or name, or a folder of sweeps for its latest"
COMMANDS = {
    "list": "show every option and key, with a line on what it is",
    "doctor": "show the device, the versions, and what can be measured here",
    "check": "say in a minute whether this machine's GPUs are healthy",
    "atlas": "turn a sweep on a healthy card into expected rates, for check and estimate",
    "new": "start a study of your own from a commented example",
    "report": "rebuild a sweep's report and verdicts, with its own study or an edited one",
    "compare": "say which points are faster or slower than in another sweep, or than a baseline",
    "history": "follow each point through a folder's sweeps, and find where it changed",
    "rerun": "run a sweep's stored configs again, and compare",
    "resume": "run the points that a sweep is missing",
    "estimate": "give a range for a sweep's times on another GPU",
    "trace": "account for the time and traffic in a profiler's trace, or capture a program's",
    "ui": "open a sweep, or several side by side, in MLflow's UI",
    "sync": "bring MLflow and the reports up to date with the sweeps in a folder",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See '{self.prog} --help'.")


def command_parser(name: str) -> Parser:
    return Parser(prog=f"gpuexp {name}", description=COMMANDS[name], allow_abbrev=False)


def add_config_dir_option(parser: Parser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder with your own options, such as DIR/timer/mine.yaml",
    )


def add_baseline_option(parser: Parser) -> None:
    parser.add_argument(
        "--baseline",
        action="append",
        metavar="KEY=VALUE",
        help="give every other point its speed-up over the one that has this",
    )


def add_claims_gate(parser: Parser) -> None:
    parser.add_argument(
        "--fail-on-claim",
        action="store_true",
        help="exit with 1 unless every claim that applies holds",
    )
    add_strict_option(parser)


def add_strict_option(parser: Parser) -> None:
    parser.add_argument(
        "--strict",
        action="store_true",
        help="with a gate: also fail on what could never be compared",
    )


def require_gate_for_strict(options: argparse.Namespace) -> None:
    flags = {"fail_on_claim": "--fail-on-claim", "fail_on_slower": "--fail-on-slower"}
    offered = [name for name in flags if name in options]
    if options.strict and not any(getattr(options, name) for name in offered):
        raise ConfigError(
            f"--strict needs a gate. Add {' or '.join(map(flags.__getitem__, offered))}."
        )


def add_run_options(parser: Parser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="list the points and the time; run none"
    )
    parser.add_argument("--detach", action="store_true", help="submit to Slurm, and do not wait")
    add_claims_gate(parser)


def stored_sweep_parser(name: str, adjustable: Sequence[str]) -> Parser:
    """For a command that runs a sweep's stored configs, of which it can change these keys."""
    parser = command_parser(name)
    parser.add_argument("sweep", type=folder_path, help=f"{SWEEP_HELP}. Its code will run")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="KEY=VALUE", help=", ".join(adjustable)
    )
    add_config_dir_option(parser)
    add_run_options(parser)
    return parser


def folder_path(text: str) -> Path:
    return Path(text).expanduser()
