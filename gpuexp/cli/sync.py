"""gpuexp sync [OUTPUT_DIR]"""

from collections.abc import Sequence
from pathlib import Path

from gpuexp.cli.main import EXIT_FAILED, Parser, command_parser, print_error
from gpuexp.credentials import redact
from gpuexp.errors import ConfigError
from gpuexp.results.folder import PLAN_FILE, SweepFolder, sweep_paths
from gpuexp.results.tracking import TrackingError, log_sweep, uri_for_stored


def add_folder_argument(parser: Parser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        default="outputs",
        type=lambda text: Path(text.removeprefix("output_dir=")).expanduser(),
        help="an output_dir, or one sweep's folder (default: outputs)",
    )


def find_sweeps(folder: Path) -> list[Path]:
    paths = [folder] if (folder / PLAN_FILE).exists() else sweep_paths(folder)
    if not paths:
        raise ConfigError(f"There is no sweep in {folder}. Run one, or name your output_dir.")
    return paths


def main(argv: Sequence[str]) -> int:
    parser = command_parser("sync")
    add_folder_argument(parser)
    exit_code = 0
    for path in find_sweeps(parser.parse_args(argv).folder):
        try:
            sweep = SweepFolder.open(path)
            uri = uri_for_stored(sweep)
            count = len(log_sweep(sweep, uri).run_ids)
            print(f"{path.name}: {count} of {len(sweep.plan['points'])} points in {redact(uri)}")
        except (TrackingError, ConfigError) as error:  # the other sweeps may be sound
            print_error(str(error))
            exit_code = EXIT_FAILED
    return exit_code
