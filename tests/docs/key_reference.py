"""Writes docs/reference/keys.md from the code: python tests/docs/key_reference.py"""

from collections import defaultdict
from pathlib import Path

from gpuexp.config.catalog import Catalog
from gpuexp.planning.listing import describe_config
from gpuexp.results.labels import value_text

PATH = Path(__file__).parents[2] / "docs/reference/keys.md"
OPENING = """# Keys

Every key that you can set as `KEY=VALUE`, on the command line or in a study. Where a key or a
default belongs to only some of a group's [options](configuration.md#groups), they stand in
parentheses. [The guide to Slurm](../guides/slurm.md#settings) has the launcher's keys.

`python tests/docs/key_reference.py` writes this page from the code.
"""


def table(title, options):
    """A row for each key, with the options that have it unless all do."""
    owners = defaultdict(lambda: defaultdict(list))
    for option, keys in options.items():
        for name, key in keys.items():
            owners[name, key["description"]][value_text(key["default"])].append(option)
    lines = [f"\n## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for (name, meaning), defaults in owners.items():
        texts = (
            f"`{value}` ({', '.join(some)})" if len(some) < len(options) else f"`{value}`"
            for value, some in defaults.items()
        )
        lines.append(f"| `{name}` | {'; '.join(texts)} | {meaning} |")
    return "\n".join(lines) + "\n" if owners else ""


def reference():
    listing = describe_config(Catalog())
    tables = [table("Top level", {"": listing["keys"]})]
    for group, options in listing["groups"].items():
        tables.append(table(group, {name: option["keys"] for name, option in options.items()}))
    return OPENING + "".join(tables)


if __name__ == "__main__":
    PATH.write_text(reference(), encoding="utf-8")
