"""gpuexp doctor"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from gpuexp.cli.options import Parser
from gpuexp.cli.printing.terminal import make_console
from gpuexp.cli.printing.topology import topology_tree
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.results.record import flatten
from gpuexp.support.units import format_bytes

if TYPE_CHECKING:
    from gpuexp.measuring.diagnosis import Diagnosis


def main(argv: Sequence[str]) -> int:
    parser = Parser("doctor")
    parser.add_argument("--device", default="auto", help="as placement.device (default: auto)")
    parser.add_json()
    options = parser.parse(argv)
    from gpuexp.measuring.diagnosis import diagnose  # after --help, since it imports torch

    try:
        diagnosis = diagnose(options.device)
    except UnsupportedError as error:
        raise ConfigError(str(error)) from error
    if options.json:
        print(json.dumps(diagnosis, indent=2))
    else:
        _print_diagnosis(diagnosis)
    return 0


def _print_diagnosis(diagnosis: "Diagnosis") -> None:
    console = make_console()
    for section in ("device", "host", "versions", "variables"):
        table = Table.grid(padding=(0, 2))
        for name, value in flatten(diagnosis[section]).items():
            if value is not None:
                text = format_bytes(value) if name.endswith("_bytes") else str(value)
                table.add_row(f"  {name.removesuffix('_bytes')}", text)
        if table.row_count:
            console.print(section.capitalize(), style="bold")
            console.print(table)
    console.print(topology_tree(diagnosis["topology"]))
    console.print("What can be measured here", style="bold")
    table = Table.grid(padding=(0, 2))
    for name, check in diagnosis["checks"].items():
        verdict = Text("yes", "green") if check["available"] else Text("no", "red")
        table.add_row(f"  {name}", verdict, check["detail"])
    console.print(table)
