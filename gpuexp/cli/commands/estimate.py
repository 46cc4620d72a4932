"""gpuexp estimate SWEEP --on GPU"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from gpuexp.analysis.other_card import ASSUMPTIONS, Range, card_named, estimate_sweep
from gpuexp.analysis.points import grouped
from gpuexp.cli.options import Parser, folder_path, open_sweep
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.errors import ConfigError
from gpuexp.reporting.blocks import Block, Items, Table
from gpuexp.support.units import format_seconds, significant
from gpuexp.support.words import listed


def main(argv: Sequence[str]) -> int:
    parser = Parser("estimate")
    parser.add_argument("sweep", type=folder_path, help="the folder of a sweep on a GPU")
    parser.add_argument("--on", required=True, metavar="GPU", help='such as "Quadro RTX 5000"')
    parser.add_json()
    options = parser.parse(argv)
    card = card_named(options.on)
    name, ranges = card.names[0], estimate_sweep(open_sweep(options.sweep), card)
    if not any(item.high_s for item in ranges):
        raise ConfigError(f"No point can be estimated. {ranges[0].point}: {ranges[0].notes[0]}")
    if options.json:
        result = {"on": name, "points": list(map(asdict, ranges)), "assumptions": ASSUMPTIONS}
        print(json.dumps(result, indent=2))
    else:
        print_blocks(_blocks(name, ranges))
    return 0


def _blocks(name: str, ranges: Sequence[Range]) -> Iterator[Block]:
    numbers = {
        "measured": [format_seconds(r.time_s) if r.time_s else "-" for r in ranges],
        "GPU busy": [format_seconds(r.busy_s) if r.busy_s else "-" for r in ranges],
    }
    columns = zip(*map(_range_cells, ranges), strict=True)
    numbers |= zip((f"on {name}", "times as long"), map(list, columns), strict=True)
    fits = {"fits": [{True: "yes", False: "NO", None: "?"}[item.fits] for item in ranges]}
    yield from (Table("", {"point": [r.point for r in ranges]}, numbers, fits), "")
    for note, points in grouped((note, r.point) for r in ranges for note in r.notes).items():
        is_general = len(points) == len(ranges) > 1
        yield f"{'Every point' if is_general else listed(points, 3)}: {note}"
    assumptions = [f"- {assumption}" for assumption in ASSUMPTIONS]
    yield Items("This is an estimate, not a measurement. It assumes:", assumptions)


def _range_cells(item: Range) -> tuple[str, str]:
    if not (item.low_s and item.high_s and item.time_s):
        return "-", "-"
    ends_s = item.low_s, item.high_s
    return (
        " to ".join(format_seconds(end_s, 2) for end_s in ends_s),
        " to ".join(significant(end_s / item.time_s, 2) for end_s in ends_s),
    )
