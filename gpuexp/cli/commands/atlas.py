"""gpuexp atlas SWEEP"""

import math
import re
from pathlib import Path
from statistics import fmean

import yaml

from gpuexp.analysis.atlas_entry import entry_from
from gpuexp.cli.commands.new import write_new_file
from gpuexp.cli.options import SWEEP_HELP, Parser, folder_path, open_sweep
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.estimating import cards
from gpuexp.estimating.calibration import FACTORY, calibrate
from gpuexp.estimating.fitting import error_of
from gpuexp.hardware.peaks import product_name
from gpuexp.reporting.blocks import Line
from gpuexp.studies.atlas import FOLDER, SUFFIX
from gpuexp.support.units import counted


def main(parser: Parser) -> int:
    parser.add_argument("sweep", type=folder_path, help=SWEEP_HELP)
    sweep = open_sweep(parser.parse().sweep)
    if any(point.config["workload"].get("factory") == FACTORY for point in sweep.pooled):
        model, cases, left_out = calibrate(sweep.pooled)
        card, suffix = model.card.names[0], cards.SUFFIX
        text = cards.entry_text(model, f"experiment=calibration on {sweep.plan['created'][:10]}")
        off = fmean(abs(math.expm1(error_of(model, case))) for case in cases)
        content = f"a model that is {off:.1%} off on {len(cases)} operators"
        users = "estimate and --dry-run now use it"
    else:
        entry, left_out = entry_from(sweep)
        card, suffix = entry["card"], SUFFIX
        text = yaml.safe_dump(entry, sort_keys=False, default_flow_style=None, width=100)
        content, users = counted(len(entry["rates"]), "rate"), "check now uses them"
    words = f"{product_name(card)} {sweep.plan['created'][:19]}"
    path = Path(FOLDER, re.sub(r"\W+", "_", words) + suffix)
    if not (path.is_file() and path.read_bytes() == text.encode()):
        write_new_file(path, text, "It has other content. Move it away, and try again.")
    notes = (Line(f"Left out: {label}. {reason}", "dim") for label, reason in left_out.items())
    print_blocks([*notes, f"Wrote {content} to {path}. In this folder, {users}."])
    return 0
