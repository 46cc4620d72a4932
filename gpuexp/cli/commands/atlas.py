"""gpuexp atlas SWEEP"""

import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from gpuexp.analysis.atlas_entry import entry_from
from gpuexp.cli.options import SWEEP_HELP, Parser, folder_path, open_sweep
from gpuexp.cli.printing.terminal import make_console
from gpuexp.errors import ConfigError
from gpuexp.hardware.peaks import product_name
from gpuexp.studies.atlas import FOLDER, SUFFIX
from gpuexp.support.files import write_atomically
from gpuexp.support.units import counted


def main(argv: Sequence[str]) -> int:
    parser = Parser("atlas")
    parser.add_argument("sweep", type=folder_path, help=SWEEP_HELP)
    sweep = open_sweep(parser.parse(argv).sweep)
    entry, left_out = entry_from(sweep)
    text = yaml.safe_dump(entry, sort_keys=False, default_flow_style=None, width=100)
    words = f"{product_name(entry['card'])} {sweep.plan['created'][:19]}"
    path = Path(FOLDER, re.sub(r"\W+", "_", words) + SUFFIX)
    try:
        if path.exists() and path.read_bytes() != text.encode():
            raise ConfigError(f"{path} exists, with other content. Move it away, and try again.")
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, text)
    except OSError as error:
        raise ConfigError(
            f"Cannot write {path}: {error.strerror or error}. Work in another folder."
        ) from error
    console = make_console()
    for label, reason in left_out.items():
        console.print(f"Left out: {label}. {reason}", style="dim")
    console.print(
        f"Wrote {counted(len(entry['rates']), 'rate')} to {path}. In this folder, check "
        "and estimate now use them."
    )
    return 0
