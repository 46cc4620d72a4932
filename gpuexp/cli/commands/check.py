"""gpuexp check [experiment=FILE] [KEY=VALUE ...]"""

import os
from argparse import ArgumentTypeError

from gpuexp.cli.options import Parser
from gpuexp.cli.streams import print_error
from gpuexp.support.units import parse_quantity

_LONGEST_SOAK_S = 24 * 3600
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

    left_out = {name: os.environ.pop(name) for name in _SLOWING_VARIABLES if name in os.environ}
    try:
        with start_helpers() as helpers:
            from gpuexp.cli.health_check import check_health

            exit_code = check_health(options, helpers)
    finally:
        os.environ.update(left_out)
    for name, value in left_out.items():
        print_error(f"The card was checked without {name}={value}, which your shell sets.")
    return exit_code
