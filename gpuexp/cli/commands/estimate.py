"""gpuexp estimate SWEEP --on GPU"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from gpuexp.analysis.other_card import ASSUMPTIONS, Range, card_named, estimate_sweep
from gpuexp.cli.opening import open_sweep
from gpuexp.cli.options import command_parser, folder_path
from gpuexp.cli.printing.terminal import make_console, print_columns
from gpuexp.errors import ConfigError
from gpuexp.support.units import format_seconds, significant
from gpuexp.support.words import listed


def main(argv: Sequence[str]) -> int:
    parser = command_parser("estimate")
    parser.add_argument("sweep", type=folder_path, help="the folder of a sweep on a GPU")
    parser.add_argument("--on", required=True, metavar="GPU", help='such as "Quadro RTX 5000"')
    parser.add_argument("--json", action="store_true", help="print JSON only")
    options = parser.parse_args(argv)
    card = card_named(options.on)
    ranges = estimate_sweep(open_sweep(options.sweep), card)
    if not any(item.high_s for item in ranges):
        raise ConfigError(f"No point can be estimated. {ranges[0].point}: {ranges[0].notes[0]}")
    if options.json:
        points = [asdict(item) for item in ranges]
        print(
            json.dumps(
                {"on": card.names[0], "points": points, "assumptions": ASSUMPTIONS}, indent=2
            )
        )
    else:
        _print_ranges(card.names[0], ranges)
    return 0


def _print_ranges(name: str, ranges: Sequence[Range]) -> None:
    console = make_console()
    numbers = {
        "measured": [format_seconds(r.time_s) if r.time_s else "-" for r in ranges],
        "GPU busy": [format_seconds(r.busy_s) if r.busy_s else "-" for r in ranges],
    }
    columns = zip(*map(_range_cells, ranges), strict=True)
    numbers |= zip((f"on {name}", "times as long"), map(list, columns), strict=True)
    fits = {"fits": [{True: "yes", False: "NO", None: "?"}[item.fits] for item in ranges]}
    print_columns(console, {"point": [r.point for r in ranges]}, numbers, fits)
    notes = defaultdict(list)
    for item in ranges:
        for note in item.notes:
            notes[note].append(item.point)
    if notes:
        console.print()
    for note, points in notes.items():
        console.print(f"{listed(points)}: {note}")
    console.print("\nThis is an estimate, and no measurement. It assumes:")
    for assumption in ASSUMPTIONS:
        console.print(f"- {assumption}")


def _range_cells(item: Range) -> tuple[str, str]:
    if not (item.low_s and item.high_s and item.time_s):
        return "-", "-"
    ends_s = item.low_s, item.high_s
    return (
        " to ".join(format_seconds(end_s, 2) for end_s in ends_s),
        " to ".join(significant(end_s / item.time_s, 2) for end_s in ends_s),
    )
