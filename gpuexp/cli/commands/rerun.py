"""gpuexp rerun SWEEP [KEY=VALUE ...]"""

from dataclasses import replace

from gpuexp.analysis.comparing.comparisons import Comparison
from gpuexp.analysis.comparing.pairs import metric_to_judge
from gpuexp.cli.execution import execute
from gpuexp.cli.gates import slowdown_gate
from gpuexp.cli.options import Parser, open_sweep
from gpuexp.cli.printing.dry_run import print_dry_run
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.cli.streams import EXIT_INTERRUPTED, print_error
from gpuexp.config.axes import override_keys
from gpuexp.errors import ConfigError
from gpuexp.planning.expansion import Variant
from gpuexp.planning.stored import ADJUSTABLE, plan_from_stored
from gpuexp.reporting.comparison_blocks import comparison_blocks
from gpuexp.runner.helpers import start_helpers


def main(parser: Parser) -> int:
    parser.add_stored_sweep(ADJUSTABLE)
    parser.add_comparison_options()
    options = parser.parse()
    original = open_sweep(options.sweep)
    variants = [Variant(point.swept, point.config, point.arm) for point in original.pooled]
    plan = plan_from_stored(original, variants, options.overrides, options.config_dir)
    plan = replace(plan, study=original.study, threshold=options.threshold)
    metric = metric_to_judge(options.metric, original.pooled.records)
    lacks_repeats = len(variants) in (len(plan.points), len(original.plan["points"]))
    if options.fail_on_slower and lacks_repeats and not metric.exact:
        raise ConfigError(
            "--fail-on-slower needs verdicts, and so repeats in both sweeps. Use repeats=auto."
        )
    print_error(*plan.notices)
    if options.dry_run:
        return print_dry_run(plan)
    with start_helpers() as helpers:
        sweep, exit_code = execute(plan, helpers, options)
    if sweep is None or exit_code == EXIT_INTERRUPTED or options.detach:
        return exit_code
    moved = [key for key in override_keys(options.overrides) if key == "placement.device"]
    comparison = Comparison(original, sweep, moved, options.threshold, options.metric)
    if not options.json:
        print_blocks(["", *comparison_blocks(comparison, [original, sweep])])
    if exit_code or not options.fail_on_slower:
        return exit_code
    return slowdown_gate(comparison, [original, sweep], options.strict)
