"""gpuexp check [experiment=FILE] [KEY=VALUE ...]"""

import json
import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gpuexp.cli.options import Parser
from gpuexp.cli.streams import print_error
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.support.units import parse_quantity

if TYPE_CHECKING:
    from gpuexp.planning.plan import Plan

_STUDY = "health"
_LONGEST_SOAK_S = 24 * 3600
# Added to the soak's timeout, for starting it and checking its result.
_SPARE_S = 120
# With these, a healthy card would look slow.
_SLOWING_VARIABLES = ("NVIDIA_TF32_OVERRIDE", "CUDA_LAUNCH_BLOCKING")


def _duration_s(text: str) -> float:
    quantity = parse_quantity(text)
    if not (quantity and quantity.unit == "s" and 1 <= quantity.value <= _LONGEST_SOAK_S):
        raise ArgumentTypeError(f"'{text}' is no time from 1s to 24h, such as 90s, 10min or 2h")
    return quantity.value


def main(parser: Parser) -> int:
    text = "such as placement.device=cuda:1, or experiment=FILE for bounds of your own"
    parser.add_option("overrides", "KEY=VALUE", text, nargs="*")
    parser.add_option("--soak", "TIME", "hold full load this long, as in 10min", type=_duration_s)
    parser.add_json()
    parser.add_flag("--strict", "what could not be checked exits with 1 too")
    parser.add_config_dir()
    options = parser.parse()
    from gpuexp.runner.helpers import start_helpers

    with _without_slowing_variables() as left_out, start_helpers() as helpers:
        from gpuexp.cli.health_check import check_health

        try:
            exit_code = check_health(_plan(options), helpers, options.json, options.strict)
        except UnsupportedError as error:
            if options.json:
                entry = {"check": "gpu", "verdict": "inconclusive", "measured": None}
                print(json.dumps([entry | {"expected": "a GPU", "reason": str(error)}], indent=2))
            raise ConfigError(f"Nothing was checked. {error}") from error
    for name, value in left_out.items():
        print_error(f"The card was checked without {name}={value}, which your shell sets.")
    return exit_code


@contextmanager
def _without_slowing_variables() -> Iterator[dict[str, str]]:
    left_out = {name: os.environ.pop(name) for name in _SLOWING_VARIABLES if name in os.environ}
    try:
        yield left_out
    finally:
        os.environ.update(left_out)


def _plan(options: Namespace) -> "Plan":
    from gpuexp.planning.building import build_plan

    overrides = list(options.overrides)
    if not any(text.startswith("experiment=") for text in overrides):
        overrides.insert(0, f"experiment={_STUDY}")
    if soak_s := options.soak:
        overrides += [
            f"arms.soak.policy.window_s={soak_s:g}",
            f"arms.soak.timeout_s={soak_s + _SPARE_S:g}",
        ]
    plan = build_plan(overrides, options.config_dir)
    if not (plan.study and plan.study.claims):
        raise ConfigError(f"That study has no claims. Start from: gpuexp new mine --from {_STUDY}")
    if plan.launcher:
        raise ConfigError("check tests the machine that it runs on. Use: srun gpuexp check")
    return plan
