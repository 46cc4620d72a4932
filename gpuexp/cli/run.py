"""gpuexp [OVERRIDE ...] [-m]"""

import argparse
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuexp.cli.main import (
    COMMANDS,
    EXIT_FAILED,
    EXIT_INTERRUPTED,
    Parser,
    add_config_dir_option,
    print_error,
)
from gpuexp.config.suggest import did_you_mean
from gpuexp.credentials import redact_tree
from gpuexp.errors import ConfigError
from gpuexp.version import __version__

if TYPE_CHECKING:
    from gpuexp.config.plan import Plan

_EXAMPLES = """examples:
  gpuexp workload=gemm dtype=fp32,tf32 -m
  gpuexp dtype=bf16 shape.size=1024,4096 policy=burst -m
  gpuexp workload=custom workload.factory=my_model.make"""


def _parser() -> Parser:
    commands = "\n".join(f"  gpuexp {name:7} {summary}" for name, summary in COMMANDS.items())
    parser = Parser(
        prog="gpuexp",
        description="Measures a workload, or a sweep of them, and logs the results to MLflow.",
        epilog=f"other commands:\n{commands}\n\n{_EXAMPLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="in Hydra's grammar")
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep over KEY=A,B,...")
    add_config_dir_option(parser)
    parser.add_argument("--cfg", "-c", choices=["job"], help="print each point's config; run none")
    parser.add_argument("--package", "-p", metavar="GROUP", help="with --cfg, print this part")
    parser.add_argument("--resolve", action="store_true", help="as in Hydra; always in force")
    parser.add_argument("--version", action="version", version=f"gpuexp {__version__}")
    return parser


def main(argv: Sequence[str]) -> int:
    options = _parser().parse_intermixed_args(argv)
    for word in options.overrides:
        if "=" not in word and not word.startswith("~"):
            raise ConfigError(
                f"'{word}' is neither KEY=VALUE nor a command in first place."
                f"{did_you_mean(word, COMMANDS)} See 'gpuexp --help'."
            )
    from gpuexp.config.plan import build_plan  # after --help, which needs no library

    plan = build_plan(options.overrides, options.config_dir, options.multirun)
    return _print_configs(plan, options.package) if options.cfg else _run(plan)


def _print_configs(plan: "Plan", package: str | None) -> int:
    import yaml

    configs = [point.config for point in plan.points if point.repeat == 0]
    if package and package not in configs[0]:
        raise ConfigError(f"The config has no '{package}'.{did_you_mean(package, configs[0])}")
    parts = [config[package] if package else config for config in configs]
    print(yaml.safe_dump_all(redact_tree(parts), sort_keys=False), end="")
    return 0


def _run(plan: "Plan") -> int:
    from gpuexp.cli.summary import print_progress, print_summary
    from gpuexp.cli.terminal import make_console
    from gpuexp.results.record import FAILURE_STATUSES
    from gpuexp.runner.sweep import run_plan

    progress, console, total = make_console(stderr=True), make_console(), len(plan.points)
    counted = f"{total} points, each" if total > 1 else "1 point"
    progress.print(f"Running {counted} in a fresh process", style="dim")
    outcome = run_plan(plan, lambda update: print_progress(progress, update))
    points = list(outcome.sweep.finished())
    print_summary(console, points, plan.swept_keys)

    output_dir = plan.points[0].config["output_dir"]
    argument = "" if output_dir == "outputs" else f" {shlex.quote(output_dir)}"
    console.print(f"\nResults: {output_dir.rstrip('/')}/{outcome.sweep.path.name}", soft_wrap=True)
    if outcome.tracking_problem:
        print_error(
            f"{outcome.tracking_problem}\n"
            f"No result is lost. Log them later with: gpuexp sync{argument}"
        )
    elif outcome.logged_to:
        console.print(f"Compare in MLflow: gpuexp ui{argument}", soft_wrap=True)
    if outcome.interrupted:
        print_error(f"Interrupted. {len(points)} of {total} points finished, and are kept.")
        return EXIT_INTERRUPTED
    return EXIT_FAILED if any(point.record.status in FAILURE_STATUSES for point in points) else 0
