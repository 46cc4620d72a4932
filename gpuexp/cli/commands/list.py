"""gpuexp list [GROUP]"""

from rich.table import Column, Table

from gpuexp.cli.options import Parser
from gpuexp.cli.printing.terminal import make_console
from gpuexp.cli.streams import print_json
from gpuexp.config.catalog import Catalog
from gpuexp.errors import ConfigError
from gpuexp.planning.listing import KeyEntry, Listing, describe_config
from gpuexp.results.labels import value_text
from gpuexp.support.credentials import redact_tree
from gpuexp.support.words import did_you_mean


def main(parser: Parser) -> int:
    text = "show only this group, such as timer, experiments or metrics"
    parser.add_argument("group", nargs="?", help=text)
    parser.add_json()
    parser.add_config_dir()
    options = parser.parse()

    listing: Listing = redact_tree(describe_config(Catalog(options.config_dir)))
    if options.group:
        listing = _only(listing, options.group)
    elif not options.json:
        del listing["metrics"]  # metrics are not overrides
    if options.json:
        print_json(listing)
    else:
        _print_listing(listing)
    return 0


def _only(listing: Listing, name: str) -> Listing:
    if name in listing["groups"]:
        return {"groups": {name: listing["groups"][name]}, "keys": {}}
    if name in ("experiment", "experiments"):
        return {"groups": {}, "keys": {}, "experiments": listing["experiments"]}
    if name in ("metric", "metrics"):
        return {"groups": {}, "keys": {}, "metrics": listing["metrics"]}
    known = [*listing["groups"], "experiments", "metrics"]
    raise ConfigError(f"There is no group '{name}'.{did_you_mean(name, known)}")


def _print_listing(listing: Listing) -> None:
    table = Table.grid(Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))

    def add_keys(keys: dict[str, KeyEntry], indent: str) -> None:
        for name, key in keys.items():
            table.add_row(f"{indent}{name}={value_text(key['default'])}", key["description"])

    for group, options in listing["groups"].items():
        for name, option in sorted(options.items(), key=lambda item: not item[1]["default"]):
            label = f"{group}={name} (default)" if option["default"] else f"{group}={name}"
            table.add_row(label, option["description"], style="bold")
            add_keys(option["keys"], indent="  ")
        table.add_row()
    for name, question in listing.get("experiments", {}).items():
        table.add_row(f"experiment={name}", question, style="bold")
    if listing["keys"]:
        table.add_row()
    add_keys(listing["keys"], indent="")
    for name, meaning in listing.get("metrics", {}).items():
        table.add_row(name, meaning)
    make_console().print(table)
