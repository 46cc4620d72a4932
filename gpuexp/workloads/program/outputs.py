"""Reads the numbers of workload.metrics from a program's output, and from its JSON files."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from gpuexp.errors import ConfigError, UserCodeError
from gpuexp.results.metrics.metric import Metric, half_width
from gpuexp.results.metrics.own import PER_UNIT, require_free_names
from gpuexp.results.statistics import confidence_interval
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.program.metrics import OF_PROGRAMS

# Under these names, a number is the work of one step.
WORK = ("tokens", "items", "flops", "bytes")
_IN_FILE = re.compile(r"(?P<path>[^()]+\.json):(?P<keys>.+)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_TIME_NAME = re.compile(r"_(s|ms|us|ns)$")


def compiled(key: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"workload.{key} is not a regular expression: {error}.") from error


def users_metrics(
    runs: Sequence[Mapping[str, float]], power_w: float | None
) -> dict[Metric, float]:
    """Each number's mean over the runs. The end of its name says whether more is better."""
    values: dict[Metric, float] = {}
    for name in (name for name in runs[0] if name not in WORK):
        each, metric = [run[name] for run in runs], Metric(name)
        if name.endswith("_per_s"):
            metric = replace(
                PER_UNIT.get(name, metric), better="higher", interval_from="", meaning=""
            )
        elif unit := _TIME_NAME.search(name):
            metric = Metric(name, unit=unit[1], better="lower")
        mean, interval_name = fmean(each), f"{name}_ci"
        interval = confidence_interval(mean, each) if math.isfinite(mean) else None
        if interval and interval_name not in runs[0]:
            metric = replace(metric, interval_from=interval_name)
            values[half_width(interval_name, name)] = interval.relative_half_width
        values[metric] = mean
        if name == "tokens_per_s" and power_w and "tokens" not in runs[0]:
            energy = replace(PER_UNIT["energy_per_token_j"], shown="always", heading="a token")
            values[energy] = power_w / mean
    return values


class Outputs:
    """Create it before the run, so that it can tell a new file from an old one."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        try:
            require_free_names((name for name in sources if name not in WORK), OF_PROGRAMS)
        except ValueError as error:
            raise ConfigError(f"workload.metrics: {error}") from error
        self._files = {n: found for n, s in sources.items() if (found := _IN_FILE.fullmatch(s))}
        self._old = {name: _version(found["path"]) for name, found in self._files.items()}
        self.patterns = {
            n: compiled(f"metrics.{n}", s) for n, s in sources.items() if n not in self._files
        }
        self._matches: dict[str, str] = {}
        self._names = list(sources)
        for name, pattern in self.patterns.items():
            if pattern.groups != 1:
                raise ConfigError(
                    f"workload.metrics.{name} needs one group around its number, as in "
                    "'loss ([0-9.]+)'. For a number in a file, write FILE.json:a.b."
                )

    def read_line(self, line: str) -> None:
        for name, pattern in self.patterns.items():
            if found := pattern.findall(line):
                self._matches[name] = found[-1]

    def values(self) -> dict[str, float]:
        """The last match of each pattern. Raises UserCodeError if a number is missing."""
        return {name: self._value(name) for name in self._names}

    def are_complete(self) -> bool:
        with suppress(UserCodeError):
            return self.values() is not None
        return False

    def _value(self, name: str) -> float:
        found: object = self._from_file(name) if name in self._files else self._matches.get(name)
        if found is None and name in self.patterns:
            pattern = self.patterns[name].pattern
            raise UserCodeError(f"workload.metrics.{name}: no line matches '{pattern}'.")
        text = str(found).strip().rstrip(".,")  # a pattern may take a sentence's end along
        # A client whose requests all fail may report a rate of 0, and exit as if all were well.
        is_amount = name in WORK or name.endswith("_per_s")
        with suppress(ValueError):
            number = float(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
            if not is_amount or 0 < number < math.inf:
                return number
        wanted = "a number above 0" if is_amount else "a number"
        raise UserCodeError(f"workload.metrics.{name} found '{text[:60]}', which is not {wanted}.")

    def _from_file(self, name: str) -> object:
        path, keys = self._files[name]["path"], self._files[name]["keys"].split(".")
        if _version(path) in (None, self._old[name]):
            raise UserCodeError(f"workload.metrics.{name}: the program did not write {path}.")
        try:
            value = json.loads(Path(path).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            raise UserCodeError(f"workload.metrics.{name}: cannot read {path}: {error}.") from error
        while keys:
            if isinstance(value, list):
                value = {str(i): value[i] for i in range(-len(value), len(value))}
            known = value if isinstance(value, dict) else {}
            # A key may hold dots itself, as p99.9 does.
            length = next((n for n in range(len(keys), 0, -1) if ".".join(keys[:n]) in known), 0)
            if not length:
                hint = did_you_mean(keys[0], known)
                raise UserCodeError(f"workload.metrics.{name}: {path} has no '{keys[0]}'.{hint}")
            value, keys = known[".".join(keys[:length])], keys[length:]
        return value


def _version(path: str) -> int | None:
    with suppress(OSError):
        return Path(path).expanduser().stat().st_ctime_ns
    return None
