"""gpuexp history [OUTPUT_DIR]"""

import json
from collections.abc import Sequence
from pathlib import Path

from gpuexp.analysis.comparing.change import verdict_words
from gpuexp.analysis.history.changes import History, history_of
from gpuexp.analysis.history.levels import MIN_RUNS
from gpuexp.cli.comparing import add_comparison_options, add_ignore_option, add_output_options
from gpuexp.cli.exits import print_error
from gpuexp.cli.gates import code_for_incomparable, code_for_no_verdict, fail, fail_undecided
from gpuexp.cli.options import (
    Parser,
    add_strict_option,
    command_parser,
    folder_path,
    require_gate_for_strict,
)
from gpuexp.cli.printing.history import print_history
from gpuexp.cli.printing.terminal import make_console, print_markdown
from gpuexp.errors import ConfigError
from gpuexp.reporting.history.report import HISTORY_FILE, write_history_report
from gpuexp.reporting.history.summary import breakdown_sentence, history_markdown, skipped_sentence


def _parser() -> Parser:
    parser = command_parser("history")
    parser.add_argument(
        "folder",
        type=folder_path,
        nargs="?",
        default=Path("outputs"),
        metavar="OUTPUT_DIR",
        help="the folder of sweeps (default: outputs)",
    )
    parser.add_argument("--since", metavar="SWEEP", help="start at this sweep, or at this date")
    parser.add_argument(
        "--per-gpu", action="store_true", help="keep GPUs of one model apart, by their UUIDs"
    )
    add_ignore_option(parser)
    parser.add_argument(
        "--to", type=folder_path, metavar="DIR", help=f"for {HISTORY_FILE} (default: OUTPUT_DIR)"
    )
    add_comparison_options(parser)
    add_strict_option(parser)
    add_output_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    options = _parser().parse_args(argv)
    require_gate_for_strict(options)
    history = history_of(
        options.folder,
        options.threshold,
        options.ignore,
        options.per_gpu,
        options.since,
        options.metric,
    )
    for skipped in history.skipped:
        print_error(skipped_sentence(skipped))
    if not history.points:
        causes = [breakdown_sentence(one.label, one) for one in history.never_whole[:1]]
        problem = f"No whole sweep in {options.folder} has a point with a valid {options.metric}."
        raise ConfigError(" ".join([problem, *causes]))
    if options.json:
        print(json.dumps([point.to_dict() for point in history.points], indent=2))
    elif options.markdown:
        print_markdown(history_markdown(history))
    else:
        print_history(make_console(), history)
    try:
        path = write_history_report(history, options.to or options.folder)
    except OSError as error:  # someone else's folder can still be judged
        print_error(f"Cannot write the report: {error}. Or name another folder with --to.")
    else:
        console = make_console(stderr=options.json or options.markdown)
        console.print(f"Report: {path}", soft_wrap=True)
    return _gate(history, options.strict) if options.fail_on_slower else 0


def _gate(history: History, strict: bool) -> int:
    """It judges each series' latest level, however long ago that began."""
    points, worse = history.points, verdict_words(history.metric.name)["worse"]
    bad = [point.name for point in points if point.is_worse or point.series.breakdown]
    if bad := bad + [one.label for one in history.never_whole]:
        return fail(
            f"{len(bad)} of {len(points) + len(history.never_whole)} got {worse} or broke, the "
            f"first being {bad[0]}. To accept that, start the history there with --since SWEEP."
        )
    if unread := [f"{one.sweep.name}. {one.problem}" for one in history.skipped if one.is_latest]:
        return fail_undecided(unread, "sweep")
    if not any(point.is_long_enough for point in points):
        return code_for_no_verdict(f"--fail-on-slower needs {MIN_RUNS} sweeps of a point.", strict)
    undecided = [f"{p.name}. Its latest run is {worse}." for p in points if p.is_latest_run_worse]
    undecided += [f"{p.name}. It is too noisy to tell." for p in points if p.is_too_noisy]
    if undecided:
        return fail_undecided(undecided, "point")
    new = (
        p for p in points if p.series.runs[-1].sweep == history.sweeps[-1] and not p.is_long_enough
    )
    too_short = [f"{point.name}. It has under {MIN_RUNS} sweeps." for point in new]
    return code_for_incomparable(too_short, "point", strict)
