"""gpuexp history [OUTPUT_DIR]"""

from collections.abc import Iterator
from dataclasses import replace

from gpuexp.analysis.comparing.pairs import verdict_words
from gpuexp.analysis.history.changes import History
from gpuexp.analysis.history.levels import MIN_RUNS
from gpuexp.analysis.history.series import SeriesReader
from gpuexp.cli.gates import code_for_no_verdict, code_for_rest
from gpuexp.cli.options import CANNOT_WRITE_REPORT, Parser, folder_path
from gpuexp.cli.printing.terminal import print_blocks, print_markdown
from gpuexp.cli.streams import fail, print_error, print_json
from gpuexp.errors import ConfigError
from gpuexp.reporting.blocks import Block, Line
from gpuexp.reporting.history import summary
from gpuexp.reporting.history.history_page import write_history_report

_MAX_ROWS = 40


def main(parser: Parser) -> int:
    text = "the folder of sweeps (default: outputs)"
    parser.add_option("folder", "OUTPUT_DIR", text, type=folder_path, nargs="?", default="outputs")
    parser.add_option("--since", "SWEEP", "start at this sweep, or at this date")
    parser.add_flag("--per-gpu", "keep GPUs of one model apart, by their UUIDs")
    parser.add_option("--to", "DIR", "the report's folder (default: OUTPUT_DIR)", type=folder_path)
    parser.add_options_for_stored_results()
    options = parser.parse()
    folder, reader = options.folder, SeriesReader(options.ignore, options.per_gpu, options.metric)
    history = History(folder, options.since, reader, options.threshold)
    print_error(*map(summary.skipped_sentence, history.skipped))
    if not history.points:
        causes = [summary.failure_sentence(one.label, one) for one in history.never_succeeded[:1]]
        problem = f"No complete sweep in {folder} has a point with a valid {options.metric}."
        raise ConfigError(" ".join([problem, *causes]))
    if options.json:
        print_json([point.to_dict() for point in history.points])
    elif options.markdown:
        print_markdown(summary.history_markdown(history))
    else:
        print_blocks(_blocks(history))
    try:
        path = write_history_report(history, options.to or folder)
    except OSError as error:  # a read-only folder can still be judged
        print_error(CANNOT_WRITE_REPORT.format(error))
    else:
        print_blocks([f"Report: {path}"], stderr=options.json or options.markdown)
    return _gate(history, options.strict) if options.fail_on_slower else 0


def _blocks(history: History) -> Iterator[Block]:
    yield Line(" · ".join(summary.context_of(history)), "dim")
    yield from ("", summary.points_table(history).head(_MAX_ROWS))
    if changes := summary.changes_table(history):
        # The last column would not fit, and is often the same for all points of a sweep.
        changes = changes.head(_MAX_ROWS)
        yield from ("", replace(changes, trailing={}))
        pairs = zip(changes.labels["first sweep"], *changes.trailing.values(), strict=True)
        for sweep, facts in dict.fromkeys(pairs):
            yield f"What else changed at {sweep}: {facts}"
    yield from ("", Line(summary.headline(history)))
    yield from (*summary.sentences(history), *summary.caveats(history))


def _gate(history: History, strict: bool) -> int:
    """Judges the latest level of each series, however long ago it began."""
    points, worse = history.points, verdict_words(history.metric.name)["worse"]
    bad = [point.name for point in points if point.is_worse or point.series.failure]
    if bad := bad + [one.label for one in history.never_succeeded]:
        return fail(
            f"{len(bad)} of {len(points) + len(history.never_succeeded)} got {worse} or broke, the "
            f"first being {bad[0]}. To accept that, start the history there with --since SWEEP."
        )
    if unread := [f"{one.sweep.name}. {one.problem}" for one in history.skipped if one.is_latest]:
        return code_for_rest("sweep", unread)
    if not any(point.is_long_enough for point in points):
        return code_for_no_verdict(f"--fail-on-slower needs {MIN_RUNS} sweeps of a point.", strict)
    undecided = [f"{p.name}. Its latest run is {worse}." for p in points if p.is_latest_run_worse]
    undecided += [f"{p.name}. It is too noisy to tell." for p in points if p.is_too_noisy]
    new = (p for p in points if p.series.runs[-1].sweep == history.sweeps[-1])
    too_short = [f"{p.name}. It has under {MIN_RUNS} sweeps." for p in new if not p.is_long_enough]
    return code_for_rest("point", undecided, too_short, strict)
