"""The options of the commands that say what got slower."""

import re
from argparse import ArgumentTypeError

from gpuexp.cli.options import Parser
from gpuexp.results.repeats import DEFAULT_THRESHOLD
from gpuexp.support.units import parse_percent


def add_comparison_options(parser: Parser) -> None:
    parser.add_argument(
        "--threshold",
        type=_share,
        default=DEFAULT_THRESHOLD,
        metavar="PERCENT",
        help="the smallest difference that counts (default: 1%%)",
    )
    parser.add_argument(
        "--fail-on-slower",
        action="store_true",
        help="exit with 1 unless every point that can be compared is shown to be no worse",
    )
    parser.add_argument(
        "--metric",
        default="time_s",
        metavar="NAME",
        help="judge this in place of the time, such as peak_memory_bytes, energy_j or your own",
    )


def _share(text: str) -> float:
    if (share := parse_percent(text)) is None:
        raise ArgumentTypeError(f"write '{text}' with a percent sign, as in 2%")
    return share


def add_ignore_option(parser: Parser) -> None:
    parser.add_argument(
        "--ignore",
        action="extend",
        default=[],
        type=lambda text: re.findall(r"[^,\s]+", text),
        metavar="KEY[,KEY]",
        help="match points whatever their value of this key or group",
    )


def add_output_options(parser: Parser) -> None:
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print JSON only")
    forms.add_argument("--markdown", action="store_true", help="print a summary for a pull request")
