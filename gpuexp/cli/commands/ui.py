"""gpuexp ui [SWEEP ...]"""

from collections.abc import Sequence
from pathlib import Path

from gpuexp.cli.commands.sync import add_uri_option, find_sweeps, output_dir_path, store_for
from gpuexp.cli.options import SWEEP_HELP, Parser
from gpuexp.cli.printing.terminal import make_console
from gpuexp.cli.streams import fail, print_error
from gpuexp.errors import ConfigError
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.runner.outputs import sync_sweep
from gpuexp.tracking.tracker import Tracker, TrackingError, stored_experiment
from gpuexp.tracking.ui.server import HOST, choose_port, serving
from gpuexp.tracking.ui.views import Links, server_url, side_by_side, sweep_links


def main(parser: Parser) -> int:
    text = f"{SWEEP_HELP} (default: outputs). Several are shown side by side"
    parser.add_option("folders", "SWEEP", text, nargs="*", type=output_dir_path)
    parser.add_argument("--port", type=int, help="default: 5000, or a free one if that is taken")
    add_uri_option(parser)
    options = parser.parse()
    folders = options.folders or [Path("outputs")]
    sweeps = [SweepFolder.open(find_sweeps(folder)[-1]) for folder in folders]
    if len({sweep.plan["id"] for sweep in sweeps}) < len(sweeps):
        raise ConfigError("Two of these are the same sweep. An output_dir means its latest sweep.")
    port = choose_port(options.port)
    title = " and ".join(sweep.path.name for sweep in sweeps)
    try:
        with Tracker() as tracker:
            uri = store_for(sweeps[0], options.uri, tracker)
            links = _bring_up_to_date(sweeps, tracker, uri)
        if url := server_url(uri):
            _print_links(title, url, links)
            return 0
        if uri.startswith("databricks"):
            print(f"{title}: open the experiment in your Databricks workspace.")
            return 0
        print("Starting MLflow's UI...", flush=True)
        with serving(uri, port) as server:
            _print_links(title, f"http://{HOST}:{port}", links)
            print("Press Ctrl-C to stop.", flush=True)
            return fail(f"MLflow's UI stopped with exit code {server.wait()}.")
    except TrackingError as error:
        return fail(str(error))


def _print_links(title: str, url: str, links: Links) -> None:
    lines = [f"Sweep {title}", *(f"  {name}: {url}{link}" for name, link in links.items())]
    make_console().print("\n".join(lines), soft_wrap=True)


def _bring_up_to_date(sweeps: Sequence[SweepFolder], tracker: Tracker, uri: str) -> Links:
    """A view shows one experiment, so all sweeps are logged to the first one's."""
    logged = []
    for sweep in sweeps:
        outcome = sync_sweep(sweep, tracker, uri, stored_experiment(sweeps[0]))
        print_error(*outcome.results.damage_notes())
        if outcome.logged is None:
            raise TrackingError(outcome.tracking_problem)
        logged.append(outcome.logged)
    return side_by_side(tracker, sweeps, logged) if logged[1:] else sweep_links(logged[0])
