"""The commands, the options that several of them share, and the sweeps that they name."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from gpuexp.cli.streams import print_error
from gpuexp.errors import ConfigError
from gpuexp.support.units import parse_percent

if TYPE_CHECKING:
    from gpuexp.analysis.loaded import LoadedSweep

SWEEP_HELP = "a sweep's folder or name, or a folder of sweeps for its latest"
CANNOT_WRITE_REPORT = "Cannot write the report: {}. Or name another folder with --to."
_STRICT_HELP = "with a gate: also fail on what could never be compared"
_GATES = {"--fail-on-claim": "fail_on_claim", "--fail-on-slower": "fail_on_slower"}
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
    "estimate": "give a step's time, memory and cost on any GPU, with no run or from a sweep",
    "trace": "account for the time and traffic in a profiler's trace, or capture a program's",
    "ui": "open a sweep, or several side by side, in MLflow's UI",
    "sync": "bring MLflow and the reports up to date with the sweeps in a folder",
}


class Parser(argparse.ArgumentParser):
    """A command's words, with a method for each option that several commands share."""

    def __init__(self, command: str, words: list[str]) -> None:
        name = f"gpuexp {command}" if command in COMMANDS else "gpuexp"
        super().__init__(name, description=COMMANDS.get(command), allow_abbrev=False)
        self.words = words

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See '{self.prog} --help'.")

    def parse(self) -> argparse.Namespace:
        options = self.parse_intermixed_args(self.words)
        gates = {flag: getattr(options, name) for flag, name in _GATES.items() if name in options}
        given = [flag for flag, is_given in gates.items() if is_given]
        if gates and options.strict and not given:
            raise ConfigError(f"--strict needs a gate. Add {' or '.join(gates)}.")
        if given and "detach" in options and options.detach:
            raise ConfigError(f"{given[0]} needs the results, so drop --detach.")
        if "detach" in options and options.json and (options.dry_run or options.detach):
            raise ConfigError("--json prints a run's records, so drop --dry-run and --detach.")
        return options

    def add_flag(self, name: str, text: str) -> None:
        self.add_argument(name, action="store_true", help=text)

    def add_option(self, name: str, metavar: str, text: str, **more: Any) -> None:
        self.add_argument(name, metavar=metavar, help=text, **more)

    def add_json(self) -> None:
        self.add_flag("--json", "print JSON only")

    def add_config_dir(self) -> None:
        text = "a folder with your own options, such as DIR/timer/mine.yaml"
        self.add_argument(
            "--config-dir", "-cd", action="append", default=[], metavar="DIR", help=text
        )

    def add_baseline(self) -> None:
        text = "give every other point its speed-up over the one that has this"
        self.add_option("--baseline", "KEY=VALUE", text, action="append")

    def add_options_for_stored_results(self) -> None:
        """For a command that compares sweeps, and runs none."""
        text = "match points whatever their value of this key or group"
        keys = re.compile(r"[^,\s]+").findall
        self.add_option("--ignore", "KEY[,KEY]", text, action="extend", default=[], type=keys)
        self.add_comparison_options()
        self.add_flag("--strict", _STRICT_HELP)
        add = self.add_mutually_exclusive_group().add_argument
        add("--json", action="store_true", help="print JSON only")
        add("--markdown", action="store_true", help="print a summary for a pull request")

    def add_comparison_options(self) -> None:
        from gpuexp.results.repeats import DEFAULT_THRESHOLD  # late, to keep --help quick

        text = "the smallest difference that counts (default: 1%%)"
        self.add_option("--threshold", "PERCENT", text, type=_share, default=DEFAULT_THRESHOLD)
        text = "exit with 1 unless every point that can be compared is shown to be no worse"
        self.add_flag("--fail-on-slower", text)
        text = "judge this in place of the time, such as peak_memory_bytes, energy_j or your own"
        self.add_option("--metric", "NAME", text, default="time_s")

    def add_claims_gate(self) -> None:
        self.add_flag("--fail-on-claim", "exit with 1 unless every claim that applies holds")
        self.add_flag("--strict", _STRICT_HELP)

    def add_run_options(self) -> None:
        self.add_config_dir()
        self.add_flag("--dry-run", "list the points and the time; run none")
        self.add_flag("--detach", "submit to Slurm, and do not wait")
        self.add_flag("--json", "print only a list of the points' records")
        self.add_claims_gate()

    def add_stored_sweep(self, adjustable: Sequence[str]) -> None:
        """For a command that runs a sweep's stored configs, and can change these keys."""
        self.add_argument("sweep", type=folder_path, help=f"{SWEEP_HELP}. Its code will run")
        self.add_option("overrides", "KEY=VALUE", ", ".join(adjustable), nargs="*", default=[])
        self.add_run_options()


def _share(text: str) -> float:
    if (share := parse_percent(text)) is None:
        raise argparse.ArgumentTypeError(f"write '{text}' with a percent sign, as in 2%")
    return share


def folder_path(text: str) -> Path:
    return Path(text).expanduser()


def open_sweep(path: Path) -> "LoadedSweep":
    """Also reports its damaged records, which are then skipped."""
    from gpuexp.analysis.loaded import LoadedSweep  # late, so that --help loads no library

    sweep = LoadedSweep.open(path)
    print_error(*sweep.damage_notes())
    return sweep
