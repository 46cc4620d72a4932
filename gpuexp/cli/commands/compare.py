"""gpuexp compare A B, and gpuexp compare SWEEP --baseline KEY=VALUE"""

import json
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict

from gpuexp.analysis.comparing.baseline import read_baseline, speedups_over
from gpuexp.analysis.comparing.change import metric_to_judge
from gpuexp.analysis.comparing.compare import Comparison, compare_sweeps
from gpuexp.analysis.comparing.matching import Matching
from gpuexp.analysis.points import records_of
from gpuexp.cli.comparing import add_comparison_options, add_ignore_option, add_output_options
from gpuexp.cli.gates import slowdown_gate
from gpuexp.cli.opening import open_sweep
from gpuexp.cli.options import (
    SWEEP_HELP,
    add_baseline_option,
    add_strict_option,
    command_parser,
    folder_path,
    require_gate_for_strict,
)
from gpuexp.cli.printing.comparison import (
    print_comparison,
    print_context,
    print_doubts,
    print_speedups,
    print_without_baseline,
)
from gpuexp.cli.printing.terminal import make_console, print_markdown
from gpuexp.errors import ConfigError
from gpuexp.reporting.answer import doubts
from gpuexp.reporting.comparison import comparison_markdown, doubts_by_side, speedups_markdown
from gpuexp.results.folder.locating import holds_sweeps


def main(argv: Sequence[str]) -> int:
    parser = command_parser("compare")
    parser.add_argument("a", type=folder_path, metavar="A", help=f"the baseline: {SWEEP_HELP}")
    parser.add_argument(
        "b",
        type=folder_path,
        nargs="?",
        metavar="B",
        help="the sweep to judge; none compares within A",
    )
    add_baseline_option(parser)
    add_ignore_option(parser)
    add_comparison_options(parser)
    add_strict_option(parser)
    add_output_options(parser)
    options = parser.parse_intermixed_args(argv)
    require_gate_for_strict(options)
    if options.b and options.baseline:
        raise ConfigError("--baseline compares within one sweep. Drop it, or name only one.")
    return _compare_two(options) if options.b else _compare_within(options)


def _compare_two(options: Namespace) -> int:
    a, b = open_sweep(options.a), open_sweep(options.b)
    if a.path.samefile(b.path) and (holds_sweeps(options.a) or holds_sweeps(options.b)):
        raise ConfigError(
            f"A and B are both {a.path}, since a folder stands for its latest sweep. Name the two, "
            "or run each with its own sweep_name=."
        )
    comparison = compare_sweeps(a, b, options.ignore, options.threshold, options.metric)
    if options.json:
        print(json.dumps([asdict(pair) for pair in comparison.pairs], indent=2))
        print_context(make_console(stderr=True), comparison)
        print_doubts(make_console(stderr=True), doubts_by_side(a, b))
    elif options.markdown:
        print_markdown(comparison_markdown(a, b, comparison))
    else:
        print_comparison(make_console(), a, b, comparison)
    return slowdown_gate(comparison, [a, b], options.strict) if options.fail_on_slower else 0


def _compare_within(options: Namespace) -> int:
    if options.ignore:
        raise ConfigError("--ignore matches the points of two sweeps. Drop it, or name a second.")
    sweep = open_sweep(options.a)
    selection = read_baseline(options.baseline, sweep.pooled) if options.baseline else None
    if not (selection := selection or (sweep.study.baseline if sweep.study else None)):
        raise ConfigError("Name a second sweep, or a baseline in this one: --baseline KEY=VALUE.")
    metric = metric_to_judge(options.metric, records_of(sweep.pooled))
    speedups = speedups_over(selection, sweep.pooled, options.threshold, metric)
    if options.json:
        print(json.dumps([one.to_dict() for one in speedups.each], indent=2))
        print_without_baseline(make_console(stderr=True), speedups)
        print_doubts(make_console(stderr=True), doubts(sweep))
    elif options.markdown:
        print_markdown(speedups_markdown(sweep, speedups))
    else:
        print_speedups(make_console(), sweep, speedups)
    if not options.fail_on_slower:
        return 0
    pairs, matching = [one.pair for one in speedups.each], Matching([], [], speedups.unmatched)
    return slowdown_gate(Comparison(pairs, matching, {}, metric=metric), [sweep], options.strict)
