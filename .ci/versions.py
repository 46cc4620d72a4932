"""Derives the oldest allowed versions from pyproject.toml, and checks what an environment has.

python .ci/versions.py oldest            prints NAME==VERSION for every dependency but torch
python .ci/versions.py check PIN...      fails unless each of these is what `import` finds
"""

import sys
import tomllib
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def oldest_pins() -> list[str]:
    text = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    pins, extras = [], project["optional-dependencies"]
    for line in [*project["dependencies"], *extras["slurm"], *extras["tune"]]:
        requirement = Requirement(line)
        bounds = [part.version for part in requirement.specifier if part.operator == ">="]
        if len(bounds) != 1:
            sys.exit(f"pyproject.toml: '{line}' needs one lower bound, written with >=.")
        if requirement.name != "torch":
            pins.append(f"{requirement.name}=={bounds[0]}")
    return pins


def check(pins: list[str]) -> None:
    owners = metadata.packages_distributions()
    for pin in map(Requirement, pins):
        package = metadata.distribution(pin.name)
        if not pin.specifier.contains(package.version):
            sys.exit(f"{pin} was meant, but {package.version} is installed.")
        # Another environment lies beneath this one, and might supply the module itself.
        home = Path(str(package.locate_file(""))).resolve()
        for module, names in owners.items():
            is_own = canonicalize_name(pin.name) in map(canonicalize_name, names)
            spec = find_spec(module) if is_own and module.isidentifier() else None
            if spec and spec.origin and not Path(spec.origin).resolve().is_relative_to(home):
                sys.exit(f"{pin} is in {home}, but {module} comes from {spec.origin}.")
    print("Testing on", *pins)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["oldest"]:
            print(*oldest_pins())
        case ["check", *pins] if pins:
            check(pins)
        case _:
            sys.exit(__doc__)
