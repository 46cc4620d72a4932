"""gpuexp sync [OUTPUT_DIR]"""

import argparse
import shlex
from pathlib import Path

from gpuexp.analysis.points import grouped
from gpuexp.cli.options import Parser, folder_path
from gpuexp.cli.streams import fail, print_error
from gpuexp.errors import ConfigError
from gpuexp.results.folder.jobs import job_shortfalls
from gpuexp.results.folder.locating import locate_sweep, sweep_paths
from gpuexp.results.folder.sweep import RESULT_FILE, SweepFolder, unused_store_notes
from gpuexp.runner.outputs import sync_sweep
from gpuexp.support.credentials import redact
from gpuexp.support.words import without_controls
from gpuexp.tracking.tracker import Tracker, TrackingError, experiment_to_sync, uri_for_stored


def output_dir_path(text: str) -> Path:
    return folder_path(text.removeprefix("output_dir="))


def find_sweeps(folder: Path) -> list[Path]:
    if paths := sweep_paths(folder):
        return paths
    try:
        return [locate_sweep(folder)]
    except ConfigError as error:
        raise ConfigError(f"{error} Run a sweep, or name your output_dir.") from error


def add_uri_option(parser: Parser) -> None:
    text = "the MLflow store. A server named only in a sweep is ignored"
    parser.add_argument("--uri", type=_store_uri, help=text)


def store_for(sweep: SweepFolder, named: str | None, tracker: Tracker) -> str:
    if named:
        tracker.named_uris.add(named)
        return named
    print_error(*unused_store_notes(sweep))
    return uri_for_stored(sweep)


def _store_uri(text: str) -> str:
    if "://" not in text and text != "databricks":
        raise argparse.ArgumentTypeError("write it as sqlite:///FILE or http://HOST:PORT")
    return text


def _most_complete_copies(sweeps: dict[Path, SweepFolder]) -> list[Path]:
    """Copies of a sweep share their runs in MLflow, and would overwrite each other."""
    kept = []
    for group in grouped((str(sweep.plan["id"]), path) for path, sweep in sweeps.items()).values():
        kept.append(max(group, key=lambda path: len(list(path.glob(f"*/{RESULT_FILE}")))))
        for path in (path for path in group if path != kept[-1]):
            print_error(f"{path.name} is left out: it is a copy of the sweep {kept[-1].name}.")
    return kept


def main(parser: Parser) -> int:
    text = "an output_dir, or one sweep's folder or name (default: outputs)"
    parser.add_argument("folder", nargs="?", default="outputs", type=output_dir_path, help=text)
    add_uri_option(parser)
    options, exit_code = parser.parse(), 0
    sweeps: dict[Path, SweepFolder] = {}
    for path in find_sweeps(options.folder):
        try:
            sweeps[path] = SweepFolder.open(path)
        except ConfigError as error:  # the other sweeps may be readable
            exit_code = fail(str(error))
    with Tracker() as tracker:
        for path in _most_complete_copies(sweeps):
            try:
                uri = store_for(sweeps[path], options.uri, tracker)
                problems = _sync(sweeps[path], tracker, uri, path)
            except (TrackingError, ConfigError) as error:
                problems = [str(error)]
            for problem in problems:
                exit_code = fail(problem)
    return exit_code


def _sync(sweep: SweepFolder, tracker: Tracker, uri: str, as_typed: Path) -> list[str]:
    """Returns what went wrong."""
    outcome = sync_sweep(sweep, tracker, uri, experiment_to_sync(sweep, uri))
    if outcome.logged:
        logged, planned = len(outcome.logged.run_ids), len(sweep.plan["points"])
        lines = [f"{sweep.path.name}: {logged} of {planned} points in {redact(uri)}"]
        if outcome.is_running:
            lines.append("  It is still running.")
        elif len(outcome.results.finished_points) < planned:
            command = shlex.join(["gpuexp", "resume", str(as_typed)])
            lines.append(" ".join([" ", *job_shortfalls(sweep), f"Finish it with: {command}"]))
        print(without_controls("\n".join(lines)))
    problems = (outcome.disk_problem, outcome.report_problem, outcome.tracking_problem)
    named = [f"{sweep.path.name}: {problem}" for problem in problems if problem]
    return named + outcome.results.damage_notes()
