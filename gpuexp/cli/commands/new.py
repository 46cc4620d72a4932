"""gpuexp new NAME"""

import os
import re
from pathlib import Path

from gpuexp.cli.options import Parser
from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.support.files import write_atomically

_EXAMPLE = Path(__file__).with_name("new_study.yaml")


def main(parser: Parser) -> int:
    parser.add_argument("name", help="the study is written to experiments/NAME.yaml")
    parser.add_argument("--from", dest="origin", metavar="STUDY", help="copy this study instead")
    options = parser.parse()
    name = re.sub(r"\.ya?ml$", "", options.name)
    if not re.fullmatch(r"\w[\w-]{0,79}", name, re.ASCII):
        raise ConfigError(f"'{name}': a study's name is letters, digits, '_' and '-', as my_study.")
    path = Path("experiments", f"{name}.yaml")
    content = (_study_path(options.origin) if options.origin else _EXAMPLE).read_bytes()
    write_new_file(path, content, "Choose another name.")
    print(f"Wrote {path}. Run it with: gpuexp experiment={name}")
    return 0


def write_new_file(path: Path, content: str | bytes, remedy_if_taken: str) -> None:
    if os.path.lexists(path):
        raise ConfigError(f"{path} exists. {remedy_if_taken}")
    try:
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, content)
    except DiskFullError as error:
        raise ConfigError(f"{error}. Make room, and try again.") from error
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror or error}."
        raise ConfigError(f"{problem} Work in another folder.") from error


def _study_path(typed: str) -> Path:
    from gpuexp.config.catalog import Catalog  # which imports Hydra
    from gpuexp.planning.studies.files import take_study_request

    request, _ = take_study_request([f"experiment={typed}"], Catalog([]))
    if request is None:
        raise ConfigError(f"--from {typed}: that is an option of Hydra's, and no study.")
    return request.path
