"""gpuexp doctor"""

from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from gpuexp.cli.options import Parser
from gpuexp.cli.printing.terminal import make_console
from gpuexp.cli.streams import print_json
from gpuexp.hardware.layout import Layout
from gpuexp.results.record import flatten
from gpuexp.support.units import format_bytes


def main(parser: Parser) -> int:
    parser.add_argument("--device", default="auto", help="as placement.device (default: auto)")
    parser.add_json()
    options = parser.parse()
    from gpuexp.measuring.diagnosis import diagnose  # after --help, since it imports torch

    diagnosis = diagnose(options.device)
    if options.json:
        print_json(diagnosis)
        return 0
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
    return 0


def topology_tree(layout: Layout) -> Tree:
    heading = Text.assemble(("Topology", "bold"), f": CPUs {layout['cpus']}")
    if layout["allowed_cpus"] != layout["cpus"]:
        heading.append(f", of which this process may use {layout['allowed_cpus']}")
    tree = Tree(heading)
    branches = {node["node"]: tree.add(Text(_node_text(node))) for node in layout["nodes"]}
    for domain in layout["l3_domains"]:
        for branch in [branches[number] for number in domain["nodes"]] or [tree]:
            branch.add(Text(f"L3 domain {domain['l3']}: CPUs {domain['cpus']}"))
    for gpu in layout["gpus"]:
        branch = tree if gpu["node"] is None else branches.get(gpu["node"], tree)
        branch.add(Text(_gpu_text(gpu)))
    return tree


def _node_text(node: Layout) -> str:
    parts = [
        f"CPUs {node['cpus']}" if node["cpus"] else "no CPUs",
        format_bytes(node["memory_bytes"]) if node["memory_bytes"] else "no memory",
    ]
    if len(node["distances"]) > 1:
        parts.append(f"distances {' '.join(map(str, node['distances']))}")
    return f"Node {node['node']}: {', '.join(parts)}"


def _gpu_text(gpu: Layout) -> str:
    link_text = "PCIe link unknown"
    if link := gpu["link"]:
        link_text = f"PCIe {link['generation']}.0 x{link['lanes']}"
        if link["lanes"] < link["max_lanes"]:
            link_text += f" of x{link['max_lanes']}"
        if link["peak_gb_s"]:
            link_text += f", {link['peak_gb_s']:.1f} GB/s each way"
    nearest = f"nearest CPUs {gpu['nearest_cpus']}" if gpu["nearest_cpus"] else "node unknown"
    return f"{gpu['name']} at {gpu['address']}: {link_text}, {nearest}"
